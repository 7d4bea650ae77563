"""Products of one tile in many forms, for Triton to compile."""

import triton
import triton.language as tl


@triton.jit
def tiles(pointer, BATCH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    offsets = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    if BATCH:
        return pointer + tl.arange(0, BATCH)[:, None, None] * (ROWS * COLUMNS) + offsets[None]
    else:
        return pointer + offsets


@triton.jit
def plain(a, b, c, BATCH: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    x, y = tl.load(tiles(a, BATCH, M, K)), tl.load(tiles(b, BATCH, K, N))
    tl.store(tiles(c, BATCH, M, N), tl.dot(x, y, out_dtype=c.dtype.element_ty))


@triton.jit
def scaled(
    a, b, c, a_scales, b_scales, A: tl.constexpr, B: tl.constexpr, SCALED: tl.constexpr,
    BATCH: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    x = tl.load(tiles(a, BATCH, M, K // 2 if A == "e2m1" else K))
    y = tl.load(tiles(b, BATCH, K // 2 if B == "e2m1" else K, N))
    x_scales = None if SCALED == "b" else tl.load(tiles(a_scales, BATCH, M, K // 32))
    y_scales = None if SCALED == "a" else tl.load(tiles(b_scales, BATCH, N, K // 32))
    tl.store(tiles(c, BATCH, M, N), tl.dot_scaled(x, x_scales, A, y, y_scales, B))
