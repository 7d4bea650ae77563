"""Blackwell's tensor memory. It follows shared memory, and each allocation has columns of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from workbench.emulator.core import tensor_memory_start
from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine import chip_memory, engines
from workbench.emulator.machine.state import TENSOR_COLUMN_BYTES, Use
from workbench.errors import Error
from workbench.ir.graph import Op, Value
from workbench.ir.types import TOKEN
from workbench.layouts import TensorMemoryScales
from workbench.layouts.gf2 import combine, log2
from workbench.layouts.shared_access import AccessPlan
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering import context
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.target import bundle, bundle_type, unbundle
from workbench.passes.plans.registers import register_type
from workbench.targets.cpu.rules import mbarriers
from workbench.targets.cpu.rules.table import lowers
from workbench.targets.cpu.rules.views import (
    buffer_of,
    cells_behind,
    cells_of,
    in_tensor_memory,
    predicate,
    tile_of,
    view_type,
)

_SCALE_ROWS, _SCALE_COLUMNS = 128, 4


def _pointers(cx: Lowering, view: Value, layout: ThreadLayout, use: Use) -> Iterator[tuple[list[int], Reg]]:
    """The registers and the pointer of each access."""
    b, buffer = coroutine(cx.b), buffer_of(cx, view)
    for registers, address in buffer.addresses(layout, AccessPlan(buffer.adjacent(layout), layout.thread)):
        size = buffer.size * len(registers)
        yield (
            registers,
            b.twinned(b.ask(chip_memory.access_tensor_memory, b.thread, address, size, b.site, use)),
        )


def _store(cx: Lowering, view: Value, source: Value, condition: Reg | None) -> None:
    b, layout, values = cx.b, cx.layout(source), cx[source]
    with b.when(b.all_of(condition, cx.owns(layout))):
        for registers, pointer in _pointers(cx, view, layout, Use.WRITE):
            b.store(pointer, bundle(b, [values[register] for register in registers]), 1)


def no_tokens(cx: Lowering, results: Sequence[Value]) -> None:
    cx.bind(results, [[] for _ in results])


@lowers("ttng.tmem_alloc")
def allocate(cx: Lowering, op: Op) -> None:
    """The buffer gets the next free columns."""
    plan, type_ = coroutine(cx.b).plan, view_type(op.result)
    start = tensor_memory_start(cx.graph.root.attr("ttg.shared", 0)) + plan.tensor_memory
    plan.tensor_memory += math.prod(type_.shape[:-2]) * cells_of(type_).extent
    cx[op.result] = [cx.b.i32(start), cx.b.i32(0)]
    no_tokens(cx, op.results[1:])
    for source in op.operands:
        _store(cx, op.result, source, None)


@lowers("ttng.tmem_store")
def store(cx: Lowering, op: Op) -> None:
    """Each thread writes its registers to the rows and columns that the encoding gives."""
    _store(cx, op.operand("dst"), op.operand("src"), predicate(cx, op.operand("pred")))
    no_tokens(cx, op.results)


@lowers("ttng.tmem_load")
def load(cx: Lowering, op: Op) -> None:
    """Each thread reads its registers from the rows and columns that the encoding gives."""
    b, layout, type_ = cx.b, cx.layout(op.result), register_type(op.result.type)
    loaded: dict[int, Reg] = {}
    for registers, pointer in _pointers(cx, op.operand("src"), layout, Use.READ):
        values = unbundle(b, b.load(pointer, bundle_type(type_, len(registers)), 1), type_)
        loaded.update(zip(registers, values, strict=True))
    no_tokens(cx, [result for result in op.results if result.type is TOKEN])
    cx[op.result] = layout.with_copies(loaded)
    if "redOp" in op.attrs:
        cx[op.results[-1]] = _extremes_of_rows(cx, op, layout)


def _extremes_of_rows(cx: Lowering, op: Op, layout: ThreadLayout) -> list[Reg]:
    b, width, values = cx.b, layout.shape[-1], cx[op.result]
    if values[0].type != "f32" or any(basis % width for basis in layout.warp):
        raise op.error("can reduce only rows of f32 that lie within one warp")
    extreme = ("maximum" if "max" in op.attrs["redOp"] else "minimum") + ("" if op.attr("NaN") else "num")

    def better(one: Reg, other: Reg) -> Reg:
        return b.call(f"llvm.{extreme}.f32", [one, other], "f32", pure=True)

    rows: dict[int, Reg] = {}
    for element, value in zip(layout.elements, values, strict=True):
        value = b.call("llvm.fabs.f32", [value], "f32", pure=True) if op.attr("abs") else value
        rows[element // width] = better(rows[element // width], value) if element // width in rows else value
    for bit, basis in enumerate(layout.lane):
        if basis % width:
            rows = {row: better(value, *cx.shuffle([value], 1 << bit)) for row, value in rows.items()}
    return [rows[row] for row in cx.layout(op.results[-1]).elements]


@lowers("ttng.tmem_subslice")
def subslice(cx: Lowering, op: Op) -> None:
    """The address moves on to the slice's first row or column."""
    source, start = op.operands[0], op.attr("N")
    (base, slice_offset), type_, cells = cx[source], view_type(source), cells_behind(source)
    dim = op.attr("dim", 1) if "dim" in op.attrs and type_.rank == 2 else 1
    if type_.rank != 2 or start + view_type(op.result).shape[dim] > type_.shape[dim]:
        raise op.error("must take a slice that lies inside one matrix")
    cx[op.result] = [cx.b.add(base, combine(cells.bits[dim], start)), slice_offset]


