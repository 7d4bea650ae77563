"""Each pass, with its steps recorded, against reading its module twice; and how both grow with size."""

import re
import tracemalloc
from collections.abc import Callable, Iterator

import workbench as wb
from benchmarks.harness import Measurement, seconds

OPS = 10_000
_BLOCKED = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"


def repeated(example: str) -> Callable[[int], str]:
    """One function with the example's body over and over, its values renamed."""

    def text(ops: int) -> str:
        module = wb.example(example)
        lines = module.text(locations=False).split("\n")
        first = next(at for at, line in enumerate(lines) if "tt.func" in line) + 1
        last = next(at for at, line in enumerate(lines) if "tt.return" in line)
        arguments, body = set(re.findall(r"%[\w-]+", lines[first - 1])), "\n".join(lines[first:last])
        pieces = re.split(r"(%[\w-]+)", body)
        copies = [
            "".join(
                f"%c{copy}_{each[1:]}" if each[:1] == "%" and each not in arguments else each
                for each in pieces
            )
            for copy in range(ops // len(module.graph.ops()) + 1)
        ]
        return "\n".join([*lines[:first], *copies, *lines[last:]])

    return text


def allocated(text_of: Callable[[int], str]) -> Callable[[int], str]:
    return lambda ops: str(wb.parse(text_of(ops)).run("allocate-shared-memory").module)


def chain(ops: int) -> str:
    """Each op uses the one before, and one call at the far end gives them all their encoding."""
    auto = "tensor<128xi32, #gluon.auto_encoding>"
    lines = [f"%v0 = tt.splat %n : i32 -> {auto}"]
    lines += [f"%v{at + 1} = arith.addi %v{at}, %v{at} : {auto}" for at in range(ops)]
    lines += [f"%end = gluon.set_auto_layout %v{ops} : {auto} -> tensor<128xi32, {_BLOCKED}>", "tt.return"]
    return "tt.func public @chain(%n: i32) {\n" + "\n".join(lines) + "\n}"


WORK = [
    ("resolve-auto-encodings", "Gluon kernels", repeated("gluon")),
    ("resolve-auto-encodings", "one chain", chain),
    ("update-async-wait-count", "gfx950 matmuls", repeated("matmul_gfx950")),
    ("assign-latencies", "sm100 matmuls", repeated("matmul_sm100_unpipelined")),
    ("multibuffer-accumulator", "sm100 matmuls", repeated("matmul_sm100_unpipelined")),
    ("cse", "attention", repeated("attention")),
    ("dce", "attention", repeated("attention")),
    ("fold-convert-layout", "attention", repeated("attention")),
    ("insert-barriers", "sm80 matmuls", allocated(repeated("matmul_sm80"))),
    ("assign-layouts", "TTIR matmuls", repeated("matmul_ttir")),
]


def _time(module: wb.Module, name: str) -> float:
    return seconds(lambda: module.run(name), lambda trace: trace.error is None, runs=5)


def _peak(module: wb.Module, name: str) -> int:
    tracemalloc.start()
    module.run(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def rows() -> Iterator[Measurement]:
    for name, kind, text_of in WORK:
        text = text_of(OPS)
        module, larger = wb.parse(text), wb.parse(text_of(4 * OPS))
        reading = seconds(lambda text=text: wb.parse(text), lambda read: len(read.graph.ops()) > 0.9 * OPS)
        ours = _time(module, name)
        yield Measurement(name, f"{OPS:,} ops, {kind}", ours, 2 * reading, "reading it twice", target=1)
        yield Measurement(f"{name}: time", "4 times the ops", _time(larger, name) / ours, limit=6, unit="x")
        yield Measurement(
            f"{name}: memory", "4 times the ops", _peak(larger, name) / _peak(module, name), limit=5, unit="x"
        )
