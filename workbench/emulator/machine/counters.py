"""Puts a warp's request together from its lanes' accesses, and counts what it costs as Nsight Compute does.

Lanes come one after another, so a meter holds their addresses until a lane of another turn shows that the
request is whole. It keeps the most wasteful request, for the views.
"""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.machine.state import UNTAGGED, Storage, Thread
from workbench.emulator.machine.tensor_maps import BITS, BOX, SIZES
from workbench.emulator.machine.tma import Transfer, Way, coordinate, row_address, rows_in
from workbench.emulator.native import WORD, Ints, Record, Words, lowest_bit, memcpy, out_of_line, size_of
from workbench.hardware.banks import BANK_BYTES
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES, WIDEST_ACCESS

MOST_LANES = 64
_WARP_BITS, _COST_BITS = 8, 16
_LAST_WARP = (1 << _WARP_BITS) - 1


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
    """Its counts come first. One of accesses is followed by words for its lanes, and then by a `Kept`."""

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
    # The request in hand: its program, its warp and turn, the lanes that have come, and those not masked off
    program: int
    turn: int
    lanes: int
    active: int
    storages: Storage


class Kept(Record):
    """One request, and its own counts. After it are a word for each lane's address, and for each target."""

    #: The higher, the more it wastes. Of equals, that of the first program is kept.
    rank: int
    program: int
    warp: int
    lanes: int
    active: int
    phase: int
    sectors: int
    ideal_sectors: int
    wavefronts: int
    ideal_wavefronts: int


_LANES_BYTES, _STORAGE_BYTES, _KEPT_ADDRESSES = MOST_LANES * WORD, size_of(Storage), size_of(Kept)
#: For each lane: its address, a copy's target, and a copy's address as a GPU's allocator would align it.
_ADDRESSES, _TARGETS, _ALIGNED, KEPT = (size_of(Meter) + at * _LANES_BYTES for at in range(4))
KEPT_BYTES = _KEPT_ADDRESSES + 2 * _LANES_BYTES


def meter_bytes(kind: Kind) -> int:
    return KEPT + KEPT_BYTES if kind >= Kind.GLOBAL_LOAD else size_of(Meter)


def storage_of(first: Storage, address: int) -> Storage:
    """The list ends with an empty one."""
    while first.end and not first.start <= address < first.end:
        first = Storage(first.address + _STORAGE_BYTES)
    return first


