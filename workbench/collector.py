"""Keeps Python's garbage collector out of the way of work that makes many objects and no garbage."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """The collector would go over all that has been made so far, again and again."""
    global _paused
    if not gc.isenabled():
        yield
        return
    _paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    global _paused
    if _paused:
        _paused = False
        gc.enable()


# A fork lacks the thread that would have done it.
os.register_at_fork(after_in_child=_resume)
