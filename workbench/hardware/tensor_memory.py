"""Blackwell's tensor memory, and the shapes in which `tcgen05.ld` and `tcgen05.st` move it.

It has 128 lanes of 512 columns, and each cell has 32 bits. An address has the lane above 16 bits of column.
A warp reaches only the quarter of the lanes that its number, modulo 4, gives.
"""

from __future__ import annotations

from typing import NamedTuple

COLUMNS, LANES, WARP_LANES, CELL_BYTES = 512, 128, 32, 4
#: The address of lane 1.
LANE = 1 << 16
#: `tcgen05.alloc` takes a power of two of columns, and writes their address to shared memory.
FEWEST_COLUMNS, ADDRESS_BYTES = 32, 4
#: Of a thread, in one load or store.
MOST_REGISTERS = 128


class AccessShape(NamedTuple):
    """What each bit of a thread's number, and of a register's, adds to the address.

    With `.x2` and up, the shape repeats every `columns`. `16x32bx2` takes its last step as an operand.
    """

    name: str
    threads: tuple[int, ...]
    registers: tuple[int, ...]
    columns: int


_1, _2, _4, _8, _16 = (LANE << bit for bit in range(5))
ACCESS_SHAPES = (
    AccessShape("32x32b", (_1, _2, _4, _8, _16), (), 1),
    AccessShape("16x64b", (_8, 1, _1, _2, _4), (), 2),
    AccessShape("16x128b", (1, 2, _1, _2, _4), (_8,), 4),
    AccessShape("16x256b", (2, 4, _1, _2, _4), (1, _8), 8),
    AccessShape("16x32bx2", (_1, _2, _4, _8), (), 1),
)
