"""Blackwell's multiplications, by their instruction descriptors.

Tensor memory is kept column by column, so it is the total's transpose that is computed: B's lines are the
rows of the left factor. That happens at once. For the race check, the tensor core holds its operands until
an mbarrier has reported a commit.
"""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine import operands, products
from workbench.emulator.machine.bytes import copy
from workbench.emulator.machine.operands import DEPTH_BYTES, LEFT, RAW, RIGHT, TOTAL, taints_of
from workbench.emulator.machine.products import Floats, Format, Halves, values_of
from workbench.emulator.machine.races import is_own_write
from workbench.emulator.machine.state import GROUP_WARPS, Engine, Misuse, Thread, Use, misuse
from workbench.emulator.machine.taint import fill, gravest, taint_line
from workbench.emulator.machine.tensor_memory import CELL, holds, offset_of, touch
from workbench.emulator.native import Bytes, Ints, Record, Shorts
from workbench.hardware.tensor_memory import LANES, WARP_LANES

_UNKNOWN = -1
#: Bits of an instruction descriptor.
_SPARSE, _SATURATES, _NEGATE_A, _NEGATE_B, _TRANSPOSE_A, _TRANSPOSE_B, _POWERS_OF_TWO = (
    1 << bit for bit in (2, 3, 13, 14, 15, 16, 23)
)
#: Where an instruction descriptor has its rows, in sixteens, and its columns, in eights.
ROWS_SHIFT, COLUMNS_SHIFT = 24, 17


class Kind(IntEnum):
    F16 = 0
    TF32 = 1
    I8 = 2
    F8F6F4 = 3
    MXF8F6F4 = 4
    MXF4 = 5


class Instruction(Record):
    """Each operand comes with its site. `a` is a matrix descriptor, unless it is in tensor memory."""

    kind: int
    descriptor: int
    keeps: int
    a_is_in_tensor_memory: int
    #: How many scales each line has.
    blocks: int
    d: int
    d_site: int
    a: int
    a_site: int
    b: int
    b_site: int
    a_scale: int
    a_scale_site: int
    b_scale: int
    b_scale_site: int


def format_of(kind: int, code: int) -> int:
    if kind == Kind.F16:
        return Format.F16 + code if code <= 1 else _UNKNOWN
    if kind == Kind.TF32:
        return Format.TF32 if code == 2 else _UNKNOWN
    if kind == Kind.I8:
        return Format.U8 - code if code <= 1 else _UNKNOWN
    if kind == Kind.MXF4:
        return Format.E2M1 if code == 1 else _UNKNOWN
    return Format.E4M3 + code if code <= 1 else Format.E2M3 + code - 3 if 3 <= code <= 5 else _UNKNOWN


def total_is_right(kind: int, code: int) -> bool:
    """Its code is 0 for f16, 1 for f32 and 2 for s32."""
    return kind >= Kind.MXF8F6F4 or (
        code == 2 if kind == Kind.I8 else code == 1 if kind == Kind.TF32 else code < 2
    )


def cell_of(thread: Thread, address: int, rows: int, row: int, column: int) -> int:
    """Each warp's lanes hold a quarter of the rows. So 64 rows take 16 lanes of each, and leave the rest."""
    share = rows // GROUP_WARPS
    lane = row // share * WARP_LANES + row % share
    return thread.machine.shared.address + offset_of(thread.machine, address + (lane << 16) + column)


def may_touch(thread: Thread, site: int, address: int, rows: int, columns: int, use: int) -> bool:
    share = rows // GROUP_WARPS
    if not holds(thread, site, address, 0, WARP_LANES, share, columns):
        return False
    for lane in range(0, LANES, WARP_LANES):
        touch(thread, site, address + (lane << 16), share, columns, use, Engine.TENSOR_CORE)
    return True


