"""Keeps a kernel's usual build on disk. Its careful builds are rarely wanted, and are made afresh."""

from __future__ import annotations

import pickle
import sys
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from workbench import disk_cache
from workbench.emulator import linking
from workbench.emulator.launch import Launcher
from workbench.emulator.run import Build


def kept(make: Callable[[], Any], *facts: object) -> Launcher:
    """`make` gives a launcher. The `repr` of `facts` must tell all that it is made from."""
    fresh = cache(make)
    file = disk_cache.file_for("kernels", facts, linking.for_kernels(), sys.version, np.__version__)
    if content := disk_cache.read(file):
        return Launcher(Build(*pickle.loads(zlib.decompress(content))), lambda care: fresh().rebuild(care))
    build = fresh().build
    disk_cache.write(
        file, zlib.compress(pickle.dumps((build.llvm, build.signature, build.plan, build.code)), 1)
    )
    return fresh()
