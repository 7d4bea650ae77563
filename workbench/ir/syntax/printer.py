"""Prints a graph as Triton would: whole, or op by op for the views."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from workbench.ir.graph import Block, Graph, Op, Value
from workbench.ir.ops import ROWS
from workbench.ir.ops.row import RESULT_SEGMENTS, SEGMENTS, STRUCTURED
from workbench.ir.syntax import foreign, translation
from workbench.ir.syntax.formats import forms_of
from workbench.ir.syntax.names import Names
from workbench.ir.syntax.notes import Syntax
from workbench.ir.syntax.spelling import Spelling
from workbench.ir.syntax.statement import Printing, Unfit
from workbench.ir.syntax.structured import STRUCTURES, Outline, Region
from workbench.ir.text.texts import array_text, dictionary_text, function_type_text, joined
from workbench.ir.types import Type

#: While a line is built for a view, each name is wrapped in these, with the id of its value.
_MARKED = re.compile("\x01(\\d+)\x02(.*?)\x03")


class Line(NamedTuple):
    op: int
    depth: int
    text: str
    #: For each `%name` in the text: where it starts and ends, and the id of its value.
    spans: tuple[tuple[int, int, int], ...] = ()


class Printer:
    """Names and aliases stay the same for as long as the printer lives, however the graph is edited.

    `inner=True` gives what passes see and MLIR reads: generic form, no aliases, the spelling of no release.
    """

    def __init__(
        self, graph: Graph, *, locations: bool = False, generic: bool | None = None, inner: bool = False
    ) -> None:
        self.graph = graph
        self._syntax: Syntax = graph.syntax or Syntax()
        self.release = None if inner else self._syntax.release
        self._generic = inner or (self._syntax.generic if generic is None else generic)
        self._locations = locations
        self._names = Names(graph.root)
        self._spelling = Spelling(self._syntax, self.release)
        self._marking = False

    def text(self) -> str:
        """The module with the definitions of its aliases."""
        lines = ["  " * depth + text for _, depth, text in self.walk(self.graph.root)]
        before, after = self._spelling.definitions()
        return "\n".join([*before, *lines, *after, ""])

    def listing(self, op: Op | None = None) -> list[Line]:
        """Every line of an op or of the module, without indentation. `aliases` has those that it uses."""
        op = op or self.graph.root
        return [] if self._is_hidden(op) else self._marked(self.walk(op, self._depth(op)))

    def lines(self, op: Op) -> list[Line]:
        """The op's own lines, without those of the ops inside it. An implicit terminator has none."""
        return [] if self._is_hidden(op) else self._marked(self.walk(op, self._depth(op), inside=False))

    @property
    def aliases(self) -> dict[str, str]:
        """The aliases used so far, with their definitions."""
        return self._spelling.aliases

    def name(self, value: Value) -> str:
        return f"%{self._names.of(value)}"

    def forget(self, value: Value) -> None:
        """Free the name of a value that was erased, for the value that takes its place."""
        self._names.forget(value)

    def type(self, type_: Type) -> str:
        return self._spelling.spell(type_.text)

    def attribute(self, text: str) -> str:
        return self._spelling.spell(text) if "#" in text or "!" in text else text

    def dictionary(self, attrs: Mapping[str, str]) -> str:
        return dictionary_text((name, self.attribute(text)) for name, text in attrs.items())

    def reference(self, value: Value, name: str = "") -> str:
        name = name or self.name(value)
        return f"\x01{value._id}\x02{name}\x03" if self._marking else name

    def argument(self, value: Value, suffix: str = "") -> str:
        location = self._location(value._location, inline=True)
        return f"{self.reference(value)}: {self.type(value.type)}{suffix}{location}"

    def label(self, block: Block) -> str:
        return f"^{self._names.label(block)}"

    def signature(self, operands: Sequence[Value], results: Sequence[Value]) -> str:
        return function_type_text(
            *([self.type(value._type) for value in each] for each in (operands, results))
        )

    def walk(self, root: Op, depth: int = 0, inside: bool = True) -> Iterator[tuple[Op, int, str]]:
        """Each line, with the op that it belongs to and its depth."""
        pending: list[tuple[Op, int, str | None]] = [(root, depth, None)]
        while pending:
            op, depth, text = pending.pop()
            if text is not None:
                yield op, depth, text
                continue
            outline = self._outline(op)
            if len(outline) == 1:
                yield op, depth, str(outline[0])
                continue
            for part in reversed(outline):
                if isinstance(part, str):
                    pending.append((op, depth, part))
                else:
                    pending += reversed(list(self._region(op, part, depth, inside)))

    def _region(
        self, op: Op, region: Region, depth: int, inside: bool
    ) -> Iterator[tuple[Op, int, str | None]]:
        for index, block in enumerate(region.blocks):
            lone_and_empty = self._generic and block._first is None
            if index or lone_and_empty or (block.arguments and not region.arguments_shown):
                arguments = joined(map(self.argument, block.arguments))
                yield op, depth, f"{self.label(block)}{arguments and f'({arguments})'}:"
            ops = block.ops if inside else []
            if ops and region.implicit_end and _carries_nothing(ops[-1]):
                ops.pop()
            yield from ((inner, depth + 1, None) for inner in ops)

    def _depth(self, op: Op) -> int:
        return sum(not self._is_hidden(ancestor) for ancestor in op.ancestors())

    def _is_hidden(self, op: Op) -> bool:
        if self._generic or op.parent is None or op.next is not None:
            return False
        implicit = op.parent.name in ("scf.for", "scf.if") and _carries_nothing(op)
        return implicit or (op.name == "ttg.warp_specialize.partitions" and not op.attrs)

    def _marked(self, lines: Iterator[tuple[Op, int, str]]) -> list[Line]:
        self._marking = True
        try:
            return [_line(op._id, depth, text) for op, depth, text in lines]
        finally:
            self._marking = False

    def _outline(self, op: Op) -> Outline:
        try:
            generic = self._generic and not (self.release and foreign.VERBATIM in op._attrs)
            outline = self._generic_outline(op) if generic else self._custom_outline(op)
        except Unfit:
            outline = self._generic_outline(op)
        if op._results:
            outline[0] = f"{self._results(op._results)} = {outline[0]}"
        if op._location and self._locations:
            outline[-1] = f"{outline[-1]}{self._location(op._location)}"
        return outline

    def _location(self, text: str, inline: bool = False) -> str:
        return f" loc({self._spelling.location(text, inline)})" if text and self._locations else ""

    def _results(self, results: Sequence[Value]) -> str:
        """`%a, %b`, or `%a:2` for the results `%a#0` and `%a#1`."""
        if len(results) == 1:
            return self.reference(results[0], self.name(results[0]).partition("#")[0])
        parts = []
        for stem, run in groupby(results, lambda value: self.name(value).partition("#")[0]):
            first, *rest = run
            parts.append(self.reference(first, stem) + (f":{len(rest) + 1}" if rest else ""))
        return ", ".join(parts)

    def _custom_outline(self, op: Op) -> Outline:
        name, row, operands, attrs = translation.op_out(op, self.release)
        if row.form is None:
            return [self._foreign(op)]
        printing = Printing(self, op, row, operands, attrs)
        name = name.removeprefix("builtin.") if name == "builtin.module" else name
        if row.form is STRUCTURED:
            head, *rest = STRUCTURES[row.name].write(printing)
            return [f"{name}{head}", *rest]
        forms = forms_of(row)
        form = next((form for form in forms if self.release in form.releases), forms[0])
        written = form.write(printing)
        if not written and form.starts_with_operands and self._is_followed_by_a_name(op):
            raise Unfit  # MLIR would take that name for its operand.
        return [name + written]

    def _is_followed_by_a_name(self, op: Op) -> bool:
        return bool(op.next and op.next.results) and not (op._location and self._locations)

    def _foreign(self, op: Op) -> str:
        if not foreign.is_upstream(op.name) or op.successors or any(op.regions):
            raise Unfit
        operand_types = [value.type for value in op.operands]
        key = foreign.key_of(op.name, op.attrs, operand_types, (value.type for value in op.results))
        forms = self._syntax.foreign_forms
        if foreign.VERBATIM in op.attrs:
            forms[key] = str(op.attr(foreign.VERBATIM))
        elif key not in forms:
            forms[key] = foreign.custom_form(self._alone(op), operand_types)
        form = forms[key]
        if form is None or any(
            at and int(at) >= len(op.operands) for at in foreign.PLACEHOLDER.findall(form)
        ):
            raise Unfit
        return foreign.PLACEHOLDER.sub(
            lambda match: self.reference(op.operands[int(match[1])]) if match[1] else match[0],
            self.attribute(form),
        )

    def _alone(self, op: Op) -> str:
        """The op in generic form with placeholders for operands, as `foreign` shows it to MLIR."""
        properties, others = (dictionary_text(each.items()) for each in self._split(op.name, op.attrs))
        operands = joined(f"%arg{at}" for at in range(len(op.operands)))
        regions = f"({joined('{}' for _ in op.regions)})" if op.regions else ""
        signature = function_type_text(
            *([value.type for value in each] for each in (op.operands, op.results))
        )
        properties = f"<{properties}>" if properties != "{}" else ""
        return f'"{op.name}"({operands}) {properties} {regions} {others} : {signature}'

    def _generic_outline(self, op: Op) -> Outline:
        name, row, operands, attrs = translation.generic_out(op, self.release)
        properties, others = self._split(row.name or name, attrs)
        if row.name == "ttng.tmem_load" and (self.release or "") >= "3.7":
            groups = row.group_results(op.results, attrs) or {}
            properties[RESULT_SEGMENTS] = array_text("i32", map(len, groups.values()))
        name = f"verbatim.{name}" if foreign.VERBATIM in attrs else name
        head = f'"{name}"({joined(map(self.reference, operands))})'
        if op.successors:
            head += f"[{joined(map(self.label, op.successors))}]"
        if properties:
            head += f" <{self.dictionary(properties)}>"
        tail = f"{' ' + self.dictionary(others) if others else ''} : {self.signature(operands, op.results)}"
        if not op.regions:
            return [head + tail]
        outline: Outline = [f"{head} ({{"]
        for region in op.regions:
            outline += [Region(region), "}, {"]
        return [*outline[:-1], f"}}){tail}"]

    def _split(self, name: str, attrs: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """An op's properties, which are part of its definition, and its other attributes."""
        if name in ROWS:
            own = {*ROWS[name].attributes, SEGMENTS, *["offset"] * (name == "ttng.tmem_subslice")}
        elif name in self._syntax.properties:
            own = self._syntax.properties[name]
        else:
            own = {key for key in attrs if "." not in key} if foreign.is_upstream(name) else set()
        properties = {key: text for key, text in attrs.items() if key in own}
        return properties, {key: text for key, text in attrs.items() if key not in own}


def _carries_nothing(op: Op) -> bool:
    return op.name == "scf.yield" and not op.operands and not op.attrs


def _line(op: int, depth: int, marked: str) -> Line:
    pieces = _MARKED.split(marked)
    text, spans = pieces[0], []
    for at in range(1, len(pieces), 3):
        spans.append((len(text), len(text) + len(pieces[at + 1]), int(pieces[at])))
        text += pieces[at + 1] + pieces[at + 2]
    return Line(op, depth, text, tuple(spans))


def print_graph(graph: Graph, *, locations: bool = True, generic: bool | None = None) -> str:
    """The module in the syntax that it came in, unless `generic` says otherwise."""
    release = (graph.syntax or Syntax()).release
    return Printer(translation.graph_out(graph, release), locations=locations, generic=generic).text()
