"""Where each element of a view of shared memory lies."""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.types import SHARED_MEMORY, MemDescType, Type
from workbench.layouts import NvmmaShared, PaddedShared, buffer_shape, linear_layout
from workbench.layouts.gf2 import log2
from workbench.layouts.shared_access import Placement
from workbench.passes.plans.registers import bytes_of


class Geometry(NamedTuple):
    """Of a view's type, in bytes. Dimensions before those of the encoding count whole copies of the tile."""

    shape: tuple[int, ...]
    #: For each of the encoding's dimensions, the offset of each bit of a coordinate in the whole tile.
    bits: tuple[tuple[int, ...], ...]
    pads: tuple[tuple[int, int], ...]
    #: The distance between neighbours along each leading dimension, and the extent of the whole view.
    strides: tuple[int, ...]
    extent: int


@lru_cache(maxsize=1024)
def geometry_of(type_: Type) -> Geometry:
    if not isinstance(type_, MemDescType) or type_.space != SHARED_MEMORY or type_.encoding is None:
        raise Error(f"{type_} is not a view of shared memory")
    size, whole = bytes_of(type_), type_.alloc_shape[-type_.rank :]
    if type_.rank == 1:
        # Release 3.4 keeps any number of mbarriers in one row.
        whole = (1 << (whole[0] - 1).bit_length(),)
    layout = linear_layout(type_.encoding, buffer_shape(type_.encoding, whole))
    bits = tuple(tuple(size * offset for offset in each) for each in layout.pseudo_invert().masks.values())
    elements, pads = layout.inputs["offset"], list[tuple[int, int]]()
    if isinstance(type_.encoding, PaddedShared):
        elements = type_.encoding.padded(elements)
        pads = [(size * interval, size * gap) for interval, gap in type_.encoding.pads]
    copies = whole[: len(whole) - len(bits)]
    extent, *strides = (size * elements * math.prod(copies[dim:]) for dim in range(len(copies) + 1))
    return Geometry(type_.shape, bits, tuple(pads), tuple(strides), extent)


def swizzled(offset: int, swizzle: int) -> int:
    """NVIDIA's swizzle of this many bytes XORs the number of a 128-byte line into that of a 16-byte chunk.

    It is its own inverse.

    >>> [swizzled(offset, 64) for offset in (0, 128, 256, 384, 512)]
    [0, 144, 288, 432, 512]
    """
    return offset ^ offset >> 3 & max(0, swizzle - 16)


def swizzle_of(type_: MemDescType) -> int:
    """The bytes of NVIDIA's swizzle that a view has, or 16 for none. A layout given by bases does not say."""
    if isinstance(type_.encoding, NvmmaShared):
        return max(16, type_.encoding.swizzling_byte_width)
    steps = [step for bits in geometry_of(type_).bits for step in bits]
    fitting = (each for each in (16, 32, 64, 128) if all(swizzled(x, each).bit_count() <= 1 for x in steps))
    return next(fitting, 16)


def index_step(op: Op) -> int:
    """Bytes between a `memdesc_index`'s choices. In a view of one dimension, they are its elements."""
    is_row = len(geometry_of(op.operands[0].type).shape) == 1
    return bytes_of(op.result.type) if is_row else geometry_of(op.result.type).extent


def slice_bits(geometry: Geometry) -> int:
    """Those that the offset of its first element may have. A view of whole tiles has none."""
    sizes = geometry.shape[len(geometry.strides) :]
    outside = (
        offset for size, bits in zip(sizes, geometry.bits, strict=True) for offset in bits[log2(size) :]
    )
    return reduce(or_, outside, 0)


def placement_of(type_: Type) -> Placement:
    """Of a slice that may lie anywhere in its buffer."""
    geometry = geometry_of(type_)
    leading = len(geometry.strides)
    columns = list[int]()
    for size, bits in reversed(list(zip(geometry.shape[leading:], geometry.bits, strict=True))):
        columns += bits[: log2(size)]
    for size, stride in reversed(list(zip(geometry.shape, geometry.strides, strict=False))):
        if size > 1 and (geometry.pads or (size * stride).bit_count() > 1):
            raise Error(f"{type_} holds several tiles, which can only be accessed one at a time")
        columns += [stride << bit for bit in range(log2(size))]
    return Placement(bytes_of(type_), columns, geometry.pads, slice_bits(geometry))
