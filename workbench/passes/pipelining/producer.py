"""Gives a loop's copies to warps of their own, which run ahead through the loops around it as well.

The other warps only wait for a slot, use it and hand it back. In a persistent kernel the next tile's operands
then arrive while this tile is stored. It does the work of Triton's warp specialisation and loop fusion.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.hardware import Gpu, wgmma
from workbench.ir.graph import Op
from workbench.ir.ops import is_pure, row_of
from workbench.passes.inserting import Site
from workbench.passes.memory.allocation.sizes import counted
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.pipelining.async_dots import overlap_dots
from workbench.passes.pipelining.chained_dots import chain_in, hold_left_operand
from workbench.passes.pipelining.channels import Channel, by_reader
from workbench.passes.pipelining.late_dot import run_second_late
from workbench.passes.pipelining.lookahead import drop_leftovers
from workbench.passes.pipelining.producer_loops import ProducerLoops, capture, consumer_registers, nest_of
from workbench.passes.pipelining.rings import Position
from workbench.passes.pipelining.schedule import Fetch, against_moving
from workbench.passes.step import Step

#: What a kernel writes on a loop to ask that its loads overlap with more than the loop's own work.
_REQUESTS = ("tt.warp_specialize", "tt.flatten")
#: While a thread takes no more registers than this, two programs of 8 warps share a multiprocessor.
_ROOM_FOR_TWO = 128
#: From this depth of the first dot on, and with TMA, reading shared memory counts for more than the softmax.
_BOUND_BY_SHARED_MEMORY = 128


def _is_requested(loop: Op) -> bool:
    return any(name in each.attrs for each in nest_of(loop) for name in _REQUESTS)


def wants_producer(loop: Op) -> bool:
    """Unasked, it pays where two groups can take turns at their dots, and no second program would fit."""
    chain = chain_in(loop) if loop.graph.num_warps == 2 * wgmma.WARP_GROUP else None
    return _is_requested(loop) or bool(
        chain and _ROOM_FOR_TWO < chain.registers <= consumer_registers(wgmma.WARP_GROUP)
    )


def against_producer(loop: Op, fetches: Sequence[Fetch], gpu: Gpu) -> str:
    loops = ProducerLoops(loop, [fetch.load for fetch in fetches])
    function = loops.outer.block.parent
    if not gpu.has_wgmma:
        return "a producer is only made for Hopper"
    if function.name != "tt.func" or function.attr("sym_visibility", "public") != "public":
        return "the loops do not stand directly in the kernel"
    if loop.graph.num_warps != 2 * wgmma.WARP_GROUP:
        return "it pays only beside 8 warps, which have a multiprocessor to themselves in any case"
    if loops.warps > 1 and not chain_in(loop):
        return "warps that start cp.async for others pay only where a dot feeds a dot"
    promised = _is_requested(loop) or "tt.num_stages" in loops.outer.attrs
    return loops.obstacle() or against_moving(loops.outer, loops.loads, loops.ops, promised=promised)


def feed_from_producer(loop: Op, fetches: Sequence[Fetch], distance: int) -> Iterator[Step]:
    loops = ProducerLoops(loop, [fetch.load for fetch in fetches])
    nest, before, after = loops.nest, Site(loops.outer), Site(loops.outer.next or loop)
    first_operands = _loaded_for(loops.outer)
    channels = []
    for group in by_reader(loop, fetches):
        channels.append(Channel(loop, group, distance, before, loops.warps))
        yield channels[-1].explained()

    specialised, copies = loops.create()
    twins, site = dict(zip(loops.loads, copies, strict=True)), Site(copies[0].block.terminator)
    position = Position.carried_by(nest_of(copies[0].block.parent), distance + 1)
    for channel in channels:
        channel.produce(position, site, [twins[load] for load in channel.loads])
    capture(specialised)
    why = "More warps run the same loops, but only wait for a free slot and start the copies into it."
    yield Step("producer", why, [specialised], decision=counted(loops.warps, "warp"))
    if first_operands:
        for op in first_operands:
            op.move_before(loops.outer)
        why = "The consumers load this for themselves, while the producer's first copies are under way."
        yield Step("start-early", why, first_operands[:1], decision="after the producer starts")

    position = Position.carried_by(nest, distance + 1)
    waits = [channel.consume(position) for channel in channels]
    yield Step("consumers", "The others wait for the slot's bytes, and read them there.", waits)
    yield from _consume(nest, channels)
    for channel in channels:
        yield channel.free(after)


def _consume(nest: list[Op], channels: list[Channel]) -> Iterator[Step]:
    """Let the dots overlap with other work as far as they can, and hand the slots back after them."""
    loop = nest[-1]
    behind, chain = Site(loop.next or loop), chain_in(loop)
    registers = consumer_registers(channels[0].producers)
    fits = chain and chain.registers <= registers
    late = next((each for each in channels if chain and fits and each.readers() == [chain.second]), None)
    if chain and late and late.landed and chain.depth >= _BOUND_BY_SHARED_MEMORY:
        yield from hold_left_operand(chain, registers)
    if not late and (fits if chain else channels[0].distance > 1):
        yield from overlap_dots(loop, behind)
    for channel in channels:
        yield channel.release(behind)
    for each in reversed(nest):
        drop_leftovers(each)
    if chain and late:
        yield from run_second_late(chain, late)


def _loaded_for(loop: Op) -> list[Op]:
    """The loads just before a loop that go to shared memory for it alone, with their stores and fences."""
    found: list[Op] = []
    op = loop.previous
    while op and (is_pure(op) or op.name in (FENCE, "ttg.local_alloc") or row_of(op).load):
        users = [user for result in op.results for user in result.users]
        is_own = all(
            user in found or (op.name == "ttg.local_alloc" and loop.contains(user)) for user in users
        )
        if op.attr("isVolatile"):
            break
        if is_own and not is_pure(op):
            found.insert(0, op)
        op = op.previous
    return found if any(row_of(op).load for op in found) else []
