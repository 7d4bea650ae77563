"""`tt.scan`, for any layout.

The bits of the axis are held, from low to high, by runs of register, lane and warp bits. Each run scans its
own groups, hands their totals to the next run, and gets back what came before each group.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from workbench.ir.graph import Op
from workbench.layouts.gf2 import all_sums
from workbench.layouts.thread_layout import ThreadLayout, keep_bits
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.tensors.combining import (
    Item,
    Items,
    bind_items,
    combine,
    exchange,
    items_of,
    shuffled,
)
from workbench.passes.plans.exchanges import Run, runs_of, scan_scratch


class Prefix(NamedTuple):
    """The total of all that comes earlier, where `exists` holds (None: everywhere)."""

    item: Item
    exists: Reg | None = None


@lowers("tt.scan")
def scan(cx: Lowering, op: Op) -> None:
    layout = cx.layout(op.operands[0])
    cx.require_scratch(op, scan_scratch(op))
    runs = runs_of(layout, op.attr("axis"))
    first = runs.pop(0).steps if runs and runs[0].level == "register" else []
    order = ", then ".join(f"{1 << len(run.steps)} {run.level}s" for run in [Run("register", first), *runs])
    cx.explain(
        "scan", f"The axis runs through {order}. Each level scans its own part and passes its total up."
    )
    scanner = _Scanner(cx, op, layout)
    own, totals = scanner.in_registers(items_of(cx, op), first)
    before = scanner.before(totals, runs, sum(first))
    bind_items(
        cx, op, [scanner.after(before[element & ~sum(first)], own[element]) for element in layout.elements]
    )


class _Scanner:
    def __init__(self, cx: Lowering, op: Op, layout: ThreadLayout) -> None:
        self.cx, self.b, self.op, self.layout = cx, cx.b, op, layout
        self.reverse = op.attr("reverse")
        self.scratch_in_use = False

    def combine(self, earlier: Item, later: Item) -> Item:
        return combine(self.cx, self.op, earlier, later)

    def select(self, condition: Reg | None, one: Item, other: Item) -> Item:
        return (
            tuple(self.b.select(condition, *pair) for pair in zip(one, other, strict=True))
            if condition
            else one
        )

    def after(self, prefix: Prefix | None, item: Item) -> Item:
        return self.select(prefix.exists, self.combine(prefix.item, item), item) if prefix else item

    def joined(self, outer: Prefix | None, inner: Prefix | None) -> Prefix | None:
        if outer is None or inner is None:
            return outer or inner
        item = self.select(inner.exists, self.after(outer, inner.item), outer.item)
        return Prefix(item, outer.exists and inner.exists and self.b.or_(outer.exists, inner.exists))

    def in_order(self, steps: Sequence[int]) -> list[int]:
        return all_sums(steps)[:: -1 if self.reverse else 1]

    def position(self, steps: Sequence[int]) -> Reg:
        """This thread's place, in the scan's order, among those that differ by these steps."""
        position = self.b.linear(
            [keep_bits(basis, sum(steps)) for basis in self.layout.thread], self.cx.thread
        )
        return self.b.xor(position, (1 << len(steps)) - 1) if self.reverse else position

    def in_registers(self, items: Items, steps: Sequence[int]) -> tuple[Items, Items]:
        """The running totals within each group of registers, and each group's total."""
        running, totals, order = Items(), Items(), self.in_order(steps)
        for group in (key for key in items if not key & sum(steps)):
            keys = [group ^ step for step in order]
            running.update(zip(keys, accumulate((items[key] for key in keys), self.combine), strict=True))
            totals[group] = running[keys[-1]]
        return running, totals

    def before(self, items: Items, runs: Sequence[Run], done: int) -> dict[int, Prefix | None]:
        """For each item, the total of those before it. `done` holds the steps that are already summed."""
        if not runs:
            return dict.fromkeys(items)
        level, steps = runs[0]
        inner: dict[int, Prefix | None]
        if level == "register":
            running, totals = self.in_registers(items, steps)
            order = self.in_order(steps)
            inner = {group ^ step: None for group in totals for step in order[:1]}
            for earlier, later in pairwise(order):
                inner |= {group ^ later: Prefix(running[group ^ earlier]) for group in totals}
        else:
            earlier_items, totals = (
                self.in_lanes(items, steps) if level == "lane" else self.in_warps(items, steps, done)
            )
            exists = self.b.compare("ne", self.position(steps), 0)
            inner = {key: Prefix(item, exists) for key, item in earlier_items.items()}
        outer = self.before(totals, runs[1:], done | sum(steps))
        return {key: self.joined(outer[key & ~sum(steps)], inner[key]) for key in items}

    def in_lanes(self, items: Items, steps: Sequence[int]) -> tuple[Items, Items]:
        """In round k a lane takes in the running total of the lane 2^k places before it."""
        b, position, last = self.b, self.position(steps), (1 << len(steps)) - 1
        lanes = [1 << self.layout.lane.index(step) for step in steps]

        def from_position(items: Items, wanted: Reg) -> Items:
            return shuffled(self.cx, items, b.xor(self.cx.lane, b.linear(lanes, b.xor(wanted, position))))

        for bit in range(len(steps)):
            theirs, exists = (
                from_position(items, b.sub(position, 1 << bit)),
                b.compare("uge", position, 1 << bit),
            )
            items = {key: self.after(Prefix(theirs[key], exists), item) for key, item in items.items()}
        return from_position(items, b.sub(position, 1)), from_position(items, b.i32(last))

    def in_warps(self, items: Items, steps: Sequence[int], done: int) -> tuple[Items, Items]:
        """Every warp reads the totals of all, and picks the running total of those before it."""
        if self.scratch_in_use:
            self.cx.target.barrier(self.b)
        self.scratch_in_use = True
        layout, left = self.layout, math.prod(self.layout.shape) - 1 & ~done
        registers = [basis for basis in layout.register if basis & left]
        writers = ThreadLayout((), registers, layout.lane, layout.warp)
        readers = ThreadLayout(
            (), [*steps, *registers], layout.lane, [basis & ~sum(steps) for basis in layout.warp]
        )
        packed = (each.mapped(lambda basis: keep_bits(basis, left)) for each in (writers, readers))
        read = exchange(
            self.cx,
            self.op,
            [items[key] for key in writers.elements],
            next(packed),
            next(packed),
            1 << left.bit_count(),
        )
        running, totals = self.in_registers(dict(zip(readers.elements, read, strict=True)), steps)
        order, position, earlier = self.in_order(steps), self.position(steps), {}
        for key in totals:
            earlier[key] = running[key ^ order[0]]
            for place, step in enumerate(order[1:-1], 2):
                earlier[key] = self.select(
                    self.b.compare("eq", position, place), running[key ^ step], earlier[key]
                )
        return earlier, totals
