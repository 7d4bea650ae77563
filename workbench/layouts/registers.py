"""The LinearLayout of each distributed encoding, which keeps a tensor in registers (`toLinearLayout`).

The input dimensions are `register`, `lane`, `warp` and `block`, which is the CTA's number in its cluster.
"""

from __future__ import annotations

from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.cga import Cga
from workbench.layouts.linear import LinearLayout, tensor_dims
from workbench.layouts.tiling import Tiling

REGISTER, LANE, WARP, BLOCK = INPUTS = ("register", "lane", "warp", "block")


def register_layout(encoding: e.Encoding, shape: e.Sizes) -> LinearLayout:
    """The bases of `encoding` for a tensor of `shape`.

    This encoding covers 128 elements. For 256, a second register basis repeats it:

    >>> blocked = e.Blocked(size_per_thread=(2,), threads_per_warp=(32,), warps_per_cta=(2,), order=(0,))
    >>> register_layout(blocked, (256,)).bases
    {'register': ((1,), (128,)), 'lane': ((2,), (4,), (8,), (16,), (32,)), 'warp': ((64,),), 'block': ()}

    For 64, the second warp replicates the first:

    >>> register_layout(blocked, (64,)).bases["warp"]
    ((0,),)
    """
    match encoding:
        case e.Blocked():
            return _blocked(encoding, shape)
        case e.Slice():
            return _slice(encoding, shape)
        case e.Linear():
            return _linear(encoding, shape)
        case e.NvidiaMma():
            return _mma(encoding, shape)
        case e.AmdMfma():
            return _mfma(encoding, shape)
        case e.AmdWmma():
            return _whole(_wmma(encoding, shape))
        case e.DotOperand(parent=e.Blocked() as parent):
            return _fma_operand(_Operand(encoding, shape, parent.cga), parent)
        case e.DotOperand(parent=e.NvidiaMma() as parent):
            return _mma_operand(_Operand(encoding, shape, parent.cga), parent)
        case e.DotOperand(parent=e.AmdMfma() as parent):
            return _mfma_operand(_Operand(encoding, shape, parent.cga, split_k=True), parent)
        case e.DotOperand(parent=e.AmdWmma() as parent):
            return _whole(_wmma_operand(_Operand(encoding, shape, parent.cga), parent))
    raise e.unknown_layout(encoding)


def _whole(layout: LinearLayout) -> LinearLayout:
    """A WMMA's bases are the user's own, so they may leave elements out."""
    layout.check_holds_all()
    return layout


def _tiling(shape: e.Sizes, cga: Cga) -> Tiling:
    return Tiling((REGISTER, LANE, WARP), shape, cga)


def _matrix_dims(shape: e.Sizes) -> tuple[int, int, list[int]]:
    """The row dimension, the column dimension, and the batch dimensions from last to first."""
    if len(shape) < 2:
        raise Error(f"a matrix layout needs at least 2 dimensions, not {len(shape)}")
    *batch, row, column = range(len(shape))
    return row, column, batch[::-1]


def _blocked(blocked: e.Blocked, shape: e.Sizes) -> LinearLayout:
    tile = _tiling(shape, blocked.cga)
    tile.spread(REGISTER, blocked.size_per_thread, blocked.order)
    tile.spread(LANE, blocked.threads_per_warp, blocked.order)
    tile.spread(WARP, blocked.warps_per_cta, blocked.order)
    tile.fill(REGISTER, blocked.order)
    return tile.finish()


def _slice(sliced: e.Slice, shape: e.Sizes) -> LinearLayout:
    # A dimension of size 1 has no bits, so the parent's masks serve unchanged.
    parent = register_layout(sliced.parent, (*shape[: sliced.dim], 1, *shape[sliced.dim :]))
    return LinearLayout(parent.masks, tensor_dims(shape)).without_copies()


def _linear(linear: e.Linear, shape: e.Sizes) -> LinearLayout:
    """The bases as written. A smaller shape cuts them down, and a larger one adds register bases."""
    written = LinearLayout.from_bases(
        {name: getattr(linear, name) for name in INPUTS}, e.reach(linear.all_bases)
    )
    written.check_holds_all()
    fitted = written.with_outputs(tensor_dims(shape))
    registers = [
        now
        for now, was in zip(fitted.masks[REGISTER], written.masks[REGISTER], strict=True)
        if now or not was
    ]
    for dim in written.order:
        steps = e.steps_along(dim, len(shape), shape[dim])
        registers += [fitted.pack(step) for step in steps if step[dim] >= written.shape[dim]]
    return LinearLayout(fitted.masks | {REGISTER: tuple(registers)}, fitted.outputs)


