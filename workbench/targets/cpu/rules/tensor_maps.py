"""Tensor maps, and the copies that the tensor memory accelerator makes by them."""

from __future__ import annotations

import math

from workbench.emulator.coroutine import Coroutine, coroutine
from workbench.emulator.machine import engines
from workbench.emulator.machine.state import Engine, Machine, Wait
from workbench.emulator.native import WORD, size_of
from workbench.emulator.plan import round_up
from workbench.ir.graph import Op, Value
from workbench.ir.types import TensorDescType
from workbench.layouts.gf2 import log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.memory.descriptors import (
    Descriptor,
    block_coordinates,
    check_rows,
    reduce_into,
    shared_out,
)
from workbench.passes.lowering.target import Hints
from workbench.passes.plans.registers import bytes_of, register_type
from workbench.targets.cpu.rules.mbarriers import address_of
from workbench.targets.cpu.rules.table import lowers
from workbench.targets.cpu.rules.views import buffer_of, predicate, tile_of, view_type

#: In place of a descriptor's padding: its address is that of a tensor map.
_IN_MEMORY = 2
#: The `elem_type` of a map whose width counts values of half a byte.
_PADDED_FP4 = 14
_ROW_NUMBER_BYTES = 4


@lowers("ttg.global_scratch_alloc")
def global_scratch(cx: Lowering, op: Op) -> None:
    """Each running program has some global memory of its own."""
    b = coroutine(cx.b)
    start = round_up(b.plan.global_scratch, max(1, op.attr("alignment")))
    b.plan.global_scratch = start + op.attr("nbytes")
    cx[op.result] = [b.add(b.get(Machine, "global_scratch"), start)]


@lowers("ttng.tensormap_create")
def create_map(cx: Lowering, op: Op) -> None:
    """One thread writes the tensor's address, shape, strides and padding to global memory, a word each."""
    b = coroutine(cx.b)
    shape, strides = (reversed(op.operand_group(name)) for name in ("global_dim", "global_stride"))
    fields = [*map(cx.scalar, [op.operand("global_address"), *shape, *strides]), b.i32(op.attr("fill_mode"))]
    if op.attr("elem_type") == _PADDED_FP4:
        columns = len(op.operand_group("global_dim"))
        fields[columns] = b.lshr(fields[columns], 1)
    b.wait(Wait.BARRIER)
    with b.first_thread():
        for at, field in enumerate(fields):
            address = b.add(cx.scalar(op.operand("desc_ptr")), WORD * at)
            cx.target.store_global(b, address, [b.as_word(field)], None, Hints())
    b.wait(Wait.BARRIER)


@lowers("ttng.reinterpret_tensor_descriptor")
def point_at_map(cx: Lowering, op: Op) -> None:
    """The descriptor only points at the map, which is read each time that it is used."""
    assert isinstance(op.result.type, TensorDescType)
    b, rank = cx.b, op.result.type.block.rank
    unknown = [b.i32(0)] * rank + [b.const(0, "i64")] * rank
    cx[op.result] = [cx.scalar(op.operands[0]), *unknown, b.i32(_IN_MEMORY)]


def opened(b: Coroutine, descriptor: Descriptor) -> Descriptor:
    block, rank = descriptor.block, descriptor.block.rank

    def read() -> list[Reg]:
        zero = [b.const(0, "i64")]
        address, *words, padding = (
            b.cx.target.load_global(b, b.add(descriptor.address, WORD * at), zero, None, Hints())[0]
            for at in range(2 * rank + 1)
        )
        strides = [b.lshr(stride, log2(bytes_of(block))) for stride in words[rank:]]
        shape = [b.resize(size, "i32") for size in words[:rank]]
        return [address, *shape, *strides, b.const(1, "i64"), b.resize(padding, "i32")]

    def keep() -> list[Reg]:
        return [descriptor.address, *descriptor.shape, *descriptor.strides, descriptor.flags]

    in_memory = b.any_bits(descriptor.flags, _IN_MEMORY)
    if in_memory.const == 0:
        return descriptor
    address, *geometry, padding = read() if in_memory.const else b.choose(in_memory, read, keep)
    return Descriptor(block, address, geometry[:rank], geometry[rank:], padding)


def _descriptor(cx: Lowering, op: Op) -> Descriptor:
    return opened(coroutine(cx.b), Descriptor.of(op.operand("desc"), cx[op.operand("desc")]))


def _counts_half_bytes(op: Op, view: Value) -> bool:
    """Up to release 3.6, a copy of padded fp4 has its column in values, and after that in bytes."""
    if not getattr(view_type(view).encoding, "fp4_padded", False):
        return False
    answers = {release in ("3.4", "3.5", "3.6") for release in op.graph.syntax.candidates}
    if len(answers) > 1:
        raise op.error(
            "copies padded fp4, whose columns 3.6 and 3.7 count differently: load it with release="
        )
    return answers.pop()


