"""Blackwell's tensor core. One thread has it multiply or copy into tensor memory, and report when done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from workbench.hardware.tensor_memory import CELL_BYTES, LANE, LANES, WARP_LANES
from workbench.ir.graph import Op, Value
from workbench.ir.types import MemDescType
from workbench.layouts.gf2 import all_sums, combine, log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.plans.tensor_core import DEPTH_BYTES, Factor, Product, copied_elements, plan_product
from workbench.passes.plans.tensor_memory import LANE_BYTES, cells_of, in_tensor_memory
from workbench.targets.cuda import mbarriers
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.tensor_memory import AFTER_SYNC, address_of, bind_tokens
from workbench.targets.cuda.threads import elected, predicate, warp_number
from workbench.targets.cuda.warp_group import SharedOperand, Tile

RULES: dict[str, Rule] = {}
#: It tells a matrix descriptor from one for `wgmma`, which is otherwise the same.
_VERSION = 1 << 46
#: From this PTX on, a block of scales is named by its size. Only that spelling serves the later GPUs.
_PTX_WITH_BLOCK_SIZES = 88
#: Padded fp4 has 16 values in 8 bytes, and then 8 bytes of nothing.
_PACKED_BYTES = 8
_CHUNK = 16


@contextmanager
def _issuing(cx: Lowering, condition: Reg | None) -> Iterator[Reg]:
    """Gives the mask of the first warp's leader. A commit covers only what the same thread has issued."""
    b = cx.b
    with b.when(b.all_of(condition, b.compare("eq", warp_number(cx), 0))):
        b.asm(AFTER_SYNC, "")
        yield elected(b)


def _commit(cx: Lowering, mbarrier: Value, mask: Reg | None) -> None:
    ptx = Statement(cx.b)
    guard, address = ptx.guard(mask), ptx.shared_address(mbarriers.address_of(cx, mbarrier))
    ptx.emit(f"{guard}tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 {address};")


def _refuse_pairs(op: Op) -> None:
    if op.attr("two_ctas"):
        raise op.error("needs two CTAs, and only one can be lowered")


@lowers("ttng.tc_gen5_commit", table=RULES)
def commit(cx: Lowering, op: Op) -> None:
    """The tensor core arrives once the multiplications and copies issued so far are done."""
    _refuse_pairs(op)
    with _issuing(cx, predicate(cx, op)) as leader:
        _commit(cx, op.operand("barrier"), leader)


class _Described:
    """An operand in shared memory, and the constant part of its matrix descriptors."""

    def __init__(self, operand: SharedOperand, tile: Tile) -> None:
        self.operand, self.tile = operand, tile._replace(fields=tile.fields | _VERSION)
        self.is_transposed = tile.transposed

    def named(self, ptx: Statement, line: int, depth: int) -> str:
        return ptx.input(self.operand.descriptor(self.operand.start([]), self.tile, line, depth))


class _InTensorMemory:
    """A left factor that lies as the accumulator does, with 32 bytes along k in 8 columns."""

    is_transposed = False

    def __init__(self, cx: Lowering, factor: Factor) -> None:
        self.cx, self.factor, self.cells = cx, factor, cells_of(factor.view)

    def named(self, ptx: Statement, line: int, depth: int) -> str:
        offset = self.cells.address(line, depth >> self.factor.is_padded)
        return ptx.address(self.cx.b.add(address_of(self.cx, self.factor.view), offset))


def _described(cx: Lowering, plan: Product, factor: Factor, lines: int) -> _Described:
    operand = SharedOperand(cx, factor.view, depth_is_last=factor is plan.left)
    if factor.is_padded:
        # With the padding as one more bit, the values lie as bytes would.
        steps = operand.depth if factor.is_packed_along_k else operand.outer
        steps.insert(log2(_PACKED_BYTES), _PACKED_BYTES)
    tile = operand.tile(lines, transposable=(1, 2) if plan.can_transpose else ())
    if tile is None:
        raise cx.op.error(f"has {factor.view!r} in a shared layout that tcgen05.mma cannot read")
    return _Described(operand, tile)


