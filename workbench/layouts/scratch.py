"""The padded scheme for the shared memory through which a layout conversion passes."""

from __future__ import annotations

import math
from typing import NamedTuple

from workbench.layouts.linear import LinearLayout

VECTOR_BITS = 128
"""The widest load or store of shared memory."""


class PaddedScratch(NamedTuple):
    """The older scheme: one tile of each layout at a time, with a gap after each row."""

    source_tile: tuple[int, ...]
    destination_tile: tuple[int, ...]
    repetition_shape: tuple[int, ...]
    in_vector: int
    out_vector: int
    """With `in_vector`, the consecutive elements that a thread stores and loads, before the clamp."""
    clamped: tuple[int, int]
    """Both, held to one row and to 128 bits."""
    padded_dim: int
    padding: int
    padded_shape: tuple[int, ...]
    elements: int
    bytes: int


def padded_scratch(
    source: LinearLayout, destination: LinearLayout, bits: int, crosses_ctas: bool, any_run: bool
) -> PaddedScratch:
    """With `any_run`, a load is as long as its thread's run in whichever dimension that lies."""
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
    """One CTA's shape less its repetitions: the last register bits, while each is its dimension's top."""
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
