"""Finds accesses to shared and tensor memory that nothing orders, whichever of them happened to run first.

An actor is a warp, an engine that works for a warp, or an mbarrier, which stands for the copies that it
reports. Each has a time, and each warp has a vector clock of the times that are ordered before its present.
Each byte keeps a stamp of its last write, and of the last read and the last atomic add by each actor.
"""

from __future__ import annotations

from workbench.targets.cpu.machine.state import ENGINES, Fault, Machine, Thread, Use, Warp, fail
from workbench.targets.cpu.native import WORD, Words, out_of_line

# A stamp is a time, a site, an actor and a lane.
LANE_BITS, ACTOR_BITS, SITE_BITS = 7, 10, 16
SITE_SHIFT = LANE_BITS + ACTOR_BITS
TIME_SHIFT = SITE_SHIFT + SITE_BITS
LANE_MASK, ACTOR_MASK, WHO_MASK = (1 << LANE_BITS) - 1, (1 << ACTOR_BITS) - 1, (1 << SITE_SHIFT) - 1
SITE_MASK = (1 << SITE_BITS) - 1
SEVERAL_LANES = LANE_MASK


def actor_of(machine: Machine, warp: Warp, engine: int) -> int:
    return engine * machine.warp_count + warp.number


def stamps_per_byte(machine: Machine) -> int:
    """The write, a read for each engine of each warp, and an add for each warp."""
    return 1 + (ENGINES + 1) * machine.warp_count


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


def is_foreign(machine: Machine, byte: int, buffer: int, written: int) -> bool:
    """Whether a byte that a buffer has written was last written through another buffer."""
    other = machine.buffers[written >> SITE_SHIFT & SITE_MASK]
    return buffer != 0 and other != 0 and other != buffer and machine.writers[byte] >> buffer % 64 & 1 == 1


@out_of_line
def track(thread: Thread, address: int, size: int, site: int, use: int, engine: int) -> None:
    machine, clock = thread.machine, thread.warp.clock
    stamp, width = own_stamp(thread, site, engine), stamps_per_byte(machine)
    adds, buffer = width - machine.warp_count, machine.buffers[site]
    # Reads do not conflict with reads, nor adds with adds.
    first = adds if use == Use.READ else 1
    last = adds if use == Use.ADD else width
    own = (1 if use == Use.READ else adds) + actor_of(machine, thread.warp, engine)
    for byte in range(address, address + size):
        stamps = Words(machine.history.address + byte * width * WORD)
        if not is_ordered(stamps[0], stamp, clock):
            fail(thread, Fault.RACE, site, byte, size, use, 0)
            return
        for slot in range(first, last):
            if stamps[slot] and not is_ordered(stamps[slot], stamp, clock):
                fail(thread, Fault.RACE, site, byte, size, use, slot)
                return
        if is_foreign(machine, byte, buffer, stamps[0]) and (use == Use.READ or use == Use.ADD):
            fail(thread, Fault.OVERWRITTEN, site, byte, size, use, 0)
        elif use == Use.WRITE or use == Use.COPY:
            stamps[0] = stamp
            machine.writers[byte] |= 1 << buffer % 64
        elif is_ordered(stamps[own], stamp, clock):
            stamps[own] = stamp
        else:
            stamps[own] = stamp | SEVERAL_LANES


@out_of_line
def restamp(machine: Machine, address: int, size: int, stamp: int) -> None:
    """A copy's write counts from when it lands."""
    width = stamps_per_byte(machine)
    for byte in range(address, address + size):
        machine.history[byte * width] = stamp


@out_of_line
def merge(machine: Machine, into: Words, clock: Words) -> None:
    for actor in range(machine.actors):
        into[actor] = max(into[actor], clock[actor])


def publish(machine: Machine, actor: int, into: Words) -> None:
    """Let a clock know of all that an actor has done so far, and of nothing that it does later."""
    if machine.history:
        into[actor] = machine.times[actor]
        machine.times[actor] += 1


def release(machine: Machine, warp: Warp, into: Words) -> None:
    merge(machine, into, warp.clock)
    publish(machine, warp.number, into)


def order_warps(machine: Machine, first: int, count: int) -> None:
    """A barrier."""
    common = machine.warps[first].clock
    for number in range(first, first + count):
        release(machine, machine.warps[number], common)
    for number in range(first + 1, first + count):
        merge(machine, machine.warps[number].clock, common)


def forget(machine: Machine) -> None:
    """A new program: all that came before is ordered."""
    for actor in range(machine.actors):
        publish(machine, actor, machine.warps[0].clock)
    order_warps(machine, 0, machine.warp_count)
    for byte in range(machine.chip_bytes):
        machine.writers[byte] = 0
