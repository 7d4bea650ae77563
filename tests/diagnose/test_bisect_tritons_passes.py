"""Bisections of what Triton's releases really do."""

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from support.kernels.ir import job_for
from support.kernels.reports import REPORTS, history_for
from tests.diagnose.made_up import history_of
from workbench.dumps.history import History


def bisect(name, release):
    report = REPORTS[name]
    return report.history(release).bisect(report.grid, *report.arguments())


def line_of(place):
    with open(place.file) as source:
        return source.readlines()[place.line - 1].strip()


@pytest.mark.parametrize(
    ("name", "release", "culprit", "line"),
    [
        ("empty_inner_loop", "3.8", "tritongpu-fuse-nested-loops", "tl.store(dst"),
        ("running_totals", "3.6", "tritongpu-optimize-thread-locality", "tl.store(before"),
        ("sum_over_last_axis", "3.4", "triton-combine", "tl.store(dst"),
        ("index_used_late", "3.5", "tritongpu-pipeline", "slot = tl.load"),
        ("operand_with_second_user", "3.9", "tritongpu-pipeline", "right = tl.load"),
        ("refill_after_wait", "3.6", "lowering", "right.store"),
    ],
)
def test_public_miscompilations(name, release, culprit, line):
    found = bisect(name, release)
    assert found.suspects == [culprit] == [found.culprit]
    assert line_of(found.evidence.source).startswith(line)


@pytest.mark.parametrize(
    ("name", "release", "cause"),
    [
        ("read_back", "3.6", "in global memory, in a race"),
        ("no_proxy_fence", "3.5", "no proxy fence"),
        ("page_offset", "3.6", "overflows 32 bits"),
    ],
)
def test_a_kernels_own_fault_blames_no_pass(name, release, cause):
    found = bisect(name, release)
    assert found.culprit is None and cause in str(found.fault) and "No pass is to blame" in found.verdict


@pytest.mark.parametrize("name", ["empty_inner_loop", "no_proxy_fence", "refill_after_wait"])
def test_what_a_release_has_fixed_is_right(name):
    found = bisect(name, "3.9")
    assert (found.culprit, found.fault) == (None, None)


def test_narrow_inputs_do_not_hide_an_error():
    """Their products are exact, and the sums are in f32."""
    case = CASES["matmul_fp8"]
    text, launch = str(history_for(job_for(case, "sm90"), "3.6").start), case.launch()
    wrong = text.replace("dense<0.000000e+00> : tensor<64x64xf32>", "dense<5.000000e-02> : tensor<64x64xf32>")
    assert history_of(text, a=wrong).bisect(launch.grid, *launch.args).culprit == "a"


def test_tf32_is_no_fault():
    """Until it has the layout of an MMA, a dot keeps every bit of its operands."""
    report = REPORTS["tf32_product"]
    whole = report.history("3.6")
    early = History(whole.passes[: whole.passes.index(whole.named("tritongpu-coalesce")[0]) + 1])
    results = []
    for snapshot in (early.start, early.module):
        a, dst = report.arguments()
        wb.compile(snapshot, "cpu")[1](a, dst)
        results.append(dst)
    assert np.abs(results[0] - results[1]).max() > 0.1
    for history in (early, whole):
        found = history.bisect(1, *report.arguments())
        assert (found.culprit, found.fault) == (None, None)


@pytest.mark.parametrize(
    ("name", "target"), [("concatenate", "sm90"), ("attention_causal", "sm90"), ("atomics", "gfx942")]
)
def test_right_kernels_are_not_accused(name, target):
    launch = CASES[name].launch()
    found = history_for(job_for(CASES[name], target), "3.8" if name == "atomics" else "3.6").bisect(
        launch.grid, *launch.args
    )
    assert (found.culprit, found.fault) == (None, None)
