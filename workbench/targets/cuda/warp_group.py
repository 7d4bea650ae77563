"""Hopper's `wgmma`: four warps multiply a 64-row tile, reading operands from shared memory by descriptor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.errors import Error
from workbench.hardware.mma import FP8, PTX_TYPES, operand_type
from workbench.hardware.wgmma import DEPTH_BYTES, FEWEST_COLUMNS, MOST_COLUMNS, ROWS
from workbench.ir.graph import Op, Value
from workbench.ir.types import MemDescType, ShapedType, TensorType, bit_width, element_of
from workbench.layouts.gf2 import Span, all_sums, combine, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.passes.lowering.memory.shared import buffer_of, unswizzled_start
from workbench.passes.lowering.target import word_type
from workbench.passes.plans.views import swizzle_of, swizzled
from workbench.targets.cuda import turns
from workbench.targets.cuda.ptx import Statement, window_address
from workbench.targets.cuda.threads import warp_number

#: Only Hopper has `wgmma`; the fence is for every GPU.
RULES: dict[str, Rule] = {}
FENCES: dict[str, Rule] = {}
_CHUNK = 16
_SWIZZLE_CODES = {128: 1, 64: 2, 32: 3, _CHUNK: 0}


class Tile(NamedTuple):
    """How the hardware is to find one instruction's operand: the constant bits of its descriptor."""

    fields: int
    transposed: bool


