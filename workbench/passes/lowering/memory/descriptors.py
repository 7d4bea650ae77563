"""Tensor descriptors, as masked accesses: outside the tensor, loads give padding and stores do nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import F32, ScalarType, TensorDescType, TensorType
from workbench.layouts.gf2 import log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.number_types import float_bits
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.atomics import operation_on
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.lowering.memory.global_memory import hints_of
from workbench.passes.lowering.target import Hints, Ordering
from workbench.passes.plans.exchanges import ROW_NUMBER_BYTES, row_number_scratch
from workbench.passes.plans.registers import bytes_of, register_type
from workbench.signature import PADS_WITH_NAN, ROUNDS_TO_TF32


class Descriptor(NamedTuple):
    """Its registers are the address, the shape, the strides in elements, and its flags."""

    block: TensorType
    address: Reg
    shape: Sequence[Reg]
    strides: Sequence[Reg]
    flags: Reg

    @classmethod
    def of(cls, value: Value, registers: Sequence[Reg]) -> Descriptor:
        assert isinstance(value.type, TensorDescType)
        address, *geometry, flags = registers
        rank = value.type.block.rank
        return cls(value.type.block, address, geometry[:rank], geometry[rank:], flags)

    def padding(self, cx: Lowering) -> Reg:
        element, type_ = self.block.element, register_type(self.block)
        nan = (
            float_bits(math.nan, element.text) if isinstance(element, ScalarType) and element.is_float else 0
        )
        is_nan = cx.b.any_bits(self.flags, PADS_WITH_NAN)
        return cx.b.select(is_nan, cx.b.const(nan, type_), cx.b.const(0, type_))

    def rounds(self, cx: Lowering) -> Reg:
        """Whether what it loads is rounded to tf32."""
        return cx.b.any_bits(self.flags, ROUNDS_TO_TF32 * (self.block.element is F32))

    def locate(self, cx: Lowering, coordinates: Sequence[Reg]) -> tuple[Reg, Reg | None]:
        """An element's address, and whether it is inside the tensor."""
        b, address = cx.b, self.address
        for coordinate, stride in zip(coordinates, self.strides, strict=True):
            step = b.mul(stride, bytes_of(self.block))
            address = b.add(address, b.mul(b.resize(coordinate, "i64", is_signed=True), step))
        return address, b.all_of(
            *(b.compare("ult", *pair) for pair in zip(coordinates, self.shape, strict=True))
        )


@lowers("tt.make_tensor_descriptor")
def make_descriptor(cx: Lowering, op: Op) -> None:
    """The descriptor is just its address, shape and strides, kept in registers."""
    cx[op.result] = [*map(cx.scalar, op.operands), cx.b.i32(enum_name(op, "padding") == "nan")]


def shared_out(cx: Lowering, shape: Sequence[int]) -> ThreadLayout:
    """Consecutive elements in consecutive threads."""
    lanes, threads = log2(cx.warp_size), log2(cx.warp_size * cx.num_warps)
    bases = [1 << bit for bit in range(log2(math.prod(shape)))]
    bases += [0] * (threads - len(bases))
    return ThreadLayout(shape, bases[threads:], bases[:lanes], bases[lanes:threads])


def block_coordinates(
    cx: Lowering, descriptor: Descriptor, layout: ThreadLayout, starts: Sequence[Value]
) -> list[tuple[Reg, ...]]:
    """Each register's place in the tensor. The value may lack the block's dimensions of size 1."""
    if (len(starts), math.prod(layout.shape)) != (descriptor.block.rank, descriptor.block.size):
        raise cx.op.error(f"must move one block, {descriptor.block}, and have an index for each of its axes")
    as_block = ThreadLayout(descriptor.block.shape, layout.register, layout.lane, layout.warp)
    along = (
        [cx.b.add(cx.scalar(start), within) for within in cx.coordinates(as_block, dim)]
        for dim, start in enumerate(starts)
    )
    return list(zip(*along, strict=True))


def check_rows(op: Op, descriptor: Descriptor, shape: Sequence[int]) -> None:
    """Of a gather or a scatter, which moves a matrix of this shape."""
    rows = op.operand("x_offsets").type
    assert isinstance(rows, TensorType)
    if descriptor.block.rank != 2 or tuple(shape) != (*rows.shape, descriptor.block.shape[-1]):
        raise op.error("must move a row as wide as the descriptor's block for each row number")


