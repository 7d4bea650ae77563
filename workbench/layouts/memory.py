"""The LinearLayout of each encoding of shared memory or tensor memory (`toLinearLayout`).

It maps a place in memory to the element that is stored there. The input dimensions are `offset` for shared
memory, counted in elements, or `row` and `col` for tensor memory; and `block`, the CTA's number.
"""

from __future__ import annotations

from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.gf2 import combine, log2
from workbench.layouts.linear import LinearLayout
from workbench.layouts.tiling import Tiling

OFFSET, ROW, COLUMN = "offset", "row", "col"

_TMA_BOX = 256
"""The longest side of the box that one TMA instruction copies."""


def memory_layout(encoding: e.Encoding, shape: e.Sizes) -> LinearLayout:
    """The bases of `encoding` for a buffer of `shape`.

    A swizzle shows as a basis that moves along two dimensions. Here row r has its columns XORed with r, so
    the elements of a column lie in different banks:

    >>> swizzled = e.SwizzledShared(vec=1, per_phase=1, max_phase=4, order=(1, 0))
    >>> layout = memory_layout(swizzled, (4, 4))
    >>> layout.bases["offset"]
    ((0, 1), (0, 2), (1, 1), (2, 2))
    >>> [layout.apply(offset=offset) for offset in range(4, 8)]
    [(1, 1), (1, 0), (1, 3), (1, 2)]
    """
    match encoding:
        case e.SwizzledShared() | e.RotatingShared():
            return _swizzled(encoding, shape)
        case e.NvmmaShared():
            return _nvmma(encoding, shape)
        case e.PaddedShared(offset=None):
            return _swizzled(e.SwizzledShared(1, 1, 1, encoding.order, encoding.cga), shape)
        case e.PaddedShared() | e.SharedLinear():
            return _given(encoding, shape)
        case e.TensorMemory():
            return _tensor_memory(encoding, shape)
        case e.TensorMemoryScales():
            return _tensor_memory_scales(encoding, shape)
    raise e.unknown_layout(encoding)


def memory_rank(encoding: e.Encoding) -> int | None:
    """The number of dimensions that the encoding describes, or None if it serves any."""
    match encoding:
        case e.SwizzledShared() | e.RotatingShared() | e.PaddedShared():
            return len(encoding.order)
        case e.NvmmaShared():
            return encoding.rank
        case e.SharedLinear():
            return len((encoding.offset + encoding.block)[0])
        case e.TensorMemory() | e.TensorMemoryScales():
            return 2
    return None


def _swizzled(shared: e.SwizzledShared | e.RotatingShared, shape: e.Sizes) -> LinearLayout:
    e.check_powers("vec, perPhase and maxPhase", (shared.vec, shared.per_phase, shared.max_phase))
    tile = Tiling([OFFSET], shape, shared.cga)
    tile.fill(OFFSET, shared.order[:1])
    if len(shape) > 1:
        column, row = shared.order[:2]
        while (distance := tile.covered[row]) < tile.piece[row]:
            phase = distance // shared.per_phase
            if isinstance(shared, e.RotatingShared):
                phase ^= phase // shared.max_phase
            tile.grow(OFFSET, row, 2)
            tile.masks[OFFSET][-1] ^= tile.step(column, shared.vec * (phase % shared.max_phase))
    tile.fill(OFFSET, shared.order)
    return tile.finish()


def _nvmma(shared: e.NvmmaShared, shape: e.Sizes) -> LinearLayout:
    """The buffer is a series of boxes, each one TMA copy. A box's rows are as wide as the swizzle."""
    swizzle, bits = shared.swizzling_byte_width, shared.element_bit_width
    if swizzle not in (0, 32, 64, 128):
        raise Error(f"swizzlingByteWidth is {swizzle}; it must be 0, 32, 64 or 128")
    if bits not in (8, 16, 32, 64):
        raise Error(f"elementBitWidth is {bits}; it must be 8, 16, 32 or 64")
    tile = Tiling([OFFSET], shape, shared.cga)
    dims = list(range(len(shape)))
    box = [min(size, _TMA_BOX) for size in tile.piece]
    if swizzle:
        _swizzled_box(tile, shared, box)
        tile.fill(OFFSET, dims)
    else:
        tile.spread(OFFSET, box, dims if shared.transposed else dims[::-1])
        tile.fill(OFFSET, dims[::-1])
    return tile.finish()


