"""Gives a loop's TMA copies to a warp of their own, which runs ahead through the loops around it as well.

The other warps only wait for a slot, use it and hand it back. In a persistent kernel the next tile's operands
then arrive while this tile is stored. It does the work of Triton's warp specialisation and loop fusion.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.hardware import Gpu, wgmma
from workbench.ir.graph import Op, Value
from workbench.ir.types import I1, ShapedType
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.pipelining.async_dots import overlap_dots
from workbench.passes.pipelining.lookahead import drop_leftovers, next_of, used_by
from workbench.passes.pipelining.rings import Position, Rings
from workbench.passes.pipelining.schedule import Fetch, against_moving
from workbench.passes.plans.partitions import FEWEST_REGISTERS, SPECIALIZE
from workbench.passes.rewriting import ValueMap, add_carried, clone
from workbench.passes.step import Step
from workbench.walks import reachable

#: What a kernel writes on a loop to ask that its loads overlap with more than the loop's own work.
_REQUESTS = ("tt.warp_specialize", "tt.flatten")
_REGISTERS = FEWEST_REGISTERS + 16


def nest_of(loop: Op) -> list[Op]:
    """It and the loops directly around it, outermost first."""
    return [*nest_of(loop.parent), loop] if loop.parent and loop.parent.name == "scf.for" else [loop]


def asks_for_producer(loop: Op) -> bool:
    return any(name in each.attrs for each in nest_of(loop) for name in _REQUESTS)


def against_producer(loop: Op, fetches: Sequence[Fetch], gpu: Gpu) -> str:
    nest, loads = nest_of(loop), [fetch.load for fetch in fetches]
    function, needed = nest[0].block.parent, _needed(nest, loads)
    if not gpu.has_wgmma or any(load.name == "tt.load" for load in loads):
        return "a producer is only made for TMA copies on Hopper"
    if function.name != "tt.func" or function.attr("sym_visibility", "public") != "public":
        return "the loops do not stand directly in the kernel"
    if loop.graph.num_warps != 2 * wgmma.GROUP:
        return "it pays only beside 8 warps, which have a multiprocessor to themselves in any case"
    if any(isinstance(value.type, ShapedType) for value in needed):
        return "the coordinates or the bounds depend on a tensor, which one warp cannot hold"
    ops = [op for op in nest[0].walk() if op not in nest and not needed.isdisjoint(op.results)]
    return against_moving(nest[0], loads, ops, promised=True)


def _needed(nest: list[Op], loads: Sequence[Op]) -> set[Value]:
    """The values from which the producer computes its loops' bounds and its coordinates."""

    def sources(value: Value) -> list[Value]:
        op, loop = value.defining_op, value.block.parent
        if op in nest and op:
            return [op.body.arguments[1 + value.index]]
        if not nest[0].contains(value):
            return []
        if op:
            return used_by(op)
        return [loop.operands[2 + value.index], next_of(value)] if loop in nest and value.index else []

    bounds = [value for loop in nest for value in loop.operands[:3]]
    return set(reachable([*bounds, *(value for load in loads for value in load.operands)], sources))


def feed_from_producer(loop: Op, fetches: Sequence[Fetch], distance: int) -> Iterator[Step]:
    nest = nest_of(loop)
    outer, after = nest[0], Site(nest[0].next or loop)
    rings = Rings(loop, fetches, distance, Site(outer))
    free = mbarriers.allocate(Site(outer), "free", distance + 1)
    yield rings.explained()

    specialised, end = _specialise(outer)
    copies = _copy_nest(nest, _needed(nest, rings.loads), rings.loads, {}, end)
    position = Position.carried_by(nest_of(copies[0].block.parent), distance + 1)
    site = Site(copies[-1])
    for copy in copies:
        copy.move_before(site.op)
    first = Site(copies[0])
    # In its first lap it asks for the lap before, which a new mbarrier counts as complete.
    mbarriers.wait(first, first.slot(free, position.slot), first.arith("phase", "xori", position.phase, 1))
    rings.copy(position.slot, site, copies)
    _capture(specialised, end.op)
    why = "One more warp runs the same loops, but only waits for a free slot and starts the copies into it."
    yield Step("producer", why, [specialised], decision="1 warp")

    rings.position = Position.carried_by(nest, distance + 1)
    rings.await_tma(Site(loop.body.ops[0]))
    rings.read()
    yield Step("consumers", "The others wait for the slot's bytes, and read them there.", rings.waits)
    behind = Site(loop.next or loop)
    if distance > 1:
        yield from overlap_dots(loop, behind)
    yield _release(loop, rings, free, behind, lags=any(op.attr("isAsync") for op in loop.body.ops))
    for each in reversed(nest):
        drop_leftovers(each)
    mbarriers.retire(after, free)
    after.create("ttg.local_dealloc", [free])
    yield rings.free(after)


