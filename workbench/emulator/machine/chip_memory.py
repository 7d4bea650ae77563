"""Each access to shared or local memory asks here for its pointer. A faulty one gets a harmless one."""

from __future__ import annotations

from workbench.emulator.machine.bytes import copy
from workbench.emulator.machine.races import forget, track
from workbench.emulator.machine.state import Engine, Fault, Machine, Misuse, Thread, Use, fail, misuse
from workbench.emulator.native import WORD, Words

#: What fresh memory holds: a NaN in every float type of 16 bits or more, and a huge integer.
GARBAGE = 0x7FFF7FFF7FFF7FFF


def refresh(machine: Machine, start: int, end: int) -> None:
    """Nothing has written these bytes of shared or tensor memory."""
    words, count = Words(machine.shared.address + start), (end - start + WORD - 1) // WORD
    for at in range(count):
        words[at] = GARBAGE
    for at in range(count if machine.twin else 0):
        Words(words.address + machine.twin)[at] = 0
    if machine.checks:
        forget(machine, start, end)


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


def may_touch(thread: Thread, address: int, size: int, site: int, use: int, engine: int) -> bool:
    """Check bytes of shared memory that are known to be aligned."""
    machine = thread.machine
    if address < 0 or address + size > machine.shared_bytes:
        fail(thread, Fault.OUTSIDE_SHARED, site, address, size, use, 0)
        return False
    if use != Use.COPY and is_in_flight(machine, address, size):
        fail(thread, Fault.NOT_LANDED, site, address, size, use, 0)
    elif machine.checks:
        track(thread, address, size, site, use, engine)
    return True


def access_chip(thread: Thread, address: int, size: int, site: int, use: int) -> int:
    if address & size - 1:
        fail(thread, Fault.MISALIGNED, site, address, size, use, 1)
    elif may_touch(thread, address, size, site, use, Engine.THREADS):
        return thread.machine.shared.address + address
    return thread.machine.zeros if use == Use.READ else thread.machine.sink


def read_shared(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, size, site, Use.READ) if enabled else thread.machine.zeros


def write_shared(thread: Thread, address: int, size: int, site: int, enabled: int) -> None:
    """Store the bytes that the thread has staged."""
    if enabled:
        machine = thread.machine
        machine.staged_for = address
        pointer = access_chip(thread, address, size, site, Use.WRITE)
        machine.staged_for = -1
        copy(pointer, machine.staged.address, size)
        if machine.twin:
            copy(pointer + machine.twin, machine.staged.address + machine.twin, size)


def add_to_shared(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, size, site, Use.ADD) if enabled else thread.machine.sink


def access_local(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    machine = thread.machine
    if enabled and 0 <= address <= machine.local_bytes - size:
        return machine.locals + thread.number * machine.local_bytes + address
    if enabled:
        misuse(thread, site, Misuse.OUTSIDE_LOCAL, address, machine.local_bytes)
    return machine.sink


def stage_address(thread: Thread, address: int, site: int, stage: int, stages: int, stray: int) -> int:
    """A stage outside its ring gets `stray`. It may be predicated off, so only an access is a fault."""
    machine = thread.machine
    if 0 <= stage < stages or not machine.checks or machine.halted:
        return address
    machine.stray_site, machine.stray_stage, machine.stray_stages = site, stage, stages
    machine.stray_address = stray if 0 <= address < machine.chip_bytes else 0
    return machine.stray_address or address


def complain(thread: Thread, site: int, message: int, number: int, is_optional: int) -> None:
    if thread.machine.checks or not is_optional:
        fail(thread, Fault.STATED, site, 0, number, is_optional, message)


EXPORTED = (read_shared, write_shared, add_to_shared, access_local, stage_address, complain)
