"""Puts a mask on a dot's result under a branch, so that tiles of which it hides nothing do not pay for it.

Attention masks its scores in every iteration, though only the last tile is ragged or crosses the diagonal.
Where the mask compares ranges, a few scalar ops tell whether it is true throughout. Triton has no such pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import enum_name, row_of
from workbench.ir.types import I32, I64, TensorType, element_of
from workbench.passes.cleanup.dce import is_dead
from workbench.passes.control_flow import constant_of
from workbench.passes.inserting import Site
from workbench.passes.registry import compiler_pass
from workbench.passes.rewriting import ValueMap, clone
from workbench.passes.step import Step
from workbench.walks import reachable

#: For each comparison, whether its smaller side is the second, and the least gap between the sides.
_ORDERS = {"slt": (False, 1), "sle": (False, 0), "sgt": (True, 1), "sge": (True, 0)}
_LARGEST, _MOST_OPS = 2**31 - 1, 100


class Range(NamedTuple):
    """Each element is the sum of the scalars and a number from `low` to `high`, wrapped to 32 bits."""

    scalars: tuple[Value, ...] = ()
    low: int = 0
    high: int = 0


class Order(NamedTuple):
    smaller: Range
    larger: Range
    gap: int


@compiler_pass
def skip_masks(graph: Graph) -> Iterator[Step]:
    selects = masks_to_skip(graph)
    for select in selects:
        site, (mask, shown, _) = Site(select), select.operands
        tests = [test for order in _orders(mask) or () for test in _tests(site, order)]
        branch, end = site.branch(reduce(lambda *both: site.arith("whole", "andi", *both), tests), [shown])
        end.op.set_operands([shown])
        inner, copies, masking = branch.regions[1][0].terminator, ValueMap(), _masking(mask)
        for op in (op for op in select.block.ops if op in masking or op is select):
            clone(op, copies, before=inner)
        inner.set_operands([copies[select.result]])
        why = "Its mask compares ranges, whose ends show when it hides nothing. Only other tiles compute it."
        step = Step("skip-mask", why, [select, branch], branch.results, "under a branch")
        select.replace_with(branch.result)
        for op in reversed([op for op in branch.block.ops if op in masking]):
            if is_dead(op):
                op.erase()
        yield step
    if not selects:
        yield Step("no-mask", "No loop masks a dot's result by comparing ranges.", decision="nothing to do")


def masks_to_skip(graph: Graph) -> list[Op]:
    def users(op: Op) -> list[Op]:
        return [user for result in op.results for user in result.users if row_of(user).elementwise]

    dots = [dot for dot in graph.ops("tt.dot") if row_of(dot.block.parent).loop]
    following = set(reachable(dots, users))
    return [
        op
        for op in graph.ops("arith.select")
        if row_of(op.block.parent).loop
        and op.operands[1].defining_op in following
        and _orders(op.operands[0])
    ]


def _masking(mask: Value) -> set[Op]:
    """The ops on tensors that a mask is made from, as far as they are few."""
    found, pending = list[Op](), [mask]
    while pending and len(found) <= _MOST_OPS:
        value = pending.pop()
        if isinstance(value.type, TensorType) and (op := value.defining_op):
            found.append(op)
            pending += op.operands
    return set() if pending else set(found)


def _orders(mask: Value) -> list[Order] | None:
    """The comparisons that must all hold, or None if the mask depends on anything else."""
    op = mask.defining_op
    if op is None or not _masking(mask):
        return None
    if row_of(op).rearranges or op.name == "arith.andi":
        parts = list(map(_orders, op.operands))
        return [order for part in parts for order in part or ()] if all(parts) else None
    if op.name != "arith.cmpi" or (order := _ORDERS.get(str(enum_name(op, "predicate")))) is None:
        return None
    smaller, larger = map(_range, op.operands[::-1] if order[0] else op.operands)
    return [Order(smaller, larger, order[1])] if smaller and larger else None


def _range(value: Value) -> Range | None:
    op = value.defining_op
    if op is None or element_of(value.type) is not I32:
        return None
    if (number := constant_of(value)) is not None:
        return Range((), number, number)
    if op.name == "tt.splat":
        return Range(op.operands)
    if op.name == "tt.make_range":
        return Range((), op.attr("start"), op.attr("end") - 1)
    if row_of(op).rearranges:
        return _range(op.operands[0])
    first, second = map(_range, op.operands) if op.name == "arith.addi" else (None, None)
    if first and second:
        return Range(first.scalars + second.scalars, first.low + second.low, first.high + second.high)
    return None


def _tests(site: Site, order: Order) -> list[Value]:
    """In 64 bits: the smaller side does not wrap, stays below the larger, and that does not wrap."""

    def ends(side: Range) -> list[Value]:
        wide = [site.value(each.name, "arith.extsi", [each], I64) for each in side.scalars]
        return [
            reduce(lambda *both: site.arith("end", "addi", *both), wide, site.constant(offset, I64))
            for offset in (side.low, side.high)
        ]

    (lowest, below), (above, highest) = ends(order.smaller), ends(order.larger)
    return [
        site.compare("fits", "sge", lowest, site.constant(-_LARGEST - 1, I64)),
        site.compare("whole", "slt" if order.gap else "sle", below, above),
        site.compare("fits", "sle", highest, site.constant(_LARGEST, I64)),
    ]
