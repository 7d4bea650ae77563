"""c = a @ b for row-major matrices whose sizes are whole tiles. The grid is (m / BM, n / BN)."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    depth = tl.arange(0, BK)
    a_tile = a + row * k + depth[None, :]
    b_tile = b + depth[:, None] * n + column
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total)
        a_tile += BK
        b_tile += BK * n
    tl.store(c + row * n + column, total.to(tl.float16))
