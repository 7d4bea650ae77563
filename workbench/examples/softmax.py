"""Softmax of each row. A program takes one row, of at most BLOCK columns."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0) * columns + column
    scores = tl.load(x + index, mask=column < columns, other=float("-inf"))
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + index, weights / tl.sum(weights), mask=column < columns)
