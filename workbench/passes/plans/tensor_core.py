"""How a product is cut into `tcgen05.mma` instructions, and what their instruction descriptors say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.hardware import Gpu
from workbench.hardware.tensor_memory import CELL_BYTES, LANES, WARP_LANES
from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.ir.types import MemDescType, element_of
from workbench.layouts.gf2 import log2
from workbench.passes.plans.registers import bytes_of
from workbench.passes.plans.tensor_memory import LANE_BYTES, QUARTER, cells_of, in_tensor_memory

SCALED = "ttng.tc_gen5_mma_scaled"
#: What one instruction takes of each line of a factor, along k.
DEPTH_BYTES = 32
_FEWEST_COLUMNS, MOST_COLUMNS = 8, 256
#: By a factor's type: the kind of instruction, and the type's code in its descriptor.
_PLAIN = {
    "f16": ("f16", 0),
    "bf16": ("f16", 1),
    "f32": ("tf32", 2),
    "f8E4M3FN": ("f8f6f4", 0),
    "f8E5M2": ("f8f6f4", 1),
    "ui8": ("i8", 0),
    "i8": ("i8", 1),
}
_TOTALS = {"f16": 0, "f32": 1, "i32": 2}
_TOTALS_OF = {"bf16": ("f32",), "f32": ("f32",), "ui8": ("i32",), "i8": ("i32",)}
_SCALED = {"e4m3": 0, "e5m2": 1, "e2m1": 5}
#: The code of e2m1 where both factors have two values to a byte.
_DENSE_FP4 = 1
#: A block of scales in shared memory is for this many lines, and has a cell for each.
BLOCK_LINES = 128


class Factor(NamedTuple):
    view: Value
    #: Its type in the instruction descriptor.
    code: int
    #: Of fp4: whether each value has room for a byte, and whether a byte's two are neighbours along k.
    is_padded: bool = False
    is_packed_along_k: bool = True

    @property
    def size(self) -> int:
        return bytes_of(self.view.type)


class Product(NamedTuple):
    """One instruction adds to `rows` by `columns` of the accumulator, from one of its `corners` on."""

    kind: str
    left: Factor
    right: Factor
    rows: int
    columns: int
    corners: list[tuple[int, int]]
    #: The instructions for each corner, and the values along k that each takes.
    steps: int
    depth: int
    #: The descriptor's bits for the type of the accumulator, or of the scales.
    types: int
    scales: Sequence[Value] = ()
    #: The values along k that share a scale, or 0.
    block: int = 0

    @property
    def blocks(self) -> int:
        """The scales that one instruction takes for each line."""
        return self.depth // self.block

    @property
    def can_transpose(self) -> bool:
        return not self.kind.startswith("mxf4")

    def descriptor(self, step: int, transposes_left: bool, transposes_right: bool) -> int:
        """The manual's instruction descriptor. Scales are named by their cell, and here by their byte."""
        byte = step * self.blocks % CELL_BYTES if self.block else 0
        fields = {
            4: byte,
            7: self.left.code,
            10: self.right.code,
            15: transposes_left,
            16: transposes_right,
            17: self.columns // 8,
            24: self.rows // 16,
            29: byte,
        }
        return self.types | sum(value << bit for bit, value in fields.items())

    def scales_at(self, row: int, column: int, step: int) -> list[tuple[Value, int]]:
        """Each view of scales, and how far into it the cells for one instruction lie."""
        return [
            (view, cells_of(view).address(line, step * self.blocks))
            for view, line in zip(self.scales, (row, column), strict=False)
        ]


def _matrix(op: Op, view: Value) -> MemDescType:
    if not isinstance(view.type, MemDescType) or view.type.rank != 2:
        raise op.error(f"multiplies matrices, and {view!r} is not one")
    return view.type


def _shape(op: Op, view: Value) -> tuple[int, ...]:
    return _matrix(op, view).shape


def _counts(steps: Sequence[int], first: int, count: int) -> bool:
    """Whether the first `count` elements lie `first` bytes apart."""
    return list(steps[: log2(count)]) == [first << bit for bit in range(log2(count))]


