"""Where each `ttg.global_scratch_alloc` lies in the global memory that a launch provides for a program."""

from __future__ import annotations

from graphlib import TopologicalSorter
from typing import NamedTuple

from workbench.ir.graph import Op
from workbench.passes.control_flow import callees, functions_by_name, functions_run_by
from workbench.signature import SCRATCH_ALIGNMENT

ALLOCATION = "ttg.global_scratch_alloc"


class GlobalScratch(NamedTuple):
    #: From the start of its function's part: of each allocation, and of the callee's part at each call.
    offsets: dict[Op, int]
    bytes: int


def global_scratch_of(kernel: Op) -> GlobalScratch:
    """Nothing is reused: no op says when a tensor map is needed no more."""
    if not (allocations := kernel.graph.ops(ALLOCATION)):
        return GlobalScratch({}, 0)
    for op in allocations:
        if op.attr("nbytes") < 0 or SCRATCH_ALIGNMENT % max(1, op.attr("alignment")):
            raise op.error(f"needs a size, and an alignment that divides {SCRATCH_ALIGNMENT}")
    alignment = max(1, *(op.attr("alignment") for op in allocations))
    named = functions_by_name(kernel.graph.root.body.ops)
    calls = {function: callees(function.walk(), named) for function in functions_run_by(kernel)}
    offsets, sizes = dict[Op, int](), dict[Op, int]()
    for function in TopologicalSorter({key: each.values() for key, each in calls.items()}).static_order():
        end = 0
        for op in function.walk():
            if op.name == ALLOCATION or op in calls[function]:
                size = max(1, op.attr("nbytes")) if op.name == ALLOCATION else sizes[calls[function][op]]
                offsets[op], end = end, end + size + -size % alignment
        sizes[function] = end
    return GlobalScratch(offsets, sizes[kernel])