def _specialise(outer: Op) -> tuple[Op, Site]:
    """Move the loop into the default partition. It gives the new op, and the end of the empty other one."""
    graph, types = outer.graph, [result.type for result in outer.results]
    attrs = {"partitionNumWarps": [1], "requestedRegisters": [_REGISTERS]}
    op = graph.create(SPECIALIZE, [], types, attrs, before=outer, regions=[(), ()])
    for old, new in zip(outer.results, op.results, strict=True):
        old.replace_all_uses_with(new)
    outer.move_to_end(op.body)
    graph.create("ttg.warp_yield", outer.results, at_end=op.body)
    partitions = graph.create(f"{SPECIALIZE}.partitions", at_end=op.regions[1][0], regions=[()])
    return op, Site(graph.create("ttg.warp_return", at_end=partitions.body))


def _copy_nest(
    nest: list[Op], needed: set[Value], loads: list[Op], mapping: ValueMap, site: Site
) -> list[Op]:
    """The same loops with only what is needed. It gives the copies of the loads."""
    loop, graph = nest[0], nest[0].graph
    index, *carried = loop.body.arguments
    carried = [value for value in carried if value in needed]
    operands = [*loop.operands[:3], *(loop.operands[2 + value.index] for value in carried)]
    types = [value.type for value in carried]
    attrs = {"unsignedCmp": loop.attrs["unsignedCmp"]} if "unsignedCmp" in loop.attrs else {}
    starts = [mapping.get(value, value) for value in operands]
    twin = graph.create(
        "scf.for", starts, types, attrs, before=site.op, regions=[[index.type, *types]], like=loop
    )
    mapping |= zip([index, *carried], twin.body.arguments, strict=True)
    mapping |= zip([loop.results[value.index - 1] for value in carried], twin.results, strict=True)
    end, copies = Site(graph.create("scf.yield", at_end=twin.body)), []
    for op in loop.body.ops:
        if op in nest:
            copies = _copy_nest(nest[1:], needed, loads, mapping, end)
        elif op in loads:
            copies.append(clone(op, mapping, before=end.op))
        elif not needed.isdisjoint(op.results):
            clone(op, mapping, before=end.op)
    end.op.set_operands([mapping.get(next_of(value), next_of(value)) for value in carried])
    return copies


def _capture(specialised: Op, end: Op) -> None:
    """A partition can use nothing from outside, so it is handed each such value, or has its own constant."""
    block, given = end.block, ValueMap()
    for op in block.parent.walk()[1:]:
        for value in op.operands:
            if value in given or block.parent.contains(value):
                continue
            if value.defining_op and value.defining_op.name == "arith.constant":
                clone(value.defining_op, given, before=block.ops[0])
            else:
                given[value] = block.add_argument(value.type, value.name)
                specialised.set_operands([*specialised.operands, value])
        op.set_operands([given.get(value, value) for value in op.operands])


def _release(loop: Op, rings: Rings, free: Value, behind: Site, *, lags: bool) -> Step:
    def arrive(site: Site, slot: Value, *when: Value) -> Op:
        return site.create("ttng.arrive_barrier", [site.slot(free, slot), *when], count=1)

    end = Site(loop.body.terminator)
    if rings.threads_read_tma:
        end.create(FENCE, bCluster=False)
    if not lags:
        why = "An iteration hands its slot back as it ends."
        return Step("release", why, [arrive(end, rings.position.slot)], decision="its own slot")
    holds = add_carried(loop, Site(loop).constant(0, I1), "holds")
    holds.set_next(end.constant(1, I1))
    arrival = arrive(end, rings.position.previous, holds.argument)
    arrive(behind, rings.position.after(loop).previous, holds.result)
    why = "Its dot is still reading, so an iteration hands back the slot before. The last follows the loop."
    return Step("release", why, [arrival], decision="the slot before")
