"""Kernels made slow on purpose. `MENDED`, where there is one, makes the edit that the profiler advises."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def copy(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n), i < n)


@triton.jit
def copy_rows(x, out, stride, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + i)
    tl.store(out + row * BLOCK + i, values)


@triton.jit
def copy_ring(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i % n)
    tl.store(out + i, values)


@triton.jit
def copy_masked_index(x, out, BLOCK: tl.constexpr, MENDED: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    j = i & 0xFFFFFFF
    if MENDED:
        j = tl.max_contiguous(tl.multiple_of(j, 16), 16)
    values = tl.load(x + j)
    tl.store(out + i, values)


@triton.jit
def copy_pages(x, out, starts, BLOCK: tl.constexpr, MENDED: tl.constexpr):
    start = tl.load(starts + tl.program_id(0))
    if MENDED:
        start = tl.multiple_of(start, 16)
    i = start + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def column_sums(x, out, columns, ROWS: tl.constexpr, ACROSS: tl.constexpr):
    column = tl.program_id(0) * ACROSS + tl.arange(0, ACROSS)
    values = tl.load(x + tl.arange(0, ROWS)[:, None] * columns + column[None, :])
    tl.store(out + column, tl.sum(values, 0))


@triton.jit
def rows_to_columns(x, out, rows, COLUMNS: tl.constexpr, DOWN: tl.constexpr):
    row, column = tl.program_id(0) * DOWN + tl.arange(0, DOWN)[:, None], tl.arange(0, COLUMNS)[None, :]
    values = tl.load(x + row * COLUMNS + column)
    tl.store(out + column * rows + row, values)


@triton.jit
def first_field(x, out, BLOCK: tl.constexpr, FIELDS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i * FIELDS)
    tl.store(out + i, values)


@triton.jit
def repeat_four_times(x, out, BLOCK: tl.constexpr, MENDED: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    if MENDED:
        tl.store(out + 4 * i[:, None] + tl.arange(0, 4)[None, :], values[:, None])
    else:
        for field in tl.static_range(4):
            tl.store(out + 4 * i + field, values)


@triton.jit
def product(a, b, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, LOOP: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    left = a + rows * k + tl.arange(0, BK)[None, :]
    right = b + tl.arange(0, BK)[:, None] * n + columns
    total = tl.zeros([BM, BN], tl.float32)
    if LOOP == "while":
        step = 0
        while step < n // BK:
            total = tl.dot(tl.load(left + step * BK), tl.load(right + step * BK * n), total)
            step += 1
    elif LOOP == "if":
        for step in range(n // BK):
            if step * BK < k:
                total = tl.dot(tl.load(left + step * BK), tl.load(right + step * BK * n), total)
    else:
        for step in range(n // BK):
            lefts = tl.load(left + step * BK)
            rights = tl.load(right + step * BK * n)
            total = tl.dot(lefts, rights, total)
    tl.store(c + rows * n + columns, total.to(tl.float16))


@triton.jit
def centre_rows(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    tl.store(out + i, values - tl.max(values))


@triton.jit
def iterate(x, out, steps, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    for _ in range(steps):
        values = tl.sqrt(values * values * 0.5 + 1.0)
    tl.store(out + i, values)


@gluon.jit
def turn_tiles(x, out, SIDE: gl.constexpr, VEC: gl.constexpr, PER_PHASE: gl.constexpr, PHASES: gl.constexpr):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    by_columns: gl.constexpr = gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1])
    swizzle: gl.constexpr = gl.SwizzledSharedLayout(VEC, PER_PHASE, PHASES, [1, 0])
    start = gl.program_id(0) * SIDE * SIDE
    row = gl.arange(0, SIDE, gl.SliceLayout(1, by_rows))[:, None]
    column = gl.arange(0, SIDE, gl.SliceLayout(0, by_rows))[None, :]
    tile = gl.load(x + start + row * SIDE + column)
    buffer = gl.allocate_shared_memory(tile.dtype, [SIDE, SIDE], swizzle, tile)
    turned = buffer.load(by_columns)
    down = gl.arange(0, SIDE, gl.SliceLayout(1, by_columns))[:, None]
    across = gl.arange(0, SIDE, gl.SliceLayout(0, by_columns))[None, :]
    gl.store(out + start + across * SIDE + down, turned)


@gluon.jit
def iterate_in_two_layouts(x, out, steps, BLOCK: gl.constexpr, MENDED: gl.constexpr):
    wide: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    other: gl.constexpr = wide if MENDED else gl.BlockedLayout([1], [32], [4], [0])
    i = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, wide)
    values = gl.load(x + i)
    for _ in range(steps):
        squares = gl.convert_layout(values * values, other)
        values = gl.convert_layout(gl.sqrt(squares * 0.5 + 1.0), wide)
    gl.store(out + i, values)
