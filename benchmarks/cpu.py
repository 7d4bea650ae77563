"""Running without a GPU: our CPU target with its default checks, and Triton 3.9's interpreter."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import workbench as wb
from benchmarks.harness import CPU_CLOCK, Measurement, geometric_mean, seconds
from support.kernels import CASES, Case, Launch, ir_text
from support.wheels import in_child

PEER = "Triton 3.9's interpreter"
#: NumPy multiplies f32 with BLAS and f16 without, so large tiles of f32 are the interpreter's best case.
LARGE_F32 = CASES["matmul_f32"].variant("matmul_f32_large", BM=128, BN=128, BK=32)
#: Sizes are elements, a matrix's side, or a sequence's length.
WORK = [
    *((CASES[name], (2**16, 2**20)) for name in ("add", "histogram", "row_sum", "transpose")),
    *((case, (256, 512)) for case in (CASES["matmul"], LARGE_F32, CASES["attention"])),
]
#: Plain TTIR, and what Triton makes of it for each of these GPUs.
FORMS = {"TTIR": ("sm80", "ttir")} | {gpu: (gpu, "ttgir") for gpu in ("sm80", "sm90", "sm100", "gfx942")}


def time_of(run: Callable[[Launch], object], case: Case, size: int) -> float:
    launch = case.launch(size)
    return seconds(partial(run, launch), lambda _: launch.check(), budget=0.5)


def interpreter_times() -> list[list[float]]:
    from support.kernels.interpreter import interpreted

    return [[time_of(interpreted(case), case, size) for size in sizes] for case, sizes in WORK]


def rows() -> Iterator[Measurement]:
    # Idle BLAS threads spin, which would count against the peer's processor time.
    blas = {"OPENBLAS_NUM_THREADS": "1"} if os.environ.get(CPU_CLOCK) else {}
    peers = in_child("benchmarks.cpu:interpreter_times", release="3.9", TRITON_INTERPRET="1", **blas)
    for form, (gpu, stage) in FORMS.items():
        timed = []
        for (case, sizes), times in zip(WORK, peers, strict=True):
            kernel = wb.compile(wb.parse(ir_text(case, "3.9", gpu, stage)), "cpu")
            for size, peer in zip(sizes, times, strict=True):
                ours = time_of(lambda launch, kernel=kernel: kernel[launch.grid](*launch.args), case, size)
                timed.append(Measurement(f"CPU {case.name}, {form}", f"{size:,}", ours, peer, PEER, target=1))
        yield from timed
        yield geometric_mean(f"CPU, {form}", timed, target=10)
