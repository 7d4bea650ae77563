"""Every access to global memory comes here. A faulty one is recorded, and sent somewhere harmless."""

from __future__ import annotations

from workbench.emulator.machine import global_races
from workbench.emulator.machine.bytes import bits_at, copy, differ
from workbench.emulator.machine.clocks import learn
from workbench.emulator.machine.global_races import ATOMIC, IN_PROGRAM, WRITES, stamp_of
from workbench.emulator.machine.heap import unlock
from workbench.emulator.machine.pages import ATOMIC_WORDS, PAGE, locked_page, prepare_write
from workbench.emulator.machine.state import (
    TAG_SHIFT,
    TAGS,
    UNTAGGED,
    Engine,
    Fault,
    Page,
    Region,
    Thread,
    Use,
    Warp,
    fail,
)
from workbench.emulator.native import WORD, fields_of, out_of_line

#: What an atomic does besides its access. They share a word with the flags of its stamp.
ACQUIRES, RELEASES = 16, 32
_WIDEST, _MIXER = 16, 0x2545F4914F6CDD1D
_SEEN = fields_of(Warp)["seen"][0]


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
def search_arrays(thread: Thread, address: int, size: int, site: int, use: int) -> Region:
    """An address that was read from memory, or made from an integer, has no tag and may lie in any array."""
    machine, tag, fault = thread.machine, address >> TAG_SHIFT & TAGS - 1, Fault.OUTSIDE_ARRAY
    for number in range(max(tag, 1), tag + 1 if tag else machine.region_count):
        region = machine.regions[number]
        if holds(region, (address & UNTAGGED) - (region.start & UNTAGGED), size):
            if use == Use.READ or not region.read_only:
                return region
            fault = Fault.READ_ONLY
    fail(thread, fault, site, address, size, use, 0)
    return Region(0)


@out_of_line
def look_closer(thread: Thread, address: int, size: int, site: int, use: int) -> Region:
    region = search_arrays(thread, address, size, site, use)
    if region and address & size - 1:
        fail(thread, Fault.MISALIGNED, site, address, size, use, 0)
        return Region(0)
    return region


def with_tag(thread: Thread, address: int, site: int) -> int:
    return address + thread.machine.tags[site]


def array_of(thread: Thread, address: int, size: int, site: int, use: int) -> Region:
    """Null after a fault."""
    address = with_tag(thread, address, site)
    region = thread.machine.regions[address >> TAG_SHIFT & TAGS - 1]
    length = region.readable if use == Use.READ else region.writable
    if 0 <= address - region.start <= length - size and not address & size - 1:
        return region
    return look_closer(thread, address, size, site, use)


@out_of_line
def watch_read(thread: Thread, address: int, size: int, stamp: int, is_seen: int) -> None:
    page = locked_page(thread, address, size)
    if page:
        for at in range(address, address + size, 1 << page.shift):
            global_races.track_read(thread, page, at % PAGE >> page.shift, at, stamp, is_seen)
        unlock(page.address)


@out_of_line
def watch_store(thread: Thread, address: int, source: int, size: int, stamp: int) -> None:
    page = locked_page(thread, address, size)
    if page:
        for at in range(address, address + size if thread.machine.checks else 0, 1 << page.shift):
            changes = differ(at, source + at - address, 1 << page.shift)
            global_races.track_store(thread, page, at % PAGE >> page.shift, at, stamp, changes)
        prepare_write(thread, page, address, size)
        copy(address, source, size)
        unlock(page.address)


def read(thread: Thread, address: int, size: int, site: int, flags: int) -> int:
    region = array_of(thread, address, size, site, Use.READ)
    if not region:
        return thread.machine.zeros
    machine, pointer = thread.machine, address & UNTAGGED
    if region.watched and machine.checks and not machine.idle_warps[site] >> thread.warp.number & 1:
        # A warp that has polled a value cannot go back to an older one, so it may load that value plainly.
        is_seen = (
            pointer == thread.warp.seen_at and size <= WORD and bits_at(pointer, size) == thread.warp.seen
        )
        watch_read(thread, pointer, size, stamp_of(thread, site, Engine.THREADS, flags), is_seen)
    return pointer


