"""Triton's syntax, in and out, for every release. The rows of `ir.ops` drive reader and printer."""

from workbench.ir.ops import is_pure, reads, row_of, writes
from workbench.ir.syntax.document import read
from workbench.ir.syntax.notes import Syntax
from workbench.ir.syntax.printer import Line, Printer, print_graph
from workbench.ir.text.terms import parse_type

__all__ = [
    "Line",
    "Printer",
    "Syntax",
    "is_pure",
    "parse_type",
    "print_graph",
    "read",
    "reads",
    "row_of",
    "writes",
]