def plan_product(op: Op, gpu: Gpu) -> Product:
    total = op.operand("d")
    (height, width), cells = _shape(op, total), cells_of(total)
    if in_tensor_memory(op.operand("b").type):
        raise op.error("needs its right factor in shared memory")
    encoding = _matrix(op, total).encoding
    rows = getattr(encoding, "block_m", 0)
    columns = min(width, getattr(encoding, "block_n", 0), MOST_COLUMNS)
    lanes = [LANE_BYTES << bit for bit in range(log2(rows // 4))] + [QUARTER, 2 * QUARTER]
    if list(cells.rows[: len(lanes)]) != lanes or columns < _FEWEST_COLUMNS:
        raise op.error(
            f"needs an accumulator in blocks of 64 or 128 rows by at least {_FEWEST_COLUMNS} columns"
        )
    if not _counts(cells.columns, CELL_BYTES, columns):
        raise op.error("needs an accumulator that has one cell of tensor memory for each element")
    corners = [(row, column) for row in range(0, height, rows) for column in range(0, width, columns)]
    tiles = rows, columns, corners
    plan = _scaled(op, *tiles) if op.name == SCALED else _plain(op, gpu, *tiles)
    if not plan.steps:
        raise op.error(f"needs at least {plan.depth} values along k")
    if in_tensor_memory(plan.left.view.type):
        own, pitch = cells_of(plan.left.view), plan.left.size << plan.left.is_padded
        is_dense = _counts(own.columns, pitch, DEPTH_BYTES // pitch) and plan.left.is_packed_along_k
        if list(own.rows[: len(lanes)]) != lanes or not is_dense:
            raise op.error(
                f"needs a left factor in tensor memory to be packed along k, in blocks of {rows} rows"
            )
    return plan


def _plain(op: Op, gpu: Gpu, rows: int, columns: int, corners: list[tuple[int, int]]) -> Product:
    views = op.operands[:2]
    *names, total = (str(element_of(view.type)) for view in op.operands[:3])
    names = ["ui8" if name == "i8" and op.attr("is_unsigned") else name for name in names]
    (kind, left), (other, right) = (_PLAIN.get(name, ("", 0)) for name in names)
    is_mixed = kind != other or (kind == "f16" and left != right)
    is_missing = not kind or (kind == "i8" and not gpu.has_tcgen05_integers)
    if is_mixed or is_missing or total not in _TOTALS_OF.get(names[0], ("f16", "f32")):
        raise op.error(f"multiplies {names[0]} by {names[1]} into {total}, which tcgen05.mma on {gpu} cannot")
    factors, depth = (Factor(views[0], left), Factor(views[1], right)), DEPTH_BYTES // bytes_of(views[0].type)
    steps = _shape(op, views[0])[1] // depth
    return Product(kind, *factors, rows, columns, corners, steps, depth, _TOTALS[total] << 4)


def _scaled(op: Op, rows: int, columns: int, corners: list[tuple[int, int]]) -> Product:
    views, lines, scales = (
        op.operands[:2],
        _shape(op, op.operand("d")),
        [op.operand(f"{x}_scale") for x in "ab"],
    )
    formats = [str(enum_name(op, f"{x}_type")) for x in "ab"]
    if not _SCALED.keys() >= set(formats) or any(bytes_of(view.type) != 1 for view in (*views, *scales)):
        raise op.error(f"needs bytes of {', '.join(_SCALED)}, and has {' by '.join(formats)}")
    if rows != LANES or str(element_of(op.operand("d").type)) != "f32":
        raise op.error(f"needs an accumulator of f32 in blocks of {LANES} rows")
    padded = [bool(getattr(_matrix(op, view).encoding, "fp4_padded", False)) for view in views]
    is_dense = formats == ["e2m1", "e2m1"] and not any(padded)
    factors, depths = list[Factor](), set[int]()
    for view, format_, is_padded, wanted, turn in zip(views, formats, padded, lines, (1, -1), strict=True):
        (own, length), is_fp4 = _shape(op, view)[::turn], format_ == "e2m1"
        if is_padded != (is_fp4 and not is_dense):
            raise op.error("needs fp4Padded on a factor of fp4, and on no other, unless both are dense fp4")
        if own != wanted and not (is_padded and 2 * own == wanted):
            raise op.error(f"has {own} lines in {view!r}, and {wanted} in its accumulator")
        factors.append(Factor(view, _DENSE_FP4 if is_dense else _SCALED[format_], is_padded, own == wanted))
        depths.add(length << (is_fp4 and own == wanted))
    if len(depths) > 1:
        raise op.error("has factors whose lengths along k differ")
    length, depth = depths.pop(), DEPTH_BYTES << is_dense
    (is_e4m3, other) = (str(element_of(view.type)) == "f8E4M3FN" for view in scales)
    block = 16 if is_e4m3 or (is_dense and 16 * _shape(op, scales[0])[1] == length) else 32
    if is_e4m3 != other or (block == 16 and not is_dense):
        raise op.error("can take scales of e4m3 only for both factors, and only if those are dense fp4")
    kind = "mxf8f6f4" if not is_dense else "mxf4" if block == 32 else "mxf4nvf4"
    for view, wanted, tile in zip(scales, lines, (rows, columns), strict=True):
        _check_scales(op, view, wanted, tile, length // block)
    types = (not is_e4m3) << 23
    return Product(
        kind, factors[0], factors[1], rows, columns, corners, length // depth, depth, types, scales, block
    )


def _check_scales(op: Op, view: Value, lines: int, tile: int, count: int) -> None:
    """Line n of an instruction has its scales in lane n % 32 of column n / 32, which starts even."""
    (height, width), cells = _shape(op, view), cells_of(view)
    if not cells.is_replicated or height < lines or width < count:
        raise op.error(f"needs {lines}x{count} scales in {view!r}, in the layout for scales")
    is_even = tile == lines or tile > WARP_LANES
    if not is_even or not _counts(cells.rows[log2(WARP_LANES) :], CELL_BYTES, max(1, tile // WARP_LANES)):
        raise op.error(f"has scales in {view!r} that tcgen05.mma cannot take for {tile} lines at a time")


def copied_elements(op: Op) -> dict[int, int]:
    """Of a `ttng.tmem_copy`: by each step in tensor memory, the step through the source's elements.

    Scales in another shape than the destination's come in blocks of 128 lines by 4, as 32 rows of 4 x 4.
    """
    source, destination = (op.operand(name).type for name in ("src", "dst"))
    assert isinstance(source, MemDescType) and isinstance(destination, MemDescType)
    cells = cells_of(op.operand("dst"))
    if (source.size, bytes_of(source)) != (destination.size, cells.size) or destination.rank != 2:
        raise op.error("must copy to one matrix of its source's size")
    steps = [1 << bit for bit in range(log2(source.size))]
    if source.shape != destination.shape:
        height, width = destination.shape
        if not cells.is_replicated or height < BLOCK_LINES or width < CELL_BYTES:
            raise op.error(f"must copy between equal shapes, or else whole blocks of {BLOCK_LINES}x4 scales")
        along_k = len(steps) - log2(height // BLOCK_LINES)
        steps = [*steps[:2], *steps[9:along_k], *steps[4:9], *steps[2:4], *steps[along_k:]]
    return dict(zip(cells.steps, steps, strict=True))
