"""Triton's own IR for Ampere and Hopper, and plain TTIR, on an NVIDIA GPU."""

import pytest

from support.kernels import CASES, ir_text
from tests import needs
from tests.machines import GPU_ONLY

FORMS = [("sm80", "ttgir"), ("sm90", "ttgir"), ("sm90", "ttir")]
RUNS = [
    (name, release, gpu, stage)
    for name, case in CASES.items()
    for release in ("3.5", "3.9")
    for gpu, stage in FORMS
    if not case.targets or gpu in case.targets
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
