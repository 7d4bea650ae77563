"""Finds accesses to shared and tensor memory that nothing orders.

Memory is cut into lines of 16 bytes, and a line into cells as small as its narrowest access. A cell keeps a
stamp of its last write, and since then a stamp of the last read and of the last atomic add by each actor.
"""

from __future__ import annotations

from workbench.emulator.machine.bytes import copy, differ
from workbench.emulator.machine.clocks import actor_of
from workbench.emulator.machine.events import record_start
from workbench.emulator.machine.state import Cell, Engine, Fault, Machine, Taint, Thread, Use, fail
from workbench.emulator.machine.taint import UNWRITTEN, fill, note_source
from workbench.emulator.native import Words, lowest_bit, out_of_line

LINE = 16
# A stamp is a time, whether it is of an async copy, a site, an actor and a lane.
LANE_BITS, ACTOR_BITS, SITE_BITS = 7, 10, 16
SITE_SHIFT = LANE_BITS + ACTOR_BITS
COPIED = 1 << SITE_SHIFT + SITE_BITS
TIME_SHIFT = SITE_SHIFT + SITE_BITS + 1
LANE_MASK, ACTOR_MASK, WHO_MASK = (1 << LANE_BITS) - 1, (1 << ACTOR_BITS) - 1, (1 << SITE_SHIFT) - 1
SITE_MASK = (1 << SITE_BITS) - 1
SEVERAL_LANES = LANE_MASK
#: A cell's masks have a bit for each number, modulo this.
MASK_BITS = 64


def slots_in(machine: Machine) -> int:
    """A read for each engine of each warp, and then an add for each warp."""
    return (Engine.FENCED + 1) * machine.warp_count


def stamp_of(machine: Machine, site: int, actor: int, lane: int) -> int:
    return machine.times[actor] << TIME_SHIFT | site << SITE_SHIFT | actor << LANE_BITS | lane


def own_stamp(thread: Thread, site: int, engine: int) -> int:
    machine = thread.machine
    lane = 0 if engine else thread.number & machine.warp_size - 1
    return stamp_of(machine, site, actor_of(machine, thread.warp, engine), lane)


def is_ordered(earlier: int, stamp: int, clock: Words) -> bool:
    """An engine does its work in order, and so does a lane."""
    known = clock[earlier >> LANE_BITS & ACTOR_MASK]
    return earlier >> TIME_SHIFT <= known or earlier & WHO_MASK == stamp & WHO_MASK


