"""Runs programs. A warp runs as far ahead as it can, and its lanes take turns between its collective ops."""

from __future__ import annotations

from workbench.emulator.machine.clocks import actor_of, clock_number, merge, order_warps, release, start_epoch
from workbench.emulator.machine.mbarriers import hasten
from workbench.emulator.machine.races import forget, list_rivals
from workbench.emulator.machine.state import (
    WAIT_BITS,
    WAIT_MASK,
    Engine,
    Fault,
    Knowledge,
    Machine,
    Thread,
    Wait,
    Warp,
    fail,
)
from workbench.emulator.native import WORD, Words, call, fields_of, out_of_line, take_next

#: A warp is seen to spin if what it polls repeats itself within this many rounds of its loops.
_LONGEST_PERIOD = 8
_VOTES, _BALLOT = (fields_of(Machine)[name][0] for name in ("votes", "ballot"))
#: What fresh memory holds: a NaN in every float type of 16 bits or more, and a huge integer.
GARBAGE = 0x7FFF7FFF7FFF7FFF


def work(machine: Machine) -> None:
    """Run programs until none is left, or one faults, or one spins. Call it again to go on with that one."""
    if not machine.threads[0].machine:
        prepare(machine)
    machine.spinning, machine.moved = 0, 0
    while not machine.halted and not machine.spinning and (machine.running or start_program(machine)):
        run_program(machine)


def start_program(machine: Machine) -> bool:
    width, height, program = machine.grid[0], machine.grid[1], take_next(machine.launch)
    if program >= machine.launch.end:
        return False
    machine.program, machine.running, machine.moved = program, 1, 1
    machine.program_ids[0], machine.program_ids[1] = program % width, program // width % height
    machine.program_ids[2] = program // (width * height)
    reset(machine)
    return True


