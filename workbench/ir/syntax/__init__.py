"""Triton's syntax, in and out, for every release. One table (`table`) drives the reader and the printer."""

from workbench.ir.syntax.document import read
from workbench.ir.syntax.notes import Syntax
from workbench.ir.syntax.printer import Line, Printer, print_graph
from workbench.ir.syntax.queries import (
    argument_attrs,
    enum_name,
    function_type,
    is_pure,
    operand_group,
    reads,
    row_of,
    writes,
)
from workbench.ir.syntax.rows import Row
from workbench.ir.syntax.table import ROWS
from workbench.ir.syntax.terms import parse_type

__all__ = [
    "ROWS",
    "Line",
    "Printer",
    "Row",
    "Syntax",
    "argument_attrs",
    "enum_name",
    "function_type",
    "is_pure",
    "operand_group",
    "parse_type",
    "print_graph",
    "read",
    "reads",
    "row_of",
    "writes",
]
