"""Kernels that some release of Triton gets wrong, and some that only seem so."""

import triton
import triton.language as tl


@triton.jit
def window_sums(src, dst, rows, first, last, N: tl.constexpr):
    """An inner loop over range(6, 2) must not run."""
    lane = tl.arange(0, N)
    for r in tl.range(0, rows, flatten=True):
        total = tl.zeros([N], tl.float32)
        for j in range(first, last):
            total += tl.load(src + j * N + lane)
        tl.store(dst + r * N + lane, total)


@triton.jit
def running_totals(src, before, total, chunks, ROWS: tl.constexpr, COLS: tl.constexpr):
    """The totals so far are stored inside the loop."""
    row = tl.arange(0, ROWS)
    tile = row[:, None] * COLS + tl.arange(0, COLS)[None, :]
    so_far = tl.zeros([ROWS], tl.float32)
    for c in range(chunks):
        part = tl.sum(tl.load(src + c * ROWS * COLS + tile), 1)
        tl.store(before + c * ROWS + row, so_far)
        so_far += part
    tl.store(total + row, so_far)


@triton.jit
def outer_sum(a, b, dst, N: tl.constexpr):
    """A broadcast product summed over its last axis is no matrix product."""
    i = tl.arange(0, N)
    tile = i[:, None] * N + i[None, :]
    cube = tl.load(a + tile)[:, :, None] * tl.load(b + tile)[None, :, :]
    tl.store(dst + tile, tl.sum(cube, 2))


@triton.jit
def mark(slots, dst, enabled, steps):
    """A pipelined load gives an index that a branch uses."""
    for t in tl.range(0, steps, num_stages=2):
        slot = tl.load(slots + t + tl.arange(0, 1))
        if enabled != 0:
            tl.store(dst + slot, t + 100)


@triton.jit
def product_and_sums(a, b, dst, sums, steps, T: tl.constexpr):
    """A dot's operand is also summed."""
    i = tl.arange(0, T)
    tile = i[:, None] * T + i[None, :]
    acc = tl.zeros([T, T], tl.float32)
    seen = tl.zeros([T, T], tl.float32)
    for s in range(steps):
        right = tl.load(b + s * T * T + tile)
        acc = tl.dot(tl.load(a + s * T * T + tile), right, acc)
        seen += right.to(tl.float32)
    tl.store(dst + tile, acc)
    tl.store(sums + tile, seen)


@triton.jit
def scale_then_read_earlier(buf, dst, N: tl.constexpr):
    """One warp reads what another has stored, with no tl.debug_barrier between."""
    i = tl.arange(0, N)
    tl.store(buf + i, tl.load(buf + i) * 2)
    tl.store(dst + i, tl.load(buf + i // 2))


@triton.jit
def read_page(cache, table, dst, page_stride, N: tl.constexpr):
    """page * page_stride does not fit in 32 bits."""
    lane = tl.arange(0, N)
    page = tl.load(table + tl.program_id(0))
    tl.store(dst + tl.program_id(0) * N + lane, tl.load(cache + page * page_stride + lane))


@triton.jit
def square(a, dst):
    """By default a dot of f32 keeps 10 bits of each operand's fraction."""
    i = tl.arange(0, 32)
    tile = i[:, None] * 32 + i[None, :]
    x = tl.load(a + tile)
    tl.store(dst + tile, tl.dot(x, x))


@triton.jit
def twin_sums(dst, n):
    """Two carried values that end each iteration equal."""
    first, second = 0, 5
    for _ in tl.range(n, flatten=True):
        for j in range(n):
            first += j
        first += second
        second = first
    tl.store(dst, first)
