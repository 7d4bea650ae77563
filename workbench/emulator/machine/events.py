"""Each warp's last waits and arrivals, kept in a ring so that a fault can be shown with what led to it.

Plain accesses are not recorded. The stamp of one holds its warp's time, which places it among the events.
"""

from __future__ import annotations

from workbench.emulator.machine.state import EVENTS_KEPT, Act, Event, Machine, Thread
from workbench.emulator.native import out_of_line


def event_of(machine: Machine, warp: int, number: int) -> Event:
    return machine.events[warp * EVENTS_KEPT + (number & EVENTS_KEPT - 1)]


@out_of_line
def record(thread: Thread, act: int, site: int, subject: int, phase: int) -> None:
    machine, warp = thread.machine, thread.warp
    if machine.halted:
        return
    event = event_of(machine, warp.number, warp.events)
    event.act, event.site, event.subject, event.phase = act, site, subject, phase
    event.time, event.order, event.turn = machine.times[warp.number], machine.event_count, warp.turns
    warp.events, machine.event_count = warp.events + 1, machine.event_count + 1
    if act == Act.PASS:
        # An arrival moves the time on by itself. Without this, no stamp would say which side of a wait it is.
        machine.times[warp.number] += 1


@out_of_line
def record_once(thread: Thread, act: int, site: int, subject: int, phase: int) -> None:
    """What the lanes of a warp do in one turn, or an engine does piece by piece, is one event."""
    machine, warp = thread.machine, thread.warp
    number, oldest = warp.events - 1, max(0, warp.events - EVENTS_KEPT)
    while number >= oldest and event_of(machine, warp.number, number).turn == warp.turns:
        event, number = event_of(machine, warp.number, number), number - 1
        if event.act == act and event.site == site and event.subject == subject and event.phase == phase:
            if act == Act.ARRIVE:
                event.time = machine.times[warp.number]
            return
    record(thread, act, site, subject, phase)


def record_start(thread: Thread, site: int, actor: int) -> None:
    """Of work whose accesses will have this actor's stamp."""
    record_once(thread, Act.START, site, actor, thread.machine.times[actor])
