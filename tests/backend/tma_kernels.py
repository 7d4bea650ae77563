"""Triton kernels that move blocks by descriptors. Only Triton imports this."""

import triton
import triton.language as tl


@triton.jit
def move_block(source, result, RANK: tl.constexpr):
    """The block that starts 16 before the source's rows goes to the start of the result, one greater."""
    block = source.load([0] * (RANK - 1) + [-16])
    result.store([0] * RANK, (block + 1).to(block.dtype))


@triton.jit
def move_planes(x, out, planes, PADDING: tl.constexpr):
    """In reverse, as matrices. Each program makes maps of its own, for its own columns."""
    left = 16 * tl.program_id(0) + 32 * tl.program_id(1)
    source = tl.make_tensor_descriptor(x + left, [planes, 20, 12], [1280, 64, 1], [1, 32, 16], PADDING)
    result = tl.make_tensor_descriptor(out + left, [planes, 20, 16], [1280, 64, 1], [1, 32, 16])
    for plane in range(planes):
        tile = source.load([plane, 0, 0]).reshape(32, 16)
        result.store([planes - 1 - plane, 0, 0], (tile + 1).reshape(1, 32, 16))


@triton.jit
def combine(source, result, KIND: tl.constexpr):
    tile = source.load([16 * tl.program_id(0), 0])
    if KIND == "add":
        result.atomic_add([0, 0], tile)
    elif KIND == "min":
        result.atomic_min([0, 0], tile)
    elif KIND == "max":
        result.atomic_max([0, 0], tile)
    else:
        result.atomic_xor([0, 0], tile)


@triton.jit
def move_rows(source, result, taken, given, ROWS: tl.constexpr):
    rows = source.gather(tl.load(taken + tl.arange(0, ROWS)), 16)
    result.scatter(rows, tl.load(given + tl.arange(0, ROWS)), 0)


@triton.jit
def padded_product(a, b, scales, c, left):
    """fp8 by fp4, which shared memory then pads."""
    total = tl.zeros((128, 128), tl.float32)
    cells = scales + tl.arange(0, 128)[:, None] * 8 + tl.arange(0, 8)[None, :]
    x, y = a.load([0, 0]), b.load([0, left])
    total = tl.dot_scaled(x, tl.load(cells), "e4m3", y.T, tl.load(cells + 1024), "e2m1", total)
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], total)
