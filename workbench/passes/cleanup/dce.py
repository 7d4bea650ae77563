"""Dead code elimination."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph, Op
from workbench.ir.ops import is_pure, row_of
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

#: These touch memory, but nobody can tell whether they ran if their result is unused.
_UNOBSERVED = ("tt.load", "tt.descriptor_load", "ttg.local_load", "ttg.local_alloc")


def is_dead(op: Op) -> bool:
    """An unknown op is taken to have an effect."""
    if any(result.is_used for result in op.results) or row_of(op).terminator or op.name == "tt.func":
        return False
    return is_pure(op) or (op.name in _UNOBSERVED and not op.attr("isVolatile"))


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
