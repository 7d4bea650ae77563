"""Which values name the same allocation, and from when to when each allocation is needed.

Triton allocates once loops and branches are plain blocks, so lifetimes here are those that the blocks have.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import Type
from workbench.passes.control_flow import flows_of
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.walks import reachable

#: Says whether a type is that of a view of the memory in question.
IsView = Callable[[Type], bool]


class Lifetime(NamedTuple):
    """From op number `start` up to, but without, `end`. `last` is the alias that is needed longest."""

    start: int
    end: int
    last: Value


def is_allocation(op: Op) -> bool:
    return row_of(op).allocates and is_shared(op.result.type)


def post_order(function: Op) -> list[Op]:
    """Every op, each after the ops inside it. An op's position here is its time."""
    backwards, pending = [], [function]
    while pending:
        op = pending.pop()
        backwards.append(op)
        for block in op.blocks if op.regions else ():
            pending += block.ops
    return backwards[::-1]


def alias_edges(ops: Iterable[Op], is_view: IsView = is_shared) -> Iterator[tuple[Value, Value]]:
    """Each (source, target) in which the target may name the same memory as the source."""
    for op in ops:
        if row_of(op).forwards:
            yield from ((flow.source, flow.target) for flow in flows_of(op) if is_view(flow.source.type))
            continue
        # A view, a select, a call or an op that we do not know may return a view of any operand.
        for result in op.results:
            if is_view(result.type):
                yield from ((source, result) for source in op.operands if is_view(source.type))


def aliases_of(ops: Iterable[Op]) -> defaultdict[Value, list[Value]]:
    """The same edges, by their source."""
    targets = defaultdict(list)
    for source, target in alias_edges(ops):
        targets[source].append(target)
    return targets


def allocations_behind(function: Op) -> dict[Value, list[Op]]:
    """For each descriptor of shared memory in a function, the `ttg.local_alloc` ops that it may name."""
    ops = function.walk()
    aliases = aliases_of(ops)
    behind: dict[Value, list[Op]] = {}
    for allocation in filter(is_allocation, ops):
        for value in reachable([allocation.result], aliases.__getitem__):
            behind.setdefault(value, []).append(allocation)
    return behind


def lifetimes(ops: Sequence[Op], times: dict[Op, int], is_view: IsView = is_shared) -> dict[Value, Lifetime]:
    """The lifetime of each allocation among a function's ops: that of its result and of all its aliases."""
    allocations = [op.result for op in ops if row_of(op).allocates and is_view(op.result.type)]
    if not allocations:
        return {}
    sources = defaultdict(list)
    for source, target in alias_edges(ops, is_view):
        sources[target].append(source)
    predecessors = defaultdict(list)
    for op in ops:
        for successor in op.successors:
            predecessors[successor].append(op.block)

    values = [*allocations, *(value for value in sources if value.users or not _is_argument(value))]
    ranges = {value: _live_range(value, times, predecessors) for value in values}
    first = _first_to_reach(sorted(values, key=lambda value: ranges[value][0]), sources)
    last = _first_to_reach(sorted(values, key=lambda value: -ranges[value][1]), sources)
    return {
        value: Lifetime(ranges[first[value]][0], ranges[last[value]][1], last[value]) for value in allocations
    }


def _is_argument(value: Value) -> bool:
    """Whether it is a block's argument, or will be one. If nothing reads it, it keeps nothing alive."""
    return value.defining_op is None or row_of(value.defining_op).loop or value.defining_op.name == "scf.if"


def _live_range(
    value: Value, times: dict[Op, int], predecessors: dict[Block, list[Block]]
) -> tuple[int, int]:
    home, definition = value.block, value.defining_op
    if definition is None or definition.name == "scf.for":  # a loop's results are its arguments
        moments = [_entry_time(definition.body if definition else home, times)]
    else:
        moments = [times[definition]]
    passed = {home}
    for user in value.users:
        moment = _time_of_use(user, times)
        # A use inside a region lasts as long as the op around it, which may come back to it. A branch cannot.
        while user.block.parent is not home.parent:
            user = user.block.parent
            moment = moment if user.name == "scf.if" else times[user]
        moments.append(moment)
        for block in reachable([user.block], predecessors.__getitem__, passed):
            moments.append(_entry_time(block, times))
            moments += [times[before.terminator] for before in predecessors[block]]
    return min(moments), max(moments) + 1


def _time_of_use(user: Op, times: dict[Op, int]) -> int:
    """A loop takes its operands as it starts, and what its body yields as it ends."""
    if row_of(user).loop:
        return _entry_time(user.body, times)
    return times[user.block.parent if user.name == "scf.yield" and row_of(user.block.parent).loop else user]


def _entry_time(block: Block, times: dict[Op, int]) -> int:
    """The time of the first op that runs in a block, which may be nested in others."""
    op = block.ops[0]
    while inner := next((region[0] for region in op.regions if region), None):
        op = inner.ops[0]
    return times[op]


def _first_to_reach(values: Iterable[Value], sources: dict[Value, list[Value]]) -> dict[Value, Value]:
    """For each value, the first of `values` that is it or one of its aliases."""
    seen: set[Value] = set()
    return {reached: value for value in values for reached in reachable([value], sources.__getitem__, seen)}
