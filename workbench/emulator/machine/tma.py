"""The tensor memory accelerator, which copies boxes of a tensor by a tensor map, and runs of bytes.

A copy is made at once. A load's bytes are then barred until a warp waits for its mbarrier, and a store counts
as reading its buffer until its thread waits for its group.
"""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine.bytes import copy
from workbench.emulator.machine.chip_memory import count_in_flight, may_touch
from workbench.emulator.machine.clocks import actor_of
from workbench.emulator.machine.global_memory import search_arrays, watch_row, with_tag
from workbench.emulator.machine.global_races import WRITES, stamp_of
from workbench.emulator.machine.mbarriers import find, new_flight
from workbench.emulator.machine.operands import CHUNK, swizzled
from workbench.emulator.machine.reductions import reduce_row
from workbench.emulator.machine.state import UNTAGGED, Engine, Fault, Misuse, Thread, Use, fail, misuse
from workbench.emulator.machine.taint import fill, forbid, gravest
from workbench.emulator.machine.tensor_maps import (
    BITS,
    BOX,
    FILL,
    MOST_BOX,
    RANK,
    SHARED_BITS,
    SIZES,
    SWIZZLE,
    is_tf32,
    opened,
    row_bytes,
)
from workbench.emulator.native import WORD, Ints, Record, Shorts, Words, memcpy, out_of_line

#: The workspace holds a `Transfer`, and from here on one row.
ROW = 128
WORKSPACE_BYTES = ROW + MOST_BOX * WORD
LISTED_ROWS = 4
_BOX_ALIGNMENT = 128
#: What the hardware fills each 16 bits with for a NaN.
_NAN = 0x7FF7


class Way(IntEnum):
    """Any later number is a store that combines, by that `reductions.Operation` counted from here."""

    LOAD = 0
    STORE = 1
    REDUCE = 2


class Transfer(Record):
    """Its coordinates follow it, innermost first. If its rows are listed, a column and then those."""

    way: int
    site: int
    tensor_map: int
    rank: int
    lists_rows: int
    shared: int
    mbarrier: int
    coordinates: int


def coordinate(transfer: Transfer, dim: int) -> int:
    return Words(transfer.address + 7 * WORD)[dim]


def row_address(transfer: Transfer, fields: Ints, row: int) -> int:
    """Of column 0 in one of the box's rows, or 0 if the tensor has no such row."""
    address = Words(fields.address)[0]
    for dim in range(1, transfer.rank):
        at = (
            coordinate(transfer, 1 + row)
            if transfer.lists_rows
            else coordinate(transfer, dim) + row % fields[BOX + dim]
        )
        if not 0 <= at < fields[SIZES + dim]:
            return 0
        address += at * Words(fields.address)[dim]
        row //= fields[BOX + dim]
    return address


def rows_in(transfer: Transfer, fields: Ints) -> int:
    rows = 1
    for dim in range(1, transfer.rank):
        rows *= LISTED_ROWS if transfer.lists_rows else fields[BOX + dim]
    return rows


def load_row(thread: Thread, site: int, into: int, address: int, size: int) -> None:
    region, address = search_arrays(thread, address, size, site, Use.READ), address & UNTAGGED
    if region:
        if region.watched and thread.machine.checks:
            watch_row(thread, address, address + size, 0, stamp_of(thread, site, Engine.THREADS, 0))
        memcpy(into, address, size)


def store_row(thread: Thread, site: int, source: int, address: int, size: int) -> None:
    machine = thread.machine
    region, address = search_arrays(thread, address, size, site, Use.WRITE), address & UNTAGGED
    if region and not machine.halted:
        machine.stores += 1
        if region.watched:
            watch_row(
                thread, address, address + size, source, stamp_of(thread, site, Engine.STORE_UNIT, WRITES)
            )
        else:
            memcpy(address, source, size)


def forbid_taints(thread: Thread, site: int, source: int, size: int) -> None:
    if thread.machine.twin:
        forbid(thread, site, gravest(source + thread.machine.twin, size), Use.WRITE)


def round_to_tf32(numbers: Ints, count: int) -> None:
    for at in range(count):
        if numbers[at] & 0x7F800000 != 0x7F800000:
            numbers[at] = (numbers[at] + 0xFFF + (numbers[at] >> 13 & 1)) & -0x2000


