"""Lets a process fork while another of its threads compiles.

The child has only the thread that forked, so it would wait for ever for what any other thread held.
"""

from __future__ import annotations

import _imp
import importlib
import logging  # noqa: F401 (its own hook must come after ours, or an import that logs could not end)
import os
import sys
import threading
import time
from contextlib import ExitStack
from functools import cached_property

#: Hold it round a short piece of work that a child must not find half done. A fork waits for it.
postponed = threading.RLock()

_MOST_SECONDS_FOR_IMPORTS = 10
_held = ExitStack()


def _before() -> None:
    postponed.acquire()
    _held.callback(postponed.release)
    _stop_imports()
    # llvmlite holds this while it is inside LLVM, whose own locks are out of reach.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        _held.enter_context(library._lock)


def _after() -> None:
    _held.pop_all().close()


def _stop_imports() -> None:
    """Most of this package is imported on first use, and Python holds a lock for each module meanwhile."""
    locks, me = vars(importlib._bootstrap)["_module_locks"], threading.get_ident()
    deadline = time.monotonic() + _MOST_SECONDS_FOR_IMPORTS
    _imp.acquire_lock()
    while any(getattr(lock(), "owner", None) not in (None, me) for lock in list(locks.values())):
        if time.monotonic() > deadline:
            break
        _imp.release_lock()
        time.sleep(0.001)
        _imp.acquire_lock()
    _held.callback(_imp.release_lock)


def _renew_cached_properties() -> None:
    """In Python 3.11 each has one lock for all its objects, held while a value is computed."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("workbench.")]
    for class_ in {each for module in modules for each in vars(module).values() if isinstance(each, type)}:
        for member in vars(class_).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
if sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_renew_cached_properties)
