"""Which accesses are ordered before which, whichever happened to run first.

An actor is a warp, an engine that works for a warp, or an mbarrier, which stands for the copies that it
reports. Each has a time, and each warp has a vector clock of the times that are ordered before its present.
The word before a clock holds its `Knowledge` of other programs. Times rise from program to program.
"""

from __future__ import annotations

from workbench.emulator.machine.knowledge import joined
from workbench.emulator.machine.state import ENGINES, NAMED_BARRIERS, Engine, Knowledge, Machine, Thread, Warp
from workbench.emulator.native import WORD, Words, out_of_line

KNOWLEDGE = -1
#: The named barriers' clocks come first, then a spare one, the warps', and two for each mbarrier.
SPARE_CLOCK, FIRST_WARP_CLOCK = NAMED_BARRIERS, NAMED_BARRIERS + 1


def actor_of(machine: Machine, warp: Warp, engine: int) -> int:
    return engine * machine.warp_count + warp.number


def clock_number(machine: Machine, number: int) -> Words:
    return Words(machine.clocks.address + (number * (machine.actors + 1) + 1) * WORD)


def learn(thread: Thread, clock: Words, knowledge: int) -> None:
    if knowledge and knowledge != clock[KNOWLEDGE]:
        clock[KNOWLEDGE] = joined(thread, Knowledge(clock[KNOWLEDGE]), Knowledge(knowledge)).address


@out_of_line
def merge(machine: Machine, into: Words, clock: Words) -> None:
    for actor in range(ENGINES * machine.warp_count + machine.mbarrier_count):
        into[actor] = max(into[actor], clock[actor])
    learn(machine.threads[0], into, clock[KNOWLEDGE])


def publish(machine: Machine, actor: int, into: Words) -> None:
    """Let a clock know of all that an actor has done so far, and of nothing that it does later."""
    into[actor] = machine.times[actor]
    machine.times[actor] += 1


def release(machine: Machine, warp: Warp, into: Words) -> None:
    merge(machine, into, warp.clock)
    publish(machine, warp.number, into)


def clear(machine: Machine, clock: Words) -> None:
    for at in range(KNOWLEDGE, machine.actors):
        clock[at] = 0


def fence_proxy(thread: Thread) -> None:
    """The stores that are ordered before a proxy fence reach the engines, for whoever is ordered after it."""
    machine, warp = thread.machine, thread.warp
    if warp.fenced_turn == warp.turns:
        return
    warp.fenced_turn = warp.turns
    fenced = Words(warp.clock.address + Engine.FENCED * machine.warp_count * WORD)
    for number in range(machine.warp_count):
        fenced[number] = max(fenced[number], warp.clock[number])
    publish(machine, warp.number, fenced)


def start_epoch(machine: Machine) -> None:
    """A new program: all that this core did before is ordered, and nothing is known of other programs."""
    for actor in range(machine.actors):
        machine.epoch = max(machine.epoch, machine.times[actor])
    for actor in range(machine.actors):
        machine.times[actor] = machine.epoch + 1
    for number in range(machine.warp_count):
        clock = machine.warps[number].clock
        clock[KNOWLEDGE] = 0
        for actor in range(machine.actors):
            clock[actor] = machine.epoch


EXPORTED = (fence_proxy,)
