"""Puts a warp's request together from its lanes' accesses, and counts what it costs as Nsight Compute does.

Lanes come one after another, so a meter holds their addresses until a lane of another turn shows that the
request is whole.
"""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine.state import UNTAGGED, Storage, Thread
from workbench.emulator.machine.tensor_maps import BITS, BOX, SIZES
from workbench.emulator.machine.tma import Transfer, Way, coordinate, row_address, rows_in
from workbench.emulator.native import WORD, Ints, Record, Words, lowest_bit, out_of_line, size_of
from workbench.hardware.banks import BANK_BYTES
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES, WIDEST_ACCESS

MOST_LANES = 64
_WARP_BITS = 8


class Kind(IntEnum):
    #: It counts the warps that pass, and adds up an amount for each.
    TALLY = 0
    BULK_COPY = 1
    GLOBAL_LOAD = 2
    GLOBAL_STORE = 3
    GLOBAL_ATOMIC = 4
    #: From global to shared memory.
    ASYNC_COPY = 5
    SHARED_LOAD = 6
    SHARED_STORE = 7
    SHARED_ATOMIC = 8
    #: The rows of `ldmatrix` and `stmatrix`.
    MATRIX_ROWS = 9


class Meter(Record):
    """Its counts come first. After it are a word for each lane's address, and one for each lane's target."""

    requests: int
    sectors: int
    ideal_sectors: int
    wavefronts: int
    ideal_wavefronts: int
    amount: int
    kind: int
    #: The bytes of a lane's access.
    size: int
    #: A bit for each lane that the banks serve together with lane 0, and how many banks there are.
    phase: int
    banks: int
    #: Whether the banks serve twice as many lanes of a wide load, if those go in pairs.
    joins_pairs: int
    # The request in hand: its warp and turn, the lanes that have come, and those that are not masked off
    turn: int
    lanes: int
    active: int
    storages: Storage


_ADDRESSES = size_of(Meter)
METER_BYTES = _ADDRESSES + 2 * MOST_LANES * WORD
_TARGETS, _STORAGE_BYTES = _ADDRESSES + MOST_LANES * WORD, size_of(Storage)


def storage_of(first: Storage, address: int) -> Storage:
    """The list ends with an empty one."""
    while first.end and not first.start <= address < first.end:
        first = Storage(first.address + _STORAGE_BYTES)
    return first


