"""Triton kernels for the Hopper and Blackwell ops that the kernel set lacks. Only Triton imports this."""

import triton
import triton.language as tl


@triton.jit
def shifted_copy(x, out, rows, columns, top, left, PADDING: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, columns], [48, 1], [32, 64], padding_option=PADDING)
    cells = tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + cells, source.load([top, left]))


@triton.jit
def swap_planes(x, out, planes):
    source = tl.make_tensor_descriptor(x, [planes, 20, 32], [640, 32, 1], [1, 32, 32])
    result = tl.make_tensor_descriptor(out, [planes, 20, 32], [640, 32, 1], [1, 32, 32])
    for plane in range(planes):
        tile = source.load([plane, 0, 0]).reshape(32, 32)
        result.store([planes - 1 - plane, 0, 0], (tile + 1).reshape(1, 32, 32))


@triton.jit
def combine_tiles(x, out, KIND: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [48, 32], [32, 1], [16, 32])
    result = tl.make_tensor_descriptor(out, [12, 32], [32, 1], [16, 32])
    tile = source.load([16 * tl.program_id(0), 0])
    if KIND == "add":
        result.atomic_add([0, 0], tile)
    else:
        result.atomic_max([0, 0], tile)


@triton.jit
def move_rows(x, out, taken, given):
    source = tl.make_tensor_descriptor(x, [50, 40], [40, 1], [1, 32])
    result = tl.make_tensor_descriptor(out, [50, 40], [40, 1], [1, 32])
    left = 32 * tl.program_id(0)
    rows = source.gather(tl.load(taken + tl.arange(0, 32)), left)
    result.scatter(rows, tl.load(given + tl.arange(0, 32)), left)