def move_chunks(thread: Thread, transfer: Transfer, fields: Ints, row: int) -> None:
    """Between the workspace's row and shared memory, where padding may fill the end of each chunk."""
    machine, size, used = thread.machine, row_bytes(fields), CHUNK * fields[BITS] // fields[SHARED_BITS]
    for chunk in range(size // CHUNK):
        offset = swizzled(transfer.shared + row * size + chunk * CHUNK, CHUNK << fields[SWIZZLE])
        chip, dense = machine.shared.address + offset, machine.workspace + ROW + chunk * used
        if transfer.way == Way.LOAD:
            copy(chip, dense, CHUNK)
        else:
            copy(dense, chip, CHUNK)
            copy(dense + machine.twin, chip + machine.twin, CHUNK)


@out_of_line
def move_box(thread: Thread, transfer: Transfer, fields: Ints, rows: int) -> None:
    site, bits, dense = transfer.site, fields[BITS], thread.machine.workspace + ROW
    start, size = coordinate(transfer, 0) * bits >> 3, fields[BOX] * bits >> 3
    first = min(max(0, -start), size)
    inside = max(0, min(size, (fields[SIZES] * bits >> 3) - start) - first)
    for row in range(rows):
        address = row_address(transfer, fields, row)
        length, address = inside if address else 0, address + start + first
        if transfer.way == Way.LOAD:
            for at in range(size // 2 if length < size else 0):
                Shorts(dense)[at] = _NAN if fields[FILL] else 0
            if length:
                load_row(thread, site, dense + first, address, length)
            round_to_tf32(Ints(dense + first), length // 4 if is_tf32(fields) else 0)
        move_chunks(thread, transfer, fields, row)
        if length and transfer.way != Way.LOAD:
            forbid_taints(thread, site, dense + first, length)
            if transfer.way == Way.STORE:
                store_row(thread, site, dense + first, address, length)
            else:
                reduce_row(thread, site, transfer.way - Way.REDUCE, fields, dense + first, address, length)
        if thread.machine.halted:
            return


def begin(thread: Thread, transfer: Transfer, size: int, alignment: int) -> bool:
    """A store has the time of its thread's open group, until `end`."""
    machine, warp, is_load = thread.machine, thread.warp, transfer.way == Way.LOAD
    use, engine = Use.COPY if is_load else Use.READ, Engine.THREADS if is_load else Engine.STORE_UNIT
    if transfer.shared & alignment - 1 or size & CHUNK - 1:
        fail(thread, Fault.MISALIGNED, transfer.site, transfer.shared, alignment, use, 1)
    if not is_load:
        thread.has_stored, warp.store_site = True, transfer.site
        machine.times[actor_of(machine, warp, engine)] = machine.epoch + 1 + thread.store_groups
        warp.store_time = max(warp.store_time, machine.epoch + 1 + thread.store_groups)
    return not machine.halted and may_touch(thread, transfer.shared, size, transfer.site, use, engine)


def end(thread: Thread, transfer: Transfer, size: int, counted: int) -> None:
    machine = thread.machine
    if transfer.way != Way.LOAD:
        machine.times[actor_of(machine, thread.warp, Engine.STORE_UNIT)] = thread.warp.store_time
        return
    mbarrier = find(thread, transfer.mbarrier, transfer.site)
    if size and not machine.halted:
        fill(machine.shared.address + machine.twin + transfer.shared, size if machine.twin else 0, 0)
        count_in_flight(machine, transfer.shared, size, 1)
        flight = new_flight(thread, mbarrier, transfer.site)
        flight.shared, flight.size, flight.counted = transfer.shared, size, counted


def copy_box(thread: Thread, transfer: Transfer) -> None:
    fields = opened(thread, transfer.site, transfer.tensor_map)
    if not fields:
        return
    if fields[RANK] + 1 != transfer.rank:
        misuse(thread, transfer.site, Misuse.OTHER_RANK, transfer.rank, fields[RANK] + 1)
        return
    rows = rows_in(transfer, fields)
    size = rows * row_bytes(fields)
    if begin(thread, transfer, size, _BOX_ALIGNMENT):
        move_box(thread, transfer, fields, rows)
        end(thread, transfer, size, rows * fields[BOX] * fields[BITS] // 8)


def copy_bytes(thread: Thread, transfer: Transfer, address: int, size: int) -> None:
    site, chip = transfer.site, thread.machine.shared.address + transfer.shared
    address, size = with_tag(thread, address, site), size & 0xFFFFFFFF
    if address & CHUNK - 1:
        fail(
            thread,
            Fault.MISALIGNED,
            site,
            address,
            CHUNK,
            Use.READ if transfer.way == Way.LOAD else Use.WRITE,
            0,
        )
    if begin(thread, transfer, size, CHUNK):
        if transfer.way == Way.LOAD:
            load_row(thread, site, chip, address, size)
        else:
            forbid_taints(thread, site, chip, size)
            store_row(thread, site, chip, address, size)
        end(thread, transfer, size, size)


def wait_for_stores(thread: Thread, pending: int) -> None:
    machine, clock = thread.machine, thread.warp.clock
    actor = actor_of(machine, thread.warp, Engine.STORE_UNIT)
    if thread.has_stored:
        clock[actor] = max(clock[actor], machine.epoch + thread.store_groups - pending)


EXPORTED = (copy_box, copy_bytes, wait_for_stores)
