"""Finds the ops that clash with what has been done to shared memory since the last op that synchronises.

The state at each point is what has been read and written since then. An op that clashes with it is a hazard,
and counts as synchronised from there on. Loops are solved first, innermost first, and then count as one op.
So the work is linear, and a hazard that only the first iteration has stands before the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from workbench.ir.graph import Block, Graph, Op
from workbench.ir.ops import row_of
from workbench.passes.control_flow import callees
from workbench.passes.memory.allocation import OFFSET
from workbench.passes.memory.shared_accesses import BARRIER, NOTHING, Accesses, Effect
from workbench.passes.memory.shared_footprints import Footprints, Ruler


class Hazard(NamedTuple):
    """`later` clashes with `earlier`, so `site` must be synchronised: it is `later`, or a loop around it."""

    site: Op
    earlier: Accesses
    later: Accesses

    def culprits(self) -> tuple[Accesses, Accesses, Op | None]:
        """One earlier op's accesses and one later op's that clash, and the wait at which the earlier ends."""
        earlier, later, wait = self.earlier, self.later, None
        while later.parts:
            later = next(part for part in later.parts if earlier.clash(part))
        while earlier.parts:
            wait = earlier.wait or wait
            earlier = next(part for part in earlier.parts if part.clash(later))
        return earlier, later, wait


@dataclass(eq=False)
class Stretch:
    """Ops that run one after the other, and the stretches that can follow them."""

    ops: list[Op] = field(default_factory=list)
    following: list[Stretch] = field(default_factory=list)


def find_hazards(
    graph: Graph, ruler: Ruler, effects_of: Callable[[Sequence[Op], Footprints], dict[Op, Effect]]
) -> Iterator[Hazard]:
    """`effects_of` is given a function's ops, and says what each does."""
    bodies = {function: function.walk() for function in graph.functions if function.regions[0]}
    called = callees([op for ops in bodies.values() for op in ops])
    summaries: dict[Op, Effect] = {}
    for function in _callees_first(bodies, called):
        ops = bodies[function]
        effects = effects_of(ops, Footprints(ops, ruler))
        for call in filter(called.__contains__, ops):
            effects[call] = _at_call(call, summaries[called[call]], ruler)
        hazards: dict[Op, Hazard] = {}
        if effects:
            for op in reversed(ops):
                _solve_regions(op, effects, hazards)
        summaries[function] = effects.get(function, Effect())
        yield from (hazards[site] for site in ops if site in hazards)


def named(op: Op) -> str:
    return f"{op.name} on line {op.place.line}" if op.place else op.name


def _solve_regions(op: Op, effects: dict[Op, Effect], hazards: dict[Op, Hazard]) -> None:
    """Find the hazards inside a function, a loop or a partition, whose inner loops are solved."""
    if op.name in ("ttg.warp_specialize", "ttg.warp_specialize.partitions"):
        for region in op.regions[:1] if op.name == "ttg.warp_specialize" else op.regions:
            _solve(_stretches([region], effects, repeats=False), effects, hazards)
    elif row_of(op).loop or op.name == "tt.func":
        stretches = _stretches(op.regions, effects, repeats=row_of(op).loop)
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
            elif op.regions and not _is_sealed(op):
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


def _is_sealed(op: Op) -> bool:
    """Whether its regions run for each element, or on other warps, and are no part of the flow around it."""
    return row_of(op).combiner or op.name.startswith("ttg.warp_specialize")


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


def _callees_first(bodies: dict[Op, list[Op]], called: dict[Op, Op]) -> list[Op]:
    needs = {function: [called[op] for op in ops if op in called] for function, ops in bodies.items()}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        raise cycle.args[1][0].error("calls itself, directly or not, so its accesses have no bound") from None
