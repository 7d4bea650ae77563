"""What MLIR cannot check for dialects that it does not know. Each check raises `Error` at the op."""

from __future__ import annotations

from workbench.ir.checks.dominance import check_dominance, check_uses
from workbench.ir.checks.signatures import check_outline, check_types
from workbench.ir.graph import Graph, Op
from workbench.ir.syntax import row_of


def check_op(op: Op) -> None:
    """What holds after each step of a pass. Types may disagree and regions be unfinished until it ends."""
    row = row_of(op)
    if row.known and not op.regions:
        check_outline(op, row)
    check_uses(op)


def check_graph(graph: Graph) -> None:
    for op in graph.root.walk():
        row = row_of(op)
        if row.known:
            check_types(op, row, check_outline(op, row))
    check_dominance(graph.root)