class SharedOperand:
    """A matrix in shared memory, seen as `outer` (m or n) by `depth` (k): the byte offset of each bit."""

    def __init__(self, cx: Lowering, view: Value, *, depth_is_last: bool) -> None:
        assert isinstance(view.type, MemDescType)
        self.cx, self.view, self.buffer = cx, view, buffer_of(cx, view)
        self.swizzle = swizzle_of(view.type)
        plain = [swizzled(column, self.swizzle) for column in self.buffer.columns]
        split = log2(view.type.shape[-1])
        self.depth, self.outer = (
            (plain[:split], plain[split:]) if depth_is_last else (plain[split:], plain[:split])
        )

    def tile(self, extent: int, transposable: Sequence[int] = (2,)) -> Tile | None:
        """Match the manual's canonical layouts. Their rows are as long as the swizzle, and come in eights.

        Elements of the sizes in `transposable` may also have their rows along `outer`.
        """
        size, swizzle = self.buffer.size, self.swizzle
        outer, depth = self.outer[: log2(extent)], self.depth[: log2(DEPTH_BYTES // size)]
        for transposed in (False, True)[: 1 + (size in transposable)]:
            along, across = (outer, depth) if transposed else (depth, outer)
            row = log2(swizzle // size)
            strides = [_stride(along[row:]), _stride(across[3:])]
            if _steps_by(along[:row], size) and _steps_by(across[:3], swizzle) and min(strides) >= 0:
                leading, stride = strides[::-1] if transposed and swizzle == _CHUNK else strides
                return Tile(
                    leading // _CHUNK << 16 | stride // _CHUNK << 32 | _SWIZZLE_CODES[swizzle] << 62,
                    transposed,
                )
        return None

    def start(self, groups: Sequence[int]) -> Reg:
        """The descriptor's address field for this warp group, whose `outer` start has the bases `groups`."""
        b, address = self.cx.b, unswizzled_start(self.cx, self.view, self.swizzle)
        if any(groups):
            group = b.lshr(warp_number(self.cx), 2)
            address = b.add(address, b.linear([combine(self.outer, basis) for basis in groups], group))
        return b.resize(b.and_(b.lshr(window_address(b, address), 4), 0x3FFF), "i64")

    def descriptor(self, start: Reg, tile: Tile, outer: int, depth: int) -> Reg:
        return self.cx.b.add(
            start, tile.fields + (combine(self.outer, outer) + combine(self.depth, depth)) // _CHUNK
        )


def _steps_by(offsets: Sequence[int], first: int) -> bool:
    return all(offset == first << bit for bit, offset in enumerate(offsets))


def _stride(offsets: Sequence[int]) -> int:
    """The one stride that these bits count in, or -1 if there is none."""
    return 0 if not offsets else offsets[0] if _steps_by(offsets, offsets[0]) else -1


def _check_accumulator(layout: ThreadLayout) -> None:
    row = layout.shape[-1]
    expected = (2, 4, row, 2 * row, 4 * row, 16 * row, 32 * row)
    if len(layout.shape) != 2 or layout.thread[:7] != expected or not {1, 8 * row} <= set(layout.register):
        raise Error("its result is not laid out as wgmma's accumulator, in tiles of 64 rows")


def _register_operand(cx: Lowering, left: Value, row: int, depth: int) -> list[Reg]:
    """The four words of the left operand that a lane holds, as for `mma.sync`."""
    layout, run = cx.layout(left), 32 // bit_width(left.type)
    width = layout.shape[-1]
    steps = [*(1 << bit for bit in range(log2(run))), 8 * width, 4 * run]
    if layout.lane != (run, 2 * run, width, 2 * width, 4 * width) or not set(steps) <= set(layout.register):
        raise Error(f"its left operand must have kWidth = {run}")
    return cx.b.words([cx[left][layout.register_of[row * width ^ depth ^ step]] for step in all_sums(steps)])


@lowers("ttng.warp_group_dot", table=RULES)
def warp_group_dot(cx: Lowering, op: Op) -> None:
    b, (left, right, total), layout = cx.b, op.operands[:3], cx.layout(op.result)
    _check_accumulator(layout)
    assert isinstance(left.type, ShapedType)
    width, depth, step = layout.shape[1], left.type.shape[1], DEPTH_BYTES * 8 // bit_width(left.type)
    shared_right = SharedOperand(cx, right, depth_is_last=False)
    shared_left = SharedOperand(cx, left, depth_is_last=True) if isinstance(left.type, MemDescType) else None

    columns = FEWEST_COLUMNS
    while (
        columns < min(width, MOST_COLUMNS) and columns in layout.register and shared_right.tile(2 * columns)
    ):
        columns *= 2
    right_tile, left_tile = shared_right.tile(columns), shared_left and shared_left.tile(ROWS)
    if right_tile is None or (shared_left and left_tile is None) or depth < step:
        raise op.error("has an operand in a shared layout that wgmma cannot read")
    steps = [1, 8 * width, *(1 << bit for bit in range(3, log2(columns)))]
    covered = Span(steps)
    corners = all_sums([basis for basis in layout.register if covered.add(basis)])
    name = _instruction(op, columns, step)
    cx.explain(
        "wgmma",
        f"Each group of four warps has {len(corners)} tiles of {ROWS}x{columns}, "
        f"and each takes {depth // step} "
        "steps along k. The hardware reads shared memory itself, "
        f"undoing the {shared_right.swizzle}-byte swizzle.",
        f"{len(corners) * depth // step} x {name}",
    )
    right_start = shared_right.start([basis % width for basis in layout.warp[2:]])
    left_start = shared_left and shared_left.start([basis // width for basis in layout.warp[2:]])

    def factors(corner: int, k: int) -> tuple[Reg | list[Reg], Reg]:
        row, column = divmod(corner, width)
        second = shared_right.descriptor(right_start, right_tile, column, k)
        if shared_left and left_start and left_tile:
            return shared_left.descriptor(left_start, left_tile, row, k), second
        return _register_operand(cx, left, row, k), second

    flags = [] if "s32" in name else ["1", "1"]
    if bit_width(left.type) == 16:
        flags += [str(int(tile.transposed)) for tile in (left_tile, right_tile) if tile]
    use = op.optional_operand("useC")
    keep = cx.scalar(use) if use else b.const(1, "i1")
    products = {corner: [factors(corner, k) for k in range(0, depth, step)] for corner in corners}
    tiles = {corner: [layout.register_of[corner ^ each] for each in all_sums(steps)] for corner in corners}
    sums = {corner: [cx[total][register] for register in tiles[corner]] for corner in corners}

    turns.before(cx, op)
    limit = op.attr("maxNumImpreciseAcc", 0)
    if str(element_of(left.type)) in FP8 and cx[total][0].type == "f32" and limit <= depth:
        cx.explain(
            "precise-sum", "The tensor cores sum fp8 with few bits, so short sums are added up in f32."
        )
        sums = {
            corner: _sum_precisely(
                cx, name, flags, sums[corner], keep, products[corner], max(1, limit // step)
            )
            for corner in corners
        }
    else:
        b.asm("wgmma.fence.sync.aligned;", "")
        sums = {
            corner: _multiply(cx, name, flags, sums[corner], keep, products[corner]) for corner in corners
        }
        b.asm("wgmma.commit_group.sync.aligned;", "")
        if not op.attr("isAsync"):
            sums = dict(zip(corners, _wait(cx, list(sums.values()), 0), strict=True))
    turns.after(cx, op)
    cx[op.result] = layout.with_copies(
        {
            register: value
            for corner in corners
            for register, value in zip(tiles[corner], sums[corner], strict=True)
        }
    )


def _instruction(op: Op, columns: int, depth: int) -> str:
    left, right, total = (str(element_of(value.type)) for value in op.operands[:3])
    if not {left, right, total} <= PTX_TYPES.keys() - {"f64"}:
        raise op.error(f"multiplies {left} by {right}, which wgmma cannot")
    types = f"{PTX_TYPES[total]}.{operand_type(left)}.{operand_type(right)}"
    return f"wgmma.mma_async.sync.aligned.m{ROWS}n{columns}k{depth}.{types}"


Products = Sequence[tuple[Reg | list[Reg], Reg]]


def _multiply(
    cx: Lowering, name: str, flags: list[str], sums: list[Reg], keep: Reg, products: Products
) -> list[Reg]:
    """All steps along k are one statement, so that the accumulator passes through LLVM once."""
    b, ptx = cx.b, Statement(cx.b)
    words = b.words(sums, word_type(sums[0].type, len(sums)))
    if keep.const == 0 or all(word.const == 0 for word in words):
        accumulator, scale = ptx.results([word.type for word in words]), "0"
    else:
        accumulator, scale = ptx.updated(words), "1" if keep.const else ptx.input(keep)
    lines = []
    for left, right in products:
        first = ptx.inputs(left) if isinstance(left, list) else ptx.input(left)
        lines.append(f"{name} {', '.join([accumulator, first, ptx.input(right), scale, *flags])};")
        scale = "1"
    return b.words(ptx.emit("\n\t".join(lines)), sums[0].type)


def _sum_precisely(
    cx: Lowering, name: str, flags: list[str], sums: list[Reg], keep: Reg, products: Products, run: int
) -> list[Reg]:
    b = cx.b
    sums = [b.select(keep, value, b.const(0, "f32")) for value in sums]
    for start in range(0, len(products), run):
        b.asm("wgmma.fence.sync.aligned;", "")
        part = _multiply(cx, name, flags, sums, b.const(0, "i1"), products[start : start + run])
        b.asm("wgmma.commit_group.sync.aligned;", "")
        sums = [b.binary("fadd", *pair) for pair in zip(sums, _wait(cx, [part], 0)[0], strict=True)]
    return sums


def _wait(cx: Lowering, tensors: Sequence[list[Reg]], pending: int) -> list[list[Reg]]:
    """The wait hands the registers on, so that no use of them can be moved before it."""
    b, ptx = cx.b, Statement(cx.b)
    packed = [b.words(values, word_type(values[0].type, len(values))) for values in tensors]
    ptx.updated([word for words in packed for word in words])
    after = iter(ptx.emit(f"wgmma.wait_group.sync.aligned {pending};"))
    return [
        b.words([next(after) for _ in words], values[0].type)
        for words, values in zip(packed, tensors, strict=True)
    ]


@lowers("ttng.warp_group_dot_wait", table=RULES)
def warp_group_wait(cx: Lowering, op: Op) -> None:
    """The warps wait until no more than `pendings` groups of multiplications are in flight."""
    tensors = [value for value in op.operands if isinstance(value.type, TensorType)]
    waited = dict(zip(tensors, _wait(cx, [cx[value] for value in tensors], op.attr("pendings")), strict=True))
    turns.after(cx, op)
    cx.bind(op.results, [waited.get(value, cx[value]) for value in op.operands])
    # Were an operand needed later, LLVM would copy its registers before the wait, while they are in flight.
    for value, registers in waited.items():
        if value.block is op.block and len(value.users) > 1:
            cx[value] = registers


@lowers("ttng.fence_async_shared", table=FENCES)
def proxy_fence(cx: Lowering, op: Op) -> None:
    """What threads stored to shared memory becomes visible to the tensor cores."""
    if cx.target.gpu.has_async_proxy:
        cx.b.asm("fence.proxy.async.shared::cta;", "")
