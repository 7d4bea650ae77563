"""mbarriers. A phase ends once all arrivals and all expected bytes are in, and bytes come only when awaited.

An mbarrier's word of shared memory holds a mark with the number of its record, so overwriting it shows.
"""

from __future__ import annotations

from workbench.emulator.machine.chip_memory import access_chip, count_in_flight
from workbench.emulator.machine.clocks import (
    FIRST_WARP_CLOCK,
    actor_of,
    clear,
    clock_number,
    merge,
    publish,
    release,
)
from workbench.emulator.machine.copies import land_oldest
from workbench.emulator.machine.events import record_once, record_start
from workbench.emulator.machine.global_memory import note_poll
from workbench.emulator.machine.races import restamp, stamp_of
from workbench.emulator.machine.state import (
    ENGINES,
    MOST_FLIGHTS,
    MOST_MBARRIERS,
    Act,
    Engine,
    Fault,
    Flight,
    Machine,
    Mbarrier,
    Thread,
    Use,
    fail,
)
from workbench.emulator.native import WORD, Words, out_of_line, size_of

_MARK = 0x6D62617272 << 16
_MBARRIER_BYTES, _FLIGHT_WORDS = size_of(Mbarrier), size_of(Flight) // WORD


def initialise(thread: Thread, address: int, site: int, count: int) -> None:
    machine, number = thread.machine, 0
    while number < machine.mbarrier_count and machine.mbarriers[number].shared != address:
        number += 1
    if number == MOST_MBARRIERS:
        fail(thread, Fault.TOO_MANY_MBARRIERS, site, address, WORD, Use.WRITE, 0)
        return
    machine.mbarrier_count = max(machine.mbarrier_count, number + 1)
    Words(access_chip(thread, address, WORD, site, Use.WRITE))[0] = _MARK + number
    mbarrier = machine.mbarriers[number]
    mbarrier.shared, mbarrier.expected, mbarrier.missing = address, count, count
    mbarrier.awaited_bytes, mbarrier.phase = 0, 0
    first = FIRST_WARP_CLOCK + machine.warp_count + 2 * number
    mbarrier.gathered, mbarrier.released = clock_number(machine, first), clock_number(machine, first + 1)
    clear(machine, mbarrier.gathered)
    clear(machine, mbarrier.released)


@out_of_line
def find(thread: Thread, address: int, site: int) -> Mbarrier:
    """After a fault it gives a spare record."""
    machine = thread.machine
    if 0 <= address <= machine.shared_bytes - WORD:
        number = Words(machine.shared.address + address)[0] - _MARK
        if 0 <= number < machine.mbarrier_count and machine.mbarriers[number].shared == address:
            return machine.mbarriers[number]
    fail(thread, Fault.NO_MBARRIER, site, address, WORD, Use.READ, 0)
    return machine.mbarriers[MOST_MBARRIERS]


def invalidate(thread: Thread, address: int, site: int) -> None:
    Words(access_chip(thread, address, WORD, site, Use.WRITE))[0] = 0


def actor_for(machine: Machine, mbarrier: Mbarrier) -> int:
    return ENGINES * machine.warp_count + (mbarrier.address - machine.mbarriers.address) // _MBARRIER_BYTES


def settle(machine: Machine, mbarrier: Mbarrier) -> None:
    if not mbarrier.missing and not mbarrier.awaited_bytes:
        mbarrier.phase, mbarrier.missing = mbarrier.phase + 1, mbarrier.expected
        publish(machine, actor_for(machine, mbarrier), mbarrier.gathered)
        merge(machine, mbarrier.released, mbarrier.gathered)


@out_of_line
def land(machine: Machine, position: int) -> None:
    flight = machine.flights[position]
    mbarrier = flight.mbarrier
    actor = actor_for(machine, mbarrier)
    if flight.size:
        count_in_flight(machine, flight.shared, flight.size, -1)
        if machine.checks:
            restamp(machine, flight.shared, flight.size, stamp_of(machine, flight.site, actor, 0))
        mbarrier.awaited_bytes -= flight.counted
    else:
        while flight.thread.landed < flight.copies:
            land_oldest(flight.thread, stamp_of(machine, 0, actor, 0))
        mbarrier.missing -= 1
    settle(machine, mbarrier)
    machine.flight_count -= 1
    words = Words(flight.address)
    for at in range((machine.flight_count - position) * _FLIGHT_WORDS):
        words[at] = words[at + _FLIGHT_WORDS]


def hasten(machine: Machine, mbarrier: Mbarrier) -> None:
    """Land what is on its way to an mbarrier, but no more than it takes to end the phase."""
    phase, position = mbarrier.phase, 0
    while position < machine.flight_count and mbarrier.phase == phase:
        flight = machine.flights[position]
        if flight.mbarrier.address == mbarrier.address and not (flight.size and mbarrier.missing):
            land(machine, position)
            position = 0
        else:
            position += 1


def new_flight(thread: Thread, mbarrier: Mbarrier, site: int) -> Flight:
    machine = thread.machine
    if machine.flight_count == MOST_FLIGHTS:
        land(machine, 0)
    flight = machine.flights[machine.flight_count]
    machine.flight_count += 1
    flight.mbarrier, flight.site, flight.thread, flight.copies = mbarrier, site, thread, thread.issued
    flight.order = machine.event_count
    record_start(thread, site, actor_for(machine, mbarrier))
    return flight


def arrive(thread: Thread, address: int, site: int, count: int, expected_bytes: int, engine: int) -> int:
    """With an engine, the arrival also stands for all that the engine was given so far. Gives the phase."""
    machine, mbarrier = thread.machine, find(thread, address, site)
    if count and not mbarrier.missing:
        hasten(machine, mbarrier)
    if count > mbarrier.missing:
        fail(thread, Fault.TOO_MANY_ARRIVALS, site, address, count, Use.WRITE, mbarrier.missing)
    if machine.halted:
        return 0
    phase = mbarrier.phase
    record_once(thread, Act.ARRIVE, site, address, phase)
    release(machine, thread.warp, mbarrier.gathered)
    if engine != Engine.THREADS:
        publish(machine, actor_of(machine, thread.warp, engine), mbarrier.gathered)
    mbarrier.missing -= count
    mbarrier.awaited_bytes += expected_bytes
    settle(machine, mbarrier)
    return phase


def arrive_after_copies(thread: Thread, address: int, site: int, extra: int) -> None:
    """Arrive once this thread's copies have landed. `extra` is 1 if the count does not include that."""
    mbarrier = find(thread, address, site)
    if not thread.machine.halted:
        mbarrier.missing += extra
        new_flight(thread, mbarrier, site).size = 0


def has_passed(thread: Thread, site: int, mbarrier: Mbarrier, parity: int) -> bool:
    """Whether the phase of this parity is over. If so, the warp is ordered after its arrivals."""
    machine = thread.machine
    if mbarrier.phase & 1 == parity:
        hasten(machine, mbarrier)
    if mbarrier.phase & 1 == parity:
        return False
    merge(machine, thread.warp.clock, mbarrier.released)
    record_once(thread, Act.PASS, site, mbarrier.shared, mbarrier.phase - 1)
    return True


def test(thread: Thread, address: int, site: int, parity: int) -> bool:
    passed = has_passed(thread, site, find(thread, address, site), parity)
    if not passed:
        note_poll(thread, address, parity)
    return passed


EXPORTED = (initialise, invalidate, arrive, arrive_after_copies, test)
