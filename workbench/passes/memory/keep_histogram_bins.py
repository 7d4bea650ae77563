"""Keep a histogram's bins in shared memory across a loop that only sums them.

`total += histogram(x)` clears, counts and reads the bins in every iteration, with barriers in between. If
nothing in the loop looks at the total, the bins can be cleared once before it and read once after it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from workbench.ir.graph import Graph, Op, Use, Value
from workbench.ir.types import I32, TensorType, memdesc
from workbench.layouts import SwizzledShared
from workbench.passes.control_flow import trip_count
from workbench.passes.memory.allocation import OFFSET, would_fit
from workbench.passes.memory.choose_lowerings import BANKS, choose
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step


@compiler_pass
def keep_histogram_bins(graph: Graph, histogram: str = "auto", target: str = "") -> Iterator[Step]:
    """The options are those of `choose-lowerings`."""
    most_copies = next((most for most in (BANKS, 1) if _fits_with(graph, histogram, target, most)), 0)
    yield from _keep_bins(graph, histogram, target, most_copies)


def _fits_with(graph: Graph, algorithm: str, target: str, most_copies: int) -> bool:
    """Kept bins live longer than Triton's scratch and copies are larger, which may not fit."""
    trial = graph.copy()
    rules = [step.rule for step in _keep_bins(trial, algorithm, target, most_copies)]
    return "keep-bins" not in rules or would_fit(trial, target)


def _keep_bins(graph: Graph, algorithm: str, target: str, most_copies: int) -> Iterator[Step]:
    for op in graph.ops("tt.histogram"):
        loop = op.block.parent
        if loop.name != "scf.for":
            continue
        trips = trip_count(loop)
        copies, why = choose(op, algorithm, target, math.inf if trips is None else trips)
        position = _summed_into(op, loop)
        if not copies:
            yield Step("ballots", f"{why} They count in registers.", [op], decision="left as it is")
        elif position is None:
            why = "The loop does more with the counts, or with their running total, than add them up."
            yield Step("not-only-summed", why, [op, loop], decision="left as it is")
        elif not most_copies or OFFSET in op.attrs:
            why = "Shared memory has no room for bins that live through the whole loop."
            yield Step("no-room", why, [op, loop], decision="left as it is")
        else:
            if copies > most_copies:
                copies, why = (
                    most_copies,
                    "With a copy for each lane the kernel is too large, so all share one.",
                )
            total = loop.results[position]
            made = _rewrite(op, loop, total, copies)
            why = (
                f"The loop only adds the counts to {total!r}, so the bins are cleared and read just once. "
                f"{why}"
            )
            yield Step("keep-bins", why, made, decision=f"atomics, {copies} copies", copies=copies)


def _only_use(value: Value) -> Use | None:
    uses = value.uses
    return uses[0] if len(uses) == 1 and uses[0].op.block is value.block else None


def _yielded_as(value: Value, loop: Op) -> int | None:
    """The position at which the loop yields a sum of which this value is a term, if that is its only use."""
    while use := _only_use(value):
        if use.op is loop.body.terminator:
            return use.position
        if use.op.name not in ("arith.addi", "ttg.convert_layout"):
            break
        value = use.op.result
    return None


def _summed_into(histogram: Op, loop: Op) -> int | None:
    position = _yielded_as(histogram.result, loop)
    is_running_total = (
        position is not None and _yielded_as(loop.body.arguments[position + 1], loop) == position
    )
    return position if is_running_total else None


def _rewrite(histogram: Op, loop: Op, total: Value, copies: int) -> list[Op]:
    graph = histogram.graph
    assert isinstance(total.type, TensorType)
    counters = memdesc((total.type.size, copies), I32, SwizzledShared(1, 1, 1, (1, 0)), mutable=True)
    bins = graph.create(
        "ttg.local_alloc", results=[counters], before=loop, like=histogram, result_name="bins"
    )
    clear = graph.create("workbench.clear_bins", [bins.result], after=bins)
    count = graph.create("workbench.count_into_bins", [bins.result, *histogram.operands], before=histogram)
    read = graph.create(
        "workbench.read_bins", [bins.result], [total.type], after=loop, like=histogram, result_name="counts"
    )
    add = graph.create("arith.addi", [total, read.result], [total.type], after=read, result_name="total")
    total.replace_all_uses_with(add.result, except_in=add)

    # Take the histogram out of the sum, with any conversions on its way there.
    chain = [histogram]
    while (use := chain[-1].result.uses[0]).op.name != "arith.addi":
        chain.append(use.op)
    use.op.replace_with(use.op.operands[1 - use.position])
    for op in reversed(chain):
        op.erase()
    return [count, bins, clear, read]
