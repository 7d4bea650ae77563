"""Rings that a producer fills for consumers. For each slot, one mbarrier says "landed" and another "free".

Each warp arrives for itself, so no barrier holds the consumers' groups in step.
"""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import I1
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.pipelining.async_dots import WAIT
from workbench.passes.pipelining.rings import Position, Rings
from workbench.passes.pipelining.schedule import Fetch
from workbench.passes.rewriting import add_carried
from workbench.passes.step import Step
from workbench.walks import reachable


def by_reader(loop: Op, fetches: Sequence[Fetch]) -> list[list[Fetch]]:
    """Loads of one kind for one dot share their mbarriers, so keys are refilled while values are read."""
    groups: dict[tuple[str, Op | None], list[Fetch]] = {}
    for fetch in fetches:
        users = reachable(fetch.load.result.users, lambda op: [] if row_of(op).dot else _users(op))
        dots = _in_body(loop, [op for op in users if row_of(op).dot])
        groups.setdefault((fetch.load.name, dots[0] if dots else None), []).append(fetch)
    return list(groups.values())


def _users(op: Op) -> list[Op]:
    return [user for result in op.results for user in result.users]


def _in_body(loop: Op, ops: Sequence[Op]) -> list[Op]:
    """The ops of the body that are or hold these, in order."""
    holders = {each for op in ops for each in (op, *op.ancestors())}
    return [op for op in loop.body.ops if op in holders]


class Channel(Rings):
    def __init__(self, loop: Op, fetches: Sequence[Fetch], distance: int, site: Site, producers: int) -> None:
        suffix = f"_{fetches[0].load.result.name}"
        super().__init__(loop, fetches, distance, site, suffix)
        self.producers, self.consumers = producers, loop.graph.num_warps
        self.full = self.landed or mbarriers.allocate(site, f"landed{suffix}", distance + 1, producers)
        self.empty = mbarriers.allocate(site, f"free{suffix}", distance + 1, self.consumers)
        #: The consumers' wait with any fence after it, and their arrival with any fence before it.
        self.acquiring, self.releasing = list[Op](), list[Op]()

    def produce(self, position: Position, site: Site, loads: list[Op]) -> None:
        # In its first lap it asks for the lap before, which a new mbarrier counts as complete.
        mbarriers.wait(
            site, site.slot(self.empty, position.slot), site.arith("phase", "xori", position.phase, 1)
        )
        for load in loads:
            load.move_before(site.op)
        self.copy(position.slot, site, loads)
        if self.copies:
            landed = site.slot(self.full, position.slot)
            site.create("ttng.async_copy_mbarrier_arrive", [landed])
            mbarriers.arrive_by_warps(site, landed, self.producers)

    def consume(self, position: Position) -> Op:
        """The loads go, and the consumers wait just before they first read the slot."""
        self.position = position
        self.read()
        site = Site(self.readers()[0])
        self.acquiring = [mbarriers.wait(site, site.slot(self.full, position.slot), position.phase)]
        if self.engine_reads_copy:
            self.acquiring.append(site.create(FENCE, bCluster=False))
        return self.acquiring[0]

    def readers(self) -> list[Op]:
        slots = [user for ring in self.rings for user in ring.users if self.loop.contains(user)]
        users = reachable(slots, lambda op: _users(op) if row_of(op).view else [])
        return _in_body(self.loop, [op for op in users if not row_of(op).view])

    def release(self, behind: Site) -> Step:
        loop, readers = self.loop, self.readers()
        waits = [op for op in loop.body.ops if op.name == WAIT]
        # A dot that is awaited at once hands its buffers to that wait, which then counts as a reader too.
        awaited = [wait.previous for wait in waits if wait in readers]
        if all(op in awaited for op in readers if op.attr("isAsync")):
            self.releasing = self._arrive(Site(readers[-1].next or loop), self.position.slot)
            why = "Each warp hands the slot back as soon as it has read it."
            return Step("release", why, self.releasing[-1:], self.rings, "its own slot")
        holds = add_carried(loop, Site(loop).constant(0, I1), "holds")
        holds.set_next(Site(loop.body.terminator).constant(1, I1))
        self.releasing = self._arrive(Site(waits[0].next or loop), self.position.previous, holds.argument)
        self._arrive(behind, self.position.after(loop).previous, holds.result)
        why = (
            "Its dot is still reading, so an iteration hands back the slot before. The last follows the loop."
        )
        return Step("release", why, self.releasing[-1:], self.rings, "the slot before")

    def _arrive(self, site: Site, slot: Value, *when: Value) -> list[Op]:
        fences = [site.create(FENCE, bCluster=False)] if self.threads_read_tma else []
        return [*fences, mbarriers.arrive_by_warps(site, site.slot(self.empty, slot), self.consumers, *when)]

    def free(self, site: Site) -> Step:
        for each in (self.empty, *[self.full] * (not self.landed)):
            mbarriers.retire(site, each)
            site.create("ttg.local_dealloc", [each])
        return super().free(site)
