"""Named barriers, which count warps, and the meetings that work like them but order no accesses."""

from __future__ import annotations

from workbench.emulator.machine.clocks import clear, clock_number, merge, release
from workbench.emulator.machine.events import record
from workbench.emulator.machine.lanes import leader_of
from workbench.emulator.machine.state import (
    BARRIER_BITS,
    GROUP_WARPS,
    NAMED_BARRIERS,
    OPERAND_SHIFT,
    WAIT_MASK,
    Act,
    Barrier,
    Machine,
    Misuse,
    Wait,
    Warp,
    misuse,
    site_of,
)

FIRST_MEETING, FIRST_GROUP = NAMED_BARRIERS, 2 * NAMED_BARRIERS


def count_for(warps: int) -> int:
    return FIRST_GROUP + warps // GROUP_WARPS + 1


def prepare(machine: Machine) -> None:
    for number in range(NAMED_BARRIERS):
        machine.barriers[number].gathered = clock_number(machine, number)
        clear(machine, machine.barriers[number].gathered)


def reset(machine: Machine) -> None:
    """An arrival that no warp waited for may be left from the last program."""
    for number in range(NAMED_BARRIERS):
        open_barrier(machine, machine.barriers[number])


def arrive(machine: Machine, warp: Warp) -> None:
    wait, operand = warp.request & WAIT_MASK, warp.request >> OPERAND_SHIFT
    number, expected = operand & (1 << BARRIER_BITS) - 1, operand >> BARRIER_BITS
    if wait != Wait.MEETING and (number >= NAMED_BARRIERS or not 0 <= expected <= machine.warp_count):
        threads = expected * machine.warp_size
        misuse(leader_of(machine, warp), site_of(warp.request), Misuse.BAD_BARRIER, number, threads)
        return
    barrier = machine.barriers[number]
    barrier.arrived, barrier.expected = barrier.arrived + 1, expected
    if barrier.gathered:
        act = Act.SIGNAL if wait == Wait.ARRIVAL else Act.BARRIER
        record(leader_of(machine, warp), act, site_of(warp.request), number, barrier.openings)
        release(machine, warp, barrier.gathered)
    if wait == Wait.ARRIVAL:
        warp.request = Wait.NOTHING
    else:
        warp.barrier = barrier
    open_if_complete(machine, barrier)


def leave(machine: Machine) -> None:
    """A warp has ended, so a barrier of all warps no longer waits for it."""
    machine.live_warps -= 1
    for number in range(NAMED_BARRIERS):
        open_if_complete(machine, machine.barriers[number])


def open_if_complete(machine: Machine, barrier: Barrier) -> None:
    if barrier.arrived >= (barrier.expected or machine.live_warps):
        open_barrier(machine, barrier)


def open_barrier(machine: Machine, barrier: Barrier) -> None:
    if not barrier.arrived:
        return
    barrier.arrived, barrier.is_unserved, barrier.openings = 0, True, barrier.openings + 1
    for number in range(machine.warp_count):
        warp = machine.warps[number]
        if warp.barrier.address == barrier.address:
            warp.barrier, warp.request = Barrier(0), Wait.NOTHING
            if barrier.gathered:
                merge(machine, warp.clock, barrier.gathered)
    if barrier.gathered:
        clear(machine, barrier.gathered)
