"""Attributes are kept as MLIR spells them; these two functions turn the plain ones into Python and back."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

UNIT = "unit"
_INTEGER = re.compile(r"(-?\d+)(?: : (?:[su]?i\d+|index))?")
_ARRAY = re.compile(r"array<i\d+(?:: ([-\d, ]*))?>|\[((?:-?\d+(?: : i\d+)?(?:, ?)?)*+)\]")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_SPELLINGS = [chr(byte) if 32 <= byte < 127 and chr(byte) != '"' else f"\\{byte:02X}" for byte in range(256)]
_SPELLINGS[ord("\\")] = "\\\\"


class Attribute(str):
    """The MLIR text of an attribute, where a plain `str` would become a string attribute."""

    __slots__ = ()


class _OfAnOp(Attribute):
    """It has been read already, so another op can take it as it is."""

    __slots__ = ()


def table(texts: Mapping[str, str]) -> Mapping[str, str]:
    """An op's attributes. Copies of a graph share such a table, so it never changes."""
    return MappingProxyType({name: _OfAnOp(text) for name, text in texts.items()})


@lru_cache(maxsize=4096)
def decode(text: str) -> Any:
    """An int, bool, str or tuple of ints; a unit attribute is True, and anything else stays MLIR text."""
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    if text in (UNIT, "true", "false"):
        return text != "false"
    if text.startswith('"') and text.endswith('"'):
        return unquote(text).decode(errors="replace")
    if match := _ARRAY.fullmatch(text):
        items = (match[1] or match[2] or "").split(",")
        return tuple(int(item.partition(":")[0]) for item in items if item.strip())
    return Attribute(text)


def encode(value: object) -> str:
    """MLIR's spelling of a Python value. Integers are i32, as nearly all of Triton's are."""
    if isinstance(value, _OfAnOp):
        return value
    if isinstance(value, Attribute):
        from workbench.ir.text.terms import parse_attribute

        return parse_attribute(str.__str__(value))
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int):
        return f"{value} : {'i32' if -(2**31) <= value < 2**31 else 'i64'}"
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, tuple | list) and all(isinstance(item, int) for item in value):
        return f"array<i32: {', '.join(map(str, value))}>" if value else "array<i32>"
    raise TypeError(f"{value!r} is not an int, bool, str, sequence of ints or Attribute")


def quote(text: str | bytes) -> str:
    """An MLIR string literal."""
    data = text if isinstance(text, bytes) else text.encode(errors="replace")
    return f'"{data.decode("latin-1").translate(_SPELLINGS)}"'


def unquote(literal: str) -> bytes:
    return _ESCAPE.sub(_unescape, literal[1:-1].encode(errors="replace"))


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes.fromhex(code.decode()) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)
