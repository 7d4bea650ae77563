"""Dead code elimination."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph, Op
from workbench.ir.ops import is_pure, row_of
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


def is_dead(op: Op) -> bool:
    return not any(result.is_used for result in op.results) and is_unobserved(op)


def is_unobserved(op: Op) -> bool:
    """Whether only its results tell that it ran. An unknown op is taken to have an effect."""
    row = row_of(op)
    if op.name == "scf.if":
        return all(is_unobserved(inner) for block in op.blocks for inner in block.ops[:-1])
    only_reads = row.load and not row.exchange and not op.attr("isVolatile")
    return not row.terminator and (row.allocates or only_reads or is_pure(op))


@compiler_pass
def dce(graph: Graph) -> Iterator[Step]:
    """Erase each op that has no effect and whose results nobody uses."""
    pending = graph.ops()  # taken from the end, so that users go before what they use
    while pending:
        op = pending.pop()
        if op.erased or not is_dead(op):
            continue
        pending += [value.defining_op for value in op.operands if value.defining_op]
        step = Step("dead", "It has no effect, and nothing uses its result.", [op], op.results, "erased")
        op.erase()
        yield step
