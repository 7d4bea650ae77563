"""The same TTGIR to AMDGCN over the kernel set, timed as in `compile_time`."""

from collections.abc import Iterator
from functools import partial

import workbench as wb
from benchmarks.compile_time import RELEASE, RUNS
from benchmarks.harness import Row, geometric_mean, in_child, seconds
from benchmarks.kernels import CASES, ir_texts

CHIP = "gfx950"
WORK = "TTGIR to AMDGCN"


def rows() -> Iterator[Row]:
    measured = []
    for name, text in ir_texts(RELEASE, CHIP).items():
        module = wb.parse(text, release=RELEASE, file=name)
        ours = seconds(partial(wb.compile, module), lambda kernel: "s_endpgm" in kernel.asm, runs=RUNS)
        arguments = text, CASES[name].num_warps, CHIP
        peer = in_child("benchmarks.compile_time:triton_seconds", *arguments, release=RELEASE)
        measured.append(Row(WORK, name, ours, peer, f"Triton {RELEASE}", target=1))
        yield measured[-1]
    yield geometric_mean(WORK, measured, target=2)
