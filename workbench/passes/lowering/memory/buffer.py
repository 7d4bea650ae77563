"""Moves a tensor between registers and shared memory, with the widest accesses that the two layouts allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from workbench.layouts.gf2 import log2
from workbench.layouts.shared_access import AccessPlan, Placement
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering


class Buffer(Placement):
    """A placement at the address `base`."""

    def __init__(
        self,
        cx: Lowering,
        base: Reg,
        size: int,
        columns: Sequence[int],
        slice_offset: Reg | None = None,
        pads: Sequence[tuple[int, int]] = (),
    ) -> None:
        super().__init__(size, columns, pads, slice_offset.may if slice_offset else 0)
        self.cx, self.base, self.slice_offset = cx, base, slice_offset

    @classmethod
    def row_major(cls, cx: Lowering, base: Reg, size: int, elements: int) -> Buffer:
        return cls(cx, base, size, [size << bit for bit in range(log2(elements))])

    def address(self, offset: Reg) -> Reg:
        """The address of the byte that would be at this offset, were there no slice and no padding."""
        b = self.cx.b
        offset = b.xor(offset, self.slice_offset) if self.slice_offset else offset
        gaps = [b.mul(b.lshr(offset, log2(interval)), gap) for interval, gap in self.pads]
        return b.add(self.base, reduce(b.add, gaps, offset))

    def address_of(self, element: Reg) -> Reg:
        return self.address(self.cx.b.linear(self.columns, element))

    def addresses(self, layout: ThreadLayout, plan: AccessPlan) -> Iterator[tuple[list[int], Reg]]:
        """The registers and the address of each access."""
        b = self.cx.b
        start = b.linear([self.offset(basis) for basis in plan.thread], self.cx.thread)
        for registers in layout.vectors(plan.steps):
            yield registers, self.address(b.xor(start, self.offset(layout.elements[registers[0]])))

    def load(self, layout: ThreadLayout, type_: str) -> list[Reg]:
        cx, loaded = self.cx, dict[int, Reg]()
        plan = self.plan(layout, True, cx.target.loads_matrices and type_ != "i1")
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
        plan = self.plan(layout, False, cx.target.stores_matrices and values[0].type != "i1")
        self._explain("store", layout, plan)
        for registers, address in self.addresses(layout, plan):
            stored = [values[register] for register in registers]
            if plan.matrices:
                cx.target.store_matrices(cx.b, address, cx.b.words(stored), plan.transposed)
            else:
                cx.store_shared(address, stored, owner)

    def _explain(self, verb: str, layout: ThreadLayout, plan: AccessPlan) -> None:
        width, count = self.size << len(plan.steps), plan.count(layout)
        if plan.matrices:
            why = (
                "The lanes hold 8x8 tiles as the tensor cores do, "
                f"so one {plan.instruction(self.size, verb == 'load')} moves {width // 4} tiles."
            )
        else:
            why = f"A thread's elements lie side by side in shared memory in runs of {width} bytes."
        self.cx.explain(
            f"shared-{verb}", why, f"{count} x {width} bytes", vector=1 << len(plan.steps), accesses=count
        )
