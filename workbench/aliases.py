"""Finds where MLIR's text defines an alias (`#name = ...` or `!name = ...`), and where it uses one.

A name with a `.` in it or a `<` after it belongs to a dialect, as in `#ttg.shared_memory`. Nor is there an
alias inside a string, or in `%loop#1`, which is a result of an op.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from workbench.tokens import LOOSE_STRING

_NAME = r"(?:[0-9]++|[A-Za-z$_-][A-Za-z0-9$_-]*+)"
#: The start of a definition, up to what the alias stands for. Its one group is the alias.
DEFINITION = rf"([#!]{_NAME})[ \t]*+=[ \t]*+"

_DEFINING_LINE = re.compile(rf"\s*+{DEFINITION}(.*)")
_RESULT_NUMBER = r"(?<=[\w$.-]#)[0-9]"
# Each choice starts with a literal character, which lets `re` skip quickly to the next one.
_STRING_OR_USE = re.compile(rf"{LOOSE_STRING}|#(?!{_RESULT_NUMBER}){_NAME}(?![.<])|!{_NAME}(?![.<])")


def defined_on(line: str) -> tuple[str, str] | None:
    """The alias that this line defines, and the text that it stands for."""
    found = _DEFINING_LINE.match(line)
    return (found[1], found[2]) if found else None


def used_in(text: str) -> list[str]:
    return [found for found in _STRING_OR_USE.findall(text) if found[0] != '"']


def replace_uses(text: str, replace: Callable[[re.Match[str]], str]) -> str:
    """As `re.sub` does it. What is put in is not searched again."""
    return _STRING_OR_USE.sub(lambda found: found[0] if found[0][0] == '"' else replace(found), text)


def substitute(text: str, meanings: Mapping[str, str]) -> str:
    """Replace the aliases that `meanings` has, and leave the others."""
    if "#" not in text and "!" not in text:
        return text
    return _STRING_OR_USE.sub(lambda found: meanings.get(found[0], found[0]), text)
