"""Finds accesses to global memory, by different warps or programs, that nothing orders.

A cell keeps a stamp of its last plain write, of two reads since, and of two atomic writes. A write that
changes nothing is kept as a read, so stores of equal values do not conflict. The two stamps of a pair are
the latest and the one least like it, which is enough wherever all warps pass the same barriers.
"""

from __future__ import annotations

from workbench.emulator.machine.clocks import KNOWLEDGE, actor_of, learn
from workbench.emulator.machine.heap import allocate
from workbench.emulator.machine.knowledge import joined, knows, of_own_program
from workbench.emulator.machine.pages import ATOMIC_WORDS, PAGE, READ_WORDS, WRITE_WORDS
from workbench.emulator.machine.races import SITE_BITS, SITE_MASK
from workbench.emulator.machine.state import Fault, Knowledge, Machine, Page, Thread, Use, fail
from workbench.emulator.native import WORD, Words, out_of_line

# A stamp is a time since the program began, a program, a site, an actor and these flags.
WRITES, ATOMIC, IN_PROGRAM, UNCHANGED = 1, 2, 4, 8
ACTOR_SHIFT, ACTOR_BITS = 4, 9
SITE_SHIFT = ACTOR_SHIFT + ACTOR_BITS
PROGRAM_SHIFT = SITE_SHIFT + SITE_BITS
ACTOR_MASK, MOST_PROGRAM_BITS = (1 << ACTOR_BITS) - 1, 24
#: In a cell's `atomics`, after the two stamps: what has been released there.
_RELEASED = 2


def program_of(machine: Machine, stamp: int) -> int:
    return stamp >> PROGRAM_SHIFT & (1 << machine.program_bits) - 1


def stamp_of(thread: Thread, site: int, engine: int, flags: int) -> int:
    """A time too large for its bits counts as earlier than it is, which can raise no false alarm."""
    machine = thread.machine
    actor, bits = actor_of(machine, thread.warp, engine), machine.program_bits
    time = min(machine.times[actor] - machine.epoch, (1 << 63 - PROGRAM_SHIFT - bits) - 1)
    when = time << bits | machine.program & (1 << bits) - 1
    return when << PROGRAM_SHIFT | site << SITE_SHIFT | actor << ACTOR_SHIFT | flags


def is_foreign(machine: Machine, earlier: int, stamp: int) -> bool:
    return program_of(machine, earlier ^ stamp) != 0


def is_ordered_within(thread: Thread, earlier: int, stamp: int) -> bool:
    """By the program's own barriers. The lanes of a warp act together, and an engine acts after its warp."""
    machine, actor = thread.machine, earlier >> ACTOR_SHIFT & ACTOR_MASK
    if is_foreign(machine, earlier, stamp):
        return False
    if actor == stamp >> ACTOR_SHIFT & ACTOR_MASK or actor == thread.warp.number:
        return True
    return (earlier >> PROGRAM_SHIFT + machine.program_bits) + machine.epoch <= thread.warp.clock[actor]


def is_ordered(thread: Thread, earlier: int, stamp: int) -> bool:
    if is_ordered_within(thread, earlier, stamp):
        return True
    machine, knowledge = thread.machine, Knowledge(thread.warp.clock[KNOWLEDGE])
    actor, time = earlier >> ACTOR_SHIFT & ACTOR_MASK, earlier >> PROGRAM_SHIFT + machine.program_bits
    return knows(thread, knowledge, program_of(machine, earlier), actor, time)


@out_of_line
def check(thread: Thread, address: int, earlier: int, stamp: int) -> None:
    """Two atomics never race, if the scope of each takes in the other."""
    machine = thread.machine
    if earlier & stamp & ATOMIC and not (
        (earlier | stamp) & IN_PROGRAM and is_foreign(machine, earlier, stamp)
    ):
        return
    if not machine.halted and not is_ordered(thread, earlier, stamp):
        machine.fault_stamp = earlier
        use = Use.WRITE if stamp & WRITES else Use.READ
        fail(thread, Fault.GLOBAL_RACE, stamp >> SITE_SHIFT & SITE_MASK, address, 1, use, stamp)


def check_pair(thread: Thread, address: int, pair: Words, stamp: int) -> None:
    for at in range(2):
        if pair[at]:
            check(thread, address, pair[at], stamp)


