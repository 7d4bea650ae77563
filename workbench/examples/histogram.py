"""Adds the counts of x's values to `counts`. Each program counts every so many blocks."""

import triton
import triton.language as tl


@triton.jit
def histogram(x, counts, n, BINS: tl.constexpr, BLOCK: tl.constexpr):
    total = tl.zeros((BINS,), tl.int32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        index = start + tl.arange(0, BLOCK)
        inside = index < n
        values = tl.load(x + index, mask=inside).to(tl.int32)
        total += tl.histogram(values, BINS, mask=inside)
    tl.atomic_add(counts + tl.arange(0, BINS), total, sem="relaxed")