def is_own_write(thread: Thread, address: int, engine: int) -> bool:
    """Whether the last write there was by this engine, with nothing ordered after it yet."""
    written = thread.machine.cells[address // LINE].write
    return written & ~(SITE_MASK << SITE_SHIFT) == own_stamp(thread, 0, engine)


def index_of(machine: Machine, address: int) -> int:
    """The first cells of all lines lie together, since most lines have no other."""
    return address % LINE * machine.lines + address // LINE


def slot_of(machine: Machine, slot: int, index: int) -> Words:
    return Words(machine.reads.address + (slot * LINE * machine.lines + index) * 8)


def forget(machine: Machine, start: int, end: int) -> None:
    for line in range(start // LINE, (end + LINE - 1) // LINE):
        cell = machine.cells[line]
        cell.write, cell.readers, cell.buffers, cell.size = 0, 0, 0, LINE


@out_of_line
def split(machine: Machine, line: int, size: int) -> None:
    """Cut a line into smaller cells, each a copy of the one that it was part of."""
    first = machine.cells[line // LINE]
    for address in range(line, line + LINE, size):
        index, whole = index_of(machine, address), index_of(machine, address & -first.size)
        cell, model = machine.cells[index], machine.cells[whole]
        cell.write, cell.readers, cell.buffers = model.write, model.readers, model.buffers
        readers = model.readers
        while readers:
            for slot in range(lowest_bit(readers), slots_in(machine), MASK_BITS):
                slot_of(machine, slot, index)[0] = slot_of(machine, slot, whole)[0]
            readers &= readers - 1
    first.size = size


@out_of_line
def report(
    thread: Thread, fault: int, address: int, stamp: int, use: int, earlier: int, its_use: int
) -> None:
    if not thread.machine.halted:
        thread.machine.fault_stamp = earlier
    fail(thread, fault, stamp >> SITE_SHIFT & SITE_MASK, address, 1, use, its_use)


def check_readers(thread: Thread, address: int, readers: int, stamp: int, use: int) -> None:
    """Reads do not conflict with reads, nor adds with adds."""
    machine = thread.machine
    index, adds = index_of(machine, address), Engine.FENCED * machine.warp_count
    while readers:
        for slot in range(lowest_bit(readers), slots_in(machine), MASK_BITS):
            earlier, its_use = slot_of(machine, slot, index)[0], Use.READ if slot < adds else Use.ADD
            if its_use != use and not is_ordered(earlier, stamp, thread.warp.clock):
                report(thread, Fault.RACE, address, stamp, use, earlier, its_use)
        readers &= readers - 1


@out_of_line
def check_origin(thread: Thread, cell: Cell, address: int, size: int, stamp: int, use: int) -> None:
    """The last write was not through the buffer that is being read."""
    machine, site = thread.machine, stamp >> SITE_SHIFT & SITE_MASK
    buffer = machine.buffers[site]
    if cell.write and (not buffer or not machine.buffers[cell.write >> SITE_SHIFT & SITE_MASK]):
        return
    if cell.buffers >> buffer % MASK_BITS & 1:
        report(thread, Fault.OVERWRITTEN, address, stamp, use, cell.write, Use.WRITE)
    else:
        taint = note_source(thread, site, Taint.UNDEFINED, UNWRITTEN)
        fill(machine.shared.address + machine.twin + address, size if machine.twin else 0, taint)


def is_unfenced(thread: Thread, written: int) -> bool:
    """An engine sees a thread's plain store only once that has passed a proxy fence."""
    writer, warps = written >> LANE_BITS & ACTOR_MASK, thread.machine.warp_count
    if writer >= warps or written & COPIED:
        return False
    return written >> TIME_SHIFT > thread.warp.clock[Engine.FENCED * warps + writer]


@out_of_line
def repeats(machine: Machine, address: int, size: int, written: int) -> bool:
    """Threads that hold copies of an element may all store it. All but the first count as reading it."""
    is_plain = written >> LANE_BITS & ACTOR_MASK < machine.warp_count and not written & COPIED
    staged = machine.staged.address + address - machine.staged_for
    return is_plain and machine.staged_for >= 0 and not differ(machine.shared.address + address, staged, size)


@out_of_line
def is_overruled(machine: Machine, address: int, size: int, stamp: int) -> bool:
    """Where lanes store to one address by one instruction, a GPU keeps one value. Here it is the first.

    Triton's lanes all store a sum, which may differ in its last bit where a product was fused into it.
    """
    index, slot = index_of(machine, address), stamp >> LANE_BITS & ACTOR_MASK
    cell = machine.cells[index]
    earlier = slot_of(machine, slot, index)[0] if cell.readers >> slot % MASK_BITS & 1 else cell.write
    if machine.staged_for < 0 or not machine.sites_are_instructions or (earlier ^ stamp) & ~LANE_MASK:
        return False
    copy(machine.staged.address + address - machine.staged_for, machine.shared.address + address, size)
    return True


def track_cell(thread: Thread, address: int, size: int, stamp: int, use: int, engine: int) -> None:
    machine, clock = thread.machine, thread.warp.clock
    index, buffer = index_of(machine, address), machine.buffers[stamp >> SITE_SHIFT & SITE_MASK]
    cell = machine.cells[index]
    if not is_ordered(cell.write, stamp, clock):
        if is_overruled(machine, address, size, stamp):
            return
        if repeats(machine, address, size, cell.write):
            use = Use.READ
        else:
            report(thread, Fault.RACE, address, stamp, use, cell.write, Use.WRITE)
    if use == Use.WRITE or use == Use.COPY:
        check_readers(thread, address, cell.readers, stamp, use)
        cell.write, cell.readers = stamp, 0
        cell.buffers |= 1 << buffer % MASK_BITS
        return
    if not cell.write or machine.buffers[cell.write >> SITE_SHIFT & SITE_MASK] != buffer:
        check_origin(thread, cell, address, size, stamp, use)
    if engine and address < machine.shared_bytes and is_unfenced(thread, cell.write):
        report(thread, Fault.UNFENCED, address, stamp, use, cell.write, Use.WRITE)
    check_readers(thread, address, cell.readers & machine.rivals[use], stamp, use)
    slot = actor_of(machine, thread.warp, Engine.FENCED if use == Use.ADD else engine)
    own, bit = slot_of(machine, slot, index), 1 << slot % MASK_BITS
    own[0] = stamp | SEVERAL_LANES if cell.readers & bit and not is_ordered(own[0], stamp, clock) else stamp
    cell.readers |= bit


def track(thread: Thread, address: int, size: int, site: int, use: int, engine: int) -> None:
    """`size` is a power of two, and `address` a multiple of it or of a line."""
    machine, stamp, end = thread.machine, own_stamp(thread, site, engine), address + size
    if engine and stamp != machine.last_started:
        machine.last_started = stamp
        record_start(thread, site, actor_of(machine, thread.warp, engine))
    while address < end:
        first = machine.cells[address // LINE]
        if size < first.size:
            split(machine, address & -LINE, size)
        step = first.size
        track_cell(thread, address, step, stamp, use, engine)
        address += step
        if size >= LINE and not address % LINE and (use == Use.WRITE or use == Use.COPY):
            first.size = LINE


@out_of_line
def restamp(machine: Machine, address: int, size: int, stamp: int) -> None:
    """A copy's write counts from when it lands."""
    end = address + size
    while address < end:
        machine.cells[index_of(machine, address)].write = stamp | COPIED
        address += machine.cells[address // LINE].size


def list_rivals(machine: Machine) -> None:
    """For a read and for an add, the mask of the slots that it can conflict with."""
    for slot in range(slots_in(machine)):
        rival = Use.ADD if slot < Engine.FENCED * machine.warp_count else Use.READ
        machine.rivals[rival] |= 1 << slot % MASK_BITS
