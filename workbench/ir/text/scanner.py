"""A cursor over text. It always rests on the start of a token, so each pattern eats the space after it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import NoReturn

from workbench.brackets import TooDeep, Unbalanced, closing_bracket
from workbench.errors import Error, Place

MAX_NESTING = 500

_SPACE = re.compile(r"\s*")
_NEXT_TOKEN = re.compile(r"[%#!@^]?[\w.$-]{1,40}|.", re.DOTALL)


def token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\s*+")


@cache
def _literal(text: str) -> Callable[[str, int], re.Match[str] | None]:
    return token(re.escape(text)).match


class Mismatch(Error):
    """The text is not what was expected here. The offset tells which of several attempts got furthest."""

    offset = 0


class Scanner:
    def __init__(self, text: str, file: str = "<string>", first_line: int = 1) -> None:
        self.text = text
        self.file = file
        self.first_line = first_line
        self.pos = 0
        self.jump(0)

    def jump(self, pos: int) -> None:
        self.pos = _SPACE.match(self.text, pos).end()  # type: ignore[union-attr]

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.pos)

    def accept(self, punctuation: str) -> bool:
        match = _literal(punctuation)(self.text, self.pos)
        if match:
            self.pos = match.end()
        return match is not None

    def expect(self, punctuation: str) -> None:
        self.pos = (_literal(punctuation)(self.text, self.pos) or self.fail(f"'{punctuation}'")).end()

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.pos)
        if match:
            self.pos = match.end()
        return match

    def need(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        match = pattern.match(self.text, self.pos) or self.fail(expected)
        self.pos = match.end()
        return match

    def more(self, closer: str) -> bool:
        """After an item of a list: whether another follows."""
        if self.accept(","):
            return True
        if not self.accept(closer):
            self.fail(f"',' or '{closer}'")
        return False

    def bracketed(self) -> str:
        """The text from the bracket under the cursor to its partner."""
        start = self.pos
        end = self.partner(start)
        self.jump(end)
        return self.text[start:end]

    def partner(self, start: int) -> int:
        """The offset after the bracket that closes the one at `start`."""
        try:
            return closing_bracket(self.text, start, MAX_NESTING)
        except TooDeep as error:
            raise self.too_deep(error.offset) from None
        except Unbalanced as error:
            self.pos, closer = error.offset, error.expected
        self.fail(f"'{closer}'")

    def fail(self, expected: str) -> NoReturn:
        found = _NEXT_TOKEN.match(self.text, self.pos)
        cause = f"found {found[0]!r}" if found else "but the text ends here"
        raise self.error(f"expected {expected}, {cause}", self.pos if found else len(self.text.rstrip()))

    def error(self, cause: str, pos: int) -> Mismatch:
        error = Mismatch(cause, self.place(pos))
        error.offset = pos
        return error

    def too_deep(self, pos: int) -> Error:
        return Error(f"nesting is over the limit of {MAX_NESTING} levels", self.place(pos))

    def place(self, pos: int) -> Place:
        line = self.first_line + self.text.count("\n", 0, pos)
        return Place(self.file, line, pos - self.text.rfind("\n", 0, pos))
