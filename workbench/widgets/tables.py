"""The rows of a listing as the front end reads them (see snapshot.js), and the tables behind them."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Generic, TypeVar

from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.paths import file_name
from workbench.ir.syntax import Printer
from workbench.ir.types import ShapedType, Type
from workbench.layouts import Auto, Encoding, Slice
from workbench.passes.control_flow import Flow, flows_of
from workbench.widgets.questions import Json

#: How a value reaches another: at once, in the next iteration, or when a loop makes no trip.
PLAIN, CARRIED, SKIPS = range(3)
Key = TypeVar("Key", bound=Hashable)


class Numbering(dict[Key, int], Generic[Key]):
    """Gives each key the next number when it is first looked up."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]


class Tables:
    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.encodings: Numbering[str] = Numbering()
        self._names: Numbering[str] = Numbering()
        self._places: Numbering[tuple[str, int]] = Numbering()
        self._place_of: dict[str, int] = {"": -1}
        self._types: Numbering[Type] = Numbering()
        self._stale: list[Json] = []

    def describe(self, op: Op) -> list[Json]:
        """What an op's first row holds beside its text."""
        parent, place = op.parent, op.place
        described = [
            self._names[op.name],
            parent.id if parent else 0,
            place.line if place else 0,
            self._source(op),
            [value.id for value in op.operands],
            [self._define(value) for value in op.results],
        ]
        flows = _edges(op) if parent else []
        if op.regions or flows:
            described.append([self._define(value) for value in op.defined_values[len(op.results) :]])
            described.append(flows)
        return described

    def add_stale_types(self, types: set[Type], printer: Printer) -> None:
        """Types as another snapshot spells them, for the rows of a diff that were removed."""
        self._stale += [
            [printer.type(type_), type_.text, self._encoding(type_), 1] for type_ in sorted(types, key=str)
        ]

    def as_json(self) -> Json:
        types = [[self.printer.type(type_), type_.text, self._encoding(type_), 0] for type_ in self._types]
        # The first colours are the most distinct, so slices take theirs last.
        in_turn = sorted(self.encodings, key=lambda text: text.startswith("#ttg.slice"))
        hues = {text: hue for hue, text in enumerate(in_turn)}
        return {
            "names": list(self._names),
            "places": list(self._places),
            "types": types + self._stale,
            "encodings": [
                [_folded(self.printer.attribute(text)), text, hues[text]] for text in self.encodings
            ],
        }

    def _define(self, value: Value) -> Json:
        if value.type not in self._types:
            self._encoding(value.type)
        return [value.id, self.printer.name(value), self._types[value.type]]

    def _encoding(self, type_: Type) -> int:
        if not isinstance(type_, ShapedType) or type_.encoding is None or isinstance(type_.encoding, Auto):
            return -1
        self.encodings.setdefault(str(unsliced(type_.encoding)), len(self.encodings))
        return self.encodings[str(type_.encoding)]

    def _source(self, op: Op) -> int:
        if op.location not in self._place_of:
            source = op.source
            self._place_of[op.location] = self._places[file_name(source.file), source.line] if source else -1
        return self._place_of[op.location]


def _folded(encoding: str) -> str:
    """`#ttg.slice<{dim = 1, parent = #mma}>` as `slice<1, #mma>`, as tokens.js folds it in a row."""
    short = re.sub(r"#\w+\.|[{}]|\w+ = ", "", encoding)
    return re.sub("<.*", "<…>", short) if len(short) > 28 else short


def _edges(op: Op) -> list[list[int]]:
    """For each operand that leads to only some of an op's values: its position, such a value, and how."""
    edges = [
        [flow.position, flow.target.id, CARRIED if flow.carried else SKIPS if _skips_loop(flow) else PLAIN]
        for flow in flows_of(op)
    ]
    if op.name == "scf.for":
        edges += [[bound, op.body.arguments[0].id, PLAIN] for bound in range(3)]
    return edges


def _skips_loop(flow: Flow) -> bool:
    return row_of(flow.op).loop and flow.target.owner is flow.op


def unsliced(encoding: Encoding) -> Encoding:
    """A slice shares its parent's region, since neither can change without the other."""
    while isinstance(encoding, Slice):
        encoding = encoding.parent
    return encoding
