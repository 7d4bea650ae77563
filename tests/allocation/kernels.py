"""Kernels whose shared memory is close to a limit, or depends on the order of Triton's passes."""

import triton
import triton.language as tl


@triton.jit
def persistent_matmul(A, B, C, K, tiles):
    m, n, k = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    for t in tl.range(tl.program_id(0), tiles, 132, flatten=True):
        acc = tl.zeros((128, 256), tl.float32)
        for i in range(K // 64):
            a = tl.load(A + (t * 128 + m)[:, None] * K + (i * 64 + k)[None, :])
            b = tl.load(B + n[None, :] * K + (i * 64 + k)[:, None])
            acc = tl.dot(a, b, acc)
        tl.store(C + (t * 128 + m)[:, None] * 256 + n[None, :], acc.to(tl.float16))


@triton.jit
def transpose(X, Y):
    m, n = tl.arange(0, 256)[:, None], tl.arange(0, 128)[None, :]
    tl.store(Y + n * 256 + m, tl.load(X + m * 128 + n))
