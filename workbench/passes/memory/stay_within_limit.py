"""The end of `choose-lowerings`: what it gives up so that a kernel which Triton fits also fits here."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Graph
from workbench.layouts.allocator import Allocator
from workbench.layouts.gf2 import log2
from workbench.passes.memory.allocation import RESERVED, shared_memory_limit, would_fit
from workbench.passes.memory.allocation.allocators import follow, likely_allocators, reserve
from workbench.passes.memory.allocation.sizes import scratch_under
from workbench.passes.plans.conversions import least_scratch
from workbench.passes.plans.exchanges import COPIES
from workbench.passes.step import Step

#: In these releases, AMD's `optimize-amd-lds-usage` rewrites the conversions of a kernel that is too large.
_RELEASES_THAT_SHRINK = ("3.4", "3.5", "3.6")
_SMALLEST_CAP = 1024


def stay_within_limit(graph: Graph, target: str) -> Iterator[Step]:
    """Try each remedy in turn, while the kernel is too large."""
    for remedy in (_share_one_copy, _follow_another_release, _shrink_conversions):
        if would_fit(graph, target):
            return
        yield from remedy(graph, target)


def _share_one_copy(graph: Graph, target: str) -> Iterator[Step]:
    for op in graph.ops("tt.histogram"):
        if (copies := op.attr(COPIES, 0)) > 1:
            op.set_attr(COPIES, 1)
            why = "With a copy of the bins for each lane the kernel is too large, so all share one."
            yield Step("one-copy", why, [op], decision="atomics, 1 copy")
            yield from reserve(op, op.attr(RESERVED, 0) // copies, target)


def _follow_another_release(graph: Graph, target: str) -> Iterator[Step]:
    likeliest, *others = likely_allocators(graph.root, target)
    if other := next((each for each in others if would_fit(graph, target, each)), None):
        follow(graph.root, other)
        why = f"The text fits several releases. It is too large in {likeliest.release}, but not in this one."
        yield Step("other-release", why, [graph.root], decision=str(other))


def _shrink_conversions(graph: Graph, target: str) -> Iterator[Step]:
    """Cap the scratch of conversions at the largest power of two that fits, if there is one."""
    allocators, limit = likely_allocators(graph.root, target), shared_memory_limit(target or graph.target)
    if limit is None or not any(map(_shrinks, allocators)):
        return
    usual = {op: scratch_under(op, allocators[0]).bytes for op in graph.ops("ttg.convert_layout")}
    trial = graph.copy()
    for bit in reversed(range(log2(_SMALLEST_CAP), log2(limit) + 1)):
        capped = {op: max(1 << bit, least_scratch(op)) for op, size in usual.items() if size > 1 << bit}
        for op, size in capped.items():
            trial.op(op.id).set_attr(RESERVED, size)
        if would_fit(trial, target):
            for op, size in capped.items():
                op.set_attr(RESERVED, size)
                why = f"With its usual {usual[op]:,} bytes the kernel is too large, so it takes more rounds."
                yield Step("shrink", why, [op], decision=f"{size:,} bytes")
            return


def _shrinks(allocator: Allocator) -> bool:
    return allocator.gpu.is_amd and allocator.release in _RELEASES_THAT_SHRINK
