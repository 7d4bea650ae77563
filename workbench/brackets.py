"""Matches the brackets of MLIR's text: `<>`, `()`, `[]` and `{}`.

These are not brackets: anything inside a string, the `>` of `->`, and a `>=` or `<=` that stands directly in
parentheses, as in `affine_set<(d0) : (d0 >= 0)>`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import accumulate

from workbench.errors import Error, excerpt
from workbench.tokens import LOOSE_STRING, STRING

_CLOSER = {"<": ">", "(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(rf'->|{STRING}|[<>()\[\]{{}}"]')
_COMPARISON = re.compile(r"[<>]\s*=")
_PLAIN_FIELDS = r"\{(?:[\w ,=]++|\[(?:[\d, ]++|\[[\d, ]*+\])*+\])*+\}"
_PLAIN_LOCATION = rf"\((?:[\w#: ]++|{STRING}|\([\w#]*+\))*+\)"
#: Most encodings and locations, which one match passes over far quicker than the loop in `_brackets`.
_PLAIN_BODY = re.compile(rf"<{_PLAIN_FIELDS}>|{_PLAIN_FIELDS}|{_PLAIN_LOCATION}")
_PLAIN_DEPTH = 4
_REGION_BRACE = re.compile(r"\n\}|\{(?=\n)")


class Unbalanced(Error):
    """The bracket `expected` should be at `offset`, where there is another, a lone quote, or no more text."""

    offset = 0
    expected = ""


class TooDeep(Error):
    """The bracket at `offset` opens one level too many."""

    offset = 0


def closing_bracket(text: str, start: int, limit: int = sys.maxsize) -> int:
    """The offset after the bracket that closes the one at `start`, with at most `limit` open at once."""
    if limit >= _PLAIN_DEPTH and (plain := _PLAIN_BODY.match(text, start)):
        return plain.end()
    for offset, depth in _brackets(text, start):
        if depth == 0:
            return offset + 1
        if depth > limit:
            error = TooDeep(f"nesting is over the limit of {limit} levels")
            error.offset = offset
            raise error
    raise ValueError(f"there is no bracket at offset {start}")


def is_balanced(text: str) -> bool:
    try:
        for _ in _brackets(text, 0):
            pass
    except Unbalanced:
        return False
    return True


def deepest_nesting(text: str, counted: str) -> int:
    """The most brackets that are open at once, of the kinds whose openers are in `counted`."""
    steps = dict.fromkeys(counted, 1) | {_CLOSER[opener]: -1 for opener in counted}
    return max(accumulate(steps.get(text[offset], 0) for offset, _ in _brackets(text, 0)), default=0)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Like `re.split`, but not inside a string, inside brackets, or after a bracket that is never closed."""
    landmark = re.compile(rf"({separator})|{LOOSE_STRING}|[<(\[{{]")
    pieces, start, offset = [], 0, 0
    while found := landmark.search(text, offset):
        offset = found.end()
        if found[1]:
            pieces.append(text[start : found.start()])
            start = offset
        elif found[0] in _CLOSER:
            try:
                offset = closing_bracket(text, found.start())
            except Unbalanced:
                break
    return [*pieces, text[start:]]


def end_of_region(text: str, start: int) -> int:
    """Where the line break is before the `}` of the region that is open at `start`, or -1.

    This is for printed IR without its indentation. Only braces that end or start a line count, so that other
    output may stand between the lines.
    """
    depth = 1
    for brace in _REGION_BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return -1


def _brackets(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The offset of each bracket from `start` on, and how many are open after it."""
    opened: list[int] = []
    for token in _TOKEN.finditer(text, start):
        found, offset = token[0], token.start()
        if len(found) > 1:
            continue
        innermost = text[opened[-1]] if opened else ""
        if innermost == "(" and _COMPARISON.match(text, offset):
            continue
        if found in _CLOSER:
            opened.append(offset)
        elif found == _CLOSER.get(innermost):
            opened.pop()
        else:
            raise _unbalanced(text, opened, offset)
        yield offset, len(opened)
    if opened:
        raise _unbalanced(text, opened, len(text))


def _unbalanced(text: str, opened: list[int], offset: int) -> Unbalanced:
    is_quote = text.startswith('"', offset)
    culprit = opened[-1] if opened and not is_quote else offset
    fault = "is never closed" if opened or is_quote else "closes nothing"
    error = Unbalanced(f"the '{text[culprit]}' of {excerpt(text[culprit:])} {fault}")
    error.offset, error.expected = offset, _CLOSER[text[opened[-1]]] if opened else ""
    return error