def touch(storage: Storage, address: int, is_write: int) -> None:
    if storage.end:
        storage.touched[2 * ((address - storage.start) // SECTOR_BYTES) + is_write] = 1


def first_within(addresses: Words, lanes: int, start: int, size: int) -> int:
    """The first of these lanes whose address lies in so many bytes from `start`, or -1."""
    while lanes:
        if start <= addresses[lowest_bit(lanes)] < start + size:
            return lowest_bit(lanes)
        lanes &= lanes - 1
    return -1


def count_sectors(meter: Meter) -> None:
    """An address above all before it need only be held against the highest, and that is the usual order."""
    addresses, targets = Words(meter.address + _ADDRESSES), Words(meter.address + _TARGETS)
    lanes, distinct, count, top = meter.active, 0, 0, lowest_bit(meter.active)
    storage = storage_of(meter.storages, addresses[top])
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = addresses[lane]
        earlier = 1 << top if address > addresses[top] else distinct
        if first_within(addresses, earlier, address, 1) < 0:
            if not storage.start <= address < storage.end:
                storage = storage_of(meter.storages, address)
            sector = address - ((address - storage.start) & SECTOR_BYTES - 1)
            fellow = first_within(addresses, earlier, sector, SECTOR_BYTES)
            if fellow < 0:
                meter.sectors += 1
                touch(storage, address, meter.kind == Kind.GLOBAL_STORE or meter.kind == Kind.GLOBAL_ATOMIC)
            elif meter.kind == Kind.ASYNC_COPY and meter.size == WIDEST_ACCESS:
                # Such a copy passes the cache by, and fetches a sector once for each line that it fills.
                meter.sectors += targets[lane] // LINE_BYTES != targets[fellow] // LINE_BYTES
            distinct, count, top = distinct | 1 << lane, count + 1, lane if address > addresses[top] else top
    meter.ideal_sectors += (count * meter.size + SECTOR_BYTES - 1) // SECTOR_BYTES


def go_in_pairs(addresses: Words, lanes: int, step: int) -> bool:
    """Whether each lane has the address of the one that differs from it by `step`, if that takes part."""
    rest = lanes
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        if lanes >> (lane ^ step) & 1 and addresses[lane ^ step] != addresses[lane]:
            return False
    return True


def ways_of(meter: Meter, addresses: Words, lanes: int) -> int:
    """The most words that one bank serves in a phase. Only plain accesses to one word are served as one."""
    shift = lowest_bit(max(meter.size, BANK_BYTES))
    groups = meter.banks * BANK_BYTES >> shift
    merges = meter.kind != Kind.SHARED_ATOMIC and meter.kind != Kind.ASYNC_COPY
    served, busy, ways = 0, 0, 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        word, place = addresses[lane] >> shift, 1
        others = served if busy >> (word & groups - 1) & 1 else 0
        while others and place:
            difference = addresses[lowest_bit(others)] >> shift ^ word
            others &= others - 1
            place = 0 if merges and not difference else place + (difference & groups - 1 == 0)
        if place:
            served, busy, ways = served | 1 << lane, busy | 1 << (word & groups - 1), max(ways, place)
    return ways


def count_wavefronts(meter: Meter) -> None:
    is_copy, phase = meter.kind == Kind.ASYNC_COPY, meter.phase
    addresses = Words(meter.address + (_TARGETS if is_copy else _ADDRESSES))
    # A copy that reads nothing still writes zeros.
    lanes = meter.lanes if is_copy else meter.active
    if meter.joins_pairs and (go_in_pairs(addresses, lanes, 1) or go_in_pairs(addresses, lanes, 2)):
        phase |= phase << lowest_bit(phase + 1)
    while lanes:
        steps, together = phase, 0
        while steps:
            together |= 1 << (lowest_bit(lanes) ^ lowest_bit(steps))
            steps &= steps - 1
        meter.wavefronts += ways_of(meter, addresses, lanes & together)
        meter.ideal_wavefronts += 1
        lanes &= together ^ -1


@out_of_line
def close(meter: Meter) -> None:
    """The request in hand is whole."""
    meter.requests += meter.active != 0
    if meter.active and Kind.GLOBAL_LOAD <= meter.kind <= Kind.ASYNC_COPY:
        count_sectors(meter)
    if meter.kind >= Kind.ASYNC_COPY:
        count_wavefronts(meter)
    meter.lanes, meter.active = 0, 0


def lane_of(thread: Thread) -> int:
    return thread.number & thread.machine.warp_size - 1


def join(thread: Thread, offset: int, is_active: int) -> Meter:
    """Add the thread to the request of the meter at this offset in the machine's notes."""
    meter, lane = Meter(thread.machine.notes.address + offset), lane_of(thread)
    turn = thread.warp.turns << _WARP_BITS | thread.warp.number
    if meter.turn != turn or meter.lanes >> lane & 1:
        close(meter)
        meter.turn = turn
    meter.lanes |= 1 << lane
    meter.active |= is_active << lane
    return meter


def tally(thread: Thread, offset: int, amount: int, mask: int) -> None:
    meter = join(thread, offset, mask)
    if meter.active == 1 << lane_of(thread):
        meter.amount += amount


def access(thread: Thread, offset: int, address: int, mask: int) -> None:
    Words(join(thread, offset, mask).address + _ADDRESSES)[lane_of(thread)] = address & UNTAGGED


def async_copy(thread: Thread, offset: int, address: int, target: int, reads: int, mask: int) -> None:
    if mask:
        meter = join(thread, offset, reads)
        Words(meter.address + _ADDRESSES)[lane_of(thread)] = address & UNTAGGED
        Words(meter.address + _TARGETS)[lane_of(thread)] = target


def touch_run(meter: Meter, address: int, size: int, is_write: int) -> None:
    storage = storage_of(meter.storages, address)
    for at in range(address, min(address + size, storage.end), SECTOR_BYTES):
        touch(storage, at, is_write)
    meter.amount += size


def bulk_copy(thread: Thread, offset: int, address: int, size: int, mask: int) -> None:
    """It follows the copy, whose `Transfer` is still in the workspace. A box has no address or size."""
    meter, transfer = join(thread, offset, mask), Transfer(thread.machine.workspace)
    if not mask or thread.machine.halted:
        return
    if not transfer.tensor_map:
        touch_run(meter, address & UNTAGGED, size, transfer.way != Way.LOAD)
        return
    fields, column = Ints(transfer.tensor_map & UNTAGGED), coordinate(transfer, 0)
    first = max(column, 0) * fields[BITS] >> 3
    last = min(column + fields[BOX], fields[SIZES]) * fields[BITS] >> 3
    for row in range(rows_in(transfer, fields) if first < last else 0):
        start = row_address(transfer, fields, row) & UNTAGGED
        if start:
            touch_run(meter, start + first, last - first, transfer.way != Way.LOAD)


EXPORTED = (tally, access, async_copy, bulk_copy, close)
