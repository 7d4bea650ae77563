"""The op table: one row for each op, with its operands, its syntax and what it does (see `row`)."""

from workbench.ir.ops.queries import (
    argument_attrs,
    enum_name,
    function_type,
    is_pure,
    operand_group,
    reads,
    row_of,
    writes,
)
from workbench.ir.ops.row import Row
from workbench.ir.ops.table import ROWS, UNKNOWN

__all__ = [
    "ROWS",
    "UNKNOWN",
    "Row",
    "argument_attrs",
    "enum_name",
    "function_type",
    "is_pure",
    "operand_group",
    "reads",
    "row_of",
    "writes",
]
