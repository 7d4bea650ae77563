"""Gluon kernels that lack a barrier or a fence, in some releases."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper


@gluon.jit
def refill(a, b, dst, steps):
    """Two warp groups share an operand, which is refilled after the wait."""
    rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [8, 1], [1, 0])
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [8, 1], [16, 64, 16])
    swizzle: gl.constexpr = gl.NVMMASharedLayout(128, 16, rank=2)
    col = gl.arange(0, 64, gl.SliceLayout(0, rows))[None, :]
    tall = gl.arange(0, 128, gl.SliceLayout(1, rows))[:, None] * 64 + col
    square = gl.arange(0, 64, gl.SliceLayout(1, rows))[:, None] * 64 + col
    left = gl.allocate_shared_memory(gl.float16, [128, 64], swizzle, gl.load(a + tall))
    right = gl.allocate_shared_memory(gl.float16, [64, 64], swizzle)
    acc = gl.zeros([128, 64], gl.float32, mma)
    for s in range(steps):
        right.store(gl.load(b + s * 4096 + square))
        hopper.fence_async_shared()
        acc = hopper.warpgroup_mma(left, right, acc, is_async=True)
        peek = gl.sum(gl.sum(gl.load(b + square), 0), 0)  # a reduction: it has a barrier in it
        acc = hopper.warpgroup_mma_wait(0, deps=[acc])
        acc += peek * 0
    gl.store(dst + tall, gl.convert_layout(acc, rows))


@gluon.jit
def gluon_wgmma(a, b, c):
    """Shared memory is filled by plain stores and read by wgmma, with no fence between."""
    L: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    M: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    S: gl.constexpr = gl.NVMMASharedLayout(128, 16, 2)
    o = gl.arange(0, 64, gl.SliceLayout(1, L))[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, L))[None, :]
    x = gl.allocate_shared_memory(gl.float16, [64, 64], S, gl.load(a + o))
    y = gl.allocate_shared_memory(gl.float16, [64, 64], S, gl.load(b + o))
    r = hopper.warpgroup_mma(x, y, gl.zeros([64, 64], gl.float32, M))
    gl.store(c + o, gl.convert_layout(r, L))
