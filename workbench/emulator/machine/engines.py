"""The units that move whole tiles: the tensor memory accelerator, and the tensor cores."""

from __future__ import annotations

from workbench.emulator.machine.chip_memory import count_in_flight, may_touch
from workbench.emulator.machine.clocks import actor_of
from workbench.emulator.machine.global_memory import search_arrays, watch_row
from workbench.emulator.machine.global_races import WRITES, stamp_of
from workbench.emulator.machine.mbarriers import find, new_flight
from workbench.emulator.machine.state import UNTAGGED, Engine, Fault, Thread, Tile, Use, fail
from workbench.emulator.machine.taint import forbid, gravest
from workbench.emulator.native import (
    WORD,
    Array,
    Bytes,
    Ints,
    Numbers,
    Record,
    Shorts,
    Words,
    fields_of,
    out_of_line,
)

#: What the accelerator demands of a tensor's address and of its strides.
_ALIGNMENT = 16


class Axis(Record):
    """Of a tensor and of the block to move: sizes and a start in elements, and a stride in bytes."""

    size: int
    stride: int
    start: int
    block: int


class Box(Record):
    """A block of a tensor in global memory. If `rows` is not null, it lists the block's rows."""

    tensor: int
    padding: int
    rounds: int
    rank: int
    rows: Ints
    axes: Array[Axis]


def _move(
    dense: Numbers, step: int, chip: Numbers, offsets: Ints, slice_offset: int, count: int, shift: int
) -> None:
    if step < 0:
        for at in range(count):
            dense[at] = chip[(offsets[at] ^ slice_offset) >> shift]
    else:
        for at in range(count):
            chip[(offsets[at] ^ slice_offset) >> shift] = dense[at * step]


#: How `move` goes: from the tile, into it, or into it from one element.
_OUT, _IN, _FILL = -1, 1, 0


@out_of_line
def move(dense: int, way: int, tile: Tile, chip: int, slice_offset: int, first: int, end: int) -> None:
    """Copy between a tile's elements from `first` up to `end`, and ones that lie side by side."""
    offsets, count = Ints(tile.offsets.address + 4 * first), end - first
    if tile.size == 1:
        _move(Bytes(dense), way, Bytes(chip), offsets, slice_offset, count, 0)
    elif tile.size == 2:
        _move(Shorts(dense), way, Shorts(chip), offsets, slice_offset, count, 1)
    elif tile.size == 4:
        _move(Ints(dense), way, Ints(chip), offsets, slice_offset, count, 2)
    else:
        _move(Words(dense), way, Words(chip), offsets, slice_offset, count, 3)


@out_of_line
def may_touch_tile(
    thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, use: int, engine: int
) -> bool:
    for run in range(tile.run_count):
        address = base + ((tile.runs[run] ^ slice_offset) & -tile.run)
        if not may_touch(thread, address, tile.run, site, use, engine, tile.in_tensor_memory):
            return False
        if use == Use.COPY:
            count_in_flight(thread.machine, address, tile.run, 1)
    return not thread.machine.halted


def move_whole(thread: Thread, dense: int, way: int, tile: Tile, base: int, slice_offset: int) -> None:
    chip, twin = thread.machine.shared.address + base, thread.machine.twin
    move(dense, way, tile, chip, slice_offset, 0, tile.count)
    if twin:
        move(dense + twin, way, tile, chip + twin, slice_offset, 0, tile.count)


def read_tile(thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, dense: int) -> None:
    if may_touch_tile(thread, tile, base, slice_offset, site, Use.READ, Engine.TENSOR_CORE):
        move_whole(thread, dense, _OUT, tile, base, slice_offset)


def write_tile(thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, dense: int) -> None:
    if may_touch_tile(thread, tile, base, slice_offset, site, Use.WRITE, Engine.TENSOR_CORE):
        move_whole(thread, dense, _IN, tile, base, slice_offset)


