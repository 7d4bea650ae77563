"""Source locations: `loc("kernel.py":3:4)`, with aliases that are mostly defined after their uses."""

from __future__ import annotations

import re

from workbench import aliases
from workbench.ir.syntax.notes import Syntax
from workbench.ir.text.scanner import MAX_NESTING, Scanner, token
from workbench.ir.text.terms import TermReader
from workbench.tokens import STRING, SUFFIX_ID

_LEAF = (
    rf"(?:#{SUFFIX_ID}|unknown|{STRING}"
    r"(?:\s*:\s*[0-9]{1,9}(?:\s*:\s*[0-9]{1,9}(?:\s*to\s*[0-9]{0,9}\s*:\s*[0-9]{1,9})?)?)?)"
)
#: Nearly every location that Triton prints, since it gives each part an alias of its own.
FLAT = rf"(?:#{SUFFIX_ID}|{STRING}\({_LEAF}\)|callsite\({_LEAF} at {_LEAF}\)|{_LEAF})"

_FLAT_LOCATION = token(rf"loc\(({FLAT})\)")
_OPENING = token(r"loc\s*\(")
_NAMED = token(rf"{STRING}\s*\(")
_CALL = token(r"callsite\s*\(")
_LEAF_TOKEN = token(_LEAF)


def read_location(reader: Scanner) -> str:
    """What stands inside the `loc(...)` under the cursor, as written; nothing if there is none."""
    if flat := reader.take(_FLAT_LOCATION):
        return flat[1]
    if not reader.take(_OPENING):
        return ""
    start = reader.pos
    _skip_location(reader)
    written = reader.text[start : reader.pos]
    reader.expect(")")
    return written.replace("\n", " ").rstrip()


def _skip_location(reader: Scanner) -> None:
    closers: list[str] = []
    while len(closers) - closers.count("at") <= MAX_NESTING:
        if reader.take(_NAMED):
            closers.append(")")
        elif reader.take(_CALL):
            closers += [")", "at"]
        elif reader.accept("fused"):
            if reader.at("<"):
                reader.bracketed()
            reader.expect("[")
            closers.append("]")
        else:
            if closers[-1:] != ["]"] or not reader.at("]"):
                reader.need(_LEAF_TOKEN, "a location")
            if _close(reader, closers):
                return
    raise reader.too_deep(reader.pos)


def _close(reader: Scanner, closers: list[str]) -> bool:
    """Read what ends the locations that are now complete. False if another one has to follow."""
    while closers:
        if closers[-1] == "]" and reader.accept(","):
            return False
        closer = closers.pop()
        reader.expect(closer)
        if closer == "at":
            return False
    return True


class Locations:
    """Expands the locations of one section. An alias that was lost in copying stands for an unknown one."""

    def __init__(self, syntax: Syntax, reader: TermReader) -> None:
        self._syntax = syntax
        self._reader = reader
        self._expanded: dict[str, str] = {"": ""}
        #: An earlier section has aliases of its own, so ours cannot be printed under their names.
        self._renamed = bool(syntax.locations)

    def __contains__(self, alias: str) -> bool:
        return alias in self._expanded

    def define(self, alias: str, written: str) -> None:
        expanded, kept = self._expand(written)
        self._expanded[alias] = expanded
        if not self._renamed:
            self._syntax.aliases[alias] = f"loc({kept})"
            self._syntax.locations.setdefault(expanded, alias)

    def resolve(self, written: str) -> str:
        expanded = self._expanded.get(written)
        if expanded is None:
            expanded, kept = ("", "") if written.startswith("#") else self._expand(written)
            self._expanded[written] = expanded
            if not self._renamed:
                self._syntax.locations.setdefault(expanded, kept)
        return expanded

    def _expand(self, written: str) -> tuple[str, str]:
        """The location with its aliases expanded, and as written but for the aliases that are lost."""
        if "#" not in written and "!" not in written:
            return written, written
        reader, lost = self._reader, {}

        def replace(use: re.Match[str]) -> str:
            name = use[0]
            meaning = self._expanded.get(name) or reader.alias_text(name)
            if meaning is None:
                lost[name] = "unknown"
                return "unknown"
            return reader.spend(meaning, reader.pos)

        expanded = aliases.replace_uses(written, replace)
        return expanded, aliases.substitute(written, lost) if lost else written
