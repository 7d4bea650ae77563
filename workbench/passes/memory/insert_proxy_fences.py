"""Places a proxy fence between a thread's access to shared memory and an engine's that clashes with it.

`wgmma`, `tcgen05` and TMA reach shared memory through the async proxy, which a barrier does not order with
plain accesses. It mirrors Triton's FenceInsertion and ProxyFenceInsertion.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import ops_where, reads, row_of, signals, writes
from workbench.passes.memory.allocation import SCRATCH, TOTAL
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.passes.memory.hazards import find_hazards, named
from workbench.passes.memory.shared_accesses import BARRIER, NOTHING, Accesses, Effect
from workbench.passes.memory.shared_footprints import Footprints, Ruler
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

FENCE = "ttng.fence_async_shared"
ENGINES = ops_where(lambda row: row.async_proxy)
ENGINE_READS = ops_where(lambda row: row.async_proxy and row.reads_on_chip)


@compiler_pass
def insert_proxy_fences(graph: Graph) -> Iterator[Step]:
    """Run it after `allocate-shared-memory`, and before `insert-barriers`."""
    hazards = list(find_hazards(graph, Ruler(graph.root.attr(TOTAL, 0)), _effects))
    for hazard in hazards:
        earlier, later, _ = hazard.culprits()
        assert earlier.op and later.op
        fence = graph.create(FENCE, attrs={"bCluster": False}, before=hazard.site)
        does, did = ("reads", "stored") if earlier.writes & later.reads else ("overwrites", "used")
        why = f"{named(later.op)} {does} through the async proxy what threads {did} in {named(earlier.op)}."
        yield Step(
            "proxy-fence", why, [later.op, earlier.op, fence], decision=f"fence before {hazard.site.name}"
        )
    if not hazards:
        why = "No async op reads what threads have stored since the last fence, or overwrites what they used."
        yield Step("no-hazard", why, decision="no fence needed")


def _effects(ops: Sequence[Op], footprints: Footprints) -> dict[Op, Effect]:
    """A thread's access counts only once it is done, and an engine's only as it starts.

    No engine reads an op's scratch, so that counts as read: it clashes only with one that overwrites it.
    """

    def covered(values: Iterable[Value]) -> int:
        return reduce(or_, (footprints.of_view(value) for value in values if is_shared(value.type)), 0)

    effects: dict[Op, Effect] = {}
    for op in reversed(ops):
        if op.name == FENCE:
            effects[op] = BARRIER
        elif op.name in ENGINES:
            filled = [value for value in writes(op) if value not in signals(op)]
            effects[op] = Effect(first=Accesses(covered(reads(op)), covered(filled), op=op))
        elif op.name == "ttg.warp_specialize":
            inside = [effects[inner] for inner in op.walk()[1:] if inner in effects]
            first = reduce(Accesses.union, (each.first for each in inside), NOTHING)
            effects[op] = Effect(first, reduce(Accesses.union, (each.last for each in inside), NOTHING))
        elif op.name in SCRATCH and (scratch := footprints.of_scratch(op)):
            effects[op] = Effect(last=Accesses(reads=scratch, op=op))
        elif row_of(op).store or row_of(op).load:
            effects[op] = Effect(last=Accesses(covered(reads(op)), covered(writes(op)), op=op))
    return effects