def touch(storage: Storage, address: int, is_write: int) -> None:
    if storage.end:
        storage.touched[2 * ((address - storage.start) // SECTOR_BYTES) + is_write] = 1


def any_within(addresses: Words, lanes: int, start: int, size: int) -> bool:
    while lanes:
        if start <= addresses[lowest_bit(lanes)] < start + size:
            return True
        lanes &= lanes - 1
    return False


def sectors_of(meter: Meter) -> int:
    """An address above all before it need only be held against the highest, and that is the usual order."""
    addresses = Words(meter.address + _ADDRESSES)
    lanes, distinct, count, top, sectors = meter.active, 0, 0, lowest_bit(meter.active), 0
    storage = storage_of(meter.storages, addresses[top])
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = addresses[lane]
        earlier = 1 << top if address > addresses[top] else distinct
        if not any_within(addresses, earlier, address, 1):
            if not storage.start <= address < storage.end:
                storage = storage_of(meter.storages, address)
            sector = address - ((address - storage.start) & SECTOR_BYTES - 1)
            if not any_within(addresses, earlier, sector, SECTOR_BYTES):
                sectors += 1
                touch(storage, address, meter.kind == Kind.GLOBAL_STORE or meter.kind == Kind.GLOBAL_ATOMIC)
            distinct, count, top = distinct | 1 << lane, count + 1, lane if address > addresses[top] else top
    meter.ideal_sectors += (count * meter.size + SECTOR_BYTES - 1) // SECTOR_BYTES
    return sectors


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


def rounds_of_copy(meter: Meter, targets: Words, sources: Words, lanes: int) -> int:
    """The cache has banks too. Each round takes the lanes, in order, that find both of theirs free."""
    rounds, groups = 0, meter.banks * BANK_BYTES // meter.size
    while lanes:
        rest, read, written, rounds = lanes, 0, 0, rounds + 1
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            source = (meter.active >> lane & 1) << (sources[lane] // meter.size & groups - 1)
            target = 1 << (targets[lane] // meter.size & groups - 1)
            if not read & source and not written & target:
                read, written, lanes = read | source, written | target, lanes ^ 1 << lane
    return rounds


def phase_of(meter: Meter, addresses: Words, lanes: int) -> int:
    if meter.joins_pairs and (go_in_pairs(addresses, lanes, 1) or go_in_pairs(addresses, lanes, 2)):
        return meter.phase | meter.phase << lowest_bit(meter.phase + 1)
    return meter.phase


def count_wavefronts(meter: Meter, addresses: Words, sources: Words, lanes: int) -> None:
    """Only a copy through the cache has `sources`."""
    phase = phase_of(meter, addresses, lanes)
    while lanes:
        steps, together = phase, 0
        while steps:
            together |= 1 << (lowest_bit(lanes) ^ lowest_bit(steps))
            steps &= steps - 1
        if sources:
            meter.wavefronts += rounds_of_copy(meter, addresses, sources, lanes & together)
        else:
            meter.wavefronts += ways_of(meter, addresses, lanes & together)
        meter.ideal_wavefronts += 1
        lanes &= together ^ -1


def count_bypass(meter: Meter, sources: Words, targets: Words) -> None:
    """A copy of 16 bytes passes the cache by, and each line that it reads goes straight to shared memory.

    That takes a sector for each that the line fills there, and a wavefront for each XOR by which its pieces
    move within a line. Of the lanes that have one target, only the first counts.
    """
    lanes, distinct, count = meter.active, 0, 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        others, is_new, is_new_sector, is_new_move = distinct, 1, 1, 1
        while others:
            other = lowest_bit(others)
            others &= others - 1
            apart, moved = sources[lane] ^ sources[other], targets[lane] ^ targets[other]
            is_new &= moved != 0
            is_new_sector &= apart >= LINE_BYTES or moved >= SECTOR_BYTES
            is_new_move &= apart >= LINE_BYTES or (apart ^ moved) & LINE_BYTES - 1 != 0
        meter.sectors += is_new & is_new_sector
        meter.wavefronts += is_new & is_new_move
        distinct, count = distinct | is_new << lane, count + is_new
    meter.ideal_wavefronts += (count * WIDEST_ACCESS + LINE_BYTES - 1) // LINE_BYTES


def count_copy(meter: Meter, addresses: Words, targets: Words) -> None:
    """A lane that reads nothing still writes zeros."""
    sectors, lanes = sectors_of(meter) if meter.active else 0, meter.active
    sources = Words(meter.address + _ALIGNED)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        sources[lane] = addresses[lane] - storage_of(meter.storages, addresses[lane]).start % LINE_BYTES
    if meter.size == WIDEST_ACCESS:
        count_bypass(meter, sources, targets)
        count_wavefronts(meter, targets, Words(0), meter.lanes ^ meter.active)
    else:
        meter.sectors += sectors
        count_wavefronts(meter, targets, sources, meter.lanes)


def offer(meter: Meter, sectors: int, ideal_sectors: int, wavefronts: int, ideal_wavefronts: int) -> None:
    """Keep the request in hand, which had these counts, if it is the worst so far."""
    kept, warp, cost = Kept(meter.address + KEPT), meter.turn & _LAST_WARP, sectors + wavefronts
    waste = max(cost - ideal_sectors - ideal_wavefronts, 0)
    rank = (waste << _COST_BITS | cost) << _WARP_BITS | _LAST_WARP - warp
    if cost and (rank > kept.rank or (rank == kept.rank and meter.program < kept.program)):
        kept.rank, kept.program, kept.warp = rank, meter.program, warp
        kept.lanes, kept.active = meter.lanes, meter.active
        kept.phase = phase_of(meter, Words(meter.address + _ADDRESSES), meter.active)
        kept.sectors, kept.ideal_sectors = sectors, ideal_sectors
        kept.wavefronts, kept.ideal_wavefronts = wavefronts, ideal_wavefronts
        memcpy(kept.address + _KEPT_ADDRESSES, meter.address + _ADDRESSES, 2 * _LANES_BYTES)


def count_access(meter: Meter) -> None:
    addresses = Words(meter.address + _ADDRESSES)
    sectors, ideal_sectors = meter.sectors, meter.ideal_sectors
    wavefronts, ideal_wavefronts = meter.wavefronts, meter.ideal_wavefronts
    if meter.kind == Kind.ASYNC_COPY:
        count_copy(meter, addresses, Words(meter.address + _TARGETS))
    elif meter.kind >= Kind.SHARED_LOAD:
        count_wavefronts(meter, addresses, Words(0), meter.active)
    elif meter.active:
        meter.sectors += sectors_of(meter)
    offer(
        meter,
        meter.sectors - sectors,
        meter.ideal_sectors - ideal_sectors,
        meter.wavefronts - wavefronts,
        meter.ideal_wavefronts - ideal_wavefronts,
    )


@out_of_line
def close(meter: Meter) -> None:
    """The request in hand is whole."""
    meter.requests += meter.active != 0
    if meter.kind >= Kind.GLOBAL_LOAD:
        count_access(meter)
    meter.lanes, meter.active = 0, 0


def lane_of(thread: Thread) -> int:
    return thread.number & thread.machine.warp_size - 1


def join(thread: Thread, offset: int, is_active: int) -> Meter:
    """Add the thread to the request of the meter at this offset in the machine's notes."""
    meter, lane = Meter(thread.machine.notes.address + offset), lane_of(thread)
    turn = thread.warp.turns << _WARP_BITS | thread.warp.number
    if meter.turn != turn or meter.lanes >> lane & 1:
        close(meter)
        meter.turn, meter.program = turn, thread.machine.program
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
