"""Types, attributes and locations as one release spells them, with aliases."""

from __future__ import annotations

import re
from collections.abc import Iterable

from workbench.aliases import used_in
from workbench.brackets import closing_bracket
from workbench.errors import Error
from workbench.ir.syntax.notes import Syntax
from workbench.ir.text.terms import ADDRESS_SPACES, LAYOUT
from workbench.ir.text.texts import old_name
from workbench.ir.types import SHARED_MEMORY
from workbench.layouts import Encoding, parse_encoding
from workbench.tokens import STRING

_PART = re.compile(rf"{STRING}|#\w+(?:\.[\w.]+|(?=<))|!tt\.tensordesc<tensor|!tt\.ptr")
_LAYOUT = re.compile(LAYOUT)
_NUMBERED_SPACE = re.compile(r", (\d+)>$")
_SPACE_NAMES = {str(number): f', "{name}">' for name, number in ADDRESS_SPACES.items()}


class Spelling:
    """Aliases keep the names that they came with, and a new encoding gets one as Triton would make it up."""

    def __init__(self, syntax: Syntax, release: str | None) -> None:
        self._syntax = syntax
        self._release = release
        #: The aliases used so far, with their definitions.
        self.aliases: dict[str, str] = {}
        self._names = {
            meaning: name
            for name, meaning in reversed(syntax.aliases.items())
            if not meaning.startswith("loc(")
        }
        self._spelt: dict[str, str] = {}
        self._made_up: dict[str, int] = {}

    def spell(self, text: str) -> str:
        """A type or an attribute, given in the inner spelling. With no release it stays as it is."""
        if self._release is None:
            return text
        if text not in self._spelt:
            spelt = self._spell_parts(text)
            is_type_alias = self._names.get(text, "").startswith("!")
            self._spelt[text] = self._use(self._names[text], spelt) if is_type_alias else spelt
        return self._spelt[text]

    def location(self, text: str, inline: bool) -> str:
        """Triton prints an argument's location `inline`, though it defines an alias for it all the same."""
        if self._release is None:
            return text
        written = self._syntax.locations.get(text, text)
        pending = [written]
        while pending:
            current = pending.pop()
            for name in used_in(current):
                meaning = self._syntax.aliases.get(name)
                if meaning is None or name in self.aliases:
                    continue
                if meaning.startswith("loc("):
                    self.aliases[name] = meaning
                    pending.append(meaning)
                else:
                    self._use(name, self._spell_parts(meaning, whole=False))
        defined_above = written in self.aliases and written not in self._syntax.trailing
        return self.aliases[written][4:-1] if inline and defined_above else written

    def definitions(self) -> tuple[list[str], list[str]]:
        """The lines that define the aliases used: those that go before the module, and those after it."""
        known = [name for name in self._syntax.aliases if name in self.aliases]
        new = [name for name in self.aliases if name not in self._syntax.aliases]
        in_ops = {name for spelt in self._spelt.values() for name in used_in(spelt)}
        late = self._syntax.trailing - in_ops
        before = self._in_order_of_need(name for name in known + new if name not in late)
        after = [name for name in self._in_order_of_need(known) if name not in before]
        return [self._define(name) for name in before], [self._define(name) for name in after]

    def _define(self, name: str) -> str:
        return f"{name} = {self.aliases[name]}"

    def _in_order_of_need(self, names: Iterable[str]) -> dict[str, None]:
        ordered: dict[str, None] = {}
        entered = set()
        pending = list(names)[::-1]
        while pending:
            name = pending[-1]
            if name in entered:
                ordered[pending.pop()] = None
            else:
                entered.add(name)
                mentioned = used_in(self.aliases[name])
                pending += [each for each in mentioned if each in self.aliases and each not in entered]
        return ordered

    def _spell_parts(self, text: str, whole: bool = True) -> str:
        """Spell each type and attribute in the text; unless `whole`, the outermost is not given an alias."""
        pieces = []
        start = 0
        while match := _PART.search(text, start):
            head, end = match[0], match.end()
            if head[0] != '"' and text.startswith("<", end):
                end = closing_bracket(text, end)
            pieces += [
                text[start : match.start()],
                self._part(head, text[match.end() : end], whole or match.start() > 0),
            ]
            start = end
        return "".join([*pieces, text[start:]])

    def _part(self, head: str, body: str, aliased: bool) -> str:
        assert self._release
        if head[0] == '"':
            return head
        if _LAYOUT.match(head):
            return self._encoding(parse_encoding(head + body), aliased)
        inner = self._spell_parts(body)
        if head == "!tt.ptr":
            named = (
                self._release >= "3.9"
                and (space := _NUMBERED_SPACE.search(inner))
                and space[1] in _SPACE_NAMES
            )
            return head + (_NUMBERED_SPACE.sub(lambda m: _SPACE_NAMES[m[1]], inner) if named else inner)
        if head[0] == "!":
            return head + inner if self._release < "3.8" else f"!tt.tensordesc<{inner[1:-1]}"
        spelt = (f"#{old_name(head[1:])}" if self._release < "3.6" else head) + inner
        return (
            self._alias(head + body, spelt, "smem" if head == SHARED_MEMORY else None) if aliased else spelt
        )

    def _encoding(self, encoding: Encoding, aliased: bool = True) -> str:
        try:
            spelt = encoding.spell(self._release, self._encoding)
        except Error:  # Text that mixes releases: nothing is lost in the newest spelling.
            spelt = encoding.spell(None, self._encoding)
        return self._alias(str(encoding), spelt, encoding.alias) if aliased else spelt

    def _alias(self, meaning: str, spelt: str, stem: str | None) -> str:
        if meaning not in self._names:
            if stem is None:
                return spelt
            self._names[meaning] = self._make_up(stem)
        return self._use(self._names[meaning], spelt)

    def _make_up(self, stem: str) -> str:
        while True:
            number = self._made_up[stem] = self._made_up.get(stem, -1) + 1
            name = f"#{stem}{number or ''}"
            if name not in self._syntax.aliases:
                return name

    def _use(self, name: str, spelt: str) -> str:
        self.aliases.setdefault(name, spelt)
        return name
