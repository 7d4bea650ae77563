"""A thread's async copies. Each is in flight, and its bytes are barred, until a wait makes it land."""

from __future__ import annotations

from workbench.emulator.machine.chip_memory import access_chip, count_in_flight
from workbench.emulator.machine.races import SITE_SHIFT, own_stamp, restamp
from workbench.emulator.machine.state import Copy, Engine, Thread, Use
from workbench.emulator.native import out_of_line


def oldest(thread: Thread) -> Copy:
    return thread.copies[thread.landed & thread.machine.copy_capacity - 1]


@out_of_line
def land_oldest(thread: Thread, reporter: int) -> None:
    """`reporter` is the stamp of the mbarrier through which it is known to have landed, or 0 for a wait."""
    machine, copy = thread.machine, oldest(thread)
    count_in_flight(machine, copy.shared, copy.size, -1)
    if machine.checks:
        stamp = reporter if reporter else own_stamp(thread, 0, Engine.THREADS)
        restamp(machine, copy.shared, copy.size, stamp | copy.site << SITE_SHIFT)
    thread.landed += 1


def start_copy(thread: Thread, address: int, size: int, site: int) -> int:
    """Gives the pointer to which to write the data."""
    machine = thread.machine
    pointer = access_chip(thread, address, size, site, Use.COPY)
    if pointer != machine.sink:
        if thread.issued - thread.landed == machine.copy_capacity:
            land_oldest(thread, 0)
        copy = thread.copies[thread.issued & machine.copy_capacity - 1]
        copy.shared, copy.size, copy.site = address, size, site
        copy.group, copy.order = thread.groups + 1, machine.event_count
        thread.issued += 1
        count_in_flight(machine, address, size, 1)
    return pointer


def wait_for_groups(thread: Thread, pending: int) -> None:
    while thread.landed < thread.issued and oldest(thread).group <= thread.groups - pending:
        land_oldest(thread, 0)


EXPORTED = (start_copy, wait_for_groups)
