"""A scaled product of one tile, for Triton to compile."""

import triton
import triton.language as tl


@triton.jit
def tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def product(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, SIDE: tl.constexpr):
    x = tl.load(tile(a, SIDE, SIDE // 2 if A == "e2m1" else SIDE))
    y = tl.load(tile(b, SIDE // 2 if B == "e2m1" else SIDE, SIDE))
    x_scales = None if A == "bf16" else tl.load(tile(a_scales, SIDE, SIDE // 32))
    y_scales = None if B == "bf16" else tl.load(tile(b_scales, SIDE, SIDE // 32))
    tl.store(tile(c, SIDE, SIDE), tl.dot_scaled(x, x_scales, A, y, y_scales, B))