def read_a(thread: Thread, given: Instruction, rows: int, format_: int) -> None:
    machine, is_packed, columns = thread.machine, given.kind == Kind.MXF4, DEPTH_BYTES // CELL
    if not given.a_is_in_tensor_memory:
        is_transposed = given.descriptor & _TRANSPOSE_A
        operands.read_factor(thread, given.a_site, RIGHT, given.a, rows, format_, is_transposed, is_packed)
    elif may_touch(thread, given.a_site, given.a, rows, columns, Use.READ):
        raw = machine.workspace + RAW
        for at in range(rows * columns):
            cell = cell_of(thread, given.a, rows, at // columns, at % columns)
            copy(raw + machine.twin + at * CELL, cell + machine.twin, CELL)
            # Four bits that have a byte to themselves lie in its middle.
            Ints(raw)[at] = Ints(cell)[0] >> (2 if format_ == Format.E2M1 and not is_packed else 0)
        operands.make_dense(thread, RIGHT, rows, format_, False, 4 if is_packed else 0, is_packed)


def scale(
    thread: Thread, given: Instruction, site: int, address: int, first: int, side: int, lines: int, depth: int
) -> None:
    """Line n has its scales in lane n % 32 of column n / 32, from byte `first` on. Each warp has a copy."""
    machine, columns = thread.machine, (lines + WARP_LANES - 1) // WARP_LANES
    if not may_touch(thread, site, address, LANES, columns, Use.READ):
        return
    values = Floats(
        values_of(thread, Format.UE8M0 if given.descriptor & _POWERS_OF_TWO else Format.E4M3).address
    )
    numbers, taints = Floats(machine.workspace + side), taints_of(thread, side)
    for line in range(lines):
        row = line if side == RIGHT else line % WARP_LANES
        codes = Bytes(cell_of(thread, address, LANES, row, line // WARP_LANES) + first)
        for block in range(given.blocks):
            for lane in range(WARP_LANES, LANES if side == LEFT else 0, WARP_LANES):
                if codes[lane * CELL + block] != codes[block]:
                    misuse(thread, site, Misuse.UNEQUAL_SCALES, line, lane)
            for k in range(block * depth // given.blocks, (block + 1) * depth // given.blocks):
                numbers[k * lines + line if side == RIGHT else line * depth + k] *= values[codes[block]]
        if machine.twin:
            taints[line] = max(taints[line], gravest(codes.address + machine.twin, given.blocks))


def move_total(thread: Thread, address: int, rows: int, columns: int, is_f16: int, is_back: int) -> None:
    """Between tensor memory and the workspace's f32. An f16 has the low half of a cell."""
    twin = thread.machine.twin
    for at in range(rows * columns):
        cell, dense = (
            cell_of(thread, address, rows, at % rows, at // rows),
            thread.machine.workspace + TOTAL + 4 * at,
        )
        if not is_f16:
            copy(cell if is_back else dense, dense if is_back else cell, CELL)
        elif is_back:
            Halves(cell)[0], Shorts(cell)[1] = Floats(dense)[0], 0
        else:
            Floats(dense)[0] = Halves(cell)[0]
        if twin:
            fill((cell if is_back else dense) + twin, CELL, Bytes((dense if is_back else cell) + twin)[0])


def hold_total(thread: Thread, given: Instruction, rows: int, columns: int) -> bool:
    """The steps along k all write the same cells, which need checking only for the first."""
    machine, site = thread.machine, given.d_site
    if not holds(thread, site, given.d, 0, WARP_LANES, rows // GROUP_WARPS, columns):
        return False
    if not machine.checks or (
        is_own_write(thread, offset_of(machine, given.d), Engine.TENSOR_CORE)
        and is_own_write(thread, offset_of(machine, given.d + columns - 1), Engine.TENSOR_CORE)
    ):
        return True
    if given.keeps:
        may_touch(thread, site, given.d, rows, columns, Use.READ)
    return may_touch(thread, site, given.d, rows, columns, Use.WRITE)


def accumulate(thread: Thread, given: Instruction, rows: int, columns: int, depth: int, format_: int) -> None:
    machine, is_f16 = thread.machine, given.kind < Kind.MXF8F6F4 and not given.descriptor >> 4 & 3
    is_in_place = rows == LANES and not is_f16
    total = cell_of(thread, given.d, rows, 0, 0) if is_in_place else machine.workspace + TOTAL
    if not given.keeps:
        operands.clear(thread, total, 4 * rows * columns)
    elif not is_in_place:
        move_total(thread, given.d, rows, columns, is_f16, False)
    for row in range(rows if machine.twin else 0):
        taint_line(total + machine.twin + 4 * row, columns, 4 * rows, 4, taints_of(thread, RIGHT)[row])
    for column in range(columns if machine.twin else 0):
        taint_line(total + machine.twin + 4 * rows * column, rows, 4, 4, taints_of(thread, LEFT)[column])
    left, right = machine.workspace + LEFT, machine.workspace + RIGHT
    products.multiply(left, right, total, columns, rows, depth, format_, given.descriptor & _SATURATES)
    if not is_in_place:
        move_total(thread, given.d, rows, columns, is_f16, True)


def multiply(thread: Thread, given: Instruction) -> None:
    bits, kind, is_packed = given.descriptor, given.kind, given.kind == Kind.MXF4
    a_format, b_format = format_of(kind, bits >> 7 & 7), format_of(kind, bits >> 10 & 7)
    rows, columns = (bits >> ROWS_SHIFT & 31) * 16, (bits >> COLUMNS_SHIFT & 63) * 8
    a_first, b_first = bits >> 29 & 3 if given.blocks else 0, bits >> 4 & 3 if given.blocks else 0
    is_shaped = (
        rows == LANES or (rows == LANES // 2 and not given.blocks)
    ) and 0 < columns <= operands.MOST_LINES
    is_typed = min(a_format, b_format) != _UNKNOWN and total_is_right(kind, bits >> 4 & 3)
    if (
        not is_shaped
        or not is_typed
        or bits & _SPARSE
        or bits >> 31 & 1
        or max(a_first, b_first) + given.blocks > CELL
    ):
        misuse(thread, given.d_site, Misuse.BAD_INSTRUCTION_DESCRIPTOR, bits & 0xFFFFFFFF, 0)
        return
    depth = operands.depth_of(a_format, is_packed)
    read_a(thread, given, rows, a_format)
    operands.read_factor(
        thread, given.b_site, LEFT, given.b, columns, b_format, bits & _TRANSPOSE_B, is_packed
    )
    if given.blocks:
        scale(thread, given, given.a_scale_site, given.a_scale, a_first, RIGHT, rows, depth)
        scale(thread, given, given.b_scale_site, given.b_scale, b_first, LEFT, columns, depth)
    if (not bits & _NEGATE_A) != (not bits & _NEGATE_B):
        operands.negate(thread, RIGHT, rows * depth)
    if hold_total(thread, given, rows, columns):
        accumulate(thread, given, rows, columns, depth, a_format)


EXPORTED = (multiply,)