def prepare(machine: Machine) -> None:
    list_rivals(machine)
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        warp.number, warp.clock = number, clock_number(machine, number)
    for number in range(machine.warp_count * machine.warp_size):
        thread = machine.threads[number]
        thread.machine, thread.warp, thread.number = (
            machine,
            machine.warps[number // machine.warp_size],
            number,
        )
        thread.frame = machine.frames + number * machine.frame_bytes
        thread.copies = machine.copies[number * machine.copy_capacity]  # type: ignore[assignment]


def reset(machine: Machine) -> None:
    shared, in_flight = Words(machine.shared.address), Words(machine.in_flight.address)
    for at in range((machine.chip_bytes + WORD - 1) // WORD):
        shared[at], in_flight[at] = GARBAGE, 0
    for at in range((machine.chip_bytes + WORD - 1) // WORD if machine.twin else 0):
        Words(shared.address + machine.twin)[at] = 0
    machine.mbarrier_count, machine.flight_count, machine.stray_stages, machine.stray_inside = 0, 0, 0, 0
    start_epoch(machine)
    if machine.checks:
        forget(machine)
    start_warps(machine, machine.entry, 0, machine.default_warps)


@out_of_line
def start_warps(machine: Machine, entry: int, first: int, count: int) -> None:
    for number in range(first, first + count):
        warp = machine.warps[number]
        warp.entry, warp.request, warp.first, warp.count = entry, Wait.NOTHING, first, count
        warp.polled, warp.polled_before, warp.seen_at = 0, 0, 0
    for index in range(count * machine.warp_size):
        thread = machine.threads[first * machine.warp_size + index]
        thread.id, thread.place, thread.issued, thread.landed = index, 0, 0, 0


def start_partition(thread: Thread, entry: int, first: int, count: int) -> None:
    machine = thread.machine
    start_warps(machine, entry, first, count)
    for number in range(first, first + count):
        release(machine, thread.warp, machine.warps[number].clock)


def run_program(machine: Machine) -> None:
    progressed = True
    while progressed:
        progressed = False
        for number in range(machine.warp_count):
            if may_go_on(machine, machine.warps[number]):
                run_warp(machine, machine.warps[number])
                progressed = True
            if machine.halted:
                return
        if machine.spinning:
            return
    # Of the warps that are stuck, one that waits for an mbarrier is the likeliest cause.
    blame(machine, Wait.MBARRIER)
    blame(machine, Wait.BARRIER)
    blame(machine, Wait.MEETING)
    if machine.checks:
        check_stores_ended(machine)
    machine.running = 0


def check_stores_ended(machine: Machine) -> None:
    """A TMA store reads shared memory, which the next program will have, until a warp has waited for it."""
    for number in range(machine.warp_count):
        actor, awaited = actor_of(machine, machine.warps[number], Engine.STORE_UNIT), 0
        for other in range(machine.warp_count):
            awaited = max(awaited, machine.warps[other].clock[actor])
        if awaited < machine.times[actor] - 1:
            thread = machine.threads[number * machine.warp_size]
            fail(thread, Fault.STORE_IN_FLIGHT, thread.warp.store_site, 0, 0, 0, 0)


def blame(machine: Machine, wait: int) -> None:
    for number in range(machine.warp_count):
        request = machine.warps[number].request
        if request & WAIT_MASK == wait:
            fail(
                machine.threads[number * machine.warp_size], Fault.DEADLOCK, request >> WAIT_BITS, 0, 0, 0, 0
            )


def may_go_on(machine: Machine, warp: Warp) -> bool:
    wait = warp.request & WAIT_MASK
    if wait == Wait.BARRIER or wait == Wait.MEETING:
        return open_barrier(machine, warp.first, warp.count, wait)
    if wait == Wait.MBARRIER:
        if warp.mbarrier.phase & 1 == warp.parity:
            hasten(machine, warp.mbarrier)
        if warp.mbarrier.phase & 1 == warp.parity:
            return False
        merge(machine, warp.clock, warp.mbarrier.released)
    if wait == Wait.PARTITIONS:
        for number in range(machine.default_warps, machine.warp_count):
            if machine.warps[number].request != Wait.FINISHED:
                return False
        for number in range(machine.default_warps, machine.warp_count):
            release(machine, machine.warps[number], warp.clock)
    return wait != Wait.FINISHED


def open_barrier(machine: Machine, first: int, count: int, wait: int) -> bool:
    for number in range(first, first + count):
        if machine.warps[number].request & WAIT_MASK != wait:
            return False
    for number in range(first, first + count):
        machine.warps[number].request = Wait.NOTHING
    if wait == Wait.BARRIER:
        order_warps(machine, first, count)
    return True


def run_warp(machine: Machine, warp: Warp) -> None:
    first = warp.number * machine.warp_size
    leader, warp.request = machine.threads[first], Wait.WARP
    while warp.request & WAIT_MASK == Wait.WARP:
        for number in range(first, first + machine.warp_size):
            thread = machine.threads[number]
            call(warp.entry, thread)
            if thread.request != leader.request:
                site = max(thread.request, leader.request) >> WAIT_BITS
                fail(thread, Fault.DIVERGED, site, 0, 0, 0, 0)
            if machine.halted:
                return
        warp.request = leader.request
        end_turns(machine, warp)
    if warp.request & WAIT_MASK == Wait.AGAIN and warp.polled:
        end_round(machine, warp)


def end_turns(machine: Machine, warp: Warp) -> None:
    """Every lane has had its turn."""
    machine.inbox, machine.outbox = machine.outbox, machine.inbox
    machine.ballot, machine.votes = machine.votes, 0
    if machine.twin:
        votes = Words(machine.address + machine.twin + _VOTES)
        Words(machine.address + machine.twin + _BALLOT)[0], votes[0] = votes[0], 0
    if warp.released:
        # What the warp does from now on is no part of what it has released.
        warp.released = Knowledge(0)
        machine.times[warp.number] += 1


def end_round(machine: Machine, warp: Warp) -> None:
    """A warp that polls the same values again is waiting for another program, so its own gives way."""
    warp.rounds += 1
    if warp.polled == warp.polled_before:
        machine.spinning, warp.rounds = warp.request, 0
    elif warp.rounds >= _LONGEST_PERIOD:
        machine.moved, warp.polled_before, warp.rounds = 1, warp.polled, 0
    warp.polled = 0


EXPORTED = (work, start_partition)
