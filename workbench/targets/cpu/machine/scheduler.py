"""Runs programs. A warp runs as far ahead as it can, and its lanes take turns between its collective ops."""

from __future__ import annotations

from workbench.targets.cpu.machine.mbarriers import hasten
from workbench.targets.cpu.machine.races import forget, merge, order_warps, release
from workbench.targets.cpu.machine.state import WAIT_BITS, WAIT_MASK, Fault, Machine, Thread, Wait, Warp, fail
from workbench.targets.cpu.native import WORD, Words, call, out_of_line, resume, take_next

#: What fresh memory holds: a NaN in every float type of 16 bits or more, and a huge integer.
GARBAGE = 0x7FFF7FFF7FFF7FFF


def work(machine: Machine) -> None:
    """Run programs until none is left. A program that faults stays as it was, to be looked at."""
    prepare(machine)
    width, height = machine.grid[0], machine.grid[1]
    while not machine.halted:
        program = take_next(machine.next_program)
        if program >= width * height * machine.grid[2]:
            return
        machine.program = program
        machine.program_ids[0], machine.program_ids[1] = program % width, program // width % height
        machine.program_ids[2] = program // (width * height)
        reset(machine)
        run_program(machine)


def prepare(machine: Machine) -> None:
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        warp.number, warp.clock = number, Words(machine.clocks.address + number * machine.actors * WORD)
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
    machine.mbarrier_count, machine.flight_count = 0, 0
    if machine.history:
        forget(machine)
    start_warps(machine, machine.entry, 0, machine.default_warps)


@out_of_line
def start_warps(machine: Machine, entry: int, first: int, count: int) -> None:
    for number in range(first, first + count):
        warp = machine.warps[number]
        warp.entry, warp.request, warp.first, warp.count = entry, Wait.NOTHING, first, count
    for index in range(count * machine.warp_size):
        thread = machine.threads[first * machine.warp_size + index]
        thread.id, thread.issued, thread.landed = index, 0, 0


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
    # Of the warps that are stuck, one that waits for an mbarrier is the likeliest cause.
    blame(machine, Wait.MBARRIER)
    blame(machine, Wait.BARRIER)


def blame(machine: Machine, wait: int) -> None:
    for number in range(machine.warp_count):
        request = machine.warps[number].request
        if request & WAIT_MASK == wait:
            fail(
                machine.threads[number * machine.warp_size], Fault.DEADLOCK, request >> WAIT_BITS, 0, 0, 0, 0
            )


def may_go_on(machine: Machine, warp: Warp) -> bool:
    wait = warp.request & WAIT_MASK
    if wait == Wait.BARRIER:
        return open_barrier(machine, warp.first, warp.count)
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


def open_barrier(machine: Machine, first: int, count: int) -> bool:
    for number in range(first, first + count):
        if machine.warps[number].request & WAIT_MASK != Wait.BARRIER:
            return False
    for number in range(first, first + count):
        machine.warps[number].request = Wait.NOTHING
    if machine.history:
        order_warps(machine, first, count)
    return True


def run_warp(machine: Machine, warp: Warp) -> None:
    first = warp.number * machine.warp_size
    leader, entry = machine.threads[first], warp.entry
    warp.entry, warp.request = 0, Wait.WARP
    while warp.request & WAIT_MASK == Wait.WARP:
        for number in range(first, first + machine.warp_size):
            thread = machine.threads[number]
            if entry:
                call(entry, thread)
            else:
                resume(thread.frame)
            if thread.request != leader.request:
                site = max(thread.request, leader.request) >> WAIT_BITS
                fail(thread, Fault.DIVERGED, site, 0, 0, 0, 0)
            if machine.halted:
                return
        entry, warp.request = 0, leader.request
        machine.inbox, machine.outbox = machine.outbox, machine.inbox
        machine.ballot, machine.votes = machine.votes, 0


EXPORTED = (work, start_partition)