@triton.jit
def persistent_in_halves(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, SPECIALIZE: tl.constexpr):
    """`b` is n x k, and each tile of the result is stored in two halves."""
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, 64])
    b_tiles = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, 64])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN // 2])
    across = tl.cdiv(n, BN)
    count = tl.cdiv(m, BM) * across
    for tile in tl.range(tl.program_id(0), count, 2, flatten=True, warp_specialize=SPECIALIZE):
        top, left = tile // across * BM, tile % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, 64)):
            total = tl.dot(a_tiles.load([top, step * 64]), b_tiles.load([left, step * 64]).T, total)
        first, second = tl.split(total.reshape(BM, 2, BN // 2).permute(0, 2, 1))
        c_tiles.store([top, left], first.to(tl.float16))
        c_tiles.store([top, left + BN // 2], second.to(tl.float16))


@triton.jit
def specialised_attention(q, k, v, out, length):
    queries = tl.make_tensor_descriptor(q, [length, 64], [64, 1], [128, 64])
    keys = tl.make_tensor_descriptor(k, [length, 64], [64, 1], [64, 64])
    values = tl.make_tensor_descriptor(v, [length, 64], [64, 1], [64, 64])
    results = tl.make_tensor_descriptor(out, [length, 64], [64, 1], [128, 64])
    top = tl.program_id(0) * 128
    asked = queries.load([top, 0])
    peak = tl.full((128,), -1e30, tl.float32)
    weight = tl.zeros((128,), tl.float32)
    total = tl.zeros((128, 64), tl.float32)
    for start in tl.range(0, length, 64, warp_specialize=True):
        scores = tl.dot(asked, keys.load([start, 0]).T) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares = tl.exp(scores - higher[:, None])
        fade = tl.exp(peak - higher)
        added = tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), values.load([start, 0]), total * fade[:, None])
        weight = weight * fade + added
        peak = higher
    results.store([top, 0], (total / weight[:, None]).to(tl.float16))


@triton.jit
def fp4_in_blocks(a, a_scales, b, b_scales, c, steps, GROUP: tl.constexpr):
    """Both factors are 128 rows of fp4 along k. For each step, their scales come in blocks of 32 x 4 x 4."""
    BLOCKS: tl.constexpr = 256 // GROUP // 4
    row = tl.arange(0, 128)[:, None]
    pairs = row * steps * 128 + tl.arange(0, 128)[None, :]
    flat = tl.arange(0, BLOCKS)[:, None] * 512 + tl.arange(0, 512)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        x, y = tl.load(a + pairs + step * 128), tl.load(b + pairs + step * 128)
        x_scales = tl.load(a_scales + step * BLOCKS * 512 + flat).reshape(1, BLOCKS, 32, 4, 4)
        y_scales = tl.load(b_scales + step * BLOCKS * 512 + flat).reshape(1, BLOCKS, 32, 4, 4)
        x_scales = x_scales.trans(0, 3, 2, 1, 4).reshape(128, 4 * BLOCKS)
        y_scales = y_scales.trans(0, 3, 2, 1, 4).reshape(128, 4 * BLOCKS)
        total = tl.dot_scaled(x, x_scales, "e2m1", y.T, y_scales, "e2m1", total)
    tl.store(c + row * 128 + tl.arange(0, 128)[None, :], total)


@triton.jit
def one_dot(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    row, column, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    x, y = tl.load(a + row * K + depth[None, :]), tl.load(b + depth[:, None] * N + column)
    total = tl.load(c + row * N + column)
    tl.store(c + row * N + column, tl.dot(x, y, total, input_precision=PRECISION, out_dtype=total.dtype))


@triton.jit
def batched_dot(a, b, c, PRECISION: tl.constexpr):
    index = tl.arange(0, 32)
    cells = tl.arange(0, 8)[:, None, None] * 1024 + index[None, :, None] * 32 + index[None, None, :]
    tl.store(c + cells, tl.dot(tl.load(a + cells), tl.load(b + cells), input_precision=PRECISION))


@triton.jit
def sum_through_table(table, out):
    array = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.sum(tl.load(array + tl.arange(0, 64))))


@triton.jit
def falsely_aligned(x, out, skip):
    tl.store(out + tl.arange(0, 512), tl.load(x + tl.multiple_of(skip + tl.arange(0, 512), 16)))


@triton.jit
def wait_for_all(arrived, out):
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < tl.num_programs(0):
        pass
    tl.store(out + tl.program_id(0), tl.load(arrived))


@triton.jit
def rotate_in_place(x):
    lane = tl.arange(0, 32)
    tl.store(x + lane, tl.load(x + (lane + 1) % 32))
    tl.store(x + 32 + lane, tl.load(x + (lane + 1) % 32))


@triton.jit
def mixed_by_descriptors(a, a_scales, b, b_scales, c, steps):
    """fp8 by fp4, which shared memory then pads. All comes by descriptors, the scales in blocks."""
    a_tiles = tl.make_tensor_descriptor(a, [128, 256 * steps], [256 * steps, 1], [128, 256])
    b_tiles = tl.make_tensor_descriptor(b, [128, 128 * steps], [128 * steps, 1], [128, 128])
    a_blocks = tl.make_tensor_descriptor(
        a_scales, [1, 1, 6, 2, 256], [3072, 3072, 512, 256, 1], [1, 1, 2, 2, 256]
    )
    b_blocks = tl.make_tensor_descriptor(
        b_scales, [1, 1, 6, 2, 256], [3072, 3072, 512, 256, 1], [1, 1, 2, 2, 256]
    )
    total = tl.zeros((128, 128), tl.float32)
    for step in tl.range(steps, num_stages=2):
        x, y = a_tiles.load([0, 256 * step]), b_tiles.load([0, 128 * step])
        x_scales = a_blocks.load([0, 0, 2 * step, 0, 0]).reshape(1, 2, 32, 4, 4)
        y_scales = b_blocks.load([0, 0, 2 * step, 0, 0]).reshape(1, 2, 32, 4, 4)
        x_scales = x_scales.trans(0, 3, 2, 1, 4).reshape(128, 8)
        y_scales = y_scales.trans(0, 3, 2, 1, 4).reshape(128, 8)
        total = tl.dot_scaled(x, x_scales, "e4m3", y.T, y_scales, "e2m1", total)
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], total)
