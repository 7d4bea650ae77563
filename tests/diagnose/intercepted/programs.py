"""Whole programs that restate public reports, each with a release of Triton in which its fault shows."""

import re
import runpy

import pytest
import triton

import workbench as wb
from tests.needs import CASES

#: The program, the release, what it raises, and the pass that is to blame.
ANSWERS = [
    ("empty_inner_loop", "3.4", "AssertionError", "tritongpu-fuse-nested-loops"),
    ("running_totals", "3.8", "AssertionError", "tritongpu-optimize-thread-locality"),
    ("sum_over_last_axis", "3.7", "AssertionError", "triton-combine"),
    ("index_used_late", "3.5", "has not landed", "tritongpu-pipeline"),
    ("operand_with_second_user", "3.9", "race with 'wgmma", "tritongpu-pipeline"),
    ("refill_after_wait", "3.7", "in a race", "lowering"),
    ("refill_after_wait", "3.9", None, None),
    ("no_proxy_fence", "3.6", "no proxy fence", None),
    ("no_proxy_fence", "3.9", None, None),
    ("read_back", "3.8", "global memory, in a race", None),
    ("page_offset", "3.4", "outside the argument cache .* overflows 32 bits", None),
    ("tf32_product", "3.6", None, None),
    ("persistent_matmul", "3.9", None, None),
]


@pytest.mark.parametrize(
    ("name", "raised", "culprit"),
    [
        pytest.param(name, *rest, id=name)
        for name, release, *rest in ANSWERS
        if triton.__version__.startswith(release)
    ],
)
def test_a_program_gets_its_answer(name, raised, culprit):
    failure = None
    with wb.intercept() as launches:
        try:
            runpy.run_path(str(CASES / "programs" / f"{name}.py"))
        except (wb.Error, AssertionError) as error:
            failure = error
    assert failure is None if raised is None else re.search(raised, f"{type(failure)} {failure}"), failure
    if culprit:
        assert launches[-1].bisect().culprit == culprit
