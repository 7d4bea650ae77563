"""From 3.8, Triton finishes a reduction across warps by converting the warps' results into lanes."""

from __future__ import annotations

from functools import lru_cache

from workbench.layouts.allocator import Allocator
from workbench.layouts.linear import LinearLayout
from workbench.layouts.swizzling import swizzled_scratch


@lru_cache(maxsize=1024)
def reduction_bytes(layout: LinearLayout, axis: int, widths: tuple[int, ...], allocator: Allocator) -> int:
    """The scratch of the largest of those conversions, for operands with elements of these widths."""
    most = 0
    while (layout := _reduced_in_warps(layout, axis)).shape[axis] > 1:
        gathered = _axis_into_lanes(layout, axis)
        each = (swizzled_scratch(layout, gathered, bits, allocator, matrices=False).bytes for bits in widths)
        most, layout = max(most, sum(each)), gathered
    return most


def _reduced_in_warps(layout: LinearLayout, axis: int) -> LinearLayout:
    """What is left of the axis is one entry for each warp and block on it, in their order."""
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
    """Warp and block bits on the axis trade places with lane bits: with idle ones, if there are enough."""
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
