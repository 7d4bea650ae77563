import os
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbench as wb
from tests import needs


@pytest.mark.parametrize("release", needs.RELEASES)
def test_live_kernels(release):
    checks = Path(__file__).with_name("live_kernels.py")
    environment = os.environ | {"PYTHONPATH": str(needs.triton_wheel(release))}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", checks]
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


def test_capture_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "triton", raising=False)
    with pytest.raises(wb.Error, match="pip install triton"):
        wb.capture(print, {})


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_line_magic("reload_ext", "workbench")
    yield shell
    InteractiveShell.clear_instance()


def test_the_magic_reads_its_cell(shell):
    module = shell.run_cell_magic("ir", "m --release 3.6", "tt.func @f() {\n  tt.return\n}")
    assert module is shell.user_ns["m"] and module.release == "3.6"


def test_the_magic_runs_passes(shell):
    trace = shell.run_cell_magic("ir", "-p dce", "tt.func @f() {\n%c = arith.constant 1 : i32\ntt.return\n}")
    assert not trace.module.graph.ops("arith.constant")


def test_the_magic_counts_lines_as_the_cell_does(shell):
    with pytest.raises(wb.Error, match="<cell>:3:"):
        shell.run_cell_magic("ir", "", "tt.func @f() {\n  tt.return %missing : i32\n}")
