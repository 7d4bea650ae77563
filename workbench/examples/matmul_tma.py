"""c = a @ b as in `matmul.py`, but with descriptors in place of pointers. The grid is (m / BM, n / BN)."""

import triton
import triton.language as tl


@triton.jit
def matmul_tma(a, b, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.num_programs(0) * BM
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    b_tiles = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for depth in range(0, k, BK):
        total = tl.dot(a_tiles.load([row, depth]), b_tiles.load([depth, column]), total)
    c_tiles.store([row, column], total.to(tl.float16))
