"""Places a proxy fence between a thread's store to shared memory and an engine that reads it.

`wgmma`, `tcgen05` and TMA reach shared memory through the async proxy, which a barrier does not order with
plain stores. It mirrors Triton's FenceInsertion and ProxyFenceInsertion.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import ops_where, reads, row_of, writes
from workbench.passes.memory.allocation import TOTAL
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.passes.memory.hazards import find_hazards, named
from workbench.passes.memory.shared_accesses import BARRIER, NOTHING, Accesses, Effect
from workbench.passes.memory.shared_footprints import Footprints, Ruler
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

FENCE = "ttng.fence_async_shared"
ENGINE_READS = ops_where(lambda row: row.async_proxy and row.reads_on_chip)


@compiler_pass
def insert_proxy_fences(graph: Graph) -> Iterator[Step]:
    """Run it after `allocate-shared-memory`, and before `insert-barriers`."""
    hazards = list(find_hazards(graph, Ruler(graph.root.attr(TOTAL, 0)), _effects))
    for hazard in hazards:
        store, read = (accesses.op for accesses in hazard.culprits()[:2])
        assert store and read
        fence = graph.create(FENCE, attrs={"bCluster": False}, before=hazard.site)
        why = f"{named(read)} reads through the async proxy what threads stored in {named(store)}."
        yield Step("proxy-fence", why, [read, store, fence], decision=f"fence before {hazard.site.name}")
    if not hazards:
        why = "No async op reads what threads have stored to shared memory since the last fence."
        yield Step("no-hazard", why, decision="no fence needed")


def _effects(ops: Sequence[Op], footprints: Footprints) -> dict[Op, Effect]:
    """Only a read after a write clashes, so a store counts only once it is done, and a read as it starts."""

    def covered(values: Iterable[Value]) -> int:
        return reduce(or_, (footprints.of_view(value) for value in values if is_shared(value.type)), 0)

    effects: dict[Op, Effect] = {}
    for op in reversed(ops):
        if op.name == FENCE:
            effects[op] = BARRIER
        elif row_of(op).store:
            effects[op] = Effect(last=Accesses(writes=covered(writes(op)), op=op))
        elif op.name in ENGINE_READS:
            effects[op] = Effect(first=Accesses(reads=covered(reads(op)), op=op))
        elif op.name == "ttg.warp_specialize":
            inside = [effects[inner] for inner in op.walk()[1:] if inner in effects]
            first = reduce(Accesses.union, (each.first for each in inside), NOTHING)
            effects[op] = Effect(first, reduce(Accesses.union, (each.last for each in inside), NOTHING))
    return effects
