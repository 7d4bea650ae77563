"""`workbench run` and `pytest --workbench`, on programs that need only Triton, which is quick to import."""

import pytest

import workbench as wb
from tests.diagnose import children
from tests.needs import CASES
from workbench.cli import main

KERNEL = """
import numpy as np
import triton
import triton.language as tl

@triton.jit
def number(out, step):
    tl.store(out + tl.program_id(0) * step, tl.program_id(0))

def launch(size, step=1):
    out = np.zeros(size, np.int32)
    number[(4,)](out, step)
    return out.tolist()
"""
TESTS = """
import contextlib
import pytest
from kernel import launch

def test_right():
    assert launch(4) == [0, 1, 2, 3]

def test_faulty():
    launch(3)

def test_caught():
    with contextlib.suppress(Exception):
        launch(3)

@pytest.mark.xfail(strict=True)
def test_known():
    launch(3)

def test_racing():
    launch(4, step=0)
"""


@pytest.fixture
def options(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    return {"cache": tmp_path, "cwd": tmp_path, "torch": False}


@pytest.fixture
def run(options, tmp_path):
    def run(program, *words, **variables):
        (tmp_path / "script.py").write_text(f"import sys\nfrom kernel import launch\n{program}\n")
        return children.python("-m", "workbench", "run", *words, **options, **variables)

    return run


def test_a_script_gets_its_arguments_and_keeps_its_status(run):
    ran = run("print(launch(4), launch(4), __name__, sys.argv); sys.exit(3)", "script.py", "--target", "x")
    assert ran.stdout == "[0, 1, 2, 3] [0, 1, 2, 3] __main__ ['script.py', '--target', 'x']\n"
    assert ran.returncode == 3 and ran.stderr.endswith("no fault in 2 launches of 1 kernel\n")


def test_a_fault_is_printed_once_and_saved_even_if_the_script_catches_it(run, tmp_path):
    program = "for _ in 1, 2:\n    try: launch(3)\n    except Exception: pass"
    ran = run(program, "--target", "hip:gfx942", "--save", "failed.launch", "script.py")
    assert ran.returncode == 1 and "Traceback" not in ran.stderr
    assert ran.stderr.count(f"error: {tmp_path}/kernel.py:8:") == 1
    with pytest.raises(wb.Error, match=r"^kernel.py:8:\d+: .* out of bounds at element 3"):
        wb.load_launch(tmp_path / "failed.launch").run()


def test_a_wrong_result_is_bisected(tmp_path):
    program = CASES / "programs" / "sum_over_last_axis.py"
    ran = children.python("-m", "workbench", "run", "--bisect", program, release="3.6", cache=tmp_path)
    assert ran.returncode == 1 and "AssertionError" in ran.stderr
    assert ran.stdout.startswith("'triton-combine' breaks"), ran.stdout


def test_a_scripts_own_exception_has_its_own_traceback(run):
    ran = run("raise KeyError('mine')", "script.py")
    assert ran.returncode == 1 and "KeyError: 'mine'" in ran.stderr and "workbench/cli" not in ran.stderr


def test_the_interpreter_is_refused(run):
    ran = run("print(launch(4))", "script.py", TRITON_INTERPRET="1")
    assert (ran.returncode, ran.stdout) == (1, "") and "TRITON_INTERPRET is set" in ran.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.py"], "absent.py: there is no such script"),
        (["--skip", "views", __file__], "expected a kernel and a check to skip"),
        (["--save", __file__, __file__], "this would overwrite the input"),
    ],
)
def test_wrong_words_are_refused(words, cause, capsys):
    assert main(["run", *words]) == 1 and cause in capsys.readouterr().err


def test_the_plug_in_fails_just_the_tests_with_a_fault(options, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    (tmp_path / "conftest.py").write_text(
        "import triton\ntriton.runtime.driver.active.get_current_target()\n"
    )
    skip = "--workbench-skip=number:global-races"
    ran = children.pytest(*children.PLUG_IN, "--workbench=cuda:80", skip, **options)
    assert "2 failed, 2 passed, 1 xfailed" in ran.stdout, ran.stdout
    assert all(f"FAILED test_it.py::test_{name}" in ran.stdout for name in ("faulty", "caught"))
    assert f"workbench.Error: {tmp_path}/kernel.py:8:" in ran.stdout


def test_the_plug_in_does_nothing_unasked(options, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test(): assert not {'triton', 'numpy'} & {*sys.modules}\n"
    )
    assert children.pytest(*children.PLUG_IN, **options).returncode == 0
    ran = children.pytest(*children.PLUG_IN, "--workbench=tpu", **options)
    assert ran.returncode == pytest.ExitCode.USAGE_ERROR and "no target 'tpu'" in ran.stderr
