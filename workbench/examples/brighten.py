"""out = 2 * x, for a picture that is stored row after row. Each program takes one tile."""

import triton
import triton.language as tl


@triton.jit
def brighten(x, out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    index = row * columns + column
    inside = (row < rows) & (column < columns)
    pixel = tl.load(x + index, mask=inside)
    tl.store(out + index, 2 * pixel, mask=inside)
