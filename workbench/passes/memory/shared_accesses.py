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
from workbench.ir.ops import enum_name, reads, row_of, writes
from workbench.ir.types import MemDescType
from workbench.passes.memory.shared_footprints import ANYWHERE, Footprints

LOOPS = ("scf.for", "scf.while")
#: These write their scratch, pass a barrier of their own, and then read it.
EXCHANGES = frozenset(
    (
        *("ttg.convert_layout", "tt.reduce", "tt.scan", "tt.gather", "tt.histogram", "ttg.warp_specialize"),
        *("tt.descriptor_gather", "tt.descriptor_scatter"),
    )
)
#: For each async op that ends at a wait, the queue that it joins.
QUEUE_OF = {
    **dict.fromkeys(("ttg.async_copy_global_to_local", "amdg.buffer_load_to_local"), "copies"),
    "amdg.async_copy_local_to_global": "copies",
    "ttng.warp_group_dot": "dots",
    **dict.fromkeys(("ttng.async_tma_copy_local_to_global", "ttng.async_tma_reduce"), "stores"),
    "ttng.async_tma_scatter": "stores",
    **{
        f"amdg.async_tdm_{name}": "mover"
        for name in ("copy_global_to_local", "copy_local_to_global", "fused_copy_global_to_local")
    },
    **dict.fromkeys(("amdg.async_tdm_gather", "amdg.async_tdm_scatter"), "mover"),
}
#: For each wait, its queue and the attribute that says how much may stay in flight.
WAITS = {
    "ttg.async_wait": ("copies", "num"),
    "amdg.async_wait": ("copies", "num_inst"),
    "amdg.memory_counter_wait": ("copies", "load"),
    "rocdl.s.waitcnt": ("copies", ""),
    "ttng.warp_group_dot_wait": ("dots", "pendings"),
    "ttng.async_tma_store_wait": ("stores", "pendings"),
    "amdg.async_tdm_wait": ("mover", "num"),
    "amdg.async_tdm_intrinsic_wait": ("mover", "count"),
}
_COMMIT = "ttg.async_commit_group"
_MBARRIER_WAITS = ("ttng.wait_barrier", "amdg.wait_barrier")
_ARRIVALS = ("ttng.barrier_expect", "ttng.arrive_barrier", "amdg.arrive_barrier")
_MBARRIER_OPERANDS = ("barrier", "barriers", "mbarrier")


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
    if op.name == "ttg.barrier":
        return any(word in str(enum_name(op, "addrSpace")) for word in ("local", "all"))
    return op.name in ("gpu.barrier", "ttg.local_barrier", "rocdl.barrier", "rocdl.s.barrier")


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
        if op.name in EXCHANGES:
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
    elif op.name in _MBARRIER_WAITS or _holds_the_phase_open(op):
        touched = Accesses(reads=covered(op.operands[:1]), op=op)
    elif op.name in _ARRIVALS:
        touched = Accesses(signals=covered(op.operands[:1]), op=op)
    else:
        names = [name for name in row.writes.split() if name in _MBARRIER_OPERANDS]
        mbarriers = [value for name in names for value in op.operand_group(name)]
        data = [value for value in writes(op) if value not in mbarriers]
        touched = Accesses(covered(reads(op)), covered(data), covered(mbarriers), op)
    if NOTHING.covers(touched):
        return None
    if op.name == "workbench.clear_bins":  # It ends with a barrier, and the next starts with one.
        return BARRIER._replace(first=touched)
    if op.name == "workbench.read_bins":
        return BARRIER._replace(last=touched)
    is_async = touched.signals or "is_async" in op.attrs or _queue_of(op)
    return Effect(touched, Accesses(signals=touched.signals, op=op) if is_async else touched)


def _holds_the_phase_open(op: Op) -> bool:
    """Each thread adds an arrival for its copies, and all must have done so before one arrives for them."""
    return op.name == "ttng.async_copy_mbarrier_arrive" and not op.attr("noIncrement")


def _queue_of(op: Op) -> str | None:
    return None if op.name == "ttng.warp_group_dot" and not op.attr("isAsync") else QUEUE_OF.get(op.name)


def _ended_at_waits(ops: Sequence[Op], effects: dict[Op, Effect]) -> Iterator[tuple[Op, Accesses]]:
    """Each wait, and all that may be in flight there: what comes before it, or is in a loop with it."""
    if not any(op.name in WAITS for op in ops):
        return
    function, flying = ops[0], dict[str, Accesses]()
    in_loops: set[Op] = set()
    uncommitted: set[Block] = set()
    for op in ops:
        started = [op]
        if op not in in_loops and (op.name in LOOPS or any(len(region) > 1 for region in op.regions)):
            started = op.walk()
            in_loops.update(started)
        for each in started:
            if each in effects and (queue := _queue_of(each)):
                flying[queue] = flying.get(queue, NOTHING).union(effects[each].first._replace(signals=0))
        if _queue_of(op) == "copies":
            uncommitted.add(op.block)
        elif op.name == _COMMIT:
            uncommitted.discard(op.block)
        elif op.name in WAITS:
            queue, count = WAITS[op.name]
            if not _repeats_a_wait(op):
                yield op, flying.get(queue, NOTHING)
            if op.attr(count) == 0 and op.parent is function and op not in in_loops and not uncommitted:
                flying.pop(queue, None)


def _repeats_a_wait(wait: Op) -> bool:
    """Whether it ends nothing, because every way to it passes as strict a wait and then starts nothing."""
    queue, count = WAITS[wait.name]

    def nearest(op: Op | None) -> Op | None:
        """The last op, from this one back, that may start or end something in the queue."""
        while op and not (op.name in (wait.name, _COMMIT, "tt.call") or _queue_of(op) == queue):
            if op.regions and op.name not in EXCHANGES - {"ttg.warp_specialize"}:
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
