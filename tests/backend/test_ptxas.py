"""ptxas warns of nothing in our PTX, and spills registers only where it does in Triton's."""

from dataclasses import replace

import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from support.kernels.hopper import HOPPER
from support.kernels.ir import job_for
from support.kernels.tutorials import TUTORIALS, tutorial_job
from support.ptxas import assemble
from tests import needs
from workbench.dumps.jobs import run_jobs

RELEASE, TARGETS = "3.9", ("sm80", "sm90")
#: Release 3.9 has renamed a call that Gluon's tutorials make.
FOR_GLUON = "3.8"
KERNELS = CASES | HOPPER
#: Its two accumulators alone take 256 registers in each thread.
TOO_LARGE = "attention_backward_128"


def with_targets(kernels):
    return [
        (name, target)
        for name, kernel in kernels.items()
        for target in TARGETS
        if target in (kernel.targets or TARGETS) and name != TOO_LARGE
    ]


def made_by_triton(job, stage, release=RELEASE):
    (outcome,) = run_jobs([replace(job, last_stage=stage)], needs.triton_wheel(release))
    assert not outcome.error, outcome.error
    return outcome.stages[stage]


def ours(ttgir, release=RELEASE):
    return assemble(wb.compile(wb.parse(ttgir, release=release)).asm)


def check(ttgir, job, release=RELEASE):
    """Triton is slow to make PTX, so it is asked only about a kernel that spills."""
    report = ours(ttgir, release)
    assert not report.complaints
    assert not report.spilled or assemble(made_by_triton(job, "ptx", release)).spilled, report


@pytest.mark.parametrize(("name", "target"), with_targets(KERNELS))
def test_the_kernel_set(name, target):
    check(ir_text(KERNELS[name], RELEASE, target), job_for(KERNELS[name], target))


@pytest.mark.parametrize(("name", "target"), with_targets(TUTORIALS))
def test_the_tutorials(name, target, tmp_path):
    job = tutorial_job(needs.triton_python() / "tutorials", name, target, tmp_path)
    release = FOR_GLUON if name.startswith("gluon") else RELEASE
    check(made_by_triton(job, "ttgir", release), job, release)


def test_a_kernel_too_large_for_the_registers_fares_no_worse_than_in_triton(tmp_path):
    job = tutorial_job(needs.triton_python() / "tutorials", TOO_LARGE, "sm90", tmp_path)
    reports = ours(made_by_triton(job, "ttgir")), assemble(made_by_triton(job, "ptx"))
    for report in reports:
        (complaint,) = report.complaints
        assert "serialized due to insufficient register resources" in complaint
    assert reports[0].spilled <= reports[1].spilled