def _swizzled_box(tile: Tiling, shared: e.NvmmaShared, box: list[int]) -> None:
    swizzle, rank = shared.swizzling_byte_width, len(box)
    inner = 0 if shared.transposed else rank - 1
    slots, vector = 8 * swizzle // shared.element_bit_width, 128 // shared.element_bit_width

    def column_of(slot: int) -> int:
        """Padded fp4 leaves the second half of every 16 bytes unused."""
        return slot // 16 * 8 + slot % 8 if shared.fp4_padded else slot

    box[inner] = column_of(slots)
    if tile.piece[inner] < box[inner]:
        raise Error(
            f"a {swizzle}-byte swizzle needs {box[inner]} elements along dimension {inner} "
            f"in each CTA, but there are {tile.piece[inner]}"
        )
    # Triton sees the box as a matrix. Transposed, that has as many rows as the last dimension has elements.
    tile.spread(OFFSET, box, [inner, *(dim for dim in reversed(range(rank)) if dim != inner)])
    steps = tile.masks[OFFSET]
    width = len(steps) - log2(box[-1]) if shared.transposed else log2(box[-1])
    columns, rows = steps[:width], steps[width:]
    if rank == 1 or len(rows) < 3:
        raise Error("a swizzled nvmma_shared buffer needs at least 8 rows in each CTA")
    for bit in range(3):
        phase = (1 << bit) * swizzle // 128
        rows[bit] ^= combine(columns, column_of(vector * phase))
    first_row = [combine(columns, column_of(1 << bit)) for bit in range(log2(slots))]
    tile.masks[OFFSET] = first_row + rows + columns[log2(box[inner]) :]


def _given(shared: e.PaddedShared | e.SharedLinear, shape: e.Sizes) -> LinearLayout:
    offset = shared.offset or ()
    written = e.reach((*offset, *shared.block, (0,) * len(shape)))
    if written != shape:
        raise Error(f"its bases describe the shape {'x'.join(map(str, written))}")
    layout = LinearLayout.from_bases({OFFSET: offset, "block": shared.block}, shape)
    layout.check_holds_all()
    return layout


def _tensor_memory(memory: e.TensorMemory, shape: e.Sizes) -> LinearLayout:
    """Tensor memory has 128 rows, a quarter of them for each of four warps."""
    if memory.block_m not in (64, 128):
        raise Error(f"blockM is {memory.block_m}; it must be 64 or 128")
    e.check_powers("blockN and colStride", (memory.block_n, memory.col_stride or 1))
    tile = Tiling([ROW, COLUMN], shape, memory.cga)
    if tile.piece[0] < memory.block_m:
        raise Error(f"each CTA needs at least blockM = {memory.block_m} rows, but has {tile.piece[0]}")
    tile.copy(COLUMN, (memory.col_stride or 1) * (2 if memory.fp4_padded else 1))
    tile.grow(ROW, 0, memory.block_m)
    tile.grow(COLUMN, 1, min(memory.block_n, tile.piece[1]))
    rows, columns = tile.masks[ROW], tile.masks[COLUMN]
    if memory.block_m == 64 and memory.two_ctas:  # the right half of a block lies below its left half
        rows.append(columns.pop() if columns else 0)
    elif memory.block_m == 64:  # each warp's 16 rows are followed by those of the next block
        tile.grow(ROW, 0 if tile.piece[0] > 64 else 1, 2)
        rows.insert(4, rows.pop())
    tile.fill(COLUMN, (0, 1))
    return tile.finish()


def _tensor_memory_scales(scales: e.TensorMemoryScales, shape: e.Sizes) -> LinearLayout:
    """Blocks of 32 rows by 4 scales, replicated in the rows of all four warps."""
    tile = Tiling([ROW, COLUMN], shape, scales.cga)
    tile.grow(ROW, 0, 32)
    tile.copy(ROW, 4)
    tile.grow(COLUMN, 1, 4)
    tile.grow(COLUMN, 0, 2)
    if scales.block_rep_order == "kThenMn":
        tile.grow_to(COLUMN, 0, min(128, tile.piece[0]))
        tile.fill(COLUMN, [1])
    tile.fill(COLUMN, (0, 1))
    return tile.finish()
