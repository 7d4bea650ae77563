"""Every access to shared or tensor memory asks here for its pointer. A faulty one gets a harmless one."""

from __future__ import annotations

from workbench.emulator.machine.races import track
from workbench.emulator.machine.state import Engine, Fault, Machine, Thread, Use, fail
from workbench.emulator.native import WORD, Words

#: The address of a stage outside its ring. Only an access to it is a fault, since it may be predicated off.
STRAY = 1 << 30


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
    elif machine.checks:
        track(thread, address, size, site, use, engine)
    return True


def access_chip(thread: Thread, address: int, size: int, site: int, use: int, tensor: int) -> int:
    if address & size - 1:
        fail(thread, Fault.MISALIGNED, site, address, size, use, 1)
    elif may_touch(thread, address, size, site, use, Engine.THREADS, tensor):
        return thread.machine.shared.address + address
    return thread.machine.zeros if use == Use.READ else thread.machine.sink


def read_shared(thread: Thread, address: int, size: int, site: int) -> int:
    return access_chip(thread, address, size, site, Use.READ, 0)


def write_shared(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, size, site, Use.WRITE, 0) if enabled else thread.machine.sink


def add_to_shared(thread: Thread, address: int, site: int, enabled: int) -> int:
    return access_chip(thread, address, 4, site, Use.ADD, 0) if enabled else thread.machine.sink


def access_tensor_memory(thread: Thread, address: int, size: int, site: int, use: int) -> int:
    return access_chip(thread, address, size, site, use, 1)


def stage_address(thread: Thread, address: int, site: int, stage: int, stages: int) -> int:
    machine = thread.machine
    if 0 <= stage < stages or not machine.checks or machine.halted:
        return address
    machine.stray_site, machine.stray_stage, machine.stray_stages = site, stage, stages
    machine.stray_inside = 0 <= address < machine.chip_bytes
    return STRAY if machine.stray_inside else address


def complain(thread: Thread, site: int, message: int, number: int, is_optional: int) -> None:
    if thread.machine.checks or not is_optional:
        fail(thread, Fault.STATED, site, 0, number, 0, message)


EXPORTED = (read_shared, write_shared, add_to_shared, access_tensor_memory, stage_address, complain)
