"""Places a barrier wherever two threads could otherwise race for the same bytes of shared memory.

The state at each point is what has been read and written since the last barrier. An op that clashes with it
gets a barrier, which empties it. Loops are solved first, innermost first, and then count as one op. So the
work is linear, and a barrier that only the first iteration needs stands before the loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from workbench.ir.attributes import Attribute
from workbench.ir.graph import Block, Graph, Op
from workbench.passes.allocation import OFFSET, SCRATCH, TOTAL, scratch_of
from workbench.passes.control_flow import callee_of
from workbench.passes.registry import compiler_pass
from workbench.passes.shared_accesses import (
    BARRIER,
    LOOPS,
    NOTHING,
    QUEUE_OF,
    WAITS,
    Accesses,
    Effect,
    effects_in,
)
from workbench.passes.shared_footprints import TENSOR_MEMORY, Footprints, Ruler
from workbench.passes.step import Step

#: Their regions run once for each element, or on other warps, and are no part of the flow around them.
_SEALED = ("tt.reduce", "tt.scan", "tt.map_elementwise", "ttg.warp_specialize")
_VERBS = {
    "read-after-write": ("reads", "wrote"),
    "write-after-read": ("writes", "read"),
    "write-after-write": ("writes", "wrote"),
}


class Hazard(NamedTuple):
    """`later` clashes with `earlier`, so `site` needs a barrier: it is `later`, or a loop around it."""

    site: Op
    earlier: Accesses
    later: Accesses


@dataclass(eq=False)
class Stretch:
    """Ops that run one after the other, and the stretches that can follow them."""

    ops: list[Op] = field(default_factory=list)
    following: list[Stretch] = field(default_factory=list)


@compiler_pass
def insert_barriers(graph: Graph) -> Iterator[Step]:
    """Run it after `allocate-shared-memory`: buffers that share bytes clash, whatever their names."""
    ruler = Ruler(graph.root.attr(TOTAL, 0))
    bodies = {function: function.walk() for function in graph.functions if function.regions[0]}
    if TOTAL not in graph.root.attrs:
        _check_no_scratch(graph)
    callees = _callees(bodies)
    users_of_queues = sum(
        any(op.name in WAITS or op.name in QUEUE_OF for op in ops) for ops in bodies.values()
    )
    summaries: dict[Op, Effect] = {}
    placed = 0
    for function in _callees_first(bodies, callees):
        ops = bodies[function]
        effects = effects_in(ops, Footprints(ops, ruler), shares_queues=bool(callees) and users_of_queues > 1)
        for call in filter(callees.__contains__, ops):
            effects[call] = _at_call(call, summaries[callees[call]], ruler)
        hazards: dict[Op, Hazard] = {}
        if effects:
            for op in reversed(ops):
                _solve_regions(op, effects, hazards)
        summaries[function] = effects.get(function, Effect())
        for site in filter(hazards.__contains__, ops):
            yield _place(hazards[site], ruler)
        placed += len(hazards)
    if not placed:
        why = "No op clashes with what other threads may have done to shared memory since the last barrier."
        yield Step("no-hazard", why, decision="no barrier needed")


def _solve_regions(op: Op, effects: dict[Op, Effect], hazards: dict[Op, Hazard]) -> None:
    """Find the hazards inside a function, a loop or a partition, whose inner loops are solved."""
    if op.name in ("ttg.warp_specialize", "ttg.warp_specialize.partitions"):
        for region in op.regions[:1] if op.name == "ttg.warp_specialize" else op.regions:
            _solve(_stretches([region], effects, repeats=False), effects, hazards)
    elif op.name in LOOPS or op.name == "tt.func":
        stretches = _stretches(op.regions, effects, repeats=op.name in LOOPS)
        known = len(hazards)
        effect = _solve(stretches, effects, hazards)
        # A barrier found late also shields ops that were passed before it was found.
        effect = effect if len(hazards) == known else _solve(stretches, effects, hazards)
        effects[op] = effect._replace(synchronises=False) if op.name == "scf.for" else effect


def _solve(stretches: Sequence[Stretch], effects: dict[Op, Effect], hazards: dict[Op, Hazard]) -> Effect:
    """Sweep from the first stretch to the last, and again while a jump back brings something new."""
    order = {stretch: position for position, stretch in enumerate(stretches)}
    returning = {stretches[0]: Effect()}
    while True:
        arriving, first, settled = dict(returning), NOTHING, True
        for stretch in stretches:
            if stretch not in arriving:
                continue
            _, pending, synchronised = arriving[stretch]
            for op in stretch.ops:
                effect = effects[op]
                if op not in hazards and pending.clash(effect.first):
                    hazards[op] = Hazard(op, pending, effect.first)
                if op in hazards:
                    _, pending, synchronised = BARRIER
                if not synchronised:
                    first = first.union(effect.first)
                pending = effect.last if effect.synchronises else pending.union(effect.last)
                synchronised |= effect.synchronises
            leaving = Effect(NOTHING, pending, synchronised)
            for following in stretch.following:
                if order[following] > order[stretch]:
                    _merge(arriving, following, leaving)
                elif _merge(returning, following, leaving):
                    settled = False
        if settled:
            return arriving.get(stretches[-1], BARRIER)._replace(first=first)


def _merge(states: dict[Stretch, Effect], stretch: Stretch, state: Effect) -> bool:
    """Add one more way to reach a stretch, and say whether it brings something new."""
    old = states.get(stretch)
    if old and old.last.covers(state.last) and old.synchronises <= state.synchronises:
        return False
    if old:
        state = Effect(NOTHING, old.last.union(state.last), old.synchronises and state.synchronises)
    states[stretch] = state
    return True


def _stretches(regions: Sequence[Sequence[Block]], effects: dict[Op, Effect], repeats: bool) -> list[Stretch]:
    """The flow through regions that run in turn, in printed order. The way out is after the first."""
    entry, end = Stretch(), Stretch()
    starts = {block: Stretch() for region in regions for block in region}
    heads = [starts[region[0]] for region in regions]
    entry.following.append(heads[0])
    # Each task is a stretch to fill, its first op, and where control goes when the block ends.
    tasks: list[tuple[Stretch, Op | None, list[Stretch]]] = []

    def add(region: Sequence[Block], exits: list[Stretch]) -> None:
        tasks.extend((starts[block], next(iter(block.ops), None), exits) for block in reversed(region))

    for position, region in reversed(list(enumerate(regions))):
        add(region, [heads[(position + 1) % len(heads)]] * repeats + [end] * (position == 0))
    found = [entry]
    while tasks:
        stretch, op, exits = tasks.pop()
        found.append(stretch)
        while op is not None:
            if op in effects:
                stretch.ops.append(op)
            elif op.regions and not (op.name in _SEALED or op.name == "ttg.warp_specialize.partitions"):
                after, arms = Stretch(), [region for region in op.regions if region]
                tasks.append((after, op.next, exits))
                for arm in reversed(arms):
                    starts |= {block: Stretch() for block in arm}
                    add(arm, [after])
                always_enters = op.name == "scf.if" and len(arms) == 2
                exits = [starts[arm[0]] for arm in arms] + [after] * (not always_enters)
                break
            if op.successors:
                exits = [starts[block] for block in op.successors]
            op = op.next
        stretch.following = exits
    return [*found, end]


def _at_call(call: Op, callee: Effect, ruler: Ruler) -> Effect:
    """The callee's effect, moved to where its frame lies in the caller's."""
    first, last = (
        Accesses(
            ruler.moved(each.reads, at), ruler.moved(each.writes, at), ruler.moved(each.signals, at), call
        )
        for each in (callee.first, callee.last)
        for at in [call.attr(OFFSET, 0)]
    )
    return Effect(first, last, callee.synchronises)


def _callees(bodies: dict[Op, list[Op]]) -> dict[Op, Op]:
    named = {function.attr("sym_name"): function for function in bodies}
    calls = (op for ops in bodies.values() for op in ops if op.name == "tt.call")
    return {call: callee for call in calls if (callee := callee_of(call, named))}


def _callees_first(bodies: dict[Op, list[Op]], callees: dict[Op, Op]) -> list[Op]:
    needs = {function: [callees[op] for op in ops if op in callees] for function, ops in bodies.items()}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        raise cycle.args[1][0].error("calls itself, directly or not, so its accesses have no bound") from None


def _check_no_scratch(graph: Graph) -> None:
    for op in graph.ops(*SCRATCH):
        if OFFSET not in op.attrs and scratch_of(op).bytes:
            raise op.error(f"has no {OFFSET}: run allocate-shared-memory first")


def _place(hazard: Hazard, ruler: Ruler) -> Step:
    site, earlier, later = hazard
    wait = None
    while later.parts:
        later = next(part for part in later.parts if earlier.clash(part))
    while earlier.parts:
        wait = earlier.wait or wait
        earlier = next(part for part in earlier.parts if part.clash(later))
    clash = earlier.clash(later)
    assert clash and earlier.op and later.op
    kind, bits = clash
    extent = ruler.extent(bits)
    memory = "tensor memory" if bits == TENSOR_MEMORY else "shared memory"
    where = f"bytes {extent[0]:,} to {extent[1]:,}" if extent else memory
    other = _named(earlier.op) + (f" (which ends at {_named(wait)})" if wait else "")
    if kind == "signal":
        why = f"In {_named(later.op)} one thread signals for all, while others may use {where} in {other}."
    else:
        does, did = _VERBS[kind]
        why = f"{_named(later.op)} {does} {where}, which other threads {did} in {other}."
    if site is not later.op:
        why += " Only the way into the loop lacks a barrier, so one before the loop is enough."
    barrier = _create_barrier(site)
    return Step(
        kind, why, [later.op, earlier.op, barrier], decision=f"barrier before {site.name}", bytes=extent
    )


def _create_barrier(before: Op) -> Op:
    """An op that orders shared memory in every release of Triton that the module may have come from."""
    graph = before.graph
    releases = graph.syntax.candidates if graph.syntax else ("3.5",)
    if min(releases) >= "3.7":
        return graph.create("ttg.barrier", attrs={"addrSpace": Attribute("1 : i32")}, before=before)
    return graph.create("ttg.local_barrier" if releases == ("3.6",) else "gpu.barrier", before=before)


def _named(op: Op) -> str:
    return f"{op.name} on line {op.place.line}" if op.place else op.name
