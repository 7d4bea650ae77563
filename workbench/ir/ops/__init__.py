"""The op table: one row for each op, with its operands, its syntax and what it does (see `row`)."""

from workbench.ir.ops.queries import (
    argument_attrs,
    enum_name,
    function_type,
    is_pure,
    mask_of,
    operand_group,
    ops_where,
    reads,
    row_of,
    signals,
    writes,
)
from workbench.ir.ops.row import OpRow, Queue, View
from workbench.ir.ops.table import ROWS, UNKNOWN

__all__ = [
    "ROWS",
    "UNKNOWN",
    "OpRow",
    "Queue",
    "View",
    "argument_attrs",
    "enum_name",
    "function_type",
    "is_pure",
    "mask_of",
    "operand_group",
    "ops_where",
    "reads",
    "row_of",
    "signals",
    "writes",
]
