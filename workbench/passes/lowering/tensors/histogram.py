"""`tt.histogram`, by ballots or by atomics in shared memory.

Values are read as unsigned, and those of `bins` or more are not counted. An element that several threads or
registers hold is counted once. `choose-lowerings` picks the algorithm; without it, ballots are used.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.layouts.gf2 import log2
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.memory.allocation import scratch_of
from workbench.passes.plans.exchanges import COPIES, COUNTER_BYTES
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.views import geometry_of


class Counters(NamedTuple):
    """In shared memory: `copies` counters side by side for each bin. A lane uses copy `lane % copies`."""

    base: Reg
    bins: int
    copies: int = 1


@lowers("tt.histogram")
def histogram(cx: Lowering, op: Op) -> None:
    source, mask = op.operands[0], op.optional_operand("mask")
    bins, copies = math.prod(cx.layout(op.result).shape), op.attr(COPIES)
    if copies:
        counters = Counters(cx.allocation(op), bins, copies)
        clear(cx, counters)
        count_by_atomics(cx, counters, source, mask)
    elif not scratch_of(op).bytes:
        counts = count_by_ballots(cx, source, mask, bins)
        cx.explain("share-counts", "There is only one warp, so each lane fetches its counts by shuffles.")
        totals = [cx.shuffle(counts, bin_)[0] for bin_ in cx.indices(cx.layout(op.result))]
        cx[op.result] = [cx.b.resize(total, register_type(op.result.type)) for total in totals]
        return
    else:
        # Bins are padded, so that every lane has at least one.
        counters = Counters(cx.allocation(op), max(bins, cx.warp_size))
        counts = count_by_ballots(cx, source, mask, bins)
        clear(cx, counters)
        cx.explain(
            "merge-warps",
            "Each warp has counted its own values, and adds its counts to the bins in shared memory.",
        )
        for own, count in enumerate(counts):
            bin_ = cx.b.add(cx.lane, own * cx.warp_size)
            cx.target.add_shared(cx.b, cx.b.add(counters.base, cx.b.mul(bin_, COUNTER_BYTES)), count)
    cx[op.result] = read(cx, counters, op.result)


def _counted(cx: Lowering, source: Value, mask: Value | None, bins: int) -> Iterator[tuple[Reg, Reg | None]]:
    """For each element of this thread: its bin, and whether it counts."""
    b, layout = cx.b, cx.layout(source)
    for register in layout.distinct:
        value = cx[source][register]
        value = value if WIDTHS[value.type] >= 32 else b.resize(value, "i32")
        counts = b.all_of(
            b.compare("ult", value, bins), cx[mask][register] if mask else None, cx.owns(layout)
        )
        yield b.and_(b.resize(value, "i32"), bins - 1), counts


def count_by_ballots(cx: Lowering, source: Value, mask: Value | None, bins: int) -> list[Reg]:
    """This warp's counts of the bins lane, lane + warp size, and so on.

    A ballot on one bit of the values tells every lane which lanes have that bit set. The lanes whose value is
    a given bin are those that agree with it in every bit: an AND of ballots, each as it is or inverted.
    """
    b, word, lane_bits = cx.b, f"i{cx.warp_size}", log2(cx.warp_size)
    bits = max(log2(bins), lane_bits)
    counts = [b.i32(0)] * (1 << bits - lane_bits)
    cx.explain(
        "ballots",
        "For each of a thread's values, "
        f"the warp votes on the {log2(bins)} bits of the bin and on whether it counts. "
        f"Each lane then finds the voters in its {len(counts)} bin(s), and counts them with a popcount.",
        f"{log2(bins) + 1} ballots a value",
    )
    # All ones for each bit that is clear in this lane's number, so that XOR inverts that bit's ballot.
    inversions = [b.sub(b.resize(b.and_(b.lshr(cx.lane, bit), 1), word), 1) for bit in range(lane_bits)]
    for bin_, is_counted in _counted(cx, source, mask, bins):
        ballots = [cx.target.ballot(b, b.any_bits(bin_, 1 << bit)) for bit in range(log2(bins))]
        voters = cx.target.ballot(b, is_counted) if is_counted else b.const(-1, word)
        cx.show("bin", [bin_])
        cx.show("ballots", [*ballots, voters])
        ballots += [b.const(0, word)] * (bits - len(ballots))
        masks = [reduce(b.and_, map(b.xor, ballots, inversions), voters)]
        for ballot in ballots[lane_bits:]:
            masks = [b.and_(each, side) for side in (b.not_(ballot), ballot) for each in masks]
        popcounts = [b.resize(b.call(f"llvm.ctpop.{word}", [each], word, pure=True), "i32") for each in masks]
        counts = list(map(b.add, counts, popcounts))
        cx.show("masks", masks)
        cx.show("popcounts", popcounts)
    cx.show("warp-counts", counts)
    return counts


def count_by_atomics(cx: Lowering, counters: Counters, source: Value, mask: Value | None) -> None:
    b, copies = cx.b, counters.copies
    private = " Each lane has its own copy of the bins, in its own bank, so lanes never wait for each other."
    cx.explain(
        "atomics",
        "Each value adds 1 to its bin in shared memory." + private * (copies > 1),
        f"{copies} copies",
    )
    first = b.add(counters.base, b.mul(b.and_(cx.lane, copies - 1), COUNTER_BYTES))
    for bin_, is_counted in _counted(cx, source, mask, counters.bins):
        address = b.add(first, b.mul(bin_, copies * COUNTER_BYTES))
        if copies > 1 and is_counted:
            # Adding 0 costs a private counter nothing, and saves a branch.
            cx.target.add_shared(b, address, b.resize(is_counted, "i32"))
        else:
            cx.target.add_shared(b, address, b.i32(1), is_counted)


def clear(cx: Lowering, counters: Counters) -> None:
    b, threads, total = cx.b, cx.num_warps * cx.warp_size, counters.bins * counters.copies
    width = min(4, max(1, total // threads))
    needed = b.compare("ult", cx.thread, total) if total < threads else None
    for start in range(0, total, threads * width):
        offset = b.mul(b.add(b.mul(cx.thread, width), start), COUNTER_BYTES)
        cx.store_shared(b.add(counters.base, offset), [b.i32(0)] * width, needed)
    cx.target.barrier(b)


def read(cx: Lowering, counters: Counters, result: Value) -> list[Reg]:
    b, copies, width = cx.b, counters.copies, min(4, counters.copies)
    cx.target.barrier(b)
    totals = []
    for bin_ in cx.indices(cx.layout(result)):
        parts = []
        for chunk in range(copies // width):
            # Lanes start at different copies, and so in different banks.
            copy = b.mul(b.xor(b.and_(cx.lane, copies // width - 1), chunk), width)
            offset = b.mul(b.add(b.mul(bin_, copies), copy), COUNTER_BYTES)
            parts += cx.load_shared(b.add(counters.base, offset), "i32", width)
        totals.append(reduce(b.add, parts))
    type_ = register_type(result.type)
    return [b.resize(total, type_) for total in totals]


def _counters_in(cx: Lowering, view: Value) -> Counters:
    return Counters(cx[view][0], *geometry_of(view.type).shape)


@lowers("workbench.clear_bins")
def clear_bins(cx: Lowering, op: Op) -> None:
    """The threads share the zeroing of the counters, and wait until it is done."""
    clear(cx, _counters_in(cx, op.operand("bins")))


@lowers("workbench.count_into_bins")
def count_into_bins(cx: Lowering, op: Op) -> None:
    count_by_atomics(cx, _counters_in(cx, op.operand("bins")), op.operand("src"), op.optional_operand("mask"))


@lowers("workbench.read_bins")
def read_bins(cx: Lowering, op: Op) -> None:
    """Once all threads have counted, each sums the copies of its own bins."""
    cx[op.result] = read(cx, _counters_in(cx, op.operand("bins")), op.result)
