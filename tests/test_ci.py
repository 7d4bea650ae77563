"""What `.ci/run` and the rule against skips do about Triton's tests and tutorials."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in needs.FOLDERS}


@pytest.fixture
def ci(tmp_path):
    """Runs a copy of the script, in which each tool only prints the folder that it was given."""
    for name in ("bin/make", "bin/chromium", "bin/firefox-esr", "project/.venv/bin/python"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('#!/bin/sh\necho "$* <$TRITON_TESTS> <$TRITON_PYTHON>"\n')
        (tmp_path / name).chmod(0o755)
    shutil.copytree(ROOT / ".ci", tmp_path / "project/.ci")

    def run(**variables):
        variables = ENVIRONMENT | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"} | variables
        return subprocess.run(
            ["project/.ci/run"], cwd=tmp_path, env=variables, capture_output=True, text=True
        )

    return run


def test_without_the_folder_it_says_what_to_fetch_and_goes_on(ci):
    ran = ci()
    assert ran.returncode == 0 and "test <>" in ran.stdout
    assert all(part in ran.stderr for part in ("triton-lang/triton", "v3.5.1", "test/", "TRITON_TESTS="))


def test_a_named_folder_comes_before_the_usual_one_and_must_exist(ci, tmp_path):
    (tmp_path / "shared/triton-tests/test").mkdir(parents=True)
    assert f"test <{tmp_path}/shared/triton-tests/test>" in ci().stdout
    missing = ci(TRITON_TESTS="mine")
    assert (missing.returncode, missing.stdout) == (1, "") and "not at mine" in missing.stderr
    (tmp_path / "mine").mkdir()
    assert f"test <{tmp_path}/mine>" in ci(TRITON_TESTS="mine").stdout


def test_the_tutorials_are_found_in_the_same_way(ci, tmp_path):
    absent = ci()
    assert "test <> <>" in absent.stdout and "python/tutorials" in absent.stderr
    (tmp_path / "shared/triton-python/tutorials").mkdir(parents=True)
    assert f"test <> <{tmp_path}/shared/triton-python>" in ci().stdout
    missing = ci(TRITON_PYTHON="mine")
    assert (missing.returncode, missing.stdout) == (1, "") and "not at mine/tutorials" in missing.stderr


@pytest.mark.parametrize(
    ("variables", "outcome"), [({}, "1 failed, 1 skipped"), ({"TRITON_TESTS": "absent"}, "2 failed")]
)
def test_only_the_lack_of_that_folder_excuses_a_skip(variables, outcome, tmp_path):
    (tmp_path / "test_two.py").write_text(
        "from tests import needs\n"
        "def test_folder(): needs.triton_tests()\n"
        "def test_wheel(): needs.triton_wheel('0.0')\n"
    )
    variables = ENVIRONMENT | {"WORKBENCH_NO_SKIPS": "1", "PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest"]
    ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ran.stdout.splitlines()[-1].startswith(f"{outcome} in"), ran.stdout
