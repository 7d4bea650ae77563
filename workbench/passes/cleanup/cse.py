"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from workbench.ir.graph import Graph, Op
from workbench.ir.ops import is_pure, row_of
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def cse(graph: Graph) -> Iterator[Step]:
    """Replace a pure op by an earlier one that computes the same thing."""
    earlier: dict[Hashable, Op] = {}
    for op in graph.ops():
        if op.regions or not op.results or not is_pure(op):
            continue
        key = _computation(op)
        twin = earlier.get(key)
        if twin is None or not _is_visible(twin, op):
            earlier[key] = op
            continue
        why = f"{twin.result} already holds the same op of the same operands."
        step = Step("duplicate", why, [op, twin], [op.result, twin.result], f"replaced by {twin.result}")
        op.replace_with(*twin.results)
        yield step


def _computation(op: Op) -> Hashable:
    operands = frozenset(op.operands) if row_of(op).commutative else op.operands
    return op.name, operands, frozenset(op.attrs.items()), *[result.type for result in op.results]


def _is_visible(earlier: Op, op: Op) -> bool:
    """Whether an op that is printed earlier always runs before `op`, and `op` may use its results."""
    block = op.block
    while earlier.block is not block:
        parent = block.parent
        if any(earlier.block is region[0] and block in region for region in parent.regions if region):
            return True  # A region's first block runs before its others.
        if parent.parent is None or row_of(parent).isolated:
            return False
        block = parent.block
    return True
