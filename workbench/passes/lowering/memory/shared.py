"""Buffers in shared memory, and views of them.

A view is two registers: the address of its buffer, and its slice offset. A slice starts at some element of
the buffer; layouts are linear, so that element's offset is XORed into every offset within the slice.
"""

from __future__ import annotations

import math
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op, Value
from workbench.ir.types import SHARED_MEMORY, MemDescType, Type
from workbench.layouts import PaddedShared, buffer_shape, linear_layout
from workbench.layouts.gf2 import combine, log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.plans.registers import bytes_of, register_type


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


def buffer_of(cx: Lowering, view: Value) -> Buffer:
    geometry, (base, slice_offset) = geometry_of(view.type), cx[view]
    leading = len(geometry.strides)
    columns, outside = list[int](), 0
    for size, bits in reversed(list(zip(geometry.shape[leading:], geometry.bits, strict=True))):
        columns += bits[: log2(size)]
        outside = reduce(or_, bits[log2(size) :], outside)
    for size, stride in reversed(list(zip(geometry.shape, geometry.strides, strict=False))):
        if size > 1 and (geometry.pads or (size * stride).bit_count() > 1):
            raise Error(f"{view.type} holds several tiles, which can only be accessed one at a time")
        columns += [stride << bit for bit in range(log2(size))]
    return Buffer(cx, base, bytes_of(view.type), columns, cx.b.and_(slice_offset, outside), geometry.pads)


@lowers("ttg.local_alloc")
def allocate(cx: Lowering, op: Op) -> None:
    """The buffer lies at the offset that the allocator chose."""
    cx[op.result] = [cx.allocation(op), cx.b.i32(0)]
    for source in op.operands:
        buffer_of(cx, op.result).store(cx.layout(source), cx[source])


@lowers("ttg.local_store")
def local_store(cx: Lowering, op: Op) -> None:
    source, view = op.operands
    buffer_of(cx, view).store(cx.layout(source), cx[source])


@lowers("ttg.local_load")
def local_load(cx: Lowering, op: Op) -> None:
    cx[op.result] = buffer_of(cx, op.operands[0]).load(cx.layout(op.result), register_type(op.result.type))


@lowers("ttg.memdesc_index")
def index(cx: Lowering, op: Op) -> None:
    """The address moves on by whole buffers."""
    (base, slice_offset), position = cx[op.operands[0]], cx.scalar(op.operands[1])
    cx[op.result] = [cx.b.add(base, cx.b.mul(position, index_step(op))), slice_offset]


def index_step(op: Op) -> int:
    """Bytes between a `memdesc_index`'s choices. In a view of one dimension, they are its elements."""
    is_row = len(geometry_of(op.operands[0].type).shape) == 1
    return bytes_of(op.result.type) if is_row else geometry_of(op.result.type).extent


@lowers("ttg.memdesc_subslice")
def subslice(cx: Lowering, op: Op) -> None:
    """The offset of the slice's first element is XORed into every offset within the slice."""
    b, geometry, (base, slice_offset) = cx.b, geometry_of(op.operands[0].type), cx[op.operands[0]]
    starts, leading = op.attr("offsets"), len(geometry.strides)
    for start, stride in zip(starts, geometry.strides, strict=False):
        base = b.add(base, start * stride)
    for start, size, bits in zip(
        starts[leading:], geometry_of(op.result.type).shape[leading:], geometry.bits, strict=True
    ):
        if start % size or start >> len(bits):
            raise op.error(f"starts at {start}, which is not a multiple of its size {size} inside the buffer")
        slice_offset = b.xor(slice_offset, combine(bits, start))
    cx[op.result] = [base, slice_offset]


@lowers("ttg.memdesc_trans", "ttg.memdesc_reshape")
def same_bytes(cx: Lowering, op: Op) -> None:
    """The same bytes under another type, whose encoding says how to find each element."""
    cx[op.result] = cx[op.operands[0]]


@lowers("ttg.memdesc_reinterpret")
def reinterpret(cx: Lowering, op: Op) -> None:
    """A new buffer that starts where the view's first element lies."""
    cx[op.result] = [cx.b.add(*cx[op.operands[0]]), cx.b.i32(0)]


def element_addresses(cx: Lowering, view: Value, indices: Value, axis: int) -> list[Reg]:
    """For each register of `indices`, the address of the element whose coordinate on `axis` it holds."""
    buffer, shape = buffer_of(cx, view), geometry_of(view.type).shape
    return [buffer.address_of(element) for element in cx.indexed_elements(indices, shape, axis)]


@lowers("ttg.local_gather")
def local_gather(cx: Lowering, op: Op) -> None:
    """Each register's index gives an address, from which one element is loaded."""
    addresses = element_addresses(cx, op.operand("src"), op.operand("indices"), op.attr("axis"))
    cx[op.result] = [cx.load_shared(address, register_type(op.result.type))[0] for address in addresses]


@lowers("ttg.local_scatter")
def local_scatter(cx: Lowering, op: Op) -> None:
    """Each register's index gives an address, to which one element is stored."""
    values = op.operand("values")
    addresses = element_addresses(cx, op.operand("dst"), op.operand("indices"), op.attr("axis"))
    for register in cx.layout(values).distinct:
        cx.store_shared(addresses[register], [cx[values][register]], cx.owns(cx.layout(values)))