@lowers("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled", table=RULES)
def multiply(cx: Lowering, op: Op) -> None:
    _refuse_pairs(op)
    b, plan, total = cx.b, plan_product(op, cx.target.gpu), op.operand("d")
    left: _Described | _InTensorMemory
    if in_tensor_memory(plan.left.view.type):
        left = _InTensorMemory(cx, plan.left)
        _check_lanes(cx, plan, left)
    else:
        left = _described(cx, plan, plan.left, plan.rows)
    right, cells, name = _described(cx, plan, plan.right, plan.columns), cells_of(total), _name(cx, plan)
    cx.explain(
        "tcgen05-mma",
        f"The accumulator has {len(plan.corners)} tiles of {plan.rows}x{plan.columns}, and each takes "
        f"{plan.steps} steps of {DEPTH_BYTES} bytes along k. One thread issues them all.",
        f"{len(plan.corners) * plan.steps} x {name}",
    )
    with _issuing(cx, predicate(cx, op)) as leader:
        for (row, column), step in product(plan.corners, range(plan.steps)):
            ptx, depth = Statement(b), step * DEPTH_BYTES // plan.left.size
            scales = plan.scales_at(row, column, step)
            operands = [
                ptx.address(b.add(address_of(cx, total), cells.address(row, column))),
                left.named(ptx, row, depth),
                right.named(ptx, column, depth),
                ptx.input(b.i32(plan.descriptor(step, left.is_transposed, right.is_transposed))),
                *(ptx.address(b.add(address_of(cx, view), offset)) for view, offset in scales),
                ptx.input(b.const(1, "i1") if step else cx.scalar(op.operand("useD"))),
            ]
            ptx.emit(f"{ptx.guard(leader)}{name} {', '.join(operands)};")
        for mbarrier, wanted in zip(*map(op.operand_group, ("barriers", "barrier_preds")), strict=True):
            _commit(cx, mbarrier, b.all_of(leader, cx.scalar(wanted)))
    bind_tokens(cx, op)


def _name(cx: Lowering, plan: Product) -> str:
    name = f"tcgen05.mma.cta_group::1.kind::{plan.kind}"
    if not plan.block:
        return name
    is_sized = cx.target.gpu.ptx_version >= _PTX_WITH_BLOCK_SIZES
    return f"{name}.block_scale." + (f"block{plan.block}" if is_sized else f"scale_vec::{plan.blocks}X")


def _check_lanes(cx: Lowering, plan: Product, left: _InTensorMemory) -> None:
    """64 rows take half of each warp's lanes, and the factor's must be the accumulator's half."""
    total = cx.op.operand("d")
    firsts = [cx.b.split(address_of(cx, view))[1] for view in (plan.left.view, total)]
    for (row, column), step in product(plan.corners, range(plan.steps)):
        depth = step * DEPTH_BYTES // plan.left.size >> plan.left.is_padded
        offsets = left.cells.address(row, depth), cells_of(total).address(row, column)
        if len({(first + offset) // LANE for first, offset in zip(firsts, offsets, strict=True)}) > 1:
            raise cx.op.error("has a left factor in other lanes of tensor memory than its accumulator")


@lowers("ttng.tmem_copy", table=RULES)
def copy(cx: Lowering, op: Op) -> None:
    source, destination = op.operand("src"), op.operand("dst")
    assert isinstance(source.type, MemDescType)
    cells, operand = cells_of(destination), SharedOperand(cx, source, depth_is_last=True)
    # From here on the source is seen as tensor memory is: as lanes, and bytes along them.
    offsets = {step: combine(operand.depth + operand.outer, at) for step, at in copied_elements(op).items()}
    lanes = WARP_LANES if cells.is_replicated else LANES
    down = [LANE_BYTES << bit for bit in range(log2(lanes))]
    for width in (_CHUNK,) if cells.is_replicated else (DEPTH_BYTES, _CHUNK):
        along = [cells.size << bit for bit in range(log2(width // cells.size))]
        if offsets.keys() >= {*down, *along}:
            operand.outer, operand.depth = _lookup(offsets, down), _lookup(offsets, along)
            if tile := operand.tile(lanes, transposable=()):
                break
    else:
        raise op.error(f"needs whole blocks of {lanes} lanes by {_CHUNK} bytes, laid out as tcgen05.cp reads")
    rest = sorted(offsets.keys() - {*down, *along})
    operand.outer = _lookup(offsets, rest)
    shape = f"{lanes}x{8 * width}b{'.warpx4' * cells.is_replicated}"
    why = "The tensor core reads shared memory by descriptor, in order with its multiplications."
    cx.explain("tcgen05-cp", why, f"{1 << len(rest)} x {shape}")
    with _issuing(cx, None) as leader:
        for number, offset in enumerate(all_sums(rest)):
            ptx = Statement(cx.b)
            into = ptx.address(cx.b.add(address_of(cx, destination), offset // CELL_BYTES))
            descriptor = _Described(operand, tile).named(ptx, number, 0)
            ptx.emit(f"{ptx.guard(leader)}tcgen05.cp.cta_group::1.{shape} {into}, {descriptor};")
        for mbarrier in op.operand_group("barrier"):
            _commit(cx, mbarrier, leader)


def _lookup(offsets: dict[int, int], steps: Sequence[int]) -> list[int]:
    return [offsets[step] for step in steps]
