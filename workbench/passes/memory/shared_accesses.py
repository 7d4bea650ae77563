"""What each op does to shared memory, as far as barriers are concerned.

An async op is split in two. Where it starts, it must not clash with what came before. It counts as done only
at a wait, which each thread passes alone, so that is where later ops can clash with it. An op that reports
to an mbarrier leaves nothing behind, since every thread waits on the mbarrier itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from workbench.ir.graph import Block, Op, Value
from workbench.ir.ops import Queue, enum_name, reads, row_of, signals, writes
from workbench.ir.types import MemDescType
from workbench.passes.memory.mbarriers import arrives_by_warps
from workbench.passes.memory.shared_footprints import ANYWHERE, Footprints

_COMMIT = "ttg.async_commit_group"


class Accesses(NamedTuple):
    """The bytes that some ops read and write, and those of the mbarriers that they signal.

    It is one `op`'s, or else the union of its `parts`, through which the op behind a clash is found.
    """

    reads: int = 0
    writes: int = 0
    signals: int = 0
    op: Op | None = None
    parts: tuple[Accesses, ...] = ()
    #: For an async op, the wait at which it ends.
    wait: Op | None = None

    def covers(self, other: Accesses) -> bool:
        return not (other.reads & ~self.reads or other.writes & ~self.writes or other.signals & ~self.signals)

    def union(self, other: Accesses) -> Accesses:
        if self.covers(other) or other.covers(self):
            return self if self.covers(other) else other
        sets = self.reads | other.reads, self.writes | other.writes, self.signals | other.signals
        return Accesses(*sets, parts=(other, self))

    def clash(self, later: Accesses) -> tuple[str, int] | None:
        """The kind of hazard if other threads do `later` with no barrier in between, and its bytes."""
        if bits := self.writes & (later.reads | later.signals):
            return "read-after-write", bits
        if bits := (self.reads | self.signals) & later.writes:
            return "write-after-read", bits
        if bits := self.writes & later.writes:
            return "write-after-write", bits
        # One thread signals for all, so all must have finished what they were doing.
        if later.signals and (bits := self.reads | self.writes):
            return "signal", bits
        return None


NOTHING = Accesses()


class Effect(NamedTuple):
    """What a piece of code does before its first barrier, and after its last.

    It `synchronises` if every path through it has a barrier.
    """

    first: Accesses = NOTHING
    last: Accesses = NOTHING
    synchronises: bool = False


BARRIER = Effect(synchronises=True)


def is_barrier(op: Op) -> bool:
    """Whether it orders shared memory. `ttg.barrier` lists the memories that it orders."""
    if "addrSpace" in row_of(op).attributes:
        return any(word in str(enum_name(op, "addrSpace")) for word in ("local", "all"))
    return row_of(op).barrier


def effects_in(ops: Sequence[Op], footprints: Footprints, *, shares_queues: bool) -> dict[Op, Effect]:
    """The effect of each of a function's ops that has one of its own.

    With `shares_queues`, a wait may end what another function started.
    """
    effects = {op: effect for op in ops if (effect := _effect_of(op, footprints))}
    for wait, ended in _ended_at_waits(ops, effects):
        if shares_queues:
            ended = Accesses(writes=ANYWHERE, op=wait)
        effects[wait] = Effect(last=Accesses(*ended[:3], parts=(ended,), wait=wait))
    return effects


def _effect_of(op: Op, footprints: Footprints) -> Effect | None:
    row = row_of(op)
    if scratch := footprints.of_scratch(op):
        written = Accesses(writes=scratch, op=op)
        if row.exchange:
            return Effect(written, Accesses(reads=scratch, op=op), synchronises=True)
        return Effect(written, written)
    if row.pure:
        return None
    if is_barrier(op) or op.name == "ttg.warp_specialize":
        return BARRIER

    def covered(values: Iterable[Value]) -> int:
        return reduce(or_, (footprints.of_view(v) for v in values if isinstance(v.type, MemDescType)), 0)

    if not row.known:
        touched = Accesses(writes=covered(op.operands), op=op)
    elif row.awaits or arrives_by_warps(op) or _holds_the_phase_open(op):
        touched = Accesses(reads=covered(op.operands[:1]), op=op)
    else:
        mbarriers = signals(op)
        sources, targets = (
            [value for value in each if value not in mbarriers] for each in (reads(op), writes(op))
        )
        touched = Accesses(covered(sources), covered(targets), covered(mbarriers), op)
    if NOTHING.covers(touched):
        return None
    if row.exchange:
        return Effect(touched._replace(reads=0), touched._replace(writes=0), synchronises=True)
    is_async = touched.signals or "is_async" in op.attrs or _queue_of(op)
    return Effect(touched, Accesses(signals=touched.signals, op=op) if is_async else touched)


def handover_effects(ops: Sequence[Op], footprints: Footprints) -> dict[Op, Effect]:
    """An arrival also says that its partition is done with global memory, for all of which one bit stands."""
    effects = {}
    for op in ops:
        row = row_of(op)
        if is_barrier(op) or op.name == "ttg.warp_specialize":
            effects[op] = BARRIER
        elif op.name == "ttng.arrive_barrier" and not arrives_by_warps(op):
            effects[op] = Effect(first=Accesses(signals=1, op=op))
        elif (row.reads_global or row.writes_global) and not row.is_async:
            effects[op] = Effect(last=Accesses(reads=1, op=op))
    return effects


def _holds_the_phase_open(op: Op) -> bool:
    """Each thread adds an arrival for its copies, and all must have done so before one arrives for them."""
    return op.name == "ttng.async_copy_mbarrier_arrive" and not op.attr("noIncrement")


def _queue_of(op: Op) -> Queue | None:
    return None if op.attr("isAsync") is False else row_of(op).queue


def _ended_at_waits(ops: Sequence[Op], effects: dict[Op, Effect]) -> Iterator[tuple[Op, Accesses]]:
    """Each wait, and all that may be in flight there: what comes before it, or is in a loop with it."""
    if not any(row_of(op).waits for op in ops):
        return
    function, flying = ops[0], dict[Queue, Accesses]()
    in_loops: set[Op] = set()
    uncommitted: set[Block] = set()
    for op in ops:
        started = [op]
        if op not in in_loops and (row_of(op).loop or any(len(region) > 1 for region in op.regions)):
            started = op.walk()
            in_loops.update(started)
        for each in started:
            if each in effects and (queue := _queue_of(each)):
                flying[queue] = flying.get(queue, NOTHING).union(effects[each].first._replace(signals=0))
        if _queue_of(op) is Queue.COPIES:
            uncommitted.add(op.block)
        elif op.name == _COMMIT:
            uncommitted.discard(op.block)
        elif waits := row_of(op).waits:
            queue, count = waits
            if not _repeats_a_wait(op, queue, count):
                yield op, flying.get(queue, NOTHING)
            if op.attr(count) == 0 and op.parent is function and op not in in_loops and not uncommitted:
                flying.pop(queue, None)


def _repeats_a_wait(wait: Op, queue: Queue, count: str) -> bool:
    """Whether it ends nothing, because every way to it passes as strict a wait and then starts nothing."""

    def nearest(op: Op | None) -> Op | None:
        """The last op, from this one back, that may start or end something in the queue."""
        while op and not (op.name in (wait.name, _COMMIT, "tt.call") or _queue_of(op) == queue):
            if op.regions and not row_of(op).combiner:
                break
            op = op.previous
        return op

    before, loop = [nearest(wait.previous)], wait.block.parent
    if before == [None] and loop.name == "scf.for":
        before = [nearest(loop.previous), nearest(wait.block.terminator)]
    return count in wait.attrs and all(
        op and op.name == wait.name and count in op.attrs and op.attr(count) <= wait.attr(count)
        for op in before
    )
