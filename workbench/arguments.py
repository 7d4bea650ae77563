"""Checks on what callers hand to the public functions, so that a wrong kind of argument is an `Error`."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterable
from types import UnionType
from typing import Any

from workbench.errors import Error


def expect(value: object, kind: type | UnionType, what: str) -> None:
    if not isinstance(value, kind):
        raise Error(f"expected {what}, not {reprlib.repr(value)}")


def as_list(given: object) -> list[Any]:
    """Several things, from several, one or None. A string is one thing."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def as_path(path: object, what: str) -> str:
    """A path as text, with `~` expanded."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or "\0" in text or "\n" in text:
        advice = "; wb.parse takes the text itself" if isinstance(text, str) and "\n" in text else ""
        raise Error(f"expected the path of {what}, not {reprlib.repr(path)}{advice}")
    return os.path.expanduser(text)
