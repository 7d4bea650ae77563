"""The same TTGIR to AMDGCN over the kernel set, timed as in `compile_time`."""

from collections.abc import Iterator
from functools import partial

import workbench as wb
from benchmarks.compile_time import RELEASE, RUNS
from benchmarks.harness import Measurement, geometric_mean, seconds
from support.kernels import CASES, ir_texts
from support.wheels import in_child

CHIP = "gfx950"
WORK = "TTGIR to AMDGCN"


def rows() -> Iterator[Measurement]:
    measured = []
    for name, text in ir_texts(RELEASE, CHIP).items():
        module = wb.parse(text, release=RELEASE, file=name)
        ours = seconds(partial(wb.compile, module), lambda kernel: "s_endpgm" in kernel.asm, runs=RUNS)
        arguments = text, CASES[name].num_warps, CHIP
        peer = in_child("benchmarks.compile_time:triton_seconds", *arguments, release=RELEASE)
        measured.append(Measurement(WORK, name, ours, peer, f"Triton {RELEASE}", target=1))
        yield measured[-1]
    yield geometric_mean(WORK, measured, target=2)
