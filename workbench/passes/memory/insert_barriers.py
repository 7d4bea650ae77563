"""Places a barrier wherever two threads could otherwise race for the same bytes of shared memory.

It mirrors Triton's Membar. `shared_accesses` says what each op does, and `hazards` finds the clashes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.passes.memory.allocation import OFFSET, SCRATCH, TOTAL, scratch_of
from workbench.passes.memory.hazards import Hazard, find_hazards, named
from workbench.passes.memory.shared_accesses import effects_in, handover_effects
from workbench.passes.memory.shared_footprints import TENSOR_MEMORY, Ruler
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

_VERBS = {
    "read-after-write": ("reads", "wrote"),
    "write-after-read": ("writes", "read"),
    "write-after-write": ("writes", "wrote"),
}


@compiler_pass
def insert_barriers(graph: Graph) -> Iterator[Step]:
    """Run it after `allocate-shared-memory`: buffers that share bytes clash, whatever their names."""
    ruler = Ruler(graph.root.attr(TOTAL, 0))
    if TOTAL not in graph.root.attrs:
        _check_no_scratch(graph)
    effects_of = partial(effects_in, shares_queues=_functions_share_queues(graph))
    hazards = list(find_hazards(graph, ruler, effects_of))
    for hazard in hazards:
        yield _place(hazard, ruler)
    # Only between partitions can an mbarrier stand in for a barrier.
    handovers = list(find_hazards(graph, ruler, handover_effects)) if graph.ops("ttg.warp_specialize") else []
    for hazard in handovers:
        yield _place_before_handover(hazard)
    if not hazards and not handovers:
        why = "No op clashes with what other threads may have done to shared memory since the last barrier."
        yield Step("no-hazard", why, decision="no barrier needed")


def _functions_share_queues(graph: Graph) -> bool:
    functions = graph.functions
    if len(functions) < 2 or not graph.ops("tt.call"):
        return False
    return sum(any(row_of(op).waits or row_of(op).queue for op in each.walk()) for each in functions) > 1


def _check_no_scratch(graph: Graph) -> None:
    for op in graph.ops(*SCRATCH):
        if OFFSET not in op.attrs and scratch_of(op).bytes:
            raise op.error(f"has no {OFFSET}: run allocate-shared-memory first")


def _place(hazard: Hazard, ruler: Ruler) -> Step:
    site, (earlier, later, wait) = hazard.site, hazard.culprits()
    clash = earlier.clash(later)
    assert clash and earlier.op and later.op
    kind, bits = clash
    extent = ruler.extent(bits)
    memory = "tensor memory" if bits == TENSOR_MEMORY else "shared memory"
    where = f"bytes {extent[0]:,} to {extent[1]:,}" if extent else memory
    other = named(earlier.op) + (f" (which ends at {named(wait)})" if wait else "")
    if kind == "signal":
        why = f"In {named(later.op)} one thread signals for all, while others may use {where} in {other}."
    else:
        does, did = _VERBS[kind]
        why = f"{named(later.op)} {does} {where}, which other threads {did} in {other}."
    if site is not later.op:
        why += " Only the way into the loop lacks a barrier, so one before the loop is enough."
    barrier = create_barrier(site)
    return Step(
        kind, why, [later.op, earlier.op, barrier], decision=f"barrier before {site.name}", bytes=extent
    )


def _place_before_handover(hazard: Hazard) -> Step:
    access, arrival = (accesses.op for accesses in hazard.culprits()[:2])
    assert access and arrival
    other = named(access)
    why = f"In {named(arrival)} one thread signals for all, while others may use global memory in {other}."
    barrier = create_barrier(hazard.site)
    return Step(
        "signal", why, [arrival, access, barrier], decision=f"barrier before {hazard.site.name}", bytes=None
    )


def create_barrier(before: Op) -> Op:
    """An op that orders shared memory in every release of Triton that the module may have come from."""
    graph = before.graph
    releases = graph.syntax.candidates if graph.syntax else ("3.5",)
    if min(releases) >= "3.7":
        return graph.create("ttg.barrier", attrs={"addrSpace": Attribute("1 : i32")}, before=before)
    return graph.create("ttg.local_barrier" if releases == ("3.6",) else "gpu.barrier", before=before)
