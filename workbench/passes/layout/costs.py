"""Weighs layouts for a load that must be turned on its way to shared memory, where coalescing is not all.

Tensor cores read 8-bit operands only along k. If global memory has them the other way, a thread that holds
one row stores byte by byte. One that holds several can store words, but its loads are narrower or scattered.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from workbench.ir.graph import Op
from workbench.ir.types import MemDescType, bit_width
from workbench.layouts import Blocked, NvmmaShared
from workbench.layouts.banks import BankConflicts
from workbench.layouts.layout import Layout
from workbench.passes.layout.anchors import Coalesced, Program
from workbench.passes.plans.async_copies import ASYNC_COPY_BITS

#: The cache serves a warp one line in a cycle, and fetches no less than a sector.
_LINE_BYTES, _SECTOR_BYTES = 128, 32
#: It takes the addresses of 8 lanes in a cycle, so no load is quicker than this.
_ISSUE_CYCLES = 4
_SIZES = (1, 2, 4, 8, 16, 32)


class Priced(NamedTuple):
    """A warp's cycles in the cache, and in shared memory with its bank conflicts."""

    encoding: Blocked
    loading: int
    storing: int

    @property
    def cycles(self) -> int:
        return self.loading + self.storing


def alternatives(load: Op, coalesced: Coalesced, program: Program) -> tuple[Priced, ...]:
    """The cheapest first. There are none for any other op, or for a load that an async copy can turn."""
    if load.name != "tt.load" or [user.name for user in load.result.users] != ["ttg.local_alloc"]:
        return ()
    buffer, along = load.result.users[0].result.type, coalesced.encoding.order[0]
    assert isinstance(buffer, MemDescType)
    if (
        not isinstance(buffer.encoding, NvmmaShared)
        or buffer.rank != 2
        or bit_width(buffer) >= ASYNC_COPY_BITS
    ):
        return ()
    return _priced(buffer, coalesced.encoding, program) if buffer.encoding.transposed == bool(along) else ()


@lru_cache(maxsize=256)
def _priced(buffer: MemDescType, usual: Blocked, program: Program) -> tuple[Priced, ...]:
    (along, across), size = usual.order, bit_width(buffer) // 8
    candidates = [usual]
    for width, rows, lanes in product(_SIZES, repeat=3):
        row_warps = min(program.num_warps, buffer.shape[along] // (width * lanes))
        if width > usual.size_per_thread[along] or width * lanes * size < _SECTOR_BYTES or not row_warps:
            continue
        counts = (
            (width, rows),
            (lanes, program.warp_size // lanes),
            (row_warps, program.num_warps // row_warps),
        )
        if rows * counts[1][1] * counts[2][1] <= buffer.shape[across]:  # Otherwise threads would hold copies.
            per_thread, per_warp, warps = (each[::-1] if along else each for each in counts)
            candidates.append(Blocked(per_thread, per_warp, warps, usual.order))
    prices = (_price(each, buffer, program) for each in dict.fromkeys(candidates))
    return tuple(sorted(prices, key=lambda each: each.cycles))


def _price(encoding: Blocked, buffer: MemDescType, program: Program) -> Priced:
    assert buffer.encoding
    (along, across), bits = encoding.order, bit_width(buffer)
    held, width = Layout(encoding, buffer.shape), encoding.size_per_thread[along]
    lines = encoding.threads_per_warp[across] * -(
        -encoding.threads_per_warp[along] * width * bits // 8 // _LINE_BYTES
    )
    stores = BankConflicts(held, Layout(buffer.encoding, buffer.shape), bits, program.gpu, is_load=False)
    return Priced(
        encoding, held.linear.inputs["register"] // width * max(_ISSUE_CYCLES, lines), stores.cycles
    )
