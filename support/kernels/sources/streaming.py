"""Kernels that move or map elements."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def dropout(x, out, n, rate, seed, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    values = tl.load(x + index, mask=inside)
    kept = tl.rand(seed, index) > rate
    tl.store(out + index, tl.where(kept, values / (1 - rate), 0.0), mask=inside)


@triton.jit
def library_math(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    value = tl.load(x + index, mask=inside, other=0.0)
    size = tl.abs(value)
    result = libdevice.tanh(value) + libdevice.atan(value) + libdevice.log1p(size)
    tl.store(out + index, result + libdevice.pow(size + 1.0, value), mask=inside)


@triton.jit
def builtin_math(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    value = tl.load(x + index, mask=inside, other=0.0)
    positive = tl.abs(value) + 1.0
    waves = tl.sin(value) * tl.cos(value) + tl.erf(value) + tl.sigmoid(value)
    growth = tl.log(positive) + tl.sqrt(positive) + tl.rsqrt(positive) + tl.exp2(value)
    tl.store(out + index, waves + growth + tl.floor(tl.clamp(value, -1.5, 1.5)), mask=inside)


@triton.jit
def casts(x, halves, brains, quarters, wholes, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    value = tl.load(x + index, mask=inside)
    tl.store(halves + index, value.to(tl.float16), mask=inside)
    tl.store(brains + index, value.to(tl.bfloat16), mask=inside)
    tl.store(quarters + index, value.to(tl.float8e5), mask=inside)
    tl.store(wholes + index, (value * 10).to(tl.int8), mask=inside)


@triton.jit
def gather(x, picks, out, COLUMNS: tl.constexpr, PICKS: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    tile = tl.load(x + row * COLUMNS + tl.arange(0, COLUMNS)[None, :])
    place = row * PICKS + tl.arange(0, PICKS)[None, :]
    tl.store(out + place, tl.gather(tile, tl.load(picks + place), axis=1))


@triton.jit
def embedding(table, tokens, out, n, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column = tl.arange(0, WIDTH)[None, :]
    token = tl.load(tokens + row, mask=row < n, other=0)
    vectors = tl.load(table + token[:, None] * WIDTH + column)
    tl.store(out + row[:, None] * WIDTH + column, vectors, mask=row[:, None] < n)


@triton.jit
def complex_square(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)
    inside = index < n
    real, imaginary = tl.split(tl.reshape(tl.load(x + index, mask=inside), (BLOCK, 2)))
    square = tl.join(real * real - imaginary * imaginary, 2 * real * imaginary)
    tl.store(out + index, tl.reshape(square, (2 * BLOCK,)), mask=inside)


@triton.jit
def permute(x, out, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    index = tl.program_id(0) * A * B * C + tl.arange(0, A * B * C)
    box = tl.reshape(tl.load(x + index), (A, B, C))
    tl.store(out + index, tl.reshape(tl.permute(box, (2, 0, 1)), (A * B * C,)))


@triton.jit
def concatenate(x, y, out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    both = tl.cat(tl.load(x + index), tl.load(y + index), can_reorder=True)
    tl.store(out + tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK), both)