@lowers("ttg.memdesc_index")
def index(cx: Lowering, op: Op) -> None:
    """The address moves on by whole buffers."""
    if not in_tensor_memory(op.result):
        return context.RULES[op.name](cx, op)
    (base, slice_offset), position = cx[op.operands[0]], cx.scalar(op.operands[1])
    cx[op.result] = [cx.b.add(base, cx.b.mul(position, cells_of(op.result.type).extent)), slice_offset]


def scale_steps(view: Value, rows: int) -> list[int]:
    """Steps through a view of scales that visit them as a row-major matrix with this many rows.

    In shared memory they come in blocks of 128 rows by 4, each stored as 32 rows of 4 x 4.
    """
    type_ = view_type(view)
    steps = [1 << bit for bit in range(log2(type_.size))]
    if type_.rank == 2 and type_.shape[0] == rows:
        return steps
    if rows % _SCALE_ROWS or type_.size < rows * _SCALE_COLUMNS:
        raise Error(f"{type_} does not hold whole blocks of scales for {rows} rows")
    blocks_end = len(steps) - log2(rows // _SCALE_ROWS)
    return [*steps[:2], *steps[9:blocks_end], *steps[4:9], *steps[2:4], *steps[blocks_end:]]


@lowers("ttng.tmem_copy")
def copy(cx: Lowering, op: Op) -> None:
    """The tensor core copies from shared memory, in order with its multiplications."""
    b, source, destination = coroutine(cx.b), op.operand("src"), op.operand("dst")
    origin, type_ = view_type(source), view_type(destination)
    is_scales = isinstance(type_.encoding, TensorMemoryScales)
    buffers = buffer_of(cx, source), buffer_of(cx, destination)
    if (origin.size, buffers[0].size) != (type_.size, buffers[1].size):
        raise op.error("copies between buffers of different sizes")
    with b.first_thread():
        dense = b.workspace(type_.size * buffers[0].size)
        steps = scale_steps(source, type_.shape[0]) if is_scales else None
        b.ask(engines.read_tile, *tile_of(cx, source, steps), dense)
        thread, tile, base, *rest = tile_of(cx, destination)
        # Each warp's 32 rows get a copy of the scales.
        for start in range(0, TENSOR_COLUMN_BYTES if is_scales else 1, TENSOR_COLUMN_BYTES // 4):
            b.ask(engines.write_tile, thread, tile, b.add(base, start), *rest, dense)
    if barrier := op.optional_operand("barrier"):
        mbarriers.commit(cx, barrier, None)
