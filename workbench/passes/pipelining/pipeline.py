"""The software pipeliner: a loop fetches what later iterations need while it computes the present one.

It does the work of Triton's ScheduleLoops and Pipeline, from the latencies that `assign-latencies` gave.
`schedule` says where each load goes, `lookahead` computes its address early, `rings` holds what arrives, and
`async_dots` lets the tensor cores run on meanwhile. The loop keeps its bounds, so there is no epilogue.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from workbench.hardware import Gpu, gpu_for
from workbench.ir.graph import Graph, Op, Value
from workbench.passes.control_flow import function_of
from workbench.passes.decompose.lower_mma import lower_mma
from workbench.passes.decompose.rewrite_descriptors import rewrite_descriptors
from workbench.passes.inserting import Site
from workbench.passes.memory.allocation import would_fit
from workbench.passes.memory.allocation.sizes import counted
from workbench.passes.memory.insert_proxy_fences import FENCE
from workbench.passes.memory.staging import bytes_in
from workbench.passes.pipelining.async_dots import WGMMA, overlap_dots
from workbench.passes.pipelining.async_tensor_core import overlap_mmas
from workbench.passes.pipelining.chained_dots import chain_in, hold_left_operand
from workbench.passes.pipelining.load_latencies import MMAS
from workbench.passes.pipelining.lookahead import Lookahead, drop_leftovers
from workbench.passes.pipelining.producer import against_producer, feed_from_producer, wants_producer
from workbench.passes.pipelining.producer_loops import nest_of
from workbench.passes.pipelining.rings import Rings
from workbench.passes.pipelining.schedule import Fetch, schedule
from workbench.passes.pipelining.stores import lone_store, overlap_store
from workbench.passes.plans.partitions import registers_at
from workbench.passes.registry import compiler_pass
from workbench.passes.rewriting import add_carried
from workbench.passes.step import Step

_STORES = ("ttg.local_alloc", "ttg.convert_layout")
#: A way to fill a loop's rings, so many iterations ahead.
Filling = Callable[[Op, Sequence[Fetch], int], Iterator[Step]]


@compiler_pass
def pipeline(graph: Graph) -> Iterator[Step]:
    """The shared memory of the module's `ttg.target` limits the stages."""
    gpu = gpu_for(graph.target, graph.warp_size)
    loops = [loop for loop in graph.ops("scf.for") if any("tt.latency" in op.attrs for op in loop.body.ops)]
    if not loops:
        why = "No op of any loop has a latency; assign-latencies says why."
        yield Step("no-latency", why, decision="nothing to do")
    for loop in loops:
        yield from _pipeline(loop, gpu)


def _pipeline(loop: Op, gpu: Gpu) -> Iterator[Step]:
    drop_leftovers(loop)
    fetches = schedule(loop, gpu)
    wanted = min((fetch.load.attr("tt.latency") for fetch in fetches if fetch.buffer), default=0)
    for load, why, buffer, stays in fetches:
        load.set_attr("tt.latency", None)
        if stays:
            yield Step("decline", f"It cannot run ahead: {why}.", [load], load.results, "stays")
        else:
            where = f"{wanted} ahead, to shared memory" if buffer else "1 ahead, to registers"
            yield Step("schedule", f"It can run ahead, and {why}.", [load], load.results, where)

    early = [fetch.load for fetch in fetches if not fetch.stays and not fetch.buffer]
    for load in early:
        yield _prefetch(loop, load)
    if copied := [fetch for fetch in fetches if fetch.buffer]:
        fill: Filling = _through_rings
        if wants_producer(loop):
            if obstacle := against_producer(loop, copied, gpu):
                yield Step(
                    "no-producer", f"The same warps fetch and compute: {obstacle}.", [loop], decision="none"
                )
            else:
                fill = feed_from_producer
        distance = next(
            (each for each in range(wanted, 0, -1) if _rings_fit(loop, copied, each, fill, gpu)), 0
        )
        if distance < wanted:
            size = sum(bytes_in(fetch.load.result.type) for fetch in copied)
            why = f"With {wanted + 1} stages of {size:,} bytes, the kernel overflows {gpu.shared_bytes:,}."
            yield Step(
                "cut-stages", why, [loop], decision=counted(distance + 1, "stage"), stages=distance + 1
            )
        if distance:
            around = nest_of(loop)[:-1] if fill is feed_from_producer else []
            yield from fill(loop, copied, distance)
            for store in filter(None, map(lone_store, around)):
                if _buffer_fits(store, gpu):
                    yield from overlap_store(store)