def read_global(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    """Gives the pointer to load from."""
    return read(thread, address, size, site, 0) if enabled else thread.machine.zeros


def note_poll(thread: Thread, address: int, bits: int) -> None:
    warp = thread.warp
    warp.polled, warp.seen_at, warp.seen = (warp.polled + address + bits * _MIXER) * _MIXER | 1, address, bits


def read_volatile(thread: Thread, address: int, size: int, site: int, enabled: int) -> int:
    """It is a relaxed atomic load. Lanes load together on a GPU, so those that share an address agree."""
    if not enabled:
        return thread.machine.zeros
    pointer, warp = read(thread, address, size, site, ATOMIC), thread.warp
    if pointer != warp.seen_at or warp.seen_turn != warp.turns:
        note_poll(thread, pointer, bits_at(pointer, size))
        warp.seen_turn = warp.turns
    return pointer if size > WORD else warp.address + _SEEN


def write_global(thread: Thread, address: int, size: int, site: int, enabled: int) -> None:
    """Store the bytes that the thread has staged."""
    region = array_of(thread, address, size, site, Use.WRITE) if enabled else Region(0)
    if region:
        machine = thread.machine
        machine.stores += 1
        if region.watched:
            stamp = stamp_of(thread, site, Engine.THREADS, WRITES)
            watch_store(thread, address & UNTAGGED, machine.staged.address, size, stamp)
        else:
            copy(address & UNTAGGED, machine.staged.address, size)


def piece_at(address: int, end: int) -> int:
    """The widest aligned access that starts there and fits."""
    size = _WIDEST
    while address & size - 1 or address + size > end:
        size //= 2
    return size


def watch_row(thread: Thread, start: int, end: int, source: int, stamp: int) -> None:
    """What an engine moves at once. It is a store from `source`, unless that is null."""
    address = start
    while address < end:
        size = piece_at(address, end)
        if source:
            watch_store(thread, address, source + address - start, size, stamp)
        else:
            watch_read(thread, address, size, stamp, False)
        address += size


def begin_atomic(thread: Thread, address: int, size: int, site: int, flags: int) -> int:
    """Gives the pointer to act on. No other core touches its page until `end_atomic`."""
    machine = thread.machine
    region = array_of(thread, address, size, site, Use.WRITE if flags & WRITES else Use.READ)
    pointer = address & UNTAGGED if region else machine.sink
    machine.atomic_page = locked_page(thread, pointer, size) if region and region.watched else Page(0)
    if machine.atomic_page and flags & WRITES:
        prepare_write(thread, machine.atomic_page, pointer, size)
    machine.staged[0] = bits_at(pointer, size)
    return pointer


def end_atomic(thread: Thread, pointer: int, size: int, site: int, flags: int, succeeded: int) -> None:
    """A compare-and-swap that fails is only a load, and releases nothing."""
    machine, page = thread.machine, thread.machine.atomic_page
    changes = flags & WRITES and bits_at(pointer, size) != machine.staged[0]
    if changes:
        machine.stores += 1
    else:
        note_poll(thread, pointer, machine.staged[0])
    if page and machine.checks:
        page.atomics = global_races.made(thread, page, page.atomics, ATOMIC_WORDS)
    if page and page.atomics:
        if not flags & IN_PROGRAM:
            cell, writes = pointer % PAGE >> page.shift, succeeded and flags & WRITES
            global_races.synchronise(thread, page, cell, flags & ACQUIRES, writes, flags & RELEASES)
        stamp = stamp_of(thread, site, Engine.THREADS, flags & (WRITES | IN_PROGRAM) | ATOMIC)
        for at in range(pointer, pointer + size, 1 << page.shift):
            global_races.track_atomic(thread, page, at % PAGE >> page.shift, at, stamp, changes)
    if page:
        unlock(page.address)


def fence(thread: Thread, flags: int) -> None:
    """It makes the relaxed atomics before it acquire, and those after it release."""
    warp = thread.warp
    if flags & ACQUIRES:
        learn(thread, warp.clock, warp.unacquired.address)
    if flags & RELEASES and thread.machine.checks:
        warp.fenced = global_races.to_release(thread)


EXPORTED = (with_tag, read_global, read_volatile, write_global, begin_atomic, end_atomic, fence)
