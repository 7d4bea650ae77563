"""Runs programs. A warp runs as far ahead as it can, and then the next one that may go on."""

from __future__ import annotations

from workbench.emulator.machine import barriers
from workbench.emulator.machine.chip_memory import refresh
from workbench.emulator.machine.clocks import FIRST_WARP_CLOCK, actor_of, clock_number, start_epoch
from workbench.emulator.machine.lanes import all_lanes, leader_of, run_lanes
from workbench.emulator.machine.mbarriers import find, has_passed
from workbench.emulator.machine.races import list_rivals
from workbench.emulator.machine.state import (
    OPERAND_SHIFT,
    WAIT_MASK,
    Barrier,
    Engine,
    Fault,
    Knowledge,
    Machine,
    Misuse,
    Wait,
    Warp,
    fail,
    misuse,
    site_of,
)
from workbench.emulator.native import WORD, Words, take_next

#: A warp is seen to spin if what it polls repeats itself within this many rounds of its loops.
_LONGEST_PERIOD = 8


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
    if machine.launch.chosen:
        program = machine.launch.chosen[program]
    machine.program, machine.running, machine.moved = program, 1, 1
    machine.program_ids[0], machine.program_ids[1] = program % width, program // width % height
    machine.program_ids[2] = program // (width * height)
    reset(machine)
    return True


def prepare(machine: Machine) -> None:
    list_rivals(machine)
    machine.staged_for = -1
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        warp.number, warp.clock = number, clock_number(machine, FIRST_WARP_CLOCK + number)
        warp.outbox = machine.mailboxes + 2 * number * machine.mailbox_bytes
        warp.inbox = warp.outbox + machine.mailbox_bytes
    for number in range(machine.warp_count * machine.warp_size):
        thread = machine.threads[number]
        thread.machine, thread.number = machine, number
        thread.warp = machine.warps[number // machine.warp_size]
        thread.frame = machine.frames + number * machine.frame_bytes
        thread.copies = machine.copies[number * machine.copy_capacity]  # type: ignore[assignment]
    barriers.prepare(machine)


def reset(machine: Machine) -> None:
    refresh(machine, 0, machine.shared_bytes)
    for at in range((machine.shared_bytes + WORD - 1) // WORD):
        Words(machine.in_flight.address)[at] = 0
    machine.mbarrier_count, machine.flight_count, machine.stray_stages, machine.stray_address = 0, 0, 0, 0
    machine.live_warps, machine.allocated = machine.warp_count, 0
    start_epoch(machine)
    barriers.reset(machine)
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        warp.request, warp.lanes, warp.barrier = Wait.NOTHING, all_lanes(machine), Barrier(0)
        warp.polled, warp.polled_before, warp.seen_at, warp.store_time = 0, 0, 0, 0
        warp.first_turn = warp.turns
        warp.fenced, warp.unacquired, warp.events = Knowledge(0), Knowledge(0), 0
    for number in range(machine.warp_count * machine.warp_size):
        thread = machine.threads[number]
        thread.place, thread.issued, thread.landed, thread.store_groups, thread.has_stored = 0, 0, 0, 0, 0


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
    if machine.allocated:
        misuse(machine.threads[0], machine.allocation_site, Misuse.NOT_FREED, 0, 0)
    if machine.checks:
        check_stores_ended(machine)
    machine.running = 0


def check_stores_ended(machine: Machine) -> None:
    """A TMA store reads shared memory, which the next program will have, until a warp has waited for it."""
    for number in range(machine.warp_count):
        warp, awaited = machine.warps[number], 0
        for other in range(machine.warp_count):
            awaited = max(awaited, machine.warps[other].clock[actor_of(machine, warp, Engine.STORE_UNIT)])
        if awaited < warp.store_time:
            fail(
                machine.threads[number * machine.warp_size],
                Fault.STORE_IN_FLIGHT,
                warp.store_site,
                0,
                0,
                0,
                0,
            )


def blame(machine: Machine, wait: int) -> None:
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        if warp.request & WAIT_MASK == wait:
            fail(leader_of(machine, warp), Fault.DEADLOCK, site_of(warp.request), 0, 0, 0, 0)


def may_go_on(machine: Machine, warp: Warp) -> bool:
    wait, operand = warp.request & WAIT_MASK, warp.request >> OPERAND_SHIFT
    if wait == Wait.MBARRIER:
        leader, site = leader_of(machine, warp), site_of(warp.request)
        warp.mbarrier = find(leader, operand >> 1, site)
        return not machine.halted and has_passed(leader, site, warp.mbarrier, operand & 1)
    return wait == Wait.NOTHING or wait == Wait.AGAIN


def run_warp(machine: Machine, warp: Warp) -> None:
    run_lanes(machine, warp)
    wait = warp.request & WAIT_MASK
    if machine.halted:
        return
    if wait == Wait.FINISHED:
        barriers.leave(machine)
    elif wait >= Wait.BARRIER:
        barriers.arrive(machine, warp)
    elif wait == Wait.AGAIN and warp.polled:
        end_round(machine, warp)


def end_round(machine: Machine, warp: Warp) -> None:
    """A warp that polls the same values again is waiting for another program, so its own gives way."""
    warp.rounds += 1
    if warp.polled == warp.polled_before:
        machine.spinning, warp.rounds = warp.request, 0
    elif warp.rounds >= _LONGEST_PERIOD:
        machine.moved, warp.polled_before, warp.rounds = 1, warp.polled, 0
    warp.polled = 0


EXPORTED = (work,)