def remember(thread: Thread, pair: Words, stamp: int) -> None:
    machine, latest = thread.machine, pair[0]
    is_kept = pair[1] != 0 and is_foreign(machine, pair[1], stamp)
    if latest and (
        is_foreign(machine, latest, stamp) or not (is_kept or is_ordered_within(thread, latest, stamp))
    ):
        pair[1] = latest
    pair[0] = stamp


def cell_in(plane: Words, cell: int, words: int) -> Words:
    return Words(plane.address + cell * words * WORD)


def made(thread: Thread, page: Page, plane: Words, words: int) -> Words:
    return plane if plane else allocate(thread, words * (PAGE >> page.shift))


def track_read(thread: Thread, page: Page, cell: int, address: int, stamp: int, is_seen: int) -> None:
    if page.writes and page.writes[cell] and not page.writes[cell] & UNCHANGED:
        check(thread, address, page.writes[cell], stamp)
    if page.atomics and not is_seen:
        check_pair(thread, address, cell_in(page.atomics, cell, ATOMIC_WORDS), stamp)
    add_reader(thread, page, cell, stamp)


def add_reader(thread: Thread, page: Page, cell: int, stamp: int) -> None:
    page.reads = made(thread, page, page.reads, READ_WORDS)
    if page.reads:
        remember(thread, cell_in(page.reads, cell, READ_WORDS), stamp)


def track_equal_store(thread: Thread, page: Page, cell: int, stamp: int) -> None:
    """Once two have stored the same value unordered, a reader may have it from either."""
    if not page.writes[cell]:
        page.writes[cell] = stamp | UNCHANGED
        return
    if not page.writes[cell] & UNCHANGED and not is_ordered(thread, page.writes[cell], stamp):
        page.writes[cell] |= UNCHANGED
    add_reader(thread, page, cell, stamp)


def track_change(thread: Thread, page: Page, cell: int, address: int, stamp: int) -> None:
    if page.writes and page.writes[cell]:
        check(thread, address, page.writes[cell], stamp)
    if page.reads:
        check_pair(thread, address, cell_in(page.reads, cell, READ_WORDS), stamp)
    if page.atomics:
        check_pair(thread, address, cell_in(page.atomics, cell, ATOMIC_WORDS), stamp)


def clear(plane: Words, cell: int, words: int) -> None:
    for at in range(words if plane else 0):
        plane[cell * words + at] = 0


def track_store(thread: Thread, page: Page, cell: int, address: int, stamp: int, changes: int) -> None:
    page.writes = made(thread, page, page.writes, WRITE_WORDS)
    if page.writes and changes:
        track_change(thread, page, cell, address, stamp)
        page.writes[cell] = stamp
        clear(page.reads, cell, READ_WORDS)
        clear(page.atomics, cell, ATOMIC_WORDS)
    elif page.writes:
        track_equal_store(thread, page, cell, stamp)


def track_atomic(thread: Thread, page: Page, cell: int, address: int, stamp: int, changes: int) -> None:
    if changes:
        track_change(thread, page, cell, address, stamp)
        remember(thread, cell_in(page.atomics, cell, ATOMIC_WORDS), stamp)
    else:
        track_read(thread, page, cell, address, stamp, False)


def to_release(thread: Thread) -> Knowledge:
    machine, warp = thread.machine, thread.warp
    if not warp.released:
        own = of_own_program(thread, machine.program & (1 << machine.program_bits) - 1)
        warp.released = joined(thread, Knowledge(warp.clock[KNOWLEDGE]), own)
    return warp.released


def synchronise(thread: Thread, page: Page, cell: int, acquires: int, writes: int, releases: int) -> None:
    """A release adds what the warp knows to the cell, and an acquire adds what the cell knows to the warp."""
    machine, warp, atomics = thread.machine, thread.warp, cell_in(page.atomics, cell, ATOMIC_WORDS)
    found = Knowledge(atomics[_RELEASED])
    if writes and (releases or warp.fenced):
        released = to_release(thread) if releases else warp.fenced
        # The elements of a tile were mostly last released together, and can share one record again.
        if found.address != machine.last_found.address or released.address != machine.last_released.address:
            machine.last_found, machine.last_released = found, released
            machine.last_joined = joined(thread, found, released)
        atomics[_RELEASED] = machine.last_joined.address
    if acquires:
        learn(thread, warp.clock, found.address)
    else:
        warp.unacquired = joined(thread, warp.unacquired, found)
