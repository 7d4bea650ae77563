"""An op without the names of its values: all that two lines of the same shape have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from workbench.ir.graph import Value
from workbench.ir.syntax import translation
from workbench.ir.syntax.kinds import FIXED_TYPES
from workbench.ir.syntax.rows import SEGMENTS
from workbench.ir.syntax.statement import Statement
from workbench.ir.syntax.terms import array_text
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader


class Template(NamedTuple):
    name: str
    attrs: Mapping[str, str]
    #: For each operand, which of the names used it is, and the type that the text gives it, if any.
    operands: Sequence[tuple[int, Type | None]]
    result_types: Sequence[Type]
    #: How many of the names on its line are those of results.
    first_use: int

    def operands_among(self, names: Sequence[str], visible: Mapping[str, Value]) -> list[Value] | None:
        found = []
        for at, expected in self.operands:
            value = visible.get(names[self.first_use + at])
            if value is None or (expected and value._type is not expected):
                return None
            found.append(value)
        return found

    def can_define(self, names: Sequence[str], visible: Mapping[str, Value]) -> bool:
        if self.first_use != 1:
            return self.first_use == 0
        return not (names[0] in visible or "#" in names[0] or f"{names[0]}#0" in visible)


def template_of(statement: Statement, reader: Reader, start: int, named_results: int) -> Template:
    """Work out the types that the text implies. `start` is the offset of the op."""
    row, attrs = statement.row, statement.attrs
    order, expected = statement.order, statement.operand_types
    sizes: Sequence[int] | None
    if order is None:
        groups = [statement.groups.get(slot.name, ()) for slot in row.operands]
        order, sizes = [at for group in groups for at in group], [len(group) for group in groups]
    else:
        sizes = row.operand_sizes(len(order), attrs)
    operand_types = _operand_types(statement, reader, start) if expected is None else expected
    if len(operand_types) != len(order):
        raise _miscounted(reader, statement, len(order), len(operand_types), start)
    result_types = _result_types(statement) if statement.result_types is None else statement.result_types

    if row.segmented and sizes:
        attrs[SEGMENTS] = array_text("i32", sizes)
    if row.since:
        reader.hints.append(row.releases)
    if row.attrs:
        translation.attributes_in(row, attrs, reader.hints)
    operands = list(zip(order, operand_types, strict=True))
    return Template(statement.name, MappingProxyType(attrs), operands, result_types, named_results)


def _operand_types(statement: Statement, reader: Reader, start: int) -> Sequence[Type | None]:
    found: list[Type | None] = []
    for slot in statement.row.operands:
        count = len(statement.groups.get(slot.name, ()))
        written = statement.types.get(slot.name)
        if written is None:
            derived = slot.derive(statement.types) if slot.source and count else None
            found += [derived[0] if derived else None] * count
        elif len(written) == count:
            found += written
        else:
            raise _miscounted(reader, statement, count, len(written), start)
    return found


def _result_types(statement: Statement) -> list[Type]:
    found: list[Type] = []
    for slot in statement.row.results:
        written = statement.types.get(slot.name)
        if written is None and not (slot.count == "?" and slot.source in FIXED_TYPES):
            written = slot.derive(statement.types)
        found += written or ()
    return found


def _miscounted(reader: Reader, statement: Statement, operands: int, written: int, start: int) -> Exception:
    return reader.error(
        f"'{statement.name}' has {operands} operands here, but {written} types for them", start
    )
