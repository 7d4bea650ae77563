"""Unchanged programs with no GPU: `wb.intercept` with all checks, Triton's interpreter, and triton-viz."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

import workbench as wb
from benchmarks.harness import Measurement, clock, geometric_mean, seconds
from support.wheels import in_child, torch_folder

RELEASE, ROWS, COLUMNS = "3.9", 1024, 4096
#: The peers cannot run the first three, and the sanitizer cannot run the next two.
OPS = (
    "rms_norm",
    "layer_norm",
    "swiglu",
    "softmax",
    "rope",
    "cross_entropy",
    "relu_squared",
    "kl_div",
    "jsd",
)
INTERPRETER, SANITIZER = f"Triton {RELEASE}'s interpreter", "triton-viz's sanitizer"
SANITIZERS_RELEASE, LAUNCHES = "3.6", 50


def sanitize_every_kernel() -> None:
    """As the command `triton-sanitizer` does."""
    import triton

    sys.path.append(str(torch_folder().with_name("triton-viz")))
    from triton_viz import wrapper

    triton.jit = wrapper.create_patched_jit(wrapper.sanitizer_wrapper)


def liger_times(who: str) -> list[float | None]:
    """Forwards and backwards, once compiled. None where a peer cannot run the op."""
    with wb.intercept() if who == "ours" else nullcontext():
        if who == SANITIZER:
            sanitize_every_kernel()
        from support import liger

        times: list[float | None] = []
        for name in OPS:
            op = liger.OPS[name]
            inputs = liger.inputs_of(op, ROWS, COLUMNS, "cuda" if who == "ours" else "cpu")
            # The sanitizer computes no values, so it has none to check.
            check = bool if who == SANITIZER else partial(liger.check, op, inputs)
            try:
                times.append(seconds(partial(liger.both_ways, op.theirs, inputs), check, runs=3))
            except Exception as error:
                if who == "ours":
                    raise
                print(f"{who} cannot run {name}: {error!r:.200}")
                times.append(None)
        return times


def warm_launch() -> list[float]:
    """Of one program, on two tensors and two numbers: on the calling thread, and in all."""
    import torch

    from support.kernels.sources.streaming import library_math

    with wb.intercept():
        x, out = torch.zeros(2, 128, device="cuda")

        def each(timer) -> float:
            start = timer()
            for _ in range(LAUNCHES):
                library_math[(1,)](x, out, 128, BLOCK=128)
            return (timer() - start) / LAUNCHES

        each(clock)
        assert (out == 1).all()
        return [min(each(timer) for _ in range(40)) for timer in (time.thread_time, clock)]


def first_launches() -> float:
    """Of the kernels of one op, in a process that has launched others."""
    with wb.intercept():
        from support import liger

        for op in liger.OPS["swiglu"], liger.OPS["layer_norm"]:
            inputs, start = liger.inputs_of(op, 4, COLUMNS, "cuda"), clock()
            results, taken = liger.both_ways(op.theirs, inputs), clock() - start
            liger.check(op, inputs, results)
        return taken


def rows() -> Iterator[Measurement]:
    child = partial(in_child, release=RELEASE, torch=True)
    in_python, in_all = child("benchmarks.intercept:warm_launch")
    yield Measurement("A warm launch, on the calling thread", "one program", in_python, limit=200e-6)
    yield Measurement("A warm launch, in all", "one program", in_all)
    with tempfile.TemporaryDirectory() as folder:
        for caches in "empty caches", "caches on disk":
            taken = child(
                "benchmarks.intercept:first_launches", XDG_CACHE_HOME=folder, TRITON_CACHE_DIR=folder
            )
            yield Measurement(f"Liger's layer norm, first launches, {caches}", "2 kernels", taken)
    ours = child("benchmarks.intercept:liger_times", "ours")
    peers = {INTERPRETER: {"TRITON_INTERPRET": "1"}}
    if torch_folder().with_name("triton-viz").is_dir():
        peers[SANITIZER] = {}
    for peer, variables in peers.items():
        release, target = (RELEASE, 10) if peer == INTERPRETER else (SANITIZERS_RELEASE, None)
        theirs = child("benchmarks.intercept:liger_times", peer, release=release, **variables)
        timed = [
            Measurement(f"Liger's {name}", f"{ROWS:,} x {COLUMNS:,}", own, other, peer, target)
            for name, own, other in zip(OPS, ours, theirs, strict=True)
        ]
        yield from timed
        yield geometric_mean("Liger's ops", [row for row in timed if row.peer], target)
