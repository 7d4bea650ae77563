"""`wb.intercept`. The checks are in `intercepted/`, and run in children, which pay once to import torch."""

import os
import re
from pathlib import Path

import pytest

import workbench as wb
from tests import needs
from tests.diagnose import children

CHECKS = Path(__file__).with_name("intercepted")


def assert_all_pass(ran):
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.search(r"^\d+ passed(, \d+ (warnings?|deselected))* in ", ran.stdout, re.MULTILINE), ran.stdout


@pytest.mark.parametrize("release", needs.RELEASES[:-1])
def test_with_an_earlier_release(release, tmp_path):
    assert_all_pass(
        children.pytest(CHECKS / "every_release.py", CHECKS / "programs.py", release=release, cache=tmp_path)
    )


def test_with_the_latest_release(tmp_path):
    files = [
        CHECKS / f"{name}.py" for name in ("every_release", "programs", "launching", "tuning", "with_torch")
    ]
    assert_all_pass(children.pytest(*files, cache=tmp_path))


def test_our_compiler_gets_the_reported_programs_right(tmp_path):
    assert_all_pass(children.pytest(CHECKS / "our_compiler.py", cache=tmp_path))


def test_some_of_ligers_ops(tmp_path):
    some = "layer_norm or swiglu or fused_linear"
    assert_all_pass(children.pytest(CHECKS / "liger.py", "-k", some, cache=tmp_path))


def test_a_sample_of_tritons_own_tests_passes_unedited(tmp_path):
    tests = needs.triton_python() / "test"
    sample = (
        "-p",
        "support.sampling",
        "--one-in=400",
        "--per-function=1",
        "-c",
        os.devnull,
        "--rootdir",
        tests,
    )
    ran = children.pytest(
        *children.PLUG_IN,
        "--workbench=cuda:90",
        *sample,
        tests / "test_core.py",
        release="3.6",
        cache=tmp_path,
    )
    passed = re.search(r"^(\d+) passed", ran.stdout, re.MULTILINE)
    assert ran.returncode == 0 and int(passed[1]) >= 8, ran.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "cpu"}, "Triton has no target 'cpu'"),
        ({"target": "cuda:91"}, "cannot stand in for cuda:91: the targets are cuda:70"),
        ({"configs": "best"}, "configs must be 'first' or 'all'"),
        ({"skip": "views"}, "expected the checks to skip by kernel"),
        ({"skip": {"add": "everything"}}, "no check 'everything' to skip: the kinds are"),
        ({"keep": "all"}, "expected a number of bytes"),
    ],
)
def test_wrong_options_are_refused(options, cause):
    with pytest.raises(wb.Error, match=cause), wb.intercept(**options):
        pytest.fail("it was entered")
