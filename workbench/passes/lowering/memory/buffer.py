"""Moves a tensor between registers and shared memory, with the widest accesses that the two layouts allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from workbench.layouts.gf2 import Span, combine, log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.memory.global_memory import WIDEST_ACCESS
from workbench.passes.plans.registers import ThreadLayout


class Plan(NamedTuple):
    """An access moves the registers that differ by `steps`, at an address given by the `thread` bases."""

    steps: list[int]
    thread: Sequence[int]
    matrices: bool = False
    transposed: bool = False


@dataclass
class Buffer:
    """Element e lies `combine(columns, e) ^ slice_offset` bytes after `base`, before padding.

    Each of `pads` is (interval, gap) in bytes.
    """

    cx: Lowering
    base: Reg
    size: int
    columns: Sequence[int]
    slice_offset: Reg | None = None
    pads: Sequence[tuple[int, int]] = ()

    @classmethod
    def row_major(cls, cx: Lowering, base: Reg, size: int, elements: int) -> Buffer:
        return cls(cx, base, size, [size << bit for bit in range(log2(elements))])

    def offset(self, element: int) -> int:
        return combine(self.columns, element)

    def address(self, offset: Reg) -> Reg:
        """The address of the byte that would be at this offset, were there no slice and no padding."""
        b = self.cx.b
        offset = b.xor(offset, self.slice_offset) if self.slice_offset else offset
        gaps = [b.mul(b.lshr(offset, log2(interval)), gap) for interval, gap in self.pads]
        return b.add(self.base, reduce(b.add, gaps, offset))

    def address_of(self, element: Reg) -> Reg:
        return self.address(self.cx.b.linear(self.columns, element))

    def adjacent(self, layout: ThreadLayout, candidates: Sequence[int] | None = None) -> list[int]:
        """Register bases that lead to the next element in memory, two on, four on, and so on."""
        by_offset = {
            self.offset(basis): basis for basis in (layout.register if candidates is None else candidates)
        }
        steps: list[int] = []
        while (distance := self.size << len(steps)) < WIDEST_ACCESS and distance in by_offset:
            if not self._stay_together(layout, [*steps, by_offset[distance]]):
                break
            steps.append(by_offset[distance])
        return steps

    def _stay_together(self, layout: ThreadLayout, steps: Sequence[int]) -> bool:
        """Whether nothing else reorders, splits or misaligns a run of elements that differ by these steps."""
        others = [self.offset(basis) for basis in layout.register + layout.thread if basis not in steps]
        others += [
            self.slice_offset.may if self.slice_offset else 0,
            *(number for pad in self.pads for number in pad),
        ]
        return not reduce(or_, others) & (self.size << len(steps)) - 1

    def plan(self, layout: ThreadLayout, matrices: bool) -> Plan:
        plain = Plan(self.adjacent(layout), layout.thread)
        better = self._plan_matrices(layout) if matrices else None
        return better if better and len(better.steps) > len(plain.steps) else plain

    def _plan_matrices(self, layout: ThreadLayout) -> Plan | None:
        """In `ldmatrix` each lane names one row of 16 bytes, and receives a word of some other lane's row."""
        if self.size > 4:
            return None
        lane, by_offset = layout.lane, {self.offset(basis): basis for basis in layout.register}
        registers = [basis for basis in dict.fromkeys(layout.register) if basis]
        in_word = [by_offset.get(self.size << bit, 0) for bit in range(log2(4 // self.size))]
        options = [(in_word, [*in_word, *lane[:2]], list(lane[2:]), False)]
        if self.size == 2 and registers:
            options.append((registers[:1], list(lane[2:]), [registers[0], *lane[:2]], True))
        for word, along_row, rows, transposed in options:
            in_order = all(self.offset(basis) == self.size << bit for bit, basis in enumerate(along_row))
            if in_order and self._stay_together(layout, along_row):
                tiles = [basis for basis in registers if basis not in word][:2]
                return Plan([*word, *tiles], [*rows, *[*tiles, 0, 0][:2], *layout.warp], True, transposed)
        return None

    def addresses(self, layout: ThreadLayout, plan: Plan) -> Iterator[tuple[list[int], Reg]]:
        """The registers and the address of each access."""
        b = self.cx.b
        start = b.linear([self.offset(basis) for basis in plan.thread], self.cx.thread)
        for registers in layout.vectors(plan.steps):
            yield registers, self.address(b.xor(start, self.offset(layout.elements[registers[0]])))

    def load(self, layout: ThreadLayout, type_: str) -> list[Reg]:
        cx, loaded = self.cx, dict[int, Reg]()
        plan = self.plan(layout, cx.target.loads_matrices and type_ != "i1")
        self._explain("load", layout, plan)
        for registers, address in self.addresses(layout, plan):
            if plan.matrices:
                words = cx.target.load_matrices(
                    cx.b, address, len(registers) * self.size // 4, plan.transposed
                )
                values = cx.b.words(words, type_)
            else:
                values = cx.load_shared(address, type_, len(registers))
            loaded.update(zip(registers, values, strict=True))
        return layout.with_copies(loaded)

    def store(self, layout: ThreadLayout, values: Sequence[Reg]) -> None:
        """Of the threads that hold an element, the first stores it."""
        cx, owner = self.cx, self.cx.owns(layout)
        plan = self.plan(layout, cx.target.stores_matrices and owner is None and values[0].type != "i1")
        self._explain("store", layout, plan)
        for registers, address in self.addresses(layout, plan):
            stored = [values[register] for register in registers]
            if plan.matrices:
                cx.target.store_matrices(cx.b, address, cx.b.words(stored), plan.transposed)
            else:
                cx.store_shared(address, stored, owner)

    def _explain(self, verb: str, layout: ThreadLayout, plan: Plan) -> None:
        width, count = self.size << len(plan.steps), (1 << Span(layout.register).rank) >> len(plan.steps)
        if plan.matrices:
            why = (
                "The lanes hold 8x8 tiles as the tensor cores do, "
                f"so one matrix {verb} moves {width // 4} tiles."
            )
        else:
            why = f"A thread's elements lie side by side in shared memory in runs of {width} bytes."
        self.cx.explain(
            f"shared-{verb}", why, f"{count} x {width} bytes", vector=1 << len(plan.steps), accesses=count
        )
