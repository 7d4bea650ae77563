"""Turns a loop's loads into copies that fill a ring of buffers ahead of their users.

With a distance of d, a ring has d + 1 slots. Iteration i reads slot i, and starts the copy for iteration
i + d into the slot that iteration i - 1 has done with. So an MMA may read its slot well into the next one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from workbench.hardware import gpu_for
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Op, Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import I1, TOKEN, memdesc
from workbench.passes.decompose.rewrite_descriptors import start_load
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.memory.insert_barriers import create_barrier
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.memory.staging import bytes_in, read_from, shares_buffer
from workbench.passes.pipelining.lookahead import Lookahead
from workbench.passes.pipelining.schedule import Fetch
from workbench.passes.rewriting import Carried, add_carried
from workbench.passes.step import Step


class Position(NamedTuple):
    """Where an iteration stands in a ring: its slot, the one before, and the parity of its lap."""

    slot: Value
    previous: Value
    phase: Value

    @classmethod
    def carried_by(cls, nest: Sequence[Op], slots: int) -> Position:
        """It moves on in the last of these loops, and the others keep it from one run of that to the next."""
        before, end = Site(nest[0]), Site(nest[-1].body.terminator)
        zero, last = before.constant(0), before.constant(slots - 1)
        now, around = cls(zero, last, zero), list[Carried]()
        for loop in nest:
            carried = [add_carried(loop, *each) for each in zip(now, cls._fields, strict=True)]
            for outer, inner in zip(around, carried, strict=False):
                outer.set_next(inner.result)
            now, around = cls(*(each.argument for each in carried)), carried
        wraps = end.compare("wraps", "eq", now.slot, last)
        slot = end.arith("slot", "select", wraps, zero, end.arith("slot", "addi", now.slot, 1))
        phase = end.arith("phase", "select", wraps, end.arith("phase", "xori", now.phase, 1), now.phase)
        for each, following in zip(around, cls(slot, now.slot, phase), strict=True):
            each.set_next(following)
        return now

    def after(self, loop: Op) -> Position:
        return Position(*(loop.results[value.index - 1] for value in self))


class Rings:
    """Those of one loop, allocated at `site`. They share one position. `suffix` names the mbarriers."""

    def __init__(
        self, loop: Op, fetches: Sequence[Fetch], distance: int, site: Site, suffix: str = ""
    ) -> None:
        self.loop, self.distance = loop, distance
        self.loads = [fetch.load for fetch in fetches]
        self.buffers = [fetch.buffer for fetch in fetches if fetch.buffer]
        self.rings = [
            site.value(
                load.result.name,
                "ttg.local_alloc",
                [],
                memdesc((distance + 1, *one.shape), one.element, one.encoding, mutable=True),
            )
            for load, one in zip(self.loads, self.buffers, strict=True)
        ]
        self.copies = [load for load in self.loads if load.name == "tt.load"]
        self.tma_bytes = sum(bytes_in(load.result.type) for load in self.loads if load not in self.copies)
        self.landed = mbarriers.allocate(site, f"landed{suffix}", distance + 1) if self.tma_bytes else None
        self.groups: list[Value] = []
        self.waits: list[Op] = []
        # Between an access by threads and one by an engine, there must be a fence.
        handovers = {
            (load.name, shares_buffer(user, buffer.encoding))
            for load, buffer in zip(self.loads, self.buffers, strict=True)
            for user in load.result.users
        }
        self.engine_reads_copy = ("tt.load", True) in handovers
        self.threads_read_tma = ("tt.descriptor_load", False) in handovers

    @cached_property
    def ahead(self) -> Lookahead:
        """CDNA's waits count the loads on the path with the fewest, so there no branch may skip them."""
        graph = self.loop.graph
        return Lookahead(self.loop, self.loads, by_masks=gpu_for(graph.target, graph.warp_size).is_cdna)

    def explained(self) -> Step:
        why = "One slot is read while the copies for later iterations fill the others."
        return Step(
            "ring", why, [self.loop], self.rings, f"{self.distance + 1} slots", slots=self.distance + 1
        )

    def fill(self, iteration: int) -> None:
        """One iteration of the prologue."""
        site = Site(self.loop)
        self.ahead.before_loop(partial(self.copy, site.constant(iteration)))
        self._commit(site)

    def refill(self, *, at_end: bool) -> None:
        """Make the body wait for its slots, and start further copies."""
        loop, top = self.loop, Site(self.loop.body.ops[0])
        self.position = Position.carried_by([loop], self.distance + 1)
        groups = [add_carried(loop, group, "group") for group in self.groups]
        self.groups = [group.argument for group in groups]
        self.await_tma(top)
        if self.copies:
            self.waits.append(
                top.create("ttg.async_wait", [self.groups.pop(0)], TOKEN, num=self.distance - 1)
            )
            if self.engine_reads_copy:
                top.create(FENCE, bCluster=False)
        site = Site(loop.body.terminator) if at_end else top
        if self.threads_read_tma:
            site.create(FENCE, bCluster=False)
        if not at_end:
            create_barrier(top.op)  # One serves both ways: the slot is full, and the one before is free.
        self.ahead.in_loop(site, partial(self.copy, self.position.previous))
        self._commit(site)
        for carried, group in zip(groups, self.groups, strict=True):
            carried.set_next(group)

    def await_tma(self, site: Site) -> None:
        if self.landed:
            mbarrier = site.slot(self.landed, self.position.slot)
            self.waits.append(mbarriers.wait(site, mbarrier, self.position.phase))

    def read(self) -> None:
        for load, ring in zip(self.loads, self.rings, strict=True):
            read_from(Site(load).slot(ring, self.position.slot), load)

    def land_early(self) -> list[Op]:
        """For an op that reads its slots one iteration early. It gives the waits that must go along."""
        if self.copies and self.waits[-1].attr("num") == self.distance - 1:
            wait, before = self.waits[-1], Site(self.loop)
            before.create("ttg.async_wait", [], TOKEN, num=self.distance - 1)
            before.create(FENCE, bCluster=False)
            wait.set_attr("num", self.distance - 2)
            wait.set_operands([self.loop.body.arguments[wait.operands[0].index + 1]])
        return self.waits[:1] if self.landed else []

    def free(self, site: Site) -> Step:
        if self.copies:
            site.create("ttg.async_wait", [], TOKEN, num=0)
        if self.landed:
            mbarriers.retire(site, self.landed)
        for ring in self.rings:
            site.create("ttg.local_dealloc", [ring])
        why = "After the loop, the rings' bytes can serve other buffers."
        return Step("free", why, [self.loop], self.rings, "freed")

    def copy(self, slot: Value, site: Site, loads: list[Op]) -> Sequence[Value]:
        if self.landed:
            mbarrier = Site(loads[0]).slot(self.landed, slot)
            Site(loads[0]).create(
                "ttng.barrier_expect", [mbarrier, Site(loads[0]).constant(1, I1)], size=self.tma_bytes
            )
        for load, ring in zip(loads, self.rings, strict=True):
            buffer = Site(load).slot(ring, slot)
            if load.name == "tt.load":
                _start_copy(load, buffer)
            else:
                start_load(load, buffer, mbarrier)
            load.erase()
        return ()

    def _commit(self, site: Site) -> None:
        """An iteration that does not exist still commits a group, so that every wait can count the same."""
        if self.copies:
            self.groups.append(site.value("group", "ttg.async_commit_group", [], TOKEN))


def _start_copy(load: Op, buffer: Value) -> None:
    pointer, (mask, other) = load.operands[0], map(load.operand_group, ("mask", "other"))
    attrs = {name: Attribute(load.attrs[name]) for name in ("cache", "evict") if name in load.attrs}
    sizes = {SEGMENTS: [1, 1, len(mask), len(other)]}
    Site(load).create(
        "ttg.async_copy_global_to_local", [pointer, buffer, *mask, *other], TOKEN, **attrs, **sizes
    )
