"""Block-scaled products, for every release. Only Triton imports this."""

import triton
import triton.language as tl


@triton.jit
def tile(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return x + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def factor(x, LINES: tl.constexpr, K: tl.constexpr, FORMAT: tl.constexpr, ALONG_K: tl.constexpr):
    """With its lines as rows. A byte of fp4 holds two neighbours, along k or across it."""
    if FORMAT != "e2m1":
        values = tl.load(tile(x, LINES, K))
    elif ALONG_K:
        values = tl.load(tile(x, LINES, K // 2))
    else:
        values = tl.load(tile(x, LINES // 2, K))
    return values


@triton.jit
def scaled(
    a,
    a_scales,
    b,
    b_scales,
    c,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    BLOCK: tl.constexpr,
    ALONG_K: tl.constexpr,
):
    x, y = factor(a, M, K, LEFT, ALONG_K), factor(b, N, K, RIGHT, ALONG_K)
    x_scales, y_scales = tl.load(tile(a_scales, M, K // BLOCK)), tl.load(tile(b_scales, N, K // BLOCK))
    total = tl.dot_scaled(x, x_scales, LEFT, y.T, y_scales, RIGHT, lhs_k_pack=ALONG_K, rhs_k_pack=ALONG_K)
    tl.store(tile(c, M, N), total)
