"""Kernels that combine elements: reductions, scans and a sort."""

import triton
import triton.language as tl


@triton.jit
def row_sum(x, out, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    partial = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        partial += tl.load(x + row * columns + column, mask=column < columns, other=0.0)
    tl.store(out + row, tl.sum(partial))


@triton.jit
def column_max(x, out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    peak = tl.full((COLUMNS,), float("-inf"), tl.float32)
    for start in tl.range(0, rows, ROWS, num_stages=3):
        row = start + tl.arange(0, ROWS)[:, None]
        inside = (row < rows) & (column[None, :] < columns)
        tile = tl.load(x + row * columns + column[None, :], mask=inside, other=float("-inf"))
        peak = tl.maximum(peak, tl.max(tile, axis=0))
    tl.store(out + column, peak, mask=column < columns)


@triton.jit
def layer_norm(x, gain, bias, out, columns, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    index = tl.program_id(0) * columns + column
    values = tl.load(x + index, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / columns, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / columns + epsilon)
    result = scaled * tl.load(gain + column, mask=inside) + tl.load(bias + column, mask=inside)
    tl.store(out + index, result.to(tl.float16), mask=inside)


@triton.jit
def argmax(x, out, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.arange(0, BLOCK)[None, :]
    inside = (row[:, None] < rows) & (column < columns)
    tile = tl.load(x + row[:, None] * columns + column, mask=inside, other=float("-inf"))
    tl.store(out + row, tl.argmax(tile, axis=1), mask=row < rows)


@triton.jit
def scan(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * columns + column
    values = tl.load(x + index, mask=column < columns, other=0.0)
    tl.store(out + index, tl.cumsum(values, 0), mask=column < columns)


@triton.jit
def _chain(decay_a, state_a, decay_b, state_b):
    return decay_a * decay_b, state_a * decay_b + state_b


@triton.jit
def recurrence(decay, x, out, STEPS: tl.constexpr, WIDTH: tl.constexpr):
    """state[t] = decay[t] * state[t + 1] + x[t]: a scan of pairs, backwards, along the slow axis."""
    tile = tl.arange(0, STEPS)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    index = tl.program_id(0) * STEPS * WIDTH + tile
    pairs = (tl.load(decay + index), tl.load(x + index))
    _, state = tl.associative_scan(pairs, 0, _chain, reverse=True)
    tl.store(out + index, state)


@triton.jit
def sort(x, out, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, tl.sort(tl.load(x + index)))
