"""What a descriptor's type fixes of its tensor map, and the boxes in which TMA moves a block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from workbench.errors import Error
from workbench.hardware.tensor_maps import ELEMENT_NUMBERS
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import ops_where
from workbench.ir.types import MemDescType, TensorDescType, Type, bit_width
from workbench.layouts import NvmmaShared, SwizzledShared
from workbench.layouts.gf2 import log2
from workbench.passes.plans.views import placement_of, swizzled
from workbench.signature import TensorMapShape

#: The ops that take a descriptor to be the address of a tensor map.
TMA_OPS = ops_where(lambda row: row.takes_descriptor and row.async_proxy) | {
    "ttng.reinterpret_tensor_descriptor"
}
PADDED_FP4 = ELEMENT_NUMBERS["b4x16_p64"]
#: `tile::gather4` and `tile::scatter4` move this many rows.
ROWS_AT_ONCE = 4
_LONGEST_SIDE, _MOST_DIMENSIONS, _ROW_ALIGNMENT, _BOX_ALIGNMENT = 256, 5, 16, 128
_LAST_TO_COUNT_FP4_VALUES = "3.6"


def uses_tensor_maps(graph: Graph) -> bool:
    return bool(graph.ops(*TMA_OPS))


def tensor_map_shape(type_: Type) -> TensorMapShape:
    """Triton's `tensordesc_meta`. A row of the box is as wide as the swizzle; padded fp4 counts values."""
    if not isinstance(type_, TensorDescType):
        raise Error(f"{type_} is not a tiled descriptor, the only kind that can be lowered")
    block, encoding, bits = type_.block, type_.block.encoding, bit_width(type_.block)
    # Release 3.4 calls a single dimension transposed.
    if isinstance(encoding, NvmmaShared) and (not encoding.transposed or block.rank == 1):
        swizzle, is_fp4 = encoding.swizzling_byte_width, encoding.fp4_padded
    elif encoding is None or (isinstance(encoding, SwizzledShared) and encoding.max_phase == 1):
        swizzle, is_fp4 = 0, False
    else:
        raise Error(f"no tensor map has the layout of {type_}")
    if not 1 <= block.rank <= _MOST_DIMENSIONS or bits not in (8, 16, 32, 64):
        raise Error(f"a tensor map has 1 to {_MOST_DIMENSIONS} dimensions of 8 to 64 bits, unlike {type_}")
    *outer, width = block.shape
    width, least = width << is_fp4, 8 * (swizzle or _ROW_ALIGNMENT) // bits
    if width < least:
        raise Error(f"a row of {type_} must have at least {least >> is_fp4} elements for a tensor map")
    box = tuple(min(side, _LONGEST_SIDE) for side in (*outer, least if swizzle else width))
    name = block.element.text
    unsigned = ELEMENT_NUMBERS[f"u{bits}"]
    number = ELEMENT_NUMBERS.get(name.replace("si", "s"), unsigned)
    return TensorMapShape(box, swizzle, PADDED_FP4 if is_fp4 else number)


def counts_half_bytes(op: Op) -> bool:
    """Up to release 3.6, a copy of padded fp4 has its column in values, and after that in bytes."""
    releases = op.graph.syntax.candidates
    answers = {release <= _LAST_TO_COUNT_FP4_VALUES for release in releases}
    if len(answers) > 1:
        raise op.error(
            "copies padded fp4, whose columns 3.6 and 3.7 count differently: load it with release="
        )
    return answers.pop()


class Box(NamedTuple):
    """What one instruction moves: where it starts in the block, as the map counts, and in the buffer."""

    corner: tuple[int, ...]
    offset: int


def boxes(shape: TensorMapShape, block: Sequence[int], buffer: MemDescType, rows: int = 0) -> list[Box]:
    """Those that make up a block. A gather or a scatter moves `rows` rows, where its map's box has one."""
    is_fp4, placed = shape.element_type == PADDED_FP4, placement_of(buffer)
    sides = [rows or shape.box[0], *shape.box[1:]]
    sides[-1] >>= is_fp4
    strides = [math.prod(block[dim + 1 :]) for dim in range(len(block))]

    # TMA fills a box densely, last dimension first, and then swizzles the address.
    steps = [strides[dim] << bit for dim in reversed(range(len(block))) for bit in range(log2(sides[dim]))]
    dense = [placed.size << bit + (is_fp4 and bit >= 3) for bit in range(len(steps))]
    inside = [swizzled(placed.offset(step), shape.swizzle) for step in steps]
    found = []
    for corner in product(*(range(0, *each) for each in zip(block, sides, strict=True))):
        element = sum(at * stride for at, stride in zip(corner, strides, strict=True))
        offset = swizzled(placed.offset(element), shape.swizzle)
        found.append(Box((*corner[:-1], corner[-1] << is_fp4), offset))
    if placed.pads or inside != dense or any(box.offset & (sum(dense) | _BOX_ALIGNMENT - 1) for box in found):
        raise Error(
            f"{buffer} is not laid out as TMA writes boxes of {'x'.join(map(str, sides))} "
            f"with {f'a {shape.swizzle}-byte' if shape.swizzle else 'no'} swizzle"
        )
    return found


def always_only_reads(wait: Op) -> bool:
    """Before release 3.8 a wait for TMA stores has no `read_only`, and always means it."""
    return bool(wait.graph.syntax and max(wait.graph.syntax.candidates) < "3.8")
