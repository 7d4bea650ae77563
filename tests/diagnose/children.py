"""Runs Python in a child that has a release of Triton, and torch."""

import os
import subprocess
import sys

from support.wheels import ROOT, search_path

PLUG_IN = ("-p", "workbench.cli.pytest_plugin")


def python(*words, release="3.9", cache, cwd=ROOT, torch=True, **variables):
    folders = {"TRITON_CACHE_DIR": str(cache / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor")}
    variables = os.environ | search_path(release, torch) | folders | variables
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=600)


def pytest(*words, **options):
    return python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *words, **options)
