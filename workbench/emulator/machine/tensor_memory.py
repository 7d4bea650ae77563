"""Blackwell's tensor memory: 512 columns of 128 lanes. An address is a lane above 16 bits of column."""

from __future__ import annotations

from workbench.emulator.machine import operands
from workbench.emulator.machine.bytes import copy
from workbench.emulator.machine.chip_memory import refresh
from workbench.emulator.machine.races import ACTOR_MASK, LANE_BITS, LINE, is_ordered, own_stamp, track
from workbench.emulator.machine.state import (
    GROUP_WARPS,
    TENSOR_COLUMN_BYTES,
    TENSOR_COLUMNS,
    Engine,
    Machine,
    Misuse,
    Thread,
    Use,
    misuse,
)
from workbench.emulator.native import Ints
from workbench.hardware.tensor_memory import CELL_BYTES, FEWEST_COLUMNS, LANES, WARP_LANES

#: Columns are allocated in units of the fewest.
CELL, _UNIT = CELL_BYTES, FEWEST_COLUMNS
_MIXER = 0x100000001B3


def offset_of(machine: Machine, address: int) -> int:
    """Counted from the start of shared memory."""
    start = machine.chip_bytes - TENSOR_COLUMNS * TENSOR_COLUMN_BYTES
    return start + (address & 0xFFFF) * TENSOR_COLUMN_BYTES + (address >> 16) * CELL


def units_of(column: int, count: int) -> int:
    return (1 << (column + count + _UNIT - 1) // _UNIT) - (1 << column // _UNIT)


def allocate(thread: Thread, site: int, count: int) -> int:
    """It gives the highest columns that are free, so that code which takes them to start at 0 fails."""
    machine, is_valid = thread.machine, _UNIT <= count <= TENSOR_COLUMNS and not count & count - 1
    for column in range(TENSOR_COLUMNS - count if is_valid else -1, -1, -_UNIT):
        if not machine.allocated & units_of(column, count):
            machine.allocated, machine.allocation_site = machine.allocated | units_of(column, count), site
            refresh(machine, offset_of(machine, column), offset_of(machine, column + count))
            return column
    misuse(thread, site, Misuse.NO_FREE_COLUMNS, count, 0)
    return 0


def is_allocated(thread: Thread, site: int, address: int, count: int) -> bool:
    column = address & 0xFFFF
    if 0 < count <= TENSOR_COLUMNS - column and not units_of(column, count) & ~thread.machine.allocated:
        return True
    misuse(thread, site, Misuse.NOT_ALLOCATED, column, column + count - 1)
    return False


def free(thread: Thread, site: int, address: int, count: int) -> None:
    if is_allocated(thread, site, address, count):
        thread.machine.allocated &= ~units_of(address & 0xFFFF, count)


def holds(thread: Thread, site: int, address: int, first: int, end: int, lanes: int, columns: int) -> bool:
    """Whether so many lanes from the address on lie between `first` and `end`, in allocated columns."""
    if not first <= address >> 16 <= end - lanes or address >> 16 & lanes - 1:
        misuse(thread, site, Misuse.OTHER_WARPS_LANES, address >> 16, first)
        return False
    return is_allocated(thread, site, address, columns)


def touch(thread: Thread, site: int, address: int, lanes: int, columns: int, use: int, engine: int) -> None:
    for column in range(columns if thread.machine.checks else 0):
        track(thread, offset_of(thread.machine, address + column), lanes * CELL, site, use, engine)


def access(thread: Thread, site: int, address: int, lanes: int, columns: int, use: int) -> int:
    """A pointer for a whole warp's load or store. The first lane answers for all in the race check."""
    machine, first = thread.machine, thread.warp.number % GROUP_WARPS * WARP_LANES
    if not holds(thread, site, address, first, first + WARP_LANES, lanes, columns):
        return machine.shared.address + offset_of(machine, 0)
    if not thread.number % WARP_LANES and not (use == Use.WRITE and is_contested(thread, address, columns)):
        touch(thread, site, address, lanes, columns, use, Engine.THREADS)
    return machine.shared.address + offset_of(machine, address)


def is_contested(thread: Thread, address: int, columns: int) -> bool:
    """Whether another warp has stored to all these columns, with nothing to order that before now."""
    machine = thread.machine
    if not machine.checks or machine.halted:
        return False
    stamp = own_stamp(thread, 0, Engine.THREADS)
    for column in range(columns):
        written = machine.cells[offset_of(machine, address + column) // LINE].write
        writer = written >> LANE_BITS & ACTOR_MASK
        is_by_another = writer < machine.warp_count and writer != stamp >> LANE_BITS & ACTOR_MASK
        if not is_by_another or is_ordered(written, stamp, thread.warp.clock):
            return False
    return True


def digest(thread: Thread, address: int, lanes: int, columns: int) -> int:
    """Of what contested cells hold, or else 0."""
    machine, total = thread.machine, 0
    for at in range(lanes * columns if is_contested(thread, address, columns) else 0):
        cells = Ints(machine.shared.address + offset_of(machine, address + at // lanes))
        total = (total * _MIXER + cells[at % lanes]) * _MIXER + 1
    return total


def confirm(thread: Thread, site: int, address: int, lanes: int, columns: int, before: int) -> None:
    """Warps that hold copies of an element may all store it. A store that changes a cell is a race."""
    if before and digest(thread, address, lanes, columns) != before:
        touch(thread, site, address, lanes, columns, Use.WRITE, Engine.THREADS)


def copy_in(
    thread: Thread,
    site: int,
    address: int,
    source_site: int,
    descriptor: int,
    rows: int,
    size: int,
    skips: int,
) -> None:
    """Each row of `size` bytes goes to a lane of each warp whose number has the same bits outside `skips`."""
    machine, columns = thread.machine, size // CELL
    if not holds(thread, site, address, 0, LANES, LANES, columns):
        return
    operands.gather(thread, source_site, descriptor, False, rows, size // operands.CHUNK, size)
    touch(thread, site, address, LANES, columns, Use.WRITE, Engine.TENSOR_CORE)
    for lane in range(LANES):
        warp = lane // WARP_LANES & ~skips
        row = (warp >> 1 if skips & 1 else warp) * WARP_LANES + lane % WARP_LANES
        for column in range(columns):
            into = machine.shared.address + offset_of(machine, address + (lane << 16) + column)
            source = machine.workspace + operands.RAW + row * size + column * CELL
            copy(into, source, CELL)
            copy(into + machine.twin, source + machine.twin, CELL)


EXPORTED = (allocate, free, access, digest, confirm, copy_in)
