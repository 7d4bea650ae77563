"""Kernels that compute undefined values, or make promises. Only Triton imports this."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper


@triton.jit
def divide_in_place(x, y, n, HOW: tl.constexpr):
    """The masked loads give zeros to divide by."""
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    inside = i < n
    q = tl.load(x + i, inside, other=0) // tl.load(y + i, inside, other=0)
    if HOW == "mask":
        tl.store(x + i, q, inside)
    elif HOW == "where":
        tl.store(x + i, tl.sum(tl.where(inside, q, 0)), inside)
    elif HOW == "times":
        tl.store(x + i, tl.sum(q.to(tl.float32) * inside.to(tl.float32)), inside)
    elif HOW == "and":
        tl.store(x + i, q, inside & (q >= 0))
    elif HOW == "print":
        tl.device_print("program", tl.program_id(0))
        tl.store(x + i, q, inside)
    elif HOW == "sum":
        tl.store(x + i, tl.sum(q), inside)
    elif HOW == "atomic":
        tl.atomic_add(x + i % n, q)
    elif HOW == "address":
        tl.store(x + i, tl.sum(tl.load(y + (q & 1))), inside)
    elif HOW == "histogram":
        tl.store(x + i, tl.histogram(q, 128), inside)
    elif tl.max(q) > 100:
        tl.store(x, 0)


@triton.jit
def product_of_quotients(a, b, out, rows):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    x = (tl.load(a + tile) // tl.load(b + tile)).to(tl.float16)
    tl.store(out + tile, tl.dot(x, tl.full([64, 64], 1, tl.float16)), tile < rows * 64)


@triton.jit
def page(cache, table, out, stride):
    lane = tl.arange(0, 128)
    tl.store(
        out + tl.program_id(0) * 128 + lane,
        tl.load(cache + tl.load(table + tl.program_id(0)) * stride + lane),
    )


@triton.jit
def assumes(out, n):
    tl.assume(n > 0)
    tl.store(out + tl.arange(0, 128), tl.arange(0, 128) % n)


@triton.jit
def promises(x, picks, out, n, HOW: tl.constexpr):
    i = tl.arange(0, 1024)
    j = tl.load(picks + i)
    if HOW == "contiguous":
        j = tl.max_contiguous(j, 256)
    elif HOW == "constant":
        j = tl.max_constancy(j, 256)
    else:
        j = tl.multiple_of(j, 8)
    tl.store(out + i, tl.load(x + j), i < n)


@triton.jit
def aligned_rows(x, out, stride):
    rows = x + tl.arange(0, 16)[:, None] * stride + tl.arange(0, 32)[None, :]
    tl.multiple_of(rows, [16, 16])
    tl.store(out + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :], tl.load(rows))


@triton.jit
def wrapped_columns(x, out, divisor, n):
    """As in a matmul. A negative divisor makes the columns negative."""
    i = tl.arange(0, 1024)
    columns = ((tl.program_id(0) // divisor) * 1024 + i) % n
    tl.store(
        out + tl.program_id(0) * 1024 + i,
        tl.load(out + tl.program_id(0) * 1024 + i) + tl.load(x + n + columns),
    )


@gluon.jit
def ring_of_two(out, written, read):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    i = gl.arange(0, 128, layout)
    ring = gl.allocate_shared_memory(gl.int32, [2, 128], plain)
    behind = gl.allocate_shared_memory(gl.int32, [128], plain, i)
    ring.index(written).store(i)
    gl.store(out + i, ring.index(read).load(layout) + behind.load(layout))


@gluon.jit
def reuses_memory(out, n):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    i = gl.arange(0, 128, layout)
    gl.store(out + i, gl.allocate_shared_memory(gl.int32, [128], plain, i).load(layout))
    fresh = gl.allocate_shared_memory(gl.int32, [128], plain)
    gl.store(out + 128 + i, fresh.load(layout), i < n)


@gluon.jit
def unfenced_product(a, out):
    rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    tile = (
        gl.arange(0, 64, gl.SliceLayout(1, rows))[:, None] * 64
        + gl.arange(0, 64, gl.SliceLayout(0, rows))[None, :]
    )
    x = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16, 2), gl.load(a + tile))
    gl.store(
        out + tile, gl.convert_layout(hopper.warpgroup_mma(x, x, gl.zeros([64, 64], gl.float32, mma)), rows)
    )
