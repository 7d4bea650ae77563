"""The ops of printed IR, found line by line with no knowledge of any op's syntax.

That is enough to compare two printings, and it works on IR that the reader refuses, such as LLVM's.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, partial

from workbench import aliases
from workbench.brackets import Unbalanced, closing_bracket
from workbench.tokens import LOOSE_STRING

_HEAD = re.compile(r'(?:(%[^=]*) = )?"?([A-Za-z_][\w.$]*)?')
#: A value, its result number, and the ` =` or `:` that follows where it is defined rather than used.
_VALUE = re.compile(rf"{LOOSE_STRING}|(%[\w$.-]+)(#\d+)?( =|:)?|\^[\w$.-]+")
_STRING_OR_LOCATION = re.compile(rf"{LOOSE_STRING}| loc\(")
_COMMENT = re.compile(rf'^((?:[^"/]|{LOOSE_STRING})*+)//.*')

#: A value: the position of the op that defines it (-1 if none does), and its own among that op's results
#: and arguments.
Source = tuple[int, int]


class Entry:
    """One op. `detail` is its text with aliases expanded, and with no value names and no location."""

    __slots__ = ("defined", "detail", "lines", "location", "name", "operands", "parent")

    def __init__(self, name: str, parent: int | None) -> None:
        self.name = name
        self.parent = parent
        self.lines: list[int] = []
        self.operands: list[Source] = []
        self.defined = 0
        self.detail = ""
        self.location = 0  # a hash of the expanded location; 0 if it has none


class Outline:
    """`ops` are in printed order. `lines` and `aliases` are as printed, but without the locations."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = list(lines)
        self.ops: list[Entry] = []
        definitions = {
            number: found
            for number, line in enumerate(lines)
            if line.lstrip().startswith(("#", "!")) and (found := aliases.defined_on(line))
        }
        defined = dict(definitions.values())
        self.aliases = {name: text for name, text in defined.items() if not text.startswith("loc(")}
        self._expand: Callable[[str], str] = cache(partial(aliases.substitute, meanings=_meanings(defined)))
        self._values: dict[str, Source] = {}
        self._early_uses: list[tuple[Entry, int, str, int]] = []
        self._later_lines: dict[Entry, list[str]] = defaultdict(list)
        self._read(skipped=definitions)

    def same_ops(self, other: Outline) -> bool:
        mine, theirs = ([(op.detail, op.operands, op.parent) for op in side.ops] for side in (self, other))
        return mine == theirs

    def _read(self, skipped: Container[int]) -> None:
        open_ops: list[int] = []
        for number, line in enumerate(self.lines):
            if number in skipped:
                continue
            if "//" in line:
                line = _COMMENT.sub(r"\1", line)
            if not line.strip():
                continue
            line, location = _without_locations(line.rstrip())
            self.lines[number], text = line, line.lstrip()
            if text.startswith(("}", "^")) and open_ops:
                position = open_ops.pop() if text[0] == "}" else open_ops[-1]
            else:
                position = len(self.ops)
                text = self._start_op(text, open_ops[-1] if open_ops else None)
            self._add_line(position, number, text, location)
            if text.endswith("{"):
                open_ops.append(position)
        for op, details in self._later_lines.items():
            op.detail += "".join(details)
        for op, place, name, result in self._early_uses:
            if name in self._values:
                owner, first = self._values[name]
                op.operands[place] = (owner, first + result)

    def _start_op(self, text: str, parent: int | None) -> str:
        """Note a new op and its results, and give the rest of the line."""
        head = _HEAD.match(text)
        assert head
        op = Entry(head[2] or "", parent)
        if head[1]:
            for result in head[1].split(","):
                name, _, count = result.strip().partition(":")
                self._values[name] = (len(self.ops), op.defined)
                op.defined += int(count) if count.isdecimal() and len(count) < 9 else 1
            text = text[head.end(1) + 3 :]
        self.ops.append(op)
        return text

    def _add_line(self, position: int, number: int, text: str, location: str) -> None:
        op, values = self.ops[position], self._values

        def anonymous(found: re.Match[str]) -> str:
            name, result, defines = found.groups()
            if name is None:
                return found[0] if found[0][0] == '"' else "^"
            if defines:
                values[name] = (position, op.defined)
                op.defined += 1
                return "%" + defines
            offset = int(result[1:9]) if result else 0
            if name not in values:
                self._early_uses.append((op, len(op.operands), name, offset))
            owner, first = values.get(name, (-1, 0))
            op.operands.append((owner, first + offset))
            return "%"

        op.lines.append(number)
        detail = self._expand(_VALUE.sub(anonymous, text))
        if op.detail:
            self._later_lines[op].append(detail)
        else:
            op.detail = detail
        if location:
            op.location = hash(self._expand(location))


def _meanings(defined: Mapping[str, str]) -> dict[str, str]:
    """An alias is defined before its use. Long meanings are hashed: nested ones grow without bound."""
    meanings: dict[str, str] = {}
    for name, text in defined.items():
        meaning = aliases.substitute(text[4:-1] if text.startswith("loc(") else text, meanings)
        meanings[name] = meaning if len(meaning) < 1000 else str(hash(meaning))
    return meanings


def _without_locations(line: str) -> tuple[str, str]:
    """The line without any `loc(...)`, and the inside of the one that ends it, which is the op's own."""
    text, found, tail = line.partition(" loc(")
    if not found:
        return line, ""
    if '"' not in text and "(" not in tail and tail.find(")") == len(tail) - 1:
        return text, tail[:-1]
    kept, start, offset, location = [], 0, 0, ""
    while part := _STRING_OR_LOCATION.search(line, offset):
        offset = part.end()
        if part[0] == " loc(":
            kept.append(line[start : part.start()])
            try:
                start = offset = closing_bracket(line, part.end() - 1)
            except Unbalanced:
                start = offset = len(line)
            location = line[part.end() : start - 1]
    return "".join(kept) + line[start:], location if start == len(line) else ""
