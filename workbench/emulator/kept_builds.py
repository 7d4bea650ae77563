"""Keeps a kernel's usual and counting builds on disk. Careful ones are rarely wanted, and are made afresh."""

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
from workbench.emulator.plan import Care
from workbench.emulator.run import Build


def kept(make: Callable[[], Any], *facts: object) -> Launcher:
    """`make` gives a launcher. The `repr` of `facts` must tell all that it is made from."""
    fresh = cache(make)

    def build(care: Care) -> Build:
        if care not in (Care.USUAL, Care.COUNTING):
            return fresh().rebuild(care)
        file = disk_cache.file_for(
            "kernels", facts, care.name, linking.for_kernels(), sys.version, np.__version__
        )
        if content := disk_cache.read(file):
            return Build(*pickle.loads(zlib.decompress(content)))
        made = fresh().build if care == Care.USUAL else fresh().rebuild(care)
        disk_cache.write(
            file, zlib.compress(pickle.dumps((made.llvm, made.signature, made.plan, made.code)), 1)
        )
        return made

    return Launcher(build(Care.USUAL), build)
