"""What each warp had done when its machine stopped: its events, two accesses that clash, and its state."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.emulator import faults
from workbench.emulator.machine import global_races, races
from workbench.emulator.machine.state import (
    ENGINES,
    EVENTS_KEPT,
    WAIT_MASK,
    Act,
    Event,
    Fault,
    Machine,
    Use,
    Wait,
    Warp,
    site_of,
)
from workbench.emulator.native import as_array, fields_of
from workbench.emulator.plan import Plan, Site

#: The faults between two accesses: what each is called, and what is wrong with the second access.
CLASHES = {
    **dict.fromkeys((Fault.RACE, Fault.GLOBAL_RACE), ("A race", "Nothing orders it after the first.")),
    Fault.NOT_LANDED: ("A copy that has not landed", "No wait has covered the copy, and a barrier does not."),
    Fault.UNFENCED: (
        "A missing proxy fence",
        "It sees the store only after a proxy fence, and a barrier is none.",
    ),
    Fault.OVERWRITTEN: (
        "Two buffers that overlap",
        "The first has overwritten what it wants, for another buffer.",
    ),
}
_EVENT = np.dtype([(name, np.int64) for name in fields_of(Event)])


class Mark(NamedTuple):
    """`kind` is one of `Act`'s names in lower case, or "access", "waiting", "idle" or "gap"."""

    kind: str
    label: str
    site: Site | None = None
    detail: str = ""
    #: The phase of a barrier or an mbarrier: marks that have the same one met there.
    meeting: tuple[str, int, int] | None = None
    #: When it happened, among the marks of all warps.
    order: float = 0


class Earlier(NamedTuple):
    """The first access of a race. `program` is empty if it is the one that stopped."""

    site: int
    actor: int
    time: int
    verb: str
    program: str = ""


def marks_by_warp(machine: Machine, plan: Plan) -> dict[tuple[str, int], list[Mark]]:
    """By program and warp, where the program that stopped has no name."""
    events = [_events(machine, number) for number in range(machine.warp_count)]
    found = {("", number): [_mark(each, plan) for each in own] for number, own in enumerate(events)}
    failing = machine.fault_thread // machine.warp_size if machine.fault else None
    if machine.fault == Fault.NOT_LANDED:
        for maker, first in _copy_in_flight(machine, plan, events):
            found["", maker].append(first)
    elif machine.fault in CLASHES:
        earlier = _earlier(machine)
        maker, order = _moment_of(earlier, events, machine)
        how = "" if earlier.actor < machine.warp_count else " It starts here, and goes on asynchronously."
        first = Mark("access", earlier.verb, plan.sites[earlier.site], f"The first access.{how}", None, order)
        found.setdefault((earlier.program, maker), []).append(first)
    for warp in map(machine.warps.__getitem__, range(machine.warp_count)):
        number, own = warp.number, found["", warp.number]
        own[:] = sorted((mark for mark in own if mark.kind != "start"), key=lambda mark: mark.order)
        if warp.events > EVENTS_KEPT:
            own.insert(sum(mark.order < 0 for mark in own), _gap(warp, events[number]))
        if warp.barrier and warp.request & WAIT_MASK == Wait.BARRIER:
            own.pop()  # the barrier has not opened, so this is the warp's present state
        own.append(_state(machine, plan, warp, number == failing))
    return found


def _events(machine: Machine, number: int) -> np.ndarray:
    count, start = machine.warps[number].events, machine.events[number * EVENTS_KEPT].address
    return as_array(start, EVENTS_KEPT, _EVENT)[np.arange(max(0, count - EVENTS_KEPT), count) % EVENTS_KEPT]


def _mark(event: np.void, plan: Plan) -> Mark:
    act, subject, phase = Act(event["act"]), int(event["subject"]), int(event["phase"])
    mbarrier = f"phase {phase} of the mbarrier at offset {subject:,}"
    label, detail = {
        Act.BARRIER: (
            "barrier",
            f"Barrier {subject} orders what the warps that meet here do on either side.",
        ),
        Act.SIGNAL: ("arrives", f"It arrives at barrier {subject}, and does not wait."),
        Act.ARRIVE: ("arrives", f"It arrives in {mbarrier}."),
        Act.PASS: ("waits", f"It has waited for {mbarrier}, and so comes after the arrivals in that phase."),
        Act.START: ("", ""),
    }[act]
    meeting = "barrier" if act <= Act.SIGNAL else "mbarrier", subject, phase
    if (site := plan.sites[event["site"]]).name == "tt.func":
        detail += " It is in the code round the kernel's body, which hands out tensor memory and partitions."
    return Mark(act.name.lower(), label, site, detail, meeting, int(event["order"]))


def _gap(warp: Warp, kept: np.ndarray) -> Mark:
    detail = f"Only a warp's last {EVENTS_KEPT} events are kept."
    return Mark("gap", "earlier events not kept", None, detail, None, int(kept["order"][0]) - 0.75)