def _prefetch(loop: Op, load: Op) -> Step:
    """More than one iteration would gain nothing: to hand a register on, a thread must wait for its load."""

    def loaded(site: Site, loads: list[Op]) -> Sequence[Value]:
        return loads[0].results

    ahead, name = Lookahead(loop, [load]), load.result.name
    (first,) = ahead.before_loop(loaded, [Site(loop).value(name, "ub.poison", [], load.result.type)])
    carried = add_carried(loop, first, name)
    site = Site(load)
    if all(user.block is load.block and user.name in _STORES for user in load.result.users):
        # Once it is on its way through shared memory, the next can have the same registers.
        last = next(op for op in reversed(loop.body.ops) if op in load.result.users)
        site = Site(next(op for op in loop.body.ops if last.is_before(op) and op.name != FENCE))
    carried.set_next(*ahead.in_loop(site, loaded, [carried.argument]))
    why = "Each iteration loads it for the next, and the prologue for the first."
    step = Step("prefetch", why, [load], [carried.argument], "carried in registers")
    load.replace_with(carried.argument)
    drop_leftovers(loop)
    return step


def _rings_fit(loop: Op, fetches: Sequence[Fetch], distance: int, fill: Filling, gpu: Gpu) -> bool:
    trial = loop.graph.copy()
    twins = [fetch._replace(load=trial.op(fetch.load.id)) for fetch in fetches]
    list(fill(trial.op(loop.id), twins, distance))
    return _fits(trial, any(fetch.load.name != "tt.load" for fetch in fetches), gpu)


def _buffer_fits(store: Op, gpu: Gpu) -> bool:
    trial = store.graph.copy()
    list(overlap_store(trial.op(store.id)))
    return _fits(trial, True, gpu)


def _fits(trial: Graph, uses_tma: bool, gpu: Gpu) -> bool:
    """Only the allocator knows which buffers share bytes, so it is asked about a copy of the module."""
    if uses_tma:
        list(rewrite_descriptors(trial))
    list(lower_mma(trial))
    return would_fit(trial, gpu.name)


def _through_rings(loop: Op, fetches: Sequence[Fetch], distance: int) -> Iterator[Step]:
    after = Site(loop.next or loop)
    rings = Rings(loop, fetches, distance, Site(loop))
    yield rings.explained()
    for iteration in range(distance):
        rings.fill(iteration)
        why = f"The copies for iteration {iteration} start before the loop, if it runs that often."
        yield Step("prologue", why, [loop], decision=f"fills slot {iteration}")

    # With two slots, a dot that ran on would hold up the very copy that the next iteration waits for.
    overlaps = distance > 1 and any(op.name == WGMMA or op.name in MMAS for op in loop.body.ops)
    rings.refill(at_end=overlaps)
    when = "once its dots are under way" if overlaps else "at once"
    why = f"An iteration waits for its own slot, and {when} refills the slot of the iteration before."
    yield Step("refill", why, rings.waits, decision=f"{distance} ahead")
    step = Step("read-slot", "The loads go, and their users read the iteration's slot.", rings.loads)
    rings.read()
    yield step
    if overlaps:
        yield from overlap_dots(loop, after)
    elif chain := chain_in(loop):
        yield from hold_left_operand(
            chain, registers_at([loop], function_of(loop), gpu_for(loop.graph.target))
        )
    yield from overlap_mmas(loop, rings, after)
    drop_leftovers(loop)
    yield rings.free(after)
