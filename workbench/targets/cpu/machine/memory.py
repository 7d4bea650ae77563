"""Every access to memory asks here for its pointer. A faulty one is recorded, and sent somewhere harmless."""

from __future__ import annotations

from workbench.targets.cpu.machine.races import track
from workbench.targets.cpu.machine.state import (
    TAG_SHIFT,
    TAGS,
    UNTAGGED,
    Engine,
    Fault,
    Machine,
    Region,
    Thread,
    Use,
    fail,
)
from workbench.targets.cpu.native import WORD, Words, out_of_line


def instead(machine: Machine, use: int) -> int:
    return machine.zeros if use == Use.READ else machine.sink


def holds(region: Region, offset: int, size: int) -> bool:
    if offset < 0:
        return False
    for level in range(region.levels):
        stride = region.steps[2 * level]
        if offset // stride >= region.steps[2 * level + 1]:
            return False
        offset %= stride
    return offset <= region.run - size


@out_of_line
def is_in_array(thread: Thread, address: int, size: int, site: int, use: int) -> bool:
    """An address that was read from memory, or made from an integer, has no tag and may lie in any array."""
    machine, tag, fault = thread.machine, address >> TAG_SHIFT & TAGS - 1, Fault.OUTSIDE_ARRAY
    for number in range(max(tag, 1), tag + 1 if tag else machine.region_count):
        region = machine.regions[number]
        if holds(region, (address & UNTAGGED) - (region.start & UNTAGGED), size):
            if use == Use.READ or not region.read_only:
                return True
            fault = Fault.READ_ONLY
    fail(thread, fault, site, address, size, use, 0)
    return False


@out_of_line
def look_closer(thread: Thread, address: int, size: int, site: int, use: int) -> int:
    if is_in_array(thread, address, size, site, use):
        if not address & size - 1:
            return address & UNTAGGED
        fail(thread, Fault.MISALIGNED, site, address, size, use, 0)
    return instead(thread.machine, use)


def access_global(thread: Thread, address: int, size: int, site: int, use: int) -> int:
    region = thread.machine.regions[address >> TAG_SHIFT & TAGS - 1]
    length = region.readable if use == Use.READ else region.writable
    if 0 <= address - region.start <= length - size and not address & size - 1:
        return address & UNTAGGED
    return look_closer(thread, address, size, site, use)


def read_global(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_global(thread, address, size, site, Use.READ) if enabled else thread.machine.zeros


def write_global(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_global(thread, address, size, site, Use.WRITE) if enabled else thread.machine.sink


def is_in_flight(machine: Machine, address: int, size: int) -> int:
    counts = Words(machine.in_flight.address + address)
    if size < WORD:
        return counts[0] & (1 << 8 * size) - 1
    found = 0
    for at in range(size // WORD):
        found |= counts[at]
    return found


def count_in_flight(machine: Machine, address: int, size: int, change: int) -> None:
    """Add 1 or -1 to the count of each byte, a word at a time."""
    counts, ones = Words(machine.in_flight.address + address), 0x0101010101010101
    if size < WORD:
        counts[0] += change * (ones & (1 << 8 * size) - 1)
    for at in range(size // WORD):
        counts[at] += change * ones


def may_touch(thread: Thread, address: int, size: int, site: int, use: int, engine: int, tensor: int) -> bool:
    """Check bytes of shared memory, or of tensor memory, that are known to be aligned."""
    machine = thread.machine
    if address < 0 or address + size > (machine.chip_bytes if tensor else machine.shared_bytes):
        fail(thread, Fault.OUTSIDE_SHARED, site, address, size, use, tensor)
        return False
    if use != Use.COPY and is_in_flight(machine, address, size):
        fail(thread, Fault.NOT_LANDED, site, address, size, use, 0)
    elif machine.history:
        track(thread, address, size, site, use, engine)
    return True


def access_chip(thread: Thread, address: int, size: int, site: int, use: int, tensor: int) -> int:
    if address & size - 1:
        fail(thread, Fault.MISALIGNED, site, address, size, use, 1)
    elif may_touch(thread, address, size, site, use, Engine.THREADS, tensor):
        return thread.machine.shared.address + address
    return instead(thread.machine, use)


def read_shared(thread: Thread, address: int, size: int, site: int) -> int:
    return access_chip(thread, address, size, site, Use.READ, 0)


def write_shared(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, size, site, Use.WRITE, 0) if enabled else thread.machine.sink


def add_to_shared(thread: Thread, address: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, 4, site, Use.ADD, 0) if enabled else thread.machine.sink


def access_tensor_memory(thread: Thread, address: int, size: int, site: int, use: int) -> int:
    return access_chip(thread, address, size, site, use, 1)


def complain(thread: Thread, site: int, message: int) -> None:
    fail(thread, Fault.STATED, site, 0, 0, 0, message)


EXPORTED = (
    read_global,
    write_global,
    read_shared,
    write_shared,
    add_to_shared,
    access_tensor_memory,
    complain,
)
