"""`tt.reduce`: within each thread, then across the lanes of a warp, then across warps."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from workbench.ir.graph import Op
from workbench.layouts.thread_layout import ThreadLayout, keep_bits
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.tensors.combining import (
    Items,
    bind_items,
    combine,
    exchange,
    items_of,
    shuffled,
)
from workbench.passes.plans.exchanges import check_axis

#: A thread reads up to 2 ** this many warps' results itself; beyond that, lanes share the reading.
_WARP_BITS_READ_ALONE = 2


@lowers("tt.reduce")
def reduce(cx: Lowering, op: Op) -> None:
    layout, axis = cx.layout(op.operands[0]), op.attr("axis")
    check_axis(layout, axis)
    along = layout.bits(axis)
    off_axis = math.prod(layout.shape) - 1 & ~along
    rows, result = layout.mapped(lambda basis: keep_bits(basis, off_axis)), cx.layout(op.result)
    if rows.thread != result.thread or not rows.register_of.keys() >= set(result.elements):
        raise op.error("has a result whose layout is not a slice of its operand's")

    steps = [basis for basis in layout.register if basis & along]
    cx.explain(
        "reduce-registers",
        f"Each thread first combines the {1 << len(steps)} elements that it holds of a row.",
    )
    items = _within_thread(cx, op, items_of(cx, op), steps)

    lanes = [1 << bit for bit, basis in enumerate(layout.lane) if basis & along]
    if lanes:
        why = (
            f"{1 << len(lanes)} lanes share a row. After each exchange, "
            "a lane has the total of twice as many."
        )
        cx.explain("reduce-lanes", why, f"{len(lanes)} shuffles")
    items = {keep_bits(key, off_axis): item for key, item in _across_lanes(cx, op, items, lanes).items()}

    warps = [bit for bit, basis in enumerate(layout.warp) if basis & along]
    if warps:
        why = (
            f"{1 << len(warps)} warps share a row, so each writes its total to shared memory, "
            "and reads them all."
        )
        cx.explain("reduce-warps", why)
        items = _across_warps(cx, op, items, rows, warps, lanes, math.prod(result.shape))
    bind_items(cx, op, [items[element] for element in result.elements])


def _within_thread(cx: Lowering, op: Op, items: Items, steps: Sequence[int]) -> Items:
    for step in sorted(steps):
        items = {
            key: combine(cx, op, item, items[key ^ step]) for key, item in items.items() if not key & step
        }
    return items


def _across_lanes(cx: Lowering, op: Op, items: Items, lanes: Sequence[int]) -> Items:
    for lane in lanes:
        theirs = shuffled(cx, items, lane)
        if _is_symmetric(op):
            items = {key: combine(cx, op, item, theirs[key]) for key, item in items.items()}
            continue
        # Both lanes must get the same answer, so both put the lower lane's operand first.
        upper = cx.b.any_bits(cx.thread, lane)
        for key, ours in items.items():
            pairs = list(zip(ours, theirs[key], strict=True))
            earlier = tuple(cx.b.select(upper, their, our) for our, their in pairs)
            later = tuple(cx.b.select(upper, our, their) for our, their in pairs)
            items[key] = combine(cx, op, earlier, later)
    return items


_COMMUTATIVE = re.compile(r"arith\.(add|mul|and|x?or|max|min)\w+")


def _is_symmetric(op: Op) -> bool:
    """Whether the combiner is one commutative op of its two arguments."""
    first, *rest = op.body.ops
    return (
        bool(_COMMUTATIVE.fullmatch(first.name))
        and len(rest) == 1
        and (set(first.operands) == set(op.body.arguments) and rest[0].operands == first.results)
    )


def _across_warps(
    cx: Lowering,
    op: Op,
    items: Items,
    rows: ThreadLayout,
    warps: Sequence[int],
    lanes: Sequence[int],
    count: int,
) -> Items:
    """The scratch has a row for each result, with an entry for each warp."""
    wide = rows.mapped(lambda basis: basis << len(warps))
    entries = [1 << bit for bit in range(len(warps))]
    registers = [basis for basis in wide.register if basis]
    by_warp = dict(zip(warps, entries, strict=True))
    writers = ThreadLayout(
        (), registers, wide.lane, [by_warp.get(bit, basis) for bit, basis in enumerate(wide.warp)]
    )

    shared_out = min(len(lanes), max(0, len(warps) - _WARP_BITS_READ_ALONE))
    own = entries[: len(entries) - shared_out]
    by_lane = dict(zip(lanes, entries[len(own) :], strict=False))
    readers = ThreadLayout(
        (), own + registers, [by_lane.get(1 << bit, basis) for bit, basis in enumerate(wide.lane)], wide.warp
    )

    written = [items[element >> len(warps)] for element in writers.elements]
    read = dict(
        zip(readers.elements, exchange(cx, op, written, writers, readers, count << len(warps)), strict=True)
    )
    totals = _across_lanes(cx, op, _within_thread(cx, op, read, own), list(by_lane))
    return {key >> len(warps): item for key, item in totals.items()}
