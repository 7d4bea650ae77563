"""Kernels that some releases of Triton lower wrongly, though their IR is right. Only Triton imports this."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper


@triton.jit
def count(x, out):
    tl.store(out + tl.arange(0, 8), tl.histogram(tl.load(x + tl.arange(0, 128)), 8))


@gluon.jit
def count_copies(x, out):
    """A thread has each of its elements in two registers."""
    twice: gl.constexpr = gl.BlockedLayout([8], [32], [4], [0])
    plain: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    counts = gl.histogram(gl.load(x + gl.arange(0, 4, twice)), 32, layout=plain)
    gl.store(out + gl.arange(0, 32, plain), counts)


@gluon.jit
def _cells(layout: gl.constexpr, ROWS: gl.constexpr):
    rows, columns = gl.arange(0, ROWS, gl.SliceLayout(1, layout)), gl.arange(0, 64, gl.SliceLayout(0, layout))
    return rows[:, None] * 64 + columns[None, :]


@gluon.jit
def share_and_refill(a, b, sums, n):
    """Both warp groups read one buffer. One may store to it again while the other is still multiplying."""
    plain: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [8, 1], [1, 0])
    swizzled: gl.constexpr = gl.NVMMASharedLayout(128, 16, rank=2)
    kept = gl.allocate_shared_memory(gl.float16, [128, 64], swizzled, gl.load(a + _cells(plain, 128)))
    refilled = gl.allocate_shared_memory(gl.float16, [64, 64], swizzled)
    total = gl.zeros([128, 64], gl.float32, gl.NVMMADistributedLayout([3, 0], [8, 1], [16, 64, 16]))
    for step in range(n):
        tile = gl.load(b + step * 64 * 64 + _cells(plain, 64))
        refilled.store(tile)
        hopper.fence_async_shared()
        in_flight = hopper.warpgroup_mma(kept, refilled, total, is_async=True)
        # The reduction has a barrier, which Triton takes to order the multiplication before the next store.
        largest = gl.max(gl.max(tile, 0), 0)
        total = hopper.warpgroup_mma_wait(0, deps=[in_flight]) + largest
    gl.store(sums + _cells(plain, 128), gl.convert_layout(total, plain))
