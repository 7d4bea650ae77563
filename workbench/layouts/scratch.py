"""The padded scratch buffer of a layout conversion (Triton's `getScratchConfigForCvt`).

The tensor passes through shared memory one tile at a time. A gap after each row of the buffer makes the rows
start in different banks. Triton 3.4 always does this; later releases swizzle by default.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from workbench.layouts.linear import LinearLayout

VECTOR_BITS = 128
"""The widest load or store of shared memory."""


class PaddedScratch(NamedTuple):
    """The buffer's size, with each figure that leads to it. `repetition_shape` is what passes at once."""

    source_tile: tuple[int, ...]
    destination_tile: tuple[int, ...]
    repetition_shape: tuple[int, ...]
    in_vector: int
    out_vector: int
    """A thread could store `in_vector` consecutive elements at once, and load `out_vector`."""
    clamped: tuple[int, int]
    """Those two, each limited to one row and to 128 bits."""
    padded_dim: int
    padding: int
    padded_shape: tuple[int, ...]
    elements: int
    bytes: int


def padded_scratch(
    source: LinearLayout, destination: LinearLayout, bits: int, crosses_ctas: bool, any_run: bool
) -> PaddedScratch:
    """The buffer for elements of `bits` bits. With `any_run`, loads are vectors along any dimension.

    Otherwise only accesses along the last dimension are. Here each lane writes a column and reads a row:

    >>> down, across = [(1, 0), (2, 0)], [(0, 1), (0, 2)]
    >>> columns = LinearLayout.from_bases({"register": down, "lane": across, "block": []}, (4, 4))
    >>> rows = LinearLayout.from_bases({"register": across, "lane": down, "block": []}, (4, 4))
    >>> scratch = padded_scratch(columns, rows, bits=32, crosses_ctas=False, any_run=False)
    >>> scratch.in_vector, scratch.out_vector, scratch.padded_shape, scratch.bytes
    (1, 4, (4, 8), 128)
    """
    tiles = tile_of(source), tile_of(destination)
    shape = source.shape_per_block if crosses_ctas else tuple(map(max, *tiles))

    last = len(shape) - 1
    written, read = source.order[0], destination.order[0]
    in_vector = source.run_length(written) if written == read == last else 1
    out_vector = destination.run_length(read) if read == last or any_run else 1
    longest = min(shape[read], max(1, VECTOR_BITS // bits))
    clamped = min(in_vector, longest), min(out_vector, longest)

    padding = 0 if math.prod(shape) == shape[read] else max(clamped)
    padded = (*shape[:read], shape[read] + padding, *shape[read + 1 :])
    elements = math.prod(padded)
    return PaddedScratch(
        *tiles, shape, in_vector, out_vector, clamped, read, padding, padded, elements, elements * bits // 8
    )


def tile_of(layout: LinearLayout) -> tuple[int, ...]:
    """The tile that a CTA's threads cover before more registers repeat it (`getShapePerCTATile`).

    Going back from the last register basis, each one that steps over half of the tile is such a repetition.
    """
    tile = list(layout.shape_per_block)
    visited: list[int] = []
    for basis in reversed(layout.bases["register"]):
        dim = basis.index(max(basis))
        if 2 * basis[dim] != tile[dim] or dim in visited[:-1]:
            break
        tile[dim] //= 2
        if dim not in visited:
            visited.append(dim)
    return tuple(tile)