def _row_coordinates(cx: Lowering, op: Op, layout: ThreadLayout) -> list[tuple[Reg, ...]]:
    """The same for a gather or a scatter, whose row numbers come in a layout of their own."""
    b, rows = cx.b, op.operand("x_offsets")
    cx.require_scratch(op, row_number_scratch(op))
    cx.explain("share-rows", "The threads pass the row numbers to each other through shared memory.")
    buffer = Buffer.row_major(cx, cx.allocation(op), ROW_NUMBER_BYTES, layout.shape[0])
    buffer.store(cx.layout(rows), [b.resize(row, "i32", is_signed=True) for row in cx[rows]])
    cx.target.barrier(b)
    places = cx.coordinates(layout, 0)
    numbers = {place: cx.load_shared(buffer.address_of(place), "i32")[0] for place in dict.fromkeys(places)}
    first = cx.scalar(op.operand("y_offset"))
    return [
        (numbers[place], b.add(first, column))
        for place, column in zip(places, cx.coordinates(layout, 1), strict=True)
    ]


def _prepare(cx: Lowering, op: Op, moved: Value) -> tuple[Descriptor, ThreadLayout, list[tuple[Reg, ...]]]:
    source, layout = op.operand("desc"), cx.layout(moved)
    descriptor = Descriptor.of(source, cx[source])
    if op.name in ("tt.descriptor_gather", "tt.descriptor_scatter"):
        check_rows(op, descriptor, layout.shape)
        return descriptor, layout, _row_coordinates(cx, op, layout)
    return descriptor, layout, block_coordinates(cx, descriptor, layout, op.operand_group("indices"))


@lowers("tt.descriptor_load", "tt.descriptor_gather")
def descriptor_load(cx: Lowering, op: Op) -> None:
    """Each element is loaded if it lies inside the tensor's shape, and is the padding if not."""
    descriptor, layout, coordinates = _prepare(cx, op, op.result)
    padding, loaded = cx.to_memory([descriptor.padding(cx)]), dict[int, Reg]()
    hints = hints_of(op) if op.name == "tt.descriptor_load" else Hints()
    for register in layout.distinct:
        address, inside = descriptor.locate(cx, coordinates[register])
        values = cx.target.load_global(cx.b, address, padding, inside, hints)
        (loaded[register],) = cx.from_memory(values, register_type(op.result.type))
    if (rounds := descriptor.rounds(cx)).const != 0:
        loaded = {at: cx.b.select(rounds, _to_tf32(cx.b, value), value) for at, value in loaded.items()}
    cx[op.result] = layout.with_copies(loaded)


def _to_tf32(b: Builder, value: Reg) -> Reg:
    """The nearest with ten bits of fraction, ties to even. Infinities and NaNs stay as they are."""
    bits = b.bitcast(value, "i32")
    nearest = b.and_(b.add(b.add(bits, 0xFFF), b.and_(b.lshr(bits, 13), 1)), -0x2000)
    return b.select(b.compare("eq", b.and_(bits, 0x7F800000), 0x7F800000), value, b.bitcast(nearest, "f32"))


@lowers("tt.descriptor_store", "tt.descriptor_scatter")
def descriptor_store(cx: Lowering, op: Op) -> None:
    """Each element is stored if it lies inside the tensor's shape."""
    descriptor, layout, coordinates = _prepare(cx, op, op.operand("src"))
    values = cx.to_memory(cx[op.operand("src")])
    for register in layout.distinct:
        address, inside = descriptor.locate(cx, coordinates[register])
        cx.target.store_global(
            cx.b, address, [values[register]], cx.b.all_of(inside, cx.owns(layout)), Hints()
        )


@lowers("tt.descriptor_reduce")
def descriptor_reduce(cx: Lowering, op: Op) -> None:
    """Each element inside the tensor's shape is combined into memory by an atomic."""
    reduce_into(cx, op, *_prepare(cx, op, op.operand("src")), cx[op.operand("src")])


def reduce_into(
    cx: Lowering,
    op: Op,
    descriptor: Descriptor,
    layout: ThreadLayout,
    coordinates: Sequence[Sequence[Reg]],
    values: Sequence[Reg],
) -> None:
    b, element, name = cx.b, descriptor.block.element, str(enum_name(op, "kind"))
    if isinstance(element, ScalarType) and element.is_float:
        if name not in ("add", "min", "max"):
            raise op.error(f"cannot {name} values of {element}")
        name = name.replace("add", "fadd")
    elif name in ("min", "max") and element.text.startswith("ui"):
        name = f"u{name}"
    kind, type_ = operation_on(op, name, element)
    for register in layout.distinct:
        address, inside = descriptor.locate(cx, coordinates[register])
        with b.when(b.all_of(inside, cx.owns(layout))):
            cx.target.atomic(b, kind, address, b.bitcast(values[register], type_), Ordering())