def _box(cx: Lowering, op: Op, view: Value, rows: int | None) -> Reg:
    """A pointer to an `engines.Box`, followed by its axes."""
    b, descriptor = coroutine(cx.b), _descriptor(cx, op)
    block, size = descriptor.block.shape, bytes_of(descriptor.block)
    if rows is None:
        starts, listed = list(map(cx.scalar, op.operand_group("coord"))), b.word(0)
    else:
        block = view_type(view).shape
        check_rows(op, descriptor, block)
        starts, listed = (
            [b.i32(0), cx.scalar(op.operand("y_offset"))],
            b.cast("ptrtoint", b.notes(rows), "i64"),
        )
    if len(starts) != len(block) or (math.prod(block), size) != (view_type(view).size, bytes_of(view.type)):
        raise op.error(
            f"needs a buffer of the descriptor's block, {descriptor.block}, and a start on each axis"
        )
    if _counts_half_bytes(op, view):
        starts[-1] = b.ashr(starts[-1], 1)
    b.plan.row = max(b.plan.row, block[-1] * size)
    axes = b.add(b.cast("ptrtoint", b.workspace(0), "i64"), size_of(engines.Box))
    fields = [
        descriptor.address,
        descriptor.padding(cx),
        descriptor.rounds(cx),
        b.word(len(block)),
        listed,
        axes,
    ]
    for extent, stride, start, moved in zip(descriptor.shape, descriptor.strides, starts, block, strict=True):
        fields += [b.word(extent), b.mul(stride, size), b.word(start), b.word(moved)]
    return b.in_workspace(fields)


def _listed_rows(cx: Lowering, op: Op) -> int | None:
    """For a gather or a scatter: where in the machine's notes all threads have put their row numbers."""
    if op.name not in ("ttng.async_tma_gather", "ttng.async_tma_scatter"):
        return None
    b, rows = coroutine(cx.b), op.operand("x_offsets")
    layout = cx.layout(rows)
    notes = b.reserve_notes(_ROW_NUMBER_BYTES * layout.shape[0])
    b.wait(Wait.BARRIER)
    for index, row in zip(cx.indices(layout), cx[rows], strict=True):
        place = b.notes(b.add(b.mul(index, _ROW_NUMBER_BYTES), notes))
        b.store(place, b.resize(row, "i32", is_signed=True), _ROW_NUMBER_BYTES)
    b.wait(Wait.BARRIER)
    return notes


@lowers("ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather")
def load_block(cx: Lowering, op: Op) -> None:
    """One thread starts the copy. It lands only when a warp waits for the mbarrier's phase."""
    b, view, rows = coroutine(cx.b), op.operand("result"), _listed_rows(cx, op)
    if rows is None and op.operand_group("offsets"):
        raise op.error("is in im2col mode, which the CPU does not have")
    with b.first_thread(predicate(cx, op.operand("pred"))):
        box = _box(cx, op, view, rows)
        b.ask(engines.load_box, *tile_of(cx, view), box, address_of(cx, op.operand("barrier")))


@lowers("ttng.async_tma_copy_local_to_global", "ttng.async_tma_scatter")
def store_block(cx: Lowering, op: Op) -> None:
    """One thread starts the copy, which counts as reading its buffer until a wait covers it."""
    b, view, rows = coroutine(cx.b), op.operand("src"), _listed_rows(cx, op)
    with b.first_thread():
        box = _box(cx, op, view, rows)
        b.ask(engines.store_box, *tile_of(cx, view), box)
        b.ask(engines.close_group, b.thread, Engine.STORE_UNIT)


@lowers("ttng.async_tma_reduce")
def reduce_block(cx: Lowering, op: Op) -> None:
    """The threads share the buffer out, and combine each element into global memory by an atomic."""
    b, view = coroutine(cx.b), op.operand("src")
    descriptor, layout = _descriptor(cx, op), shared_out(cx, view_type(view).shape)
    values = buffer_of(cx, view).load(layout, register_type(view.type))
    coordinates = block_coordinates(cx, descriptor, layout, op.operand_group("coord"))
    reduce_into(cx, op, descriptor, layout, coordinates, values)
    with b.first_thread():
        b.ask(engines.hold_for_store, *tile_of(cx, view))
        b.ask(engines.close_group, b.thread, Engine.STORE_UNIT)


@lowers("ttng.async_tma_store_wait")
def wait_for_stores(cx: Lowering, op: Op) -> None:
    """All but the newest `pendings` stores have finished reading shared memory."""
    b = coroutine(cx.b)
    with b.first_thread():
        b.ask(engines.wait_for_engine, b.thread, Engine.STORE_UNIT, op.attr("pendings"))
