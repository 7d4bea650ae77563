"""The shared memory that a `tt.reduce` needs from Triton 3.8 on (`ReduceOpHelper::getScratchSizeInBytes`).

Each warp first reduces its own part of the axis. A layout conversion then brings the warps' partial results
into the lanes of one warp, where shuffles combine them. This repeats until one result is left.
"""

from __future__ import annotations

from functools import lru_cache

from workbench.layouts.allocator import Allocator
from workbench.layouts.linear import LinearLayout
from workbench.layouts.swizzling import swizzled_scratch


@lru_cache(maxsize=1024)
def reduction_bytes(layout: LinearLayout, axis: int, widths: tuple[int, ...], allocator: Allocator) -> int:
    """The scratch size of the largest of those conversions. `widths` has the element bits of each operand.

    Four warps each leave one partial result of 4 bytes:

    >>> lanes, warps = [(1,), (2,), (4,), (8,), (16,)], [(32,), (64,)]
    >>> layout = LinearLayout.from_bases({"register": [], "lane": lanes, "warp": warps, "block": []}, [128])
    >>> reduction_bytes(layout, 0, (32,), Allocator("3.9", "cuda:90"))
    16
    """
    most = 0
    while (layout := _reduced_in_warps(layout, axis)).shape[axis] > 1:
        gathered = _axis_into_lanes(layout, axis)
        each = (swizzled_scratch(layout, gathered, bits, allocator, matrices=False).bytes for bits in widths)
        most, layout = max(most, sum(each)), gathered
    return most


def _reduced_in_warps(layout: LinearLayout, axis: int) -> LinearLayout:
    """The layout of the partial results: the axis keeps one element for each warp and CTA along it."""
    bases = {level: [list(basis) for basis in each] for level, each in layout.bases.items()}
    length = 1
    for level, each in bases.items():
        for basis in each:
            if basis[axis] and level in ("warp", "block"):
                basis[axis], length = length, 2 * length
            else:
                basis[axis] = 0
    return LinearLayout.from_bases(bases, layout.outputs | {f"dim{axis}": length})


def _axis_into_lanes(layout: LinearLayout, axis: int) -> LinearLayout:
    """Swap the warp and block bases on the axis with lane bases: with zero ones, if there are enough."""
    masks, along = {level: list(each) for level, each in layout.masks.items()}, layout.dim_mask(axis)
    movers = [
        (level, bit) for level in ("warp", "block") for bit, mask in enumerate(masks[level]) if mask & along
    ]
    lanes = masks["lane"]
    idle = [bit for bit, mask in enumerate(lanes) if not mask]
    if len(movers) > len(lanes):
        movers = [mover for mover in movers if mover[0] == "warp"] or movers
    for (level, bit), lane in zip(
        movers, idle if len(idle) >= len(movers) else range(len(lanes)), strict=False
    ):
        masks[level][bit], lanes[lane] = lanes[lane], masks[level][bit]
    return LinearLayout({level: tuple(each) for level, each in masks.items()}, layout.outputs)
