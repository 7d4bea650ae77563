"""One op on its way in from text, and on its way out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops.row import OpRow
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.printer import Printer


class Statement:
    """What has been read of an op. Operands are indexes into `uses`, the names in the order written."""

    def __init__(self, name: str, row: OpRow) -> None:
        self.name = name
        self.row = row
        self.attrs: dict[str, str] = {}
        self.uses: list[str] = []
        #: By slot, the operands and the types that were written.
        self.groups: dict[str, list[int]] = {}
        self.types: dict[str, Sequence[Type]] = {}
        #: Set where the text lists them all, in order.
        self.order: Sequence[int] | None = None
        self.operand_types: Sequence[Type | None] | None = None
        self.result_types: Sequence[Type] | None = None
        self.successors: list[Block] = []
        self.regions: list[tuple[Block, ...]] = []
        #: For each thing in it that only some releases write, those releases.
        self.hints: list[frozenset[str]] = []
        #: The text is one that the form accepts, but not one that it prints.
        self.loose = False


class Argument(NamedTuple):
    """An argument of a block that is about to be read."""

    name: str
    type: Type
    location: str
    offset: int


class Unfit(Exception):
    """The op does not fit its custom form, as can happen half way through a pass. It prints as generic."""


class Printing:
    """An op that is being printed in its custom form, with its operands and results by slot."""

    def __init__(
        self, printer: Printer, op: Op, row: OpRow, operands: Sequence[Value], attrs: Mapping[str, str]
    ) -> None:
        groups, results = row.group_operands(operands, attrs), row.group_results(op.results, attrs)
        if groups is None or results is None or row.successors not in (None, len(op.successors)):
            raise Unfit
        if row.regions is not None and len(op.regions) != row.regions:
            raise Unfit
        self.printer = printer
        self.op = op
        self.row = row
        self.operands = operands
        self.attrs = attrs
        self.groups = results | groups
        self._successors = iter(op.successors)

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.printer.reference, values))

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([self.printer.type(value.type) for value in values])

    def successor(self, values: Sequence[Value]) -> str:
        """The next of the blocks that it branches to, with the values that it passes."""
        label = self.printer.label(next(self._successors))
        return f"{label}({self.names(values)} : {self.types(values)})" if values else label

    def attribute(self, name: str) -> str:
        """Its text, which is known to be of the kind that the row declares."""
        slot = self.row.attributes[name]
        text = self.attrs.get(name, slot.default)
        if text is None or not slot.kind.admits(text):
            raise Unfit
        return text

    def dictionary(self, elided: Iterable[str] = (), keyword: str = "") -> str:
        """The attributes that the form has not shown, with a space before them; nothing if there are none."""
        defaults = self.row.defaults
        left = {name: text for name, text in self.attrs.items() if text != defaults.get(name)}
        for name in elided:
            left.pop(name, None)
        return f" {keyword}{self.printer.dictionary(left)}" if left else ""
