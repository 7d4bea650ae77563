"""Follows values that must not reach an output, such as a quotient by zero.

A kernel's usual build only notices that there is such a value. Its careful build then keeps a twin of every
register and of every byte of the core's memory (see `twins`), which is 0 or says where the taint came from.
"""

from __future__ import annotations

from workbench.emulator.machine.state import SOURCE_BITS, SOURCES, Fault, Taint, Thread, Use, fail
from workbench.emulator.native import Bytes, Record, out_of_line

#: The number of the message about memory that nothing has written.
UNWRITTEN = 0


class Lines(Record):
    """`count` rows or columns, `apart` bytes from each other, of `length` elements that are `step` apart."""

    start: int
    count: int
    apart: int
    length: int
    step: int
    size: int


@out_of_line
def note_source(thread: Thread, site: int, taint: int, message: int) -> int:
    """Gives the byte for the twins of the value. After a false hint the usual build goes on."""
    machine, number, last = thread.machine, taint * SOURCES + 1, taint * SOURCES + SOURCES - 1
    is_skipped = taint == Taint.UNDEFINED and machine.skipped >> Fault.UNDEFINED & 1 != 0
    if not machine.checks or machine.halted or is_skipped:
        return 0
    source = machine.sources[number]
    while number < last and source.is_used and (source.site != site or source.message != message):
        number += 1
        source = machine.sources[number]
    if not source.is_used:
        source.site, source.message, source.is_used = site, message, True
    if taint == Taint.UNDEFINED and not machine.twin:
        fail(thread, Fault.UNDECIDED, site, 0, 0, 0, 0)
    if taint != Taint.OVERFLOW:
        machine.doubted = number
    return number


def source_of(thread: Thread, site: int, taint: int, message: int, applies: int) -> int:
    return note_source(thread, site, taint, message) if applies else 0


def fill(twin: int, size: int, taint: int) -> None:
    for at in range(size):
        Bytes(twin)[at] = taint


def gravest(twin: int, size: int) -> int:
    found = 0
    for at in range(size):
        found = max(found, Bytes(twin)[at])
    return found


def forbid(thread: Thread, site: int, taint: int, use: int) -> None:
    """An output, or the way that a program takes, depends on a value with this taint."""
    if taint >> SOURCE_BITS != Taint.OVERFLOW:
        fail(thread, Fault.UNDEFINED, site, 0, 0, use, taint)


def check_access(
    thread: Thread, site: int, use: int, enabled: int, mask: int, address: int, value: int
) -> None:
    """Comes before an access to global memory, with the taints of its mask, its address and its value."""
    if not thread.machine.halted:
        thread.machine.address_taint = address
    if use != Use.READ:
        forbid(thread, site, max(mask, max(address, value)) if enabled else mask, use)
    elif enabled and address >> SOURCE_BITS == Taint.FALSE_MULTIPLE:
        forbid(thread, site, address, use)


def check_branch(thread: Thread, site: int, taint: int) -> None:
    forbid(thread, site, taint, Use.READ)


def taint_line(twin: int, length: int, step: int, size: int, taint: int) -> None:
    for at in range(length if taint else 0):
        fill(twin + at * step, size, max(taint, Bytes(twin + at * step)[0]))


def taint_product(thread: Thread, mailbox: int, factor: Lines, total: Lines) -> None:
    """A row of the left factor taints that row of the total, and a column of the right that column."""
    twin = mailbox + thread.machine.twin
    for line in range(min(factor.count, total.count)):
        taint, start = 0, factor.start + twin + line * factor.apart
        for at in range(factor.length):
            taint = max(taint, gravest(start + at * factor.step, factor.size))
        taint_line(total.start + twin + line * total.apart, total.length, total.step, total.size, taint)


def abandon(thread: Thread, site: int) -> None:
    fail(thread, Fault.UNDECIDED, site, 0, 0, 0, 0)


EXPORTED = (source_of, check_access, check_branch, taint_product, abandon)
