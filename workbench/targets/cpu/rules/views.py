"""Views of shared or tensor memory, as buffers for threads and as tiles for the machine's engines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine.state import TENSOR_COLUMN_BYTES
from workbench.emulator.plan import append
from workbench.errors import Error
from workbench.ir.graph import Value
from workbench.ir.types import TENSOR_MEMORY, MemDescType, Type
from workbench.layouts import buffer_shape, linear_layout
from workbench.layouts.gf2 import Span, all_sums, log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.memory import shared
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.plans.registers import bytes_of

_CELL_BYTES = 4


class Cells(NamedTuple):
    """Of a matrix in tensor memory: the offset of each bit of a row and of a column, and its span."""

    bits: tuple[tuple[int, ...], ...]
    extent: int


def view_type(view: Value) -> MemDescType:
    if not isinstance(view.type, MemDescType):
        raise Error(f"{view!r} is not a view of memory")
    return view.type


def in_tensor_memory(view: Value) -> bool:
    return view_type(view).space == TENSOR_MEMORY


@lru_cache(maxsize=256)
def cells_of(type_: Type) -> Cells:
    assert isinstance(type_, MemDescType) and type_.encoding is not None
    stored = linear_layout(type_.encoding, buffer_shape(type_.encoding, type_.alloc_shape))
    size = _CELL_BYTES if getattr(type_.encoding, "unpacked", False) else bytes_of(type_)
    if size > _CELL_BYTES:
        raise Error(f"tensor memory cannot hold {type_.element}")

    def offset(row: int, column: int, *_: int) -> int:
        cell, within = divmod(column * size, _CELL_BYTES)
        return cell * TENSOR_COLUMN_BYTES + row * _CELL_BYTES + within

    bits = tuple(tuple(offset(*basis) for basis in bases) for bases in stored.pseudo_invert().bases.values())
    return Cells(bits, max(TENSOR_COLUMN_BYTES, offset(0, stored.inputs["col"]) & -TENSOR_COLUMN_BYTES))


def cells_behind(view: Value) -> Cells:
    """A slice's own type need not say how far apart its blocks of rows lie, but that of its source does."""
    while view.defining_op and view.defining_op.name == "ttng.tmem_subslice":
        view = view.defining_op.operands[0]
    return cells_of(view.type)


def buffer_of(cx: Lowering, view: Value) -> Buffer:
    if not in_tensor_memory(view):
        return shared.buffer_of(cx, view)
    (rows, columns), (height, width) = cells_behind(view).bits, view_type(view).shape[-2:]
    return Buffer(cx, cx[view][0], bytes_of(view.type), [*columns[: log2(width)], *rows[: log2(height)]])


def tile_of(
    cx: Lowering, view: Value, steps: Sequence[int] | None = None, start: Reg | None = None
) -> list[Reg]:
    """The first arguments of an engine: thread, tile, base, slice offset and site.

    The tile's elements are the view's, or else the sums of `steps`, with the offset `start` XORed in.
    """
    b, buffer = coroutine(cx.b), buffer_of(cx, view)
    if buffer.pads:
        raise Error("only threads can access a padded buffer")
    columns = buffer.columns if steps is None else [buffer.offset(step) for step in steps]
    span, run = Span(columns), buffer.size
    while span.solve(run) is not None:
        run *= 2
    offsets = np.array(all_sums(columns), np.int32)
    runs = np.unique(offsets & -run)
    b.plan.tables += offsets, runs
    fields = len(offsets), buffer.size, offsets.ctypes.data, len(runs), run, runs.ctypes.data
    tile = append(b.plan.constants, np.array([*fields, in_tensor_memory(view)], np.int64))
    slice_offset = b.xor(buffer.slice_offset or b.i32(0), start or 0)
    return [
        b.thread,
        b.get_item("constants", tile),
        buffer.base,
        slice_offset,
        b.word(b.plan.site(cx.op, view)),
    ]


def predicate(cx: Lowering, value: Value | None) -> Reg | None:
    return cx.scalar(value) if value else None
