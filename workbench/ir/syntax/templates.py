"""An op without the names of its values: all that two lines of the same shape have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from workbench.ir import attributes
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.syntax import translation
from workbench.ir.syntax.statement import Statement
from workbench.ir.text.texts import array_text
from workbench.ir.types import Type

if TYPE_CHECKING:
    from workbench.ir.syntax.reader import Reader


class Template(NamedTuple):
    name: str
    attrs: Mapping[str, str]
    #: For each operand, which of the names used it is, and the type that the text gives it, if any.
    operands: Sequence[tuple[int, Type | None]]
    result_types: Sequence[Type]
    hints: Sequence[frozenset[str]]


def template_of(statement: Statement, reader: Reader, start: int, named: int) -> Template:
    """Work out the types that the text implies, for the op at offset `start` with `named` results."""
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
    result_types = (
        _result_types(statement, named) if statement.result_types is None else statement.result_types
    )

    if row.segmented and sizes:
        attrs[SEGMENTS] = array_text("i32", sizes)
    if row.since:
        statement.hints.append(row.releases)
    if row.attrs:
        translation.attributes_in(row, attrs, statement.hints)
    operands = list(zip(order, operand_types, strict=True))
    return Template(statement.name, attributes.table(attrs), operands, result_types, statement.hints)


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


def _result_types(statement: Statement, named: int) -> list[Type]:
    found: list[Type] = []
    for slot in statement.row.results:
        written = statement.types.get(slot.name)
        # A sole optional result that the form does not show is there if the line names it.
        if written is None and (slot.arity != "?" or (named and len(statement.row.results) == 1)):
            written = slot.derive(statement.types)
        found += written or ()
    return found


def _miscounted(reader: Reader, statement: Statement, operands: int, written: int, start: int) -> Exception:
    return reader.error(
        f"'{statement.name}' has {operands} operands here, but {written} types for them", start
    )
