"""Buffers in shared memory, and views of them.

A view is two registers: the address of its buffer, and its slice offset. A slice starts at some element of
the buffer; layouts are linear, so that element's offset is XORed into every offset within the slice.
"""

from __future__ import annotations

from workbench.ir.graph import Op, Value
from workbench.layouts.gf2 import combine
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.views import geometry_of, index_step, placement_of, slice_bits


def buffer_of(cx: Lowering, view: Value) -> Buffer:
    placed, (base, slice_offset) = placement_of(view.type), cx[view]
    return Buffer(
        cx, base, placed.size, placed.columns, cx.b.and_(slice_offset, placed.slice_bits), placed.pads
    )


def unswizzled_start(cx: Lowering, view: Value, swizzle: int) -> Reg:
    """The address of a view for TMA or the tensor cores, which apply the swizzle themselves."""
    b, buffer = cx.b, buffer_of(cx, view)
    assert buffer.slice_offset is not None
    line = b.and_(b.lshr(buffer.slice_offset, 3), max(0, swizzle - 16))
    return b.add(buffer.base, b.xor(buffer.slice_offset, line))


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


@lowers("ttg.memdesc_subslice")
def subslice(cx: Lowering, op: Op) -> None:
    """The offset of the slice's first element is XORed into every offset within the slice."""
    b, geometry, (base, slice_offset) = cx.b, geometry_of(op.operands[0].type), cx[op.operands[0]]
    starts, leading = op.attr("offsets"), len(geometry.strides)
    # A view that a loop carries has a register for its offset, though its type may say that this is 0.
    slice_offset = b.and_(slice_offset, slice_bits(geometry))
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
