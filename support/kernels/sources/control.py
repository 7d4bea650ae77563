"""Kernels with atomics, branches, loops of unknown length and calls."""

import triton
import triton.language as tl


@triton.jit
def atomics(keys, values, sums, peaks, count, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    key = tl.load(keys + index, mask=inside, other=0)
    value = tl.load(values + index, mask=inside, other=0.0)
    tl.atomic_add(sums + key, value, mask=inside)
    tl.atomic_max(peaks + key, index, mask=inside)
    tl.atomic_add(count, 1)


@triton.jit
def locked_sum(x, lock, total, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * BLOCK + lane)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + lane, tl.load(total + lane) + values)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def collatz(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, mask=index < n, other=1)
    steps = tl.zeros((BLOCK,), tl.int32)
    while tl.max(value) > 1:
        running = value > 1
        value = tl.where(running, tl.where(value % 2 == 0, value // 2, 3 * value + 1), value)
        steps += running.to(tl.int32)
    tl.store(out + index, steps, mask=index < n)


@triton.jit
def branches(x, out, skipped, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    if block == skipped:
        return
    index = block * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + index)
    if block % 2 == 0:
        values -= tl.min(values)
    else:
        values *= tl.num_programs(0)
    tl.store(out + index, values)


@triton.jit(noinline=True)
def _centre_row(x, out, start, BLOCK: tl.constexpr):
    index = start + tl.arange(0, BLOCK)
    values = tl.load(x + index)
    mean = tl.sum(values) / BLOCK
    tl.store(out + index, values - mean)
    return mean


@triton.jit
def noinline_call(x, out, means, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    tl.store(means + row, _centre_row(x, out, row * BLOCK, BLOCK))
