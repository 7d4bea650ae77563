"""Follows a loop that is being pipelined through its prologue and its first trips.

Slots and counts are read from the IR as it stands, so they hold at any step of the pass.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.ops.queries import enum_name
from workbench.ir.ops.row import Queue
from workbench.ir.types import MemDescType
from workbench.passes.control_flow import constant_of
from workbench.passes.pipelining.load_latencies import LOADS
from workbench.passes.pipelining.lookahead import EXISTS, next_of
from workbench.passes.plans.partitions import SPECIALIZE

COMMIT, ARRIVE = "ttg.async_commit_group", "ttng.arrive_barrier"
#: All that a position in a ring is computed with.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.remui": lambda number, slots: number % slots if slots else 0,
    "arith.select": lambda condition, first, second: first if condition else second,
    "eq": operator.eq,
}


class Slot(NamedTuple):
    ring: Value
    #: None where it depends on the kernel's arguments.
    number: int | None


class Event(NamedTuple):
    """One run of an op. A wait's `iteration` is that of the work which it awaits, if there is any."""

    op: Op
    iteration: int | None
    slots: list[Slot]


def kind_of(op: Op) -> str | None:
    """None for an op that a schedule leaves out."""
    row = row_of(op)
    if row.waits or row.awaits:
        return "wait"
    if op.name == ARRIVE:
        return "release"
    if op.name in LOADS:
        return "load"
    if row.dot:
        return "mma"
    if not slots_of(op) or row.view:
        return None
    return "copy" if row.reads_global else "read" if row.load else None


def is_loop(op: Op) -> bool:
    return row_of(op).loop


def ops_of(block: Block) -> Iterator[Op]:
    """What one trip may run, but for the loops inside it."""
    for op in block.ops:
        yield op
        if not is_loop(op):
            for inner in op.blocks:
                yield from ops_of(inner)


def slots_of(op: Op, trip: int = 0) -> list[Slot]:
    """The slots that it uses, those of mbarriers last. A wait only keeps its other buffers allocated."""
    row = row_of(op)
    mbarriers = [each for name in f"{row.awaits} {row.signals}".split() for each in op.operand_group(name)]
    buffers = [] if row.awaits or row.waits else [each for each in op.operands if each not in mbarriers]
    return [slot for value in (*buffers, *mbarriers) if (slot := _slot(value, trip))]


def _slot(buffer: Value, trip: int) -> Slot | None:
    view = buffer.defining_op
    if not (isinstance(buffer.type, MemDescType) and view and row_of(view).view):
        return None
    if view.name != "ttg.memdesc_index":
        return _slot(view.operands[0], trip)
    return Slot(_origin(view.operands[0], 0)[0], _number(view.operands[1], trip))


def _is_guard(op: Op) -> bool:
    return op.name == "scf.if" and op.operands[0].name == EXISTS


def _origin(value: Value, trip: int) -> tuple[Value, int]:
    """What a carried or captured value stands for, and in which trip. Every iteration exists."""
    owner, op = value.block.parent, value.defining_op
    if op and _is_guard(op):
        return _origin(op.regions[0][0].terminator.operands[value.index], trip)
    if op is None and owner.name == "scf.for" and value.index:
        return _origin(next_of(value), trip - 1) if trip else _origin(owner.operands[2 + value.index], 0)
    if op is None and owner.parent and owner.parent.name == SPECIALIZE:
        return (owner.operands or owner.parent.operands)[value.index], 0
    return value, trip


def _sources(value: Value, trip: int) -> tuple[Value, list[tuple[Value, int]]]:
    """Its origin, and that one's operands. The loops around its own are in their first trip."""
    value, trip = _origin(value, trip)
    op = value.defining_op
    loop = next(filter(is_loop, op.ancestors()), None) if op else None
    return value, [
        (each, trip if loop and loop.contains(each) else 0) for each in (op.operands if op else ())
    ]


def _number(value: Value, trip: int) -> int | None:
    value, sources = _sources(value, trip)
    op = value.defining_op
    work = op and _ARITHMETIC.get(str(enum_name(op, "predicate")) if op.name == "arith.cmpi" else op.name)
    if not work:
        return constant_of(value)
    numbers = [_number(*each) for each in sources]
    return None if None in numbers else int(work(*numbers))


def _iteration_of(op: Op, trip: int) -> int:
    """For an op that runs ahead, each further iteration adds a term to its guard's condition."""
    guard = next((each for each in op.ancestors() if _is_guard(each) or is_loop(each)), None)
    if guard is None or not _is_guard(guard):
        # A loop under a guard starts with its second iteration, but for a dot on the operand that it carries.
        is_peeled = guard is not None and _is_guard(guard.block.parent)
        return trip + (is_peeled and not (row_of(op).dot and op.operands[0] in op.block.arguments))
    iteration, (value, sources) = 0, _sources(guard.operands[0], trip)
    while value.defining_op and value.defining_op.name == "arith.andi":
        iteration, (value, sources) = iteration + 1, _sources(*sources[0])
    return iteration


def is_skipped(op: Op, trip: int) -> bool:
    return op.name == ARRIVE and any(_number(each, trip) == 0 for each in op.operand_group("pred"))


class Follower:
    """Give it the ops in the order in which they run."""

    def __init__(self) -> None:
        #: How often each ring has been filled, and how often each ring of mbarriers has had an arrival.
        self._turns = Counter[Value]()
        self._queues = defaultdict[Queue, list[int | None]](list)
        self._last_copied: int | None = None
        #: The iteration that last signalled each mbarrier.
        self._signalled: dict[Slot, int | None] = {}

    def run(self, ops: Iterable[Op], trip: int = 0) -> Iterator[Event]:
        for op in ops:
            if op.name == COMMIT:
                self._queues[Queue.COPIES].append(self._last_copied)
            elif (kind := kind_of(op)) and not is_skipped(op, trip):
                slots = slots_of(op, trip)
                iteration = self._iteration(op, kind, slots, trip)
                if row_of(op).signals and slots:
                    self._signalled[slots[-1]] = iteration
                yield Event(op, iteration, slots)

    def _iteration(self, op: Op, kind: str, slots: list[Slot], trip: int) -> int | None:
        row = row_of(op)
        if row.waits:
            queue = self._queues[row.waits.queue]
            ended = len(queue) - op.attr(row.waits.count_attribute, 0)
            return queue[ended - 1] if ended > 0 else None
        if kind == "wait":
            return self._signalled.get(slots[0]) if slots else trip
        if kind in ("release", "copy") and slots:
            turn = self._turns[slots[0].ring]
            self._turns[slots[0].ring] += 1
            self._last_copied = turn if kind == "copy" else self._last_copied
            return turn
        iteration = _iteration_of(op, trip)
        if row.queue and op.attr("isAsync"):
            self._queues[row.queue].append(iteration)
        return iteration
