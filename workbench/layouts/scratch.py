"""The two ways of sizing the shared memory through which a layout conversion passes."""

from __future__ import annotations

import math
from typing import NamedTuple

from workbench.layouts.gf2 import log2
from workbench.layouts.linear import LinearLayout, Masks

VECTOR_BITS = 128
"""The widest load or store of shared memory."""
_BANK_BITS = 32
_ROW_BITS = 32 * _BANK_BITS


class SwizzledScratch(NamedTuple):
    """The default scheme. Each list holds bits of the element's number, as masks of the two layouts."""

    common: Masks
    """Bits that both layouts keep in registers, in the source's order."""
    vector: Masks
    """The first of those, up to 128 bits of data: what one load or store moves."""
    lanes: Masks
    """Bits in which the lanes that are served together differ, in either layout."""
    free: Masks
    """Bits in neither `vector` nor `lanes` that select a row of banks."""
    repetitions: Masks
    """The free bits that are in `common`. Each halves the buffer and doubles the round trips."""
    elements: int
    bytes: int


class PaddedScratch(NamedTuple):
    """AMD's older scheme: one tile of each layout at a time, with a gap after each row."""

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


def swizzled_scratch(source: LinearLayout, destination: LinearLayout, bits: int) -> SwizzledScratch:
    held = set(destination.masks["register"])
    common = tuple(dict.fromkeys(mask for mask in source.masks["register"] if mask and mask in held))
    vector = common[: max(0, log2(VECTOR_BITS // bits))]

    # A wide access is served in several phases, and the last lane bits only choose the phase.
    phase_bits = max(0, log2((bits << len(vector)) // _BANK_BITS))
    together = [layout.masks["lane"][: -phase_bits or None] for layout in (source, destination)]
    lanes = tuple(sorted(set(filter(None, together[0] + together[1]))))

    row_bits = max(0, source.output_bits - log2(_ROW_BITS // bits))
    taken = {*vector, *lanes}
    free = tuple(1 << bit for bit in range(source.output_bits) if 1 << bit not in taken)[:row_bits]
    repetitions = tuple(mask for mask in free if mask in common)
    elements = 1 << source.output_bits - len(repetitions)
    return SwizzledScratch(common, vector, lanes, free, repetitions, elements, elements * bits // 8)


def padded_scratch(
    source: LinearLayout, destination: LinearLayout, bits: int, crosses_ctas: bool
) -> PaddedScratch:
    tiles = tile_of(source), tile_of(destination)
    shape = source.shape_per_block if crosses_ctas else tuple(map(max, *tiles))

    last = len(shape) - 1
    written, read = source.order[0], destination.order[0]
    in_vector = source.run_length(written) if written == read == last else 1
    out_vector = destination.run_length(read) if read == last else 1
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
