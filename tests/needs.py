"""What some tests need from outside the package. Each helper skips, with the reason, when it is missing."""

import os
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
RELEASES = ("3.4", "3.5", "3.6", "3.7", "3.8", "3.9")
NO_TRITON_TESTS = "TRITON_TESTS does not name the test folder of Triton 3.5.1 (.ci/run says what to fetch)"
NO_TRITON_PYTHON = "TRITON_PYTHON does not name a folder with Triton's tutorials (.ci/run says what to fetch)"
#: By variable, the reason for a skip when it names no folder.
FOLDERS = {"TRITON_TESTS": NO_TRITON_TESTS, "TRITON_PYTHON": NO_TRITON_PYTHON}


def _folder(variable):
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(FOLDERS[variable])
    return Path(folder).resolve()


def triton_tests():
    """The `test` folder of Triton 3.5.1."""
    return _folder("TRITON_TESTS")


def triton_python():
    """Triton's `python` folder, which has `tutorials`."""
    return _folder("TRITON_PYTHON")


def triton_test_files():
    """The files of that folder that we read, by name. The rest test other tools, dialects and lowerings."""
    folder = triton_tests()
    return {f"test/{name}": folder / name for name in (CASES / "triton_tests.txt").read_text("utf-8").split()}


def triton_wheel(release):
    """The folder to put on a child's PYTHONPATH so that it imports this release of Triton."""
    folder = Path(os.environ.get("TRITON_WHEELS", ".wheels"), release)
    if not (folder / "triton").is_dir():
        pytest.skip(f"Triton {release} is not under TRITON_WHEELS (run `make wheels`)")
    return folder.resolve()


def chromium():
    return _program("chromium")


def firefox():
    return _program("firefox-esr")


def _program(name):
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is not on PATH")
    return path
