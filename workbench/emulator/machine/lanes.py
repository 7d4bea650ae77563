"""The lanes of a warp take turns, each running to its next wait. Where they part, the hindmost go on."""

from __future__ import annotations

from workbench.emulator.machine.clocks import publish
from workbench.emulator.machine.state import (
    OPERAND_SHIFT,
    WAIT_MASK,
    Fault,
    Knowledge,
    Machine,
    Thread,
    Wait,
    Warp,
    fail,
    site_of,
)
from workbench.emulator.native import Words, call, fields_of, lowest_bit, out_of_line

_VOTES, _BALLOT = (fields_of(Warp)[name][0] for name in ("votes", "ballot"))
#: The bits of a request that are not its site.
_BUT_SITE = -1 << OPERAND_SHIFT | WAIT_MASK


def all_lanes(machine: Machine) -> int:
    return (1 << machine.warp_size) - 1


def leader_of(machine: Machine, warp: Warp) -> Thread:
    return machine.threads[warp.number * machine.warp_size + (lowest_bit(warp.lanes) if warp.lanes else 0)]


def run_lanes(machine: Machine, warp: Warp) -> None:
    """Until the warp waits for something other than its own lanes."""
    wait = Wait.LANES
    while not machine.halted and (wait == Wait.LANES or wait == Wait.WARP or wait == Wait.WARP_BARRIER):
        take_turns(machine, warp)
        wait = warp.request & WAIT_MASK  # type: ignore[assignment]
        if wait >= Wait.WARP:
            deliver(machine, warp)
        if wait == Wait.WARP_BARRIER:
            publish(machine, warp.number, warp.clock)
        if warp.released:
            # What the warp does from now on is no part of what it has released.
            warp.released = Knowledge(0)
            machine.times[warp.number] += 1


def take_turns(machine: Machine, warp: Warp) -> None:
    first, lanes = warp.number * machine.warp_size, warp.lanes
    differences = lanes ^ all_lanes(machine)
    warp.turns += 1
    while lanes and not machine.halted:
        thread = machine.threads[first + lowest_bit(lanes)]
        call(machine.entry, thread)
        differences |= thread.request ^ machine.threads[first].request
        lanes &= lanes - 1
    warp.request = machine.threads[first].request
    if differences and not machine.halted:
        regroup(machine, warp)


def urgency(thread: Thread) -> int:
    """Places are numbered down the code, so the lowest is the one that the others may be waiting for."""
    return (thread.request & WAIT_MASK) << OPERAND_SHIFT | thread.place


@out_of_line
def regroup(machine: Machine, warp: Warp) -> None:
    first, hindmost = warp.number * machine.warp_size, Thread(0)
    for number in range(first, first + machine.warp_size):
        thread = machine.threads[number]
        if thread.request and (not hindmost or urgency(thread) < urgency(hindmost)):
            hindmost = thread
    warp.lanes, warp.request = 0, hindmost.request if hindmost else Wait.FINISHED
    wait = warp.request & WAIT_MASK
    # Lanes may come to one barrier by different instructions.
    compared = _BUT_SITE if wait == Wait.BARRIER or wait == Wait.WARP_BARRIER else -1
    for lane in range(machine.warp_size if hindmost else 0):
        thread = machine.threads[first + lane]
        if not (thread.request ^ warp.request) & compared:
            warp.lanes |= 1 << lane
        elif thread.request and wait >= Wait.WARP:
            fail(thread, Fault.DIVERGED, site_of(warp.request), 0, 0, 0, 0)


def deliver(machine: Machine, warp: Warp) -> None:
    warp.inbox, warp.outbox = warp.outbox, warp.inbox
    warp.ballot, warp.votes = warp.votes, 0
    if machine.twin:
        votes = Words(warp.address + machine.twin + _VOTES)
        Words(warp.address + machine.twin + _BALLOT)[0], votes[0] = votes[0], 0
