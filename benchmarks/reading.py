"""Reading and checking a file of IR, against Triton's C++ parser and verifier."""

import gc
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Measurement, clock
from support.kernels import ir_text, ir_texts
from support.wheels import in_child

RELEASE = "3.9"
PEER = f"Triton {RELEASE}'s parser"
#: The goal is at most five times the peer's time.
TARGET = 1 / 5


def repeated(text: str, copies: int) -> str:
    """A module with many copies of a kernel."""
    start, end = text.index("  tt.func"), text.rindex("\n} loc")
    functions = (re.sub(r"@(\w+)", rf"@\g<1>_{copy}", text[start:end]) for copy in range(copies))
    return text[:start] + "\n".join(functions) + text[end:]


def small_loops(count: int) -> str:
    """The reader's worst case: every third op opens a region."""
    loop = (
        "%v{1} = scf.for %i = %n to %n step %n iter_args(%x = %v{0}) -> (f32) : i32 {{\n"
        "%y = arith.addf %x, %x : f32\nscf.yield %y : f32\n}}\n"
    )
    body = "".join(loop.format(number, number + 1) for number in range(count))
    return f"tt.func @f(%n: i32, %v0: f32) {{\n{body}tt.return\n}}"


def _times(prepare: Callable[[str], Callable[[], object]], files: list[str], runs: int) -> list[list[float]]:
    """For each file, the time of each of several reads. The first file only warms the process up."""
    times = []
    for file in files:
        read, each = prepare(file), []
        gc.collect()
        for _ in range(runs):
            start = clock()
            read()
            each.append(clock() - start)
        times.append(each)
    return times[1:]


def our_times(files: list[str], runs: int) -> list[list[float]]:
    import workbench as wb

    return _times(lambda file: partial(wb.load, file), files, runs)


def triton_times(files: list[str], runs: int) -> list[list[float]]:
    from triton._C.libtriton import amd, ir, nvidia

    def prepare(file: str) -> Callable[[], object]:
        context = ir.context()
        for backend in (ir, nvidia, amd):
            backend.load_dialects(context)
        return partial(ir.parse_mlir_module, file, context)

    return _times(prepare, files, runs)


def _both(texts: list[str], runs: int) -> tuple[list[list[float]], list[list[float]]]:
    """Each side reads the files in a fresh process, after one small kernel for another target."""
    with tempfile.TemporaryDirectory() as scratch:
        files = []
        for number, text in enumerate([ir_text("add", RELEASE, "gfx942"), *texts]):
            files.append(f"{scratch}/{number}.mlir")
            Path(files[-1]).write_text(text, "utf-8")
        ours = in_child("benchmarks.reading:our_times", files, runs)
        return ours, in_child("benchmarks.reading:triton_times", files, runs, release=RELEASE)


def rows() -> Iterator[Measurement]:
    for stage, target in [("ttgir", "sm90"), ("ttgir", "gfx950"), ("ttir", "sm90")]:
        texts = list(ir_texts(RELEASE, target, stage).values())
        ours, peer = _both(texts, 3)
        size = f"{len(texts)} kernels, {stage} for {target}"
        for work, pick in (("read a file for the first time", 0), ("read it again", -1)):
            totals = [sum(each[pick] for each in side) for side in (ours, peer)]
            yield Measurement(work, size, *totals, PEER, TARGET)

    [ours_alone], [peer_alone] = _both([small_loops(3000)], 1)
    yield Measurement(
        "read nothing but loops of one op", "3,000 loops", ours_alone[0], peer_alone[0], PEER, TARGET
    )

    attention = ir_text("attention", RELEASE, "sm80")
    firsts = []
    for copies in (50, 500):
        text = repeated(attention, copies)
        [ours_alone], [peer_alone] = _both([text], 1)
        firsts.append(ours_alone[0])
        yield Measurement(
            "read a large file for the first time",
            f"{len(text) / 1e6:.0f} MB",
            ours_alone[0],
            peer_alone[0],
            PEER,
            TARGET,
        )
    yield Measurement("ten times the input", "time, as a multiple", firsts[1] / firsts[0], limit=12, unit="x")
