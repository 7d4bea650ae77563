"""Triton's own IR for Ampere and Hopper, and plain TTIR, on an NVIDIA GPU."""

import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from tests import needs
from tests.machines import GPU_ONLY

FORMS = [("sm80", "ttgir"), ("sm90", "ttgir"), ("sm90", "ttir")]
NEEDS_TMA = ("matmul_descriptor", "matmul_host_descriptor")
RUNS = [
    (name, release, gpu, stage)
    for name, case in CASES.items()
    for release in ("3.5", "3.9")
    for gpu, stage in FORMS
    if (not case.targets or gpu in case.targets) and not (name in NEEDS_TMA and (gpu, stage) == FORMS[1])
]


def text_of(name, release, gpu, stage="ttgir"):
    needs.triton_wheel(release)
    return ir_text(name, release, gpu, stage)


@GPU_ONLY
@pytest.mark.parametrize(("name", "release", "gpu", "stage"), RUNS)
def test_numpys_answer(machine, name, release, gpu, stage):
    run = CASES[name].launch()
    machine.run(lambda: text_of(name, release, gpu, stage), run.grid, *run.args, target=f"cuda:{gpu[2:]}")
    run.check()


@pytest.mark.parametrize("name", NEEDS_TMA)
def test_tma_is_refused_by_name(name):
    with pytest.raises(wb.Error, match=r"'ttn?g\.\w+' has no lowering for the target cuda:90") as caught:
        wb.compile(wb.parse(text_of(name, "3.9", "sm90"), file="tma.ttgir"))
    assert caught.value.file == "tma.ttgir" and caught.value.line
    assert caught.value.trace.passes[-1].name == "lower-to-llvm"
