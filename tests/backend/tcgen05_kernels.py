"""Kernels for each form of Blackwell's instructions. The Gluon ones are for 3.9. Only Triton imports this."""

import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell as bw
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier


@gluon.jit
def cells(layout: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))[:, None]
    return rows * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def fill(view, x, SHAPE: gl.constexpr = "32x32b"):
    view.store(gl.load(x + cells(view.get_reg_layout(instr_variant=SHAPE), view.shape[0], view.shape[1])))


@gluon.jit
def drain(view, out, SHAPE: gl.constexpr = "32x32b"):
    layout: gl.constexpr = view.get_reg_layout(instr_variant=SHAPE)
    gl.store(out + cells(layout, view.shape[0], view.shape[1]), view.load(layout))


@gluon.jit
def shared(x, ROWS: gl.constexpr, COLUMNS: gl.constexpr, SWIZZLE: gl.constexpr, TRANSPOSED: gl.constexpr):
    plain: gl.constexpr = gl.BlockedLayout([1, 4], [8, 4], [gl.num_warps(), 1], [1, 0])
    element: gl.constexpr = x.dtype.element_ty
    layout: gl.constexpr = gl.NVMMASharedLayout(SWIZZLE, element.primitive_bitwidth, transposed=TRANSPOSED)
    return gl.allocate_shared_memory(
        element, [ROWS, COLUMNS], layout, gl.load(x + cells(plain, ROWS, COLUMNS))
    )


@gluon.jit
def finish():
    done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(done, count=1)
    bw.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    mbarrier.invalidate(done)


@gluon.jit
def round_trip(
    x,
    out,
    M: gl.constexpr,
    N: gl.constexpr,
    BM: gl.constexpr,
    BN: gl.constexpr,
    STRIDE: gl.constexpr,
    IN: gl.constexpr,
    OUT: gl.constexpr,
):
    view = bw.allocate_tensor_memory(x.dtype.element_ty, [M, N], bw.TensorMemoryLayout([BM, BN], STRIDE))
    fill(view, x, IN)
    drain(view, out, OUT)


@gluon.jit
def last_part(
    x,
    out,
    M: gl.constexpr,
    N: gl.constexpr,
    BM: gl.constexpr,
    BN: gl.constexpr,
    START: gl.constexpr,
    WIDTH: gl.constexpr,
):
    """Some columns of the last of three buffers, by way of a slice of the buffers."""
    ring = bw.allocate_tensor_memory(x.dtype.element_ty, [3, M, N], bw.TensorMemoryLayout([BM, BN], 1))
    fill(ring.index(2), x)
    drain(ring.slice(1, 2, dim=0).index(1).slice(START, WIDTH), out)


@gluon.jit
def copy(x, out, M: gl.constexpr, N: gl.constexpr, BN: gl.constexpr, SWIZZLE: gl.constexpr):
    source = shared(x, M, N, SWIZZLE, False)
    view = bw.allocate_tensor_memory(x.dtype.element_ty, [M, N], bw.TensorMemoryLayout([128, BN], 1))
    fence_async_shared()
    bw.tcgen05_copy(source, view)
    finish()
    source._keep_alive()
    drain(view, out)


@gluon.jit
def product(
    a,
    b,
    c,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    BM: gl.constexpr,
    BN: gl.constexpr,
    SWIZZLE: gl.constexpr,
    LEFT: gl.constexpr,
    RIGHT: gl.constexpr,
):
    """Each factor has its rows in shared memory along "k" or along "mn". The left may be in "tmem"."""
    element: gl.constexpr = c.dtype.element_ty
    total = bw.allocate_tensor_memory(
        element, [M, N], bw.TensorMemoryLayout([BM, BN], 32 // element.primitive_bitwidth)
    )
    fill(total, c)
    if LEFT == "tmem":
        left = bw.allocate_tensor_memory(a.dtype.element_ty, [M, K], bw.TensorMemoryLayout([BM, K], 1))
        fill(left, a)
    else:
        left = shared(a, M, K, SWIZZLE, LEFT == "mn")
    right = shared(b, K, N, SWIZZLE, RIGHT == "k")
    fence_async_shared()
    bw.tcgen05_mma(left, right, total)
    finish()
    right._keep_alive()
    if LEFT != "tmem":
        left._keep_alive()
    drain(total, c)


@gluon.jit
def hasty_product(x, out):
    """Wrong: nothing waits for the product."""
    factor = shared(x, 128, 128, 128, False)
    total = bw.allocate_tensor_memory(gl.float32, [128, 128], bw.TensorMemoryLayout([128, 128], 1))
    fence_async_shared()
    bw.tcgen05_mma(factor, factor, total, use_acc=False)
    drain(total, out)


@gluon.jit
def extremes(x, out, M: gl.constexpr, LOWEST: gl.constexpr, NAN: gl.constexpr):
    view = bw.allocate_tensor_memory(gl.float32, [M, 32], bw.TensorMemoryLayout([128, 32], 1))
    fill(view, x)
    nan: gl.constexpr = tl.PropagateNan.ALL if NAN else tl.PropagateNan.NONE
    if LOWEST:
        _, found = view.load_min(propagate_nan=nan)
    else:
        _, found = view.load_max(abs=True, propagate_nan=nan)
    gl.store(out + gl.arange(0, M, found.type.layout), found)


@gluon.jit
def pairs(x, out):
    at = gl.arange(0, 512, gl.BlockedLayout([4], [32], [4], [0]))
    one, two, three = gl.load(x + at), gl.load(x + 512 + at), gl.load(x + 1024 + at)
    gl.store(out + at, bw.add2(one, two))
    gl.store(out + 512 + at, bw.sub2(one, two))
    gl.store(out + 1024 + at, bw.mul2(one, two))
    gl.store(out + 1536 + at, bw.fma2(one, two, three))
    if one.dtype != gl.float32:
        gl.store(out + 2048 + at, bw.min2(one, two))
        gl.store(out + 2560 + at, bw.max2(one, two))


@gluon.jit
def _own_buffer(x, out):
    view = bw.allocate_tensor_memory(gl.float32, [128, 64], bw.TensorMemoryLayout([128, 64], 1))
    fill(view, x)
    drain(view, out)


@gluon.jit
def _idle():
    pass


@gluon.jit
def side_by_side(x, out):
    """Two partitions each allocate for themselves, and a third gets a view."""
    given = bw.allocate_tensor_memory(gl.float32, [128, 64], bw.TensorMemoryLayout([128, 64], 1))
    fill(given, x + 16384)
    gl.warp_specialize(
        [
            (_own_buffer, (x, out)),
            (_idle, ()),
            (_own_buffer, (x + 8192, out + 8192)),
            (drain, (given, out + 16384)),
        ],
        [1, 4, 8],
        [24, 120, 64],
    )
