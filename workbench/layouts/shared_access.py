"""Which instruction moves a tensor between registers and shared memory, and which lanes give its addresses.

Lowering emits what is planned here, and the bank view shows it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from workbench.hardware import WIDEST_ACCESS
from workbench.layouts.gf2 import Span, combine, log2
from workbench.layouts.thread_layout import ThreadLayout

#: A tile of `ldmatrix` has 8 rows of 16 bytes, and gives each lane one word.
TILE_ROWS, WORD_BYTES = 8, 4


class AccessPlan(NamedTuple):
    """An access moves the registers that differ by `steps`, at an address given by the `thread` bases."""

    steps: list[int]
    thread: Sequence[int]
    #: Whether it is an `ldmatrix` or an `stmatrix`.
    matrices: bool = False
    transposed: bool = False

    def count(self, layout: ThreadLayout) -> int:
        """How many of them a thread issues."""
        return (1 << Span(layout.register).rank) >> len(self.steps)

    def run(self, size: int) -> int:
        """The elements at each address: a lane's own, or for `ldmatrix` the row that it names."""
        return WIDEST_ACCESS // size if self.matrices else 1 << len(self.steps)

    def addressing_lanes(self, layout: ThreadLayout, size: int) -> Sequence[int]:
        """The bases of the lanes whose addresses count."""
        rows = TILE_ROWS * (size << len(self.steps)) // WORD_BYTES
        return self.thread[: log2(rows) if self.matrices else len(layout.lane)]

    def instruction(self, size: int, is_load: bool) -> str:
        """Its name, for elements of `size` bytes."""
        width = size << len(self.steps)
        if not self.matrices:
            return f"{'load' if is_load else 'store'} of {8 * width} bits"
        return f"{'ld' if is_load else 'st'}matrix.x{width // WORD_BYTES}{'.trans' * self.transposed}"


class Placement:
    """Where a tensor lies in a buffer: element e is `combine(columns, e)` bytes in, before padding.

    An element has `size` bytes. Each of `pads` is (interval, gap) in bytes. In a slice, an offset that may
    have the bits `slice_bits` is XORed into that.
    """

    def __init__(
        self, size: int, columns: Sequence[int], pads: Sequence[tuple[int, int]] = (), slice_bits: int = 0
    ) -> None:
        self.size, self.columns, self.pads, self.slice_bits = size, columns, pads, slice_bits

    def offset(self, element: int) -> int:
        return combine(self.columns, element)

    def plan(self, layout: ThreadLayout, is_load: bool, has_matrices: bool) -> AccessPlan:
        """The widest access. All lanes take part in `stmatrix`, so it cannot leave out those with copies."""
        plain = AccessPlan(self.adjacent(layout), layout.thread)
        better = self._plan_matrices(layout) if has_matrices and (is_load or not layout.copy_bits) else None
        return better if better and len(better.steps) > len(plain.steps) else plain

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
        others += [self.slice_bits, *(number for pad in self.pads for number in pad)]
        return not reduce(or_, others) & (self.size << len(steps)) - 1

    def _plan_matrices(self, layout: ThreadLayout) -> AccessPlan | None:
        """In `ldmatrix` each lane names one row of 16 bytes, and receives a word of some other lane's row."""
        if self.size > WORD_BYTES or len(layout.lane) != 5:
            return None
        lane, by_offset = layout.lane, {self.offset(basis): basis for basis in layout.register}
        registers = [basis for basis in dict.fromkeys(layout.register) if basis]
        in_word = [by_offset.get(self.size << bit, 0) for bit in range(log2(WORD_BYTES // self.size))]
        options = [(in_word, [*in_word, *lane[:2]], list(lane[2:]), False)]
        if self.size == 2 and registers:
            options.append((registers[:1], list(lane[2:]), [registers[0], *lane[:2]], True))
        for word, along_row, rows, transposed in options:
            in_order = all(self.offset(basis) == self.size << bit for bit, basis in enumerate(along_row))
            if in_order and self._stay_together(layout, along_row):
                tiles = [basis for basis in registers if basis not in word][:2]
                return AccessPlan(
                    [*word, *tiles], [*rows, *[*tiles, 0, 0][:2], *layout.warp], True, transposed
                )
        return None
