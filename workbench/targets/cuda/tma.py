"""Copies by the tensor memory accelerator: one instruction moves a box between a tensor and shared memory.

A load reports its bytes to an mbarrier. Stores join a group, for which the thread that started them waits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.hardware.tensor_maps import ELEMENTS
from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import MemDescType, TensorDescType, TensorType, bit_width
from workbench.layouts.gf2 import log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.lowering.memory.shared import unswizzled_start
from workbench.passes.plans.tensor_maps import (
    PADDED_FP4,
    ROWS_AT_ONCE,
    always_only_reads,
    boxes,
    counts_half_bytes,
    tensor_map_shape,
)
from workbench.signature import TensorMapShape
from workbench.targets.cuda.mbarriers import address_of
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.tensor_maps import check_element
from workbench.targets.cuda.threads import elected, leader, predicate, warp_number

RULES: dict[str, Rule] = {}
GATHER: dict[str, Rule] = {}
SCATTER: dict[str, Rule] = {}
_WORDS = "u32 s32 u64 s64"
#: The types that `cp.reduce.async.bulk.tensor` takes for each operation.
_REDUCTIONS = {
    "add": "u32 s32 u64 f16 bf16 f32",
    **dict.fromkeys(("min", "max"), f"{_WORDS} f16 bf16"),
    **dict.fromkeys(("inc", "dec"), "u32"),
    **dict.fromkeys(("and", "or", "xor"), _WORDS),
}


class Transfer(NamedTuple):
    """One instruction: who issues it, its shared address, and its coordinates, innermost first."""

    mask: Reg | None
    shared: Reg
    coordinates: Sequence[Reg]


def _map_of(cx: Lowering, op: Op, view: Value) -> tuple[TensorMapShape, TensorType, MemDescType]:
    descriptor = op.operand("desc").type
    shape = tensor_map_shape(descriptor)
    assert isinstance(descriptor, TensorDescType) and isinstance(view.type, MemDescType)
    if bit_width(view.type) != bit_width(descriptor.block):
        raise op.error(f"needs a buffer with the elements of its descriptor's block, {descriptor.block}")
    check_element(cx, op, shape.element_type)
    return shape, descriptor.block, view.type


def _column(cx: Lowering, op: Op, shape: TensorMapShape, given: Value) -> Reg:
    """The hardware counts fp4 in values."""
    in_bytes = shape.element_type == PADDED_FP4 and not counts_half_bytes(op)
    return cx.b.shl(cx.scalar(given), int(in_bytes))


def _explain(cx: Lowering, shape: TensorMapShape, count: int, who: str) -> None:
    swizzle = f"a {shape.swizzle}-byte" if shape.swizzle else "no"
    why = f"The tensor map has boxes of {'x'.join(map(str, shape.box))} and {swizzle} swizzle. {who}"
    cx.explain("tma", why, f"{count} {'copy' if count == 1 else 'copies'}", accesses=count)


def _block(cx: Lowering, op: Op, view: Value) -> Iterator[Transfer]:
    b, starts = cx.b, op.operand_group("coord")
    shape, block, buffer = _map_of(cx, op, view)
    if (len(starts), buffer.size) != (block.rank, block.size):
        raise op.error(f"needs a buffer of the descriptor's block, {block}, and a start on each axis")
    parts = boxes(shape, block.shape, buffer)
    _explain(cx, shape, len(parts), "One thread starts a copy for each box of the block.")
    origin = [*map(cx.scalar, starts[:-1]), _column(cx, op, shape, starts[-1])]
    start, mask = unswizzled_start(cx, view, shape.swizzle), leader(cx)
    for corner, offset in parts:
        coordinates = [b.add(*pair) for pair in zip(origin, corner, strict=True)]
        yield Transfer(mask, b.add(start, offset), coordinates[::-1])


def _rows(cx: Lowering, op: Op, view: Value) -> Iterator[Transfer]:
    b, numbers = cx.b, op.operand("x_offsets")
    (shape, block, buffer), layout = _map_of(cx, op, view), cx.layout(numbers)
    if block.shape[:-1] != (1,) or buffer.shape != (math.prod(layout.shape), block.shape[-1]):
        raise op.error("must move a row as wide as the descriptor's block for each row number")
    if layout.run(0) < ROWS_AT_ONCE or any(layout.lane):
        raise op.error(
            f"needs its row numbers in runs of {ROWS_AT_ONCE}, and the same in all lanes of a warp"
        )
    offsets = dict(boxes(shape, buffer.shape, buffer, ROWS_AT_ONCE))
    columns = [column for row, column in offsets if row == 0]
    runs = layout.vectors([1, 2])
    who = f"Each warp starts one for each {ROWS_AT_ONCE} rows whose numbers it holds."
    _explain(cx, shape, len(runs) * len(columns), who)

    warp, first = warp_number(cx), _column(cx, op, shape, op.operand("y_offset"))
    is_owner = b.compare("eq", b.and_(warp, layout.copy_bits >> log2(cx.warp_size)), 0)
    start, mask = unswizzled_start(cx, view, shape.swizzle), b.and_(elected(b), is_owner)
    of_warp = b.linear([offsets[row, 0] for row in layout.warp], warp)
    for registers in runs:
        rows = [b.resize(cx[numbers][register], "i32", is_signed=True) for register in registers]
        for column in columns:
            offset = b.xor(of_warp, offsets[layout.elements[registers[0]], column])
            yield Transfer(mask, b.add(start, offset), [b.add(first, column), *rows])


def _in_tensor(cx: Lowering, op: Op, ptx: Statement, coordinates: Sequence[Reg]) -> str:
    return f"[{ptx.input(cx.scalar(op.operand('desc')))}, {ptx.inputs(coordinates)}]"


def _load(cx: Lowering, op: Op, mode: str, transfers: Iterator[Transfer]) -> None:
    name = f"cp.async.bulk.tensor.{mode}.shared::cta.global.mbarrier::complete_tx::bytes"
    mbarrier = address_of(cx, op.operand("barrier"))
    for mask, shared, coordinates in transfers:
        ptx = Statement(cx.b)
        operands = (
            ptx.shared_address(shared),
            _in_tensor(cx, op, ptx, coordinates),
            ptx.shared_address(mbarrier),
        )
        ptx.emit(f"{ptx.guard(cx.b.all_of(mask, predicate(cx, op)))}{name} {', '.join(operands)};")


def _store(cx: Lowering, op: Op, name: str, transfers: Iterator[Transfer]) -> None:
    for mask, shared, coordinates in transfers:
        ptx = Statement(cx.b)
        operands = _in_tensor(cx, op, ptx, coordinates), ptx.shared_address(shared)
        ptx.emit(f"{ptx.guard(mask)}{name}.bulk_group {', '.join(operands)};")
    # Every thread closes a group, so that a wait counts the same ones in each.
    cx.b.asm("cp.async.bulk.commit_group;", "")


def _dimensions(op: Op) -> str:
    return f"{len(op.operand_group('coord'))}d"


@lowers("ttng.async_tma_copy_global_to_local", table=RULES)
def load_block(cx: Lowering, op: Op) -> None:
    if op.operand_group("offsets"):
        raise op.error("is in im2col mode, which cannot be lowered")
    _load(cx, op, _dimensions(op), _block(cx, op, op.operand("result")))


@lowers("ttng.async_tma_gather", table=GATHER)
def gather_rows(cx: Lowering, op: Op) -> None:
    _load(cx, op, "2d.tile::gather4", _rows(cx, op, op.operand("result")))


@lowers("ttng.async_tma_copy_local_to_global", table=RULES)
def store_block(cx: Lowering, op: Op) -> None:
    name = f"cp.async.bulk.tensor.{_dimensions(op)}.global.shared::cta"
    _store(cx, op, name, _block(cx, op, op.operand("src")))


@lowers("ttng.async_tma_scatter", table=SCATTER)
def scatter_rows(cx: Lowering, op: Op) -> None:
    name = "cp.async.bulk.tensor.2d.tile::scatter4.global.shared::cta"
    _store(cx, op, name, _rows(cx, op, op.operand("src")))


@lowers("ttng.async_tma_reduce", table=RULES)
def reduce_block(cx: Lowering, op: Op) -> None:
    kind = str(enum_name(op, "kind"))
    element = ELEMENTS[tensor_map_shape(op.operand("desc").type).element_type].name
    if element not in _REDUCTIONS[kind].split():
        raise op.error(f"cannot {kind} values of {element}: TMA does so for {_REDUCTIONS[kind]}")
    name = f"cp.reduce.async.bulk.tensor.{_dimensions(op)}.global.shared::cta.{kind}"
    _store(cx, op, name, _block(cx, op, op.operand("src")))


@lowers("ttng.async_tma_store_wait", table=RULES)
def wait_for_stores(cx: Lowering, op: Op) -> None:
    pending, only_reads = op.attr("pendings"), op.attr("read_only") or always_only_reads(op)
    done = "read shared memory" if only_reads else "reached global memory"
    cx.explain("wait", f"All but the newest {pending} stores must have {done}.", f"{pending} groups")
    cx.b.asm(f"cp.async.bulk.wait_group{'.read' if only_reads else ''} {pending};", "")
