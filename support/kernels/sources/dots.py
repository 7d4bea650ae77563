"""Kernels built on `tl.dot`. Matrices are row-major: `a` is m x k, `b` is k x n and `c` is m x n."""

import triton
import triton.language as tl


@triton.jit
def _product_tile(
    a, b, c, m, n, k, top, left, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr
):
    row = top + tl.arange(0, BM)[:, None]
    column = left + tl.arange(0, BN)[None, :]
    depth = tl.arange(0, BK)
    a_tile = a + row * k + depth[None, :]
    b_tile = b + depth[:, None] * n + column
    total = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for done in range(0, k, BK):
        x = tl.load(a_tile, mask=(row < m) & (depth[None, :] < k - done), other=0.0)
        y = tl.load(b_tile, mask=(depth[:, None] < k - done) & (column < n), other=0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION, out_dtype=total.dtype)
        a_tile += BK
        b_tile += BK * n
    tl.store(c + row * n + column, total.to(c.dtype.element_ty), mask=(row < m) & (column < n))


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr):
    _product_tile(a, b, c, m, n, k, tl.program_id(0) * BM, tl.program_id(1) * BN, BM, BN, BK, PRECISION)


@triton.jit
def matmul_grouped(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr
):
    """Neighbouring programs take a band of GROUP tile rows, column by column, to share the cache."""
    per_band = GROUP * tl.cdiv(n, BN)
    first_row = tl.program_id(0) // per_band * GROUP
    height = tl.minimum(tl.cdiv(m, BM) - first_row, GROUP)
    place = tl.program_id(0) % per_band
    _product_tile(a, b, c, m, n, k, (first_row + place % height) * BM, place // height * BN, BM, BN, BK, None)


@triton.jit
def matmul_persistent(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, BM) * across, tl.num_programs(0), flatten=True):
        _product_tile(a, b, c, m, n, k, tile // across * BM, tile % across * BN, BM, BN, BK, None)


@triton.jit
def matmul_host_descriptor(
    a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALIZE: tl.constexpr
):
    top = tl.program_id(0) * BM
    left = tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=SPECIALIZE):
        total = tl.dot(a.load([top, step * BK]), b.load([step * BK, left]), total)
    c.store([top, left], total.to(tl.float16))


@triton.jit
def matmul_descriptor(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALIZE: tl.constexpr
):
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    b_tiles = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    matmul_host_descriptor(a_tiles, b_tiles, c_tiles, k, BM, BN, BK, SPECIALIZE)


@triton.jit
def scaled_dot(a, a_scales, b, b_scales, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each run of 32 values along k shares one power of two. The sizes are whole tiles."""
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    column = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        run = start // 32 + tl.arange(0, BK // 32)[None, :]
        x = tl.load(a + row[:, None] * k + depth[None, :])
        y = tl.load(b + depth[:, None] * n + column[None, :])
        x_scale = tl.load(a_scales + row[:, None] * (k // 32) + run)
        y_scale = tl.load(b_scales + column[:, None] * (k // 32) + run)
        total = tl.dot_scaled(x, x_scale, "e5m2", y, y_scale, "e5m2", total)
    tl.store(c + row[:, None] * n + column[None, :], total)