def _mma_fragment(tile: Tiling, inner: int, outer: int, width: int, inner_size: int, outer_size: int) -> None:
    """One warp's part of an MMA's matrix (`nvidiaMmaTile`).

    Four lanes share a row, with `width` consecutive elements each, so the 32 lanes cover 8 rows. More
    registers repeat that pattern, first along `outer` and then along `inner`.
    """
    tile.grow(REGISTER, inner, width)
    tile.grow(LANE, inner, 4)
    tile.grow(LANE, outer, 8)
    tile.grow(REGISTER, outer, outer_size // 8)
    tile.grow(REGISTER, inner, inner_size // (4 * width))


def _mma_instruction(mma: e.NvidiaMma) -> tuple[int, int]:
    """The rows and columns of one instruction's accumulator in one warp."""
    if mma.version_major not in (2, 3):
        raise Error(f"nvidia_mma has a layout in versions 2 and 3, not in version {mma.version_major}")
    e.check_powers("warpsPerCTA", mma.warps_per_cta)
    length = mma.rank if mma.version_major == 2 else 3
    if len(mma.instr_shape) != length:
        raise Error(f"instrShape {list(mma.instr_shape)} should have {length} numbers")
    rows, columns = mma.instr_shape[-2:] if mma.version_major == 2 else mma.instr_shape[:2]
    e.check_powers("instrShape", (rows, columns))
    if min(rows, columns) < 8:
        raise Error(f"an MMA's tile is at least 8x8, not {rows}x{columns}")
    return rows, columns


def _mma_warp_order(mma: e.NvidiaMma, shape: e.Sizes) -> list[int]:
    """The dimensions along which warps are numbered. For `wgmma`, they go down the rows first."""
    row, column, batch = _matrix_dims(shape)
    return [row, column, *batch] if mma.version_major == 3 else [column, row, *batch]


def _mma(mma: e.NvidiaMma, shape: e.Sizes) -> LinearLayout:
    row, column, batch = _matrix_dims(shape)
    rows, columns = _mma_instruction(mma)
    tile = _tiling(shape, mma.cga)
    _mma_fragment(tile, column, row, 2, columns, rows)
    tile.spread(WARP, mma.warps_per_cta, _mma_warp_order(mma, shape))
    tile.fill(REGISTER, [column, row, *batch])
    return tile.finish()


def _check_mfma(mfma: e.AmdMfma) -> None:
    e.check_powers("warpsPerCTA", mfma.warps_per_cta)
    if len(mfma.tiles_per_warp) != mfma.rank:
        raise Error("tilesPerWarp and warpsPerCTA differ in length")


def _mfma(mfma: e.AmdMfma, shape: e.Sizes) -> LinearLayout:
    _check_mfma(mfma)
    row, column, batch = _matrix_dims(shape)
    rows, columns = mfma.instr_shape[:2]
    down, across, width = (column, row, rows) if mfma.is_transposed else (row, column, columns)
    if rows == 64 and not mfma.is_transposed:
        raise Error("the accumulator of a 64x4 MFMA must be transposed")
    height = 1 if mfma.element_type == "f64" else 4
    tile = _tiling(shape, mfma.cga)
    tile.grow(REGISTER, down, height)
    tile.grow(LANE, across, width)
    tile.grow(LANE, down, 64 // width)
    tile.grow(REGISTER, down, max(1, rows * columns // (64 * height)))
    for dim in (column, row, *batch):
        tile.grow(REGISTER, dim, mfma.tiles_per_warp[dim])
        tile.grow(WARP, dim, mfma.warps_per_cta[dim])
        if dim == column:
            tile.grow_to(REGISTER, column, shape[column])
    tile.fill(REGISTER, [row, *batch])
    return tile.finish()


def _repeat_wmma_tile(tile: Tiling, wmma: e.AmdWmma, copied: int | None = None) -> None:
    """Repeat one instruction's tile over registers and warps, as the encoding's bases say."""
    size = list(tile.covered)
    for input, bases in ((REGISTER, wmma.register_bases), (WARP, wmma.warp_bases)):
        for basis in bases:
            moves = [(dim, count * size[dim]) for dim, count in enumerate(basis) if count and dim != copied]
            if moves or input == WARP:
                tile.masks[input].append(sum(tile.step(dim, distance) for dim, distance in moves))
            for dim, distance in moves:
                tile.covered[dim] = max(tile.covered[dim], 1 << distance.bit_length())


def _wmma(wmma: e.AmdWmma, shape: e.Sizes) -> LinearLayout:
    row, column, batch = _matrix_dims(shape)
    down, across = (column, row) if wmma.is_transposed else (row, column)
    tile = _tiling(shape, wmma.cga)
    tile.grow(LANE, across, 16)
    if wmma.version == 1:
        tile.grow(LANE, down, 2)
        tile.grow(REGISTER, down, 8)
    else:
        tile.grow(REGISTER, down, 8)
        tile.grow(LANE, down, 2)
        tile.grow_to(REGISTER, down, wmma.instr_shape[0])
    _repeat_wmma_tile(tile, wmma)
    tile.fill(REGISTER, [column, row, *batch])
    return tile.finish()


class _Operand:
    """An operand of a dot: its tiling, and which dimension is K and which is M (for A) or N (for B)."""

    def __init__(self, operand: e.DotOperand, shape: e.Sizes, cga: Cga, split_k: bool = False) -> None:
        row, column, self.batch = _matrix_dims(shape)
        self.index = operand.op_idx
        self.k, self.other = (row, column) if operand.op_idx else (column, row)
        self.k_width = operand.k_width
        e.check_powers("kWidth", [operand.k_width or 1])
        self.tile = _tiling(shape, cga if split_k else cga.unsplit(self.k))

    def finish(self) -> LinearLayout:
        self.tile.fill(REGISTER, [self.k, self.other, *self.batch])
        return self.tile.finish()


def _fma_operand(operand: _Operand, blocked: e.Blocked) -> LinearLayout:
    """Without matrix instructions, each thread holds all of K for its part of the result."""
    tile, sizes = operand.tile, list(blocked.size_per_thread)
    sizes[operand.k] = tile.shape[operand.k]
    tile.spread(REGISTER, sizes, blocked.order)
    tile.spread(LANE, blocked.threads_per_warp, blocked.order, copied=operand.k)
    tile.spread(WARP, blocked.warps_per_cta, blocked.order, copied=operand.k)
    tile.fill(REGISTER, blocked.order)
    return tile.finish()


def _mma_operand(operand: _Operand, mma: e.NvidiaMma) -> LinearLayout:
    rows, _ = _mma_instruction(mma)
    tile, width = operand.tile, operand.k_width
    depth = width * (4 if rows == 8 else 8)
    _mma_fragment(tile, operand.k, operand.other, width, depth, 8 if operand.index else rows)
    tile.spread(WARP, mma.warps_per_cta, _mma_warp_order(mma, tuple(tile.shape)), copied=operand.k)
    return operand.finish()


def _mfma_operand(operand: _Operand, mfma: e.AmdMfma) -> LinearLayout:
    _check_mfma(mfma)
    tile, width = operand.tile, mfma.instr_shape[operand.index]
    tile.grow(REGISTER, operand.k, operand.k_width)
    tile.grow(LANE, operand.other, width)
    tile.grow(LANE, operand.k, 64 // width)
    if width == 64:  # the wide side of a 64x4 instruction takes 16 steps along K at once
        tile.grow(REGISTER, operand.k, 16)
    tile.grow_to(REGISTER, operand.k, tile.shape[operand.k])
    tile.grow(REGISTER, operand.other, mfma.tiles_per_warp[operand.other])
    tile.spread(WARP, mfma.warps_per_cta, reversed(range(mfma.rank)), copied=operand.k)
    return operand.finish()


def _wmma_operand(operand: _Operand, wmma: e.AmdWmma) -> LinearLayout:
    tile = operand.tile
    tile.grow(REGISTER, operand.k, operand.k_width)
    tile.grow(LANE, operand.other, 16)
    if wmma.version == 1:  # both halves of the warp hold the same elements
        tile.copy(LANE, 2)
    else:
        tile.grow(LANE, operand.k, 2)
    tile.grow(REGISTER, operand.k, max(1, wmma.instr_shape[2] // (2 * operand.k_width)))
    tile.grow_to(REGISTER, operand.other, wmma.instr_shape[operand.index ^ wmma.is_transposed])
    _repeat_wmma_tile(tile, wmma, copied=operand.k)
    return operand.finish()