def _copy_in_flight(machine: Machine, plan: Plan, events: list[np.ndarray]) -> Iterator[tuple[int, Mark]]:
    """Of several, the one that started last."""
    for warp, copy in sorted(faults.copies_in_the_way(machine), key=lambda each: each[1].order)[-1:]:
        is_kept = machine.warps[warp].events <= EVENTS_KEPT or copy.order > events[warp]["order"][0]
        detail, order = "The first access. It starts here, and is still in flight.", copy.order - 0.125
        yield warp, Mark("access", "copies", plan.sites[copy.site], detail, None, order if is_kept else -1)


def _earlier(machine: Machine) -> Earlier:
    stamp = machine.fault_stamp
    if machine.fault != Fault.GLOBAL_RACE:
        site, actor = stamp >> races.SITE_SHIFT & races.SITE_MASK, stamp >> races.LANE_BITS & races.ACTOR_MASK
        verb = "copies" if stamp & races.COPIED else _verb(machine.fault_detail)
        return Earlier(site, actor, stamp >> races.TIME_SHIFT & (1 << 64 - races.TIME_SHIFT) - 1, verb)
    is_foreign = global_races.is_foreign(machine, stamp, machine.fault_detail)
    return Earlier(
        stamp >> global_races.SITE_SHIFT & races.SITE_MASK,
        stamp >> global_races.ACTOR_SHIFT & global_races.ACTOR_MASK,
        (stamp >> global_races.PROGRAM_SHIFT + machine.program_bits) + machine.epoch,
        _verb(Use.WRITE if stamp & global_races.WRITES else Use.READ),
        faults.program_name(machine, global_races.program_of(machine, stamp)) if is_foreign else "",
    )


def _verb(use: int) -> str:
    return ("reads", "writes", "adds", "copies")[use]


def _moment_of(access: Earlier, events: list[np.ndarray], machine: Machine) -> tuple[int, float]:
    """Its warp and its order, which is negative if it is older than all that the warp's ring holds."""
    warps = machine.warp_count
    warp = access.actor % warps if access.actor < ENGINES * warps else -1
    if access.program:
        return warp, -1
    if access.actor < warps:
        own = events[warp]
        # It goes just before the warp's next event, since its last may be a barrier that opened much later.
        after = own["order"][own["time"] >= access.time].tolist()
        return warp, -1 if len(after) == len(own) else min(after, default=machine.event_count) - 0.125
    starts = [
        (int(event["phase"]), event["site"] == access.site, int(event["order"]), number)
        for number, own in enumerate(events)
        for event in own[(own["act"] == Act.START) & (own["subject"] == access.actor)]
        if event["phase"] <= access.time
    ]
    return (max(starts)[3], max(starts)[2]) if starts else (warp, -1)


def _state(machine: Machine, plan: Plan, warp: Warp, has_failed: bool) -> Mark:
    wait, now = warp.request & WAIT_MASK, machine.event_count
    if has_failed and machine.fault in CLASHES:
        detail = f"The second access. {CLASHES[Fault(machine.fault)][1]}"
        first = _earlier(machine) if machine.fault in (Fault.RACE, Fault.GLOBAL_RACE) else None
        if first and first.actor >= machine.warp_count:
            detail += " That one is asynchronous, so a barrier does not end it: it needs its own wait."
        elif first and first.actor == warp.number and not first.program:
            detail += " That one is by another lane of this warp."
        return Mark("access", _verb(machine.fault_use), plan.sites[machine.fault_site], detail, None, now)
    if has_failed and machine.fault == Fault.DIVERGED:
        detail = "Only some of the warp's lanes have come here."
        return Mark("waiting", "some lanes wait", plan.sites[machine.fault_site], detail, None, now + 1)
    if wait == Wait.FINISHED:
        return Mark("idle", "ended", order=now + 1)
    if wait == Wait.AGAIN and machine.spinning:
        detail = "It goes round a loop, and what it reads does not change."
        return Mark("waiting", "polls", plan.sites[site_of(warp.request)], detail, None, now + 1)
    if wait in (Wait.BARRIER, Wait.MEETING, Wait.MBARRIER):
        # Unless all are stuck, the CPU may have yet to look at the mbarrier.
        is_known = wait != Wait.MBARRIER or machine.fault == Fault.DEADLOCK
        detail = f"It waits for {faults.awaited_by(warp) if is_known else 'an mbarrier'}."
        return Mark("waiting", "waiting", plan.sites[site_of(warp.request)], detail, None, now + 1)
    label = "not yet started" if warp.turns == warp.first_turn else "not yet run further"
    return Mark(
        "idle", label, None, "The CPU runs one warp as far as it can, and then the next.", None, now + 1
    )