def clear(thread: Thread, address: int, size: int) -> None:
    for at in range(size // WORD):
        Words(address)[at], Words(address + thread.machine.twin)[at] = 0, 0


def row_address(box: Box, row: int) -> int:
    """Of column 0 in one of the block's rows, or 0 if the tensor has no such row."""
    address = box.tensor
    for back in range(2, box.rank + 1):
        axis = box.axes[box.rank - back]
        coordinate = box.rows[row] if box.rows else axis.start + row % axis.block
        if not 0 <= coordinate < axis.size:
            return 0
        address += coordinate * axis.stride
        row //= axis.block
    return address


def load_row(
    thread: Thread, address: int, tile: Tile, chip: int, slice_offset: int, first: int, end: int, site: int
) -> None:
    size = (end - first) * tile.size
    region, address = search_arrays(thread, address, size, site, Use.READ), address & UNTAGGED
    if region:
        if region.watched and thread.machine.checks:
            watch_row(thread, address, address + size, 0, stamp_of(thread, site, Engine.THREADS, 0))
        move(address, _IN, tile, chip, slice_offset, first, end)


def store_row(
    thread: Thread, address: int, tile: Tile, chip: int, slice_offset: int, first: int, end: int, site: int
) -> None:
    machine, size = thread.machine, (end - first) * tile.size
    region, address = search_arrays(thread, address, size, site, Use.WRITE), address & UNTAGGED
    if machine.twin:
        move(machine.row, _OUT, tile, chip + machine.twin, slice_offset, first, end)
        forbid(thread, site, gravest(machine.row, size), Use.WRITE)
    if region and not machine.halted:
        machine.stores += 1
        move(machine.row if region.watched else address, _OUT, tile, chip, slice_offset, first, end)
        if region.watched:
            stamp = stamp_of(thread, site, Engine.STORE_UNIT, WRITES)
            watch_row(thread, address, address + size, machine.row, stamp)


@out_of_line
def move_box(thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, box: Box, way: int) -> None:
    chip, columns, size = thread.machine.shared.address + base, box.axes[box.rank - 1], tile.size
    first = min(max(0, -columns.start), columns.block)
    end = max(first, min(columns.block, columns.size - columns.start))
    use = Use.READ if way == _IN else Use.WRITE
    for row in range(tile.count // columns.block):
        at, address = row * columns.block, row_address(box, row)
        if way == _IN and (not address or end - first < columns.block):
            move(box.address + _PADDING, _FILL, tile, chip, slice_offset, at, at + columns.block)
        if address & _ALIGNMENT - 1:
            fail(thread, Fault.MISALIGNED, site, address, _ALIGNMENT, use, 0)
        if address and first < end:
            address += (columns.start + first) * size
            if way == _IN:
                load_row(thread, address, tile, chip, slice_offset, at + first, at + end, site)
            else:
                store_row(thread, address, tile, chip, slice_offset, at + first, at + end, site)
        if thread.machine.halted:
            return


def round_to_tf32(tile: Tile, chip: Ints, slice_offset: int) -> None:
    for at in range(tile.count):
        place = (tile.offsets[at] ^ slice_offset) >> 2
        if chip[place] & 0x7F800000 != 0x7F800000:
            chip[place] = (chip[place] + 0xFFF + (chip[place] >> 13 & 1)) & -0x2000


def load_box(
    thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, box: Box, mbarrier: int
) -> None:
    reporter = find(thread, mbarrier, site)
    if may_touch_tile(thread, tile, base, slice_offset, site, Use.COPY, Engine.THREADS):
        move_box(thread, tile, base, slice_offset, site, box, _IN)
        machine = thread.machine
        if box.rounds:
            round_to_tf32(tile, Ints(machine.shared.address + base), slice_offset)
        if machine.twin:
            move(
                machine.zeros,
                _FILL,
                tile,
                machine.shared.address + machine.twin + base,
                slice_offset,
                0,
                tile.count,
            )
        flight = new_flight(thread, reporter, site)
        flight.tile, flight.base, flight.slice_offset = tile, base, slice_offset


def hold_for_store(thread: Thread, tile: Tile, base: int, slice_offset: int, site: int) -> bool:
    thread.warp.store_site = site
    return may_touch_tile(thread, tile, base, slice_offset, site, Use.READ, Engine.STORE_UNIT)


def store_box(thread: Thread, tile: Tile, base: int, slice_offset: int, site: int, box: Box) -> None:
    if hold_for_store(thread, tile, base, slice_offset, site):
        move_box(thread, tile, base, slice_offset, site, box, _OUT)


def close_group(thread: Thread, engine: int) -> None:
    """What an engine was given since the last call is one group, for waits to count."""
    thread.machine.times[actor_of(thread.machine, thread.warp, engine)] += 1


def wait_for_engine(thread: Thread, engine: int, pending: int) -> None:
    machine, clock = thread.machine, thread.warp.clock
    actor = actor_of(machine, thread.warp, engine)
    clock[actor] = max(clock[actor], machine.times[actor] - 1 - pending)


_PADDING = fields_of(Box)["padding"][0]
EXPORTED = (read_tile, write_tile, clear, load_box, hold_for_store, store_box, close_group, wait_for_engine)
