"""Sums the columns of a matrix, in Gluon. Two lines name a layout; the compiler works out the others."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def column_sums(x, out, rows, columns, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    """The grid is (columns / COLUMNS,); `columns` is a multiple of COLUMNS."""
    tile_layout: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    column = gl.program_id(0) * COLUMNS + gl.arange(0, COLUMNS)
    total = gl.full([ROWS, COLUMNS], 0.0, gl.float32)
    for start in range(0, rows, ROWS):
        row = start + gl.arange(0, ROWS)[:, None]
        total += gl.load(x + row * columns + column[None, :], mask=row < rows, other=0.0)
    total = gl.set_auto_layout(total, tile_layout)
    place = gl.set_auto_layout(out + column, gl.SliceLayout(0, tile_layout))
    gl.store(place, gl.sum(total, axis=0))
