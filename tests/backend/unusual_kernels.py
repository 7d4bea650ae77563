"""Kernels for `test_unusual_kernels.py`. Only Triton's child process imports this file."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.language.extra import cuda


@triton.jit
def square(SIDE: tl.constexpr):
    return tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]


@triton.jit
def precise_product(a, b, out):
    at = square(32)
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision="tf32x3"))


@triton.jit
def add_tiles(tiles, total, count):
    for _ in range(count):
        total += tl.load(tiles, boundary_check=(0, 1), padding_option="zero")
        tiles = tl.advance(tiles, (8, 0))
    return tiles, total


@triton.jit
def block_pointers(x, sums, last, rows, shift):
    tiles = tl.make_block_ptr(x, (rows, 12), (12, 1), (0, 0), (8, 16), (1, 0))
    if shift > 0:
        tiles = tl.advance(tiles, (0, -shift))
    tiles, total = add_tiles(tiles, tl.zeros([8, 16], tl.float32), 2)
    tl.store(tl.make_block_ptr(sums, (8, 14), (14, 1), (0, 0), (8, 16), (1, 0)), total, boundary_check=(1,))
    padded = tl.load(tiles, boundary_check=(0, 1), padding_option="nan")
    tl.store(tl.make_block_ptr(last, (8, 16), (16, 1), (0, 0), (8, 16), (1, 0)), padded)


@triton.jit
def double_described(x, out):
    corner = [8 * tl.program_id(0), 0]
    out.store(corner, 2 * x.load(corner))


@triton.jit
def take_tickets(counters, flags, out):
    at = tl.arange(0, 16)
    swapped = tl.atomic_cas(flags + at, tl.full([16], 1, tl.int32), tl.full([16], 7, tl.int32))
    tl.store(out + square(16), tl.atomic_add(counters + at, 1)[:, None] + swapped[None, :])


@triton.jit
def hand_over(x, flag, out):
    at = tl.arange(0, 64)
    if tl.program_id(0) == 0:
        tl.store(x + at, at)
        tl.atomic_xchg(flag, 1)
    else:
        tl.store(out + at, tl.load(x + 63 - at, tl.atomic_poll(flag, 1)))


@triton.jit
def after_the_last_launch(x):
    cuda.gdc_wait()
    tl.atomic_add(x, 1)
    cuda.gdc_launch_dependents()


@gluon.jit
def extremes_by_key(keys, values, out):
    layout: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
    at, few = gl.arange(0, 256, layout), gl.arange(0, 8, layout)
    zeros = gl.zeros([8], values.dtype.element_ty, layout)
    table = gl.allocate_shared_memory(zeros.dtype, [8], gl.SwizzledSharedLayout(1, 1, 1, [0]), zeros)
    table.atomic_scatter_max(gl.load(values + at), gl.load(keys + at), 0, at < 200)
    table.atomic_scatter_add(gl.load(values + at), gl.load(keys + at), 0)
    gl.store(out + few, table.load(layout))


@gluon.jit
def swap_pairs(x, bias):
    at = gl.arange(0, 256, gl.BlockedLayout([2], [32], [4], [0]))
    pairs = gl.load(x + at)
    text: gl.constexpr = "add.s32 $0, $3, $4; add.s32 $1, $2, $4;"
    gl.store(x + at, gl.inline_asm(text, ("=&r", "r", "r"), [pairs, bias], pairs.type, is_pure=True))


@gluon.jit
def reverse_rows(x, rows):
    at = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    row = gl.allocate_shared_memory(gl.float32, [128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    landed = ampere.mbarrier.allocate_mbarrier()
    ampere.mbarrier.init(landed, count=3)
    for number in range(rows):
        ampere.async_copy.async_load(row, x + 128 * number + at)
        ampere.async_copy.mbarrier_arrive(landed)
        hopper.mbarrier.arrive(landed, count=3)
        ampere.mbarrier.wait(landed, number & 1)
        gl.store(x + 128 * number + at, row.gather(127 - at, 0))
    ampere.mbarrier.invalidate(landed)


@triton.jit
def added_product(a, b, out):
    at = square(64)
    total = tl.load(out + at)
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), total, out_dtype=total.dtype))


@triton.jit
def remainders(x, out, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at % n))
