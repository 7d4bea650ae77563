"""The `key = value` lists inside layout attributes."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.brackets import Unbalanced, closing_bracket
from workbench.errors import Error, excerpt
from workbench.layouts.linear import Bases
from workbench.layouts.spelling import RELEASES
from workbench.tokens import SUFFIX_ID

_ATTRIBUTE = re.compile(rf"#({SUFFIX_ID})\s*(<.*>)?", re.DOTALL)
_PADS = re.compile(r"\s*\[([\d\s:+,]*)\]")
_PAD = re.compile(r"\s*(\d{1,10})\s*:\s*\+\s*(\d{1,10})\s*")
_KEY = re.compile(r'\s*"?(\w+)"?\s*=\s*')
_SCALAR = re.compile(r"(-?\w+)(?:\s*:\s*[su]?i\d+)?")
_NUMBERS = re.compile(r"\[[\d\s,\[\]-]*\]")
_NAME = re.compile(rf"#{SUFFIX_ID}\s*")
_COMMA = re.compile(r"\s*(,|$)\s*")
_ALL_RELEASES = frozenset(RELEASES)
_JSON = json.JSONDecoder()
_LARGEST = 1 << 31


def read_attribute(text: str) -> tuple[str, str]:
    """An attribute's name and its body, with the angle brackets."""
    match = _ATTRIBUTE.fullmatch(text.strip())
    if match is None:
        if (opening := text.find("<")) >= 0 and not _is_closed(text, opening):
            raise Error(f"{excerpt(text)} lacks a closing '>'")
        raise Error(f"expected an encoding such as #ttg.blocked<{{...}}>, found {excerpt(text)}")
    if "." not in match[1] and not match[2]:
        raise Error(f"the alias #{match[1]} is not defined")
    return match[1], match[2] or ""


class Fields:
    """The fields of one attribute. It notes which ones were read, and which releases spell them so."""

    def __init__(self) -> None:
        self.releases = _ALL_RELEASES
        self.pads: tuple[tuple[int, int], ...] = ()
        self._values: dict[str, Any] = {}
        self._asked: set[str] = set()

    @classmethod
    def read(cls, body: str) -> Fields:
        """From `<[pads] {a = 1}, b = 2>`, in which each part is optional."""
        fields, text = cls(), body[1:-1].strip()
        if pads := _PADS.match(text):
            fields.pads = tuple(map(_pad, pads[1].split(","))) if pads[1].strip() else ()
            text = text[pads.end() :].lstrip()
        if text.startswith("{"):
            end = closing_bracket(text, 0)
            fields._add(text[1 : end - 1])
            text = text[end:].lstrip().removeprefix(",")
        fields._add(text)
        return fields

    def _add(self, text: str) -> None:
        text, at = text.strip(), 0
        while at < len(text):
            key = _KEY.match(text, at)
            if key is None:
                raise Error(f"expected 'name = value' at {excerpt(text[at:])}")
            if key[1] in self._values:
                raise Error(f"{key[1]} is given twice")
            self._values[key[1]], at = _value(text, key.end())
            comma = _COMMA.match(text, at)
            if comma is None:
                raise Error(f"expected ',' after the value of {key[1]}, at {excerpt(text[at:])}")
            at = comma.end()

    def since(self, first: str) -> None:
        self.releases = self.releases.intersection(RELEASES[RELEASES.index(first) :])

    def until(self, last: str) -> None:
        self.releases = self.releases.intersection(RELEASES[: RELEASES.index(last) + 1])

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def number(self, key: str, default: int | None = None) -> int:
        value = self._get(key, default)
        if not _are_numbers([value]):
            raise Error(f"{key} must be a whole number from 0 to 2^31")
        return value

    def numbers(self, key: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        value = self._get(key, default)
        if not _are_numbers(value):
            raise Error(f"{key} must be a list of whole numbers from 0 to 2^31")
        return tuple(value)

    def bases(self, key: str, default: Bases | None = None) -> Bases:
        value = self._get(key, default)
        if not isinstance(value, list | tuple) or not all(map(_are_numbers, value)):
            raise Error(f"{key} must be a list of bases, each a list of whole numbers from 0 to 2^31")
        return tuple(map(tuple, value))

    def flag(self, key: str, default: bool | None = None) -> bool:
        value = self._get(key, default)
        if value not in ("true", "false", True, False):
            raise Error(f"{key} must be true or false")
        return value in ("true", True)

    def word(self, key: str, default: str) -> str:
        return str(self._get(key, default))

    def attribute(self, key: str) -> str:
        return str(self._get(key, None))

    def nested(self, key: str) -> Fields:
        text = self.attribute(key)
        if not text.startswith("{"):
            raise Error(f"{key} must be a list of fields in braces")
        return Fields.read(f"<{text}>")

    def check_all_read(self) -> None:
        for key in self._values:
            if key not in self._asked:
                raise Error(f"there is no field {key}{_suggestion(key, self._asked)}")

    def _get(self, key: str, default: Any) -> Any:
        self._asked.add(key)
        value = self._values.get(key, default)
        if value is None:
            raise Error(f"{key} is missing{_suggestion(key, self._values.keys() - self._asked, 'found')}")
        return value


def _value(text: str, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends. Attributes and nested fields stay text."""
    if numbers := _NUMBERS.match(text, at):
        try:
            return _JSON.raw_decode(text, at)
        except (ValueError, RecursionError):
            raise Error(f"cannot read the list {excerpt(numbers[0])}") from None
    if scalar := _SCALAR.match(text, at):
        word = scalar[1]
        return int(word) if word.isdecimal() and len(word) < 20 else word, scalar.end()
    name = _NAME.match(text, at)
    end = name.end() if name else at
    if text.startswith("<" if name else "{", end):
        end = closing_bracket(text, end)
    if end == at:
        raise Error(f"cannot read the value at {excerpt(text[at:])}")
    return text[at:end], end


def _is_closed(text: str, opening: int) -> bool:
    try:
        closing_bracket(text, opening)
    except Unbalanced:
        return False
    return True


def _pad(text: str) -> tuple[int, int]:
    pad = _PAD.fullmatch(text)
    if pad is None:
        raise Error(f"expected interval:+padding, found {excerpt(text)}")
    return int(pad[1]), int(pad[2])


def _are_numbers(value: Any) -> bool:
    return type(value) in (list, tuple) and all(type(each) is int and 0 <= each <= _LARGEST for each in value)


def _suggestion(key: str, others: set[str], verb: str = "did you mean") -> str:
    from difflib import get_close_matches

    return "".join(f" ({verb} {close})" for close in get_close_matches(key, sorted(others), n=1, cutoff=0.75))
