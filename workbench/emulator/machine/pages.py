"""What is known of global memory, in pages that are made when their bytes are first touched.

A page also keeps what its bytes held before the launch, so that the launch can be undone and run again.
"""

from __future__ import annotations

from workbench.emulator.machine.heap import allocate, lock
from workbench.emulator.machine.state import Machine, Page, Thread
from workbench.emulator.native import (
    WORD,
    Bytes,
    Words,
    lowest_bit,
    memcpy,
    out_of_line,
    set_if_zero,
    size_of,
)

PAGE_BITS, TABLE_BITS, LEVELS = 10, 9, 5
PAGE, TABLE_WORDS = 1 << PAGE_BITS, 1 << TABLE_BITS
#: The words of a cell in a page's `writes`, `reads` and `atomics`.
WRITE_WORDS, READ_WORDS, ATOMIC_WORDS = 1, 2, 3
_PAGE_WORDS, _BITS = size_of(Page) // WORD, 8 * WORD


def entry_for(table: Words, address: int, level: int) -> Words:
    return Words(table.address + (address >> PAGE_BITS + level * TABLE_BITS & TABLE_WORDS - 1) * WORD)


@out_of_line
def find(thread: Thread, address: int, size: int) -> Page:
    """Down a tree of tables, which all cores add to."""
    machine = thread.machine
    table = machine.launch.pages
    for depth in range(1, LEVELS):
        entry = entry_for(table, address, LEVELS - depth)
        if not entry[0]:
            set_if_zero(entry, allocate(thread, TABLE_WORDS))
        table = Words(entry[0])
        if not table:
            return Page(0)
    entry = entry_for(table, address, 0)
    if not entry[0]:
        page = Page(allocate(thread, _PAGE_WORDS).address)
        if page:
            page.start, page.shift, page.next = address & -PAGE, lowest_bit(size), machine.own_pages
            machine.own_pages = page
            set_if_zero(entry, page)
    return Page(entry[0])


def in_smaller_cells(thread: Thread, page: Page, old: Words, words: int, shift: int) -> Words:
    new = allocate(thread, words * (PAGE >> shift)) if old else old
    for cell in range(PAGE >> shift if new else 0):
        for word in range(words):
            new[cell * words + word] = old[(cell >> page.shift - shift) * words + word]
    return new


@out_of_line
def refine(thread: Thread, page: Page, shift: int) -> None:
    page.writes = in_smaller_cells(thread, page, page.writes, WRITE_WORDS, shift)
    page.reads = in_smaller_cells(thread, page, page.reads, READ_WORDS, shift)
    page.atomics = in_smaller_cells(thread, page, page.atomics, ATOMIC_WORDS, shift)
    page.shift = shift


def locked_page(thread: Thread, address: int, size: int) -> Page:
    """Its cells are no larger than the access. It is null if memory has run out."""
    page = thread.machine.page
    if not page or page.start != address & -PAGE:
        page = find(thread, address, size)
        thread.machine.page = page
    if page:
        lock(page.address)
        if size < 1 << page.shift:
            refine(thread, page, lowest_bit(size))
    return page


@out_of_line
def keep_original(thread: Thread, page: Page) -> None:
    page.written = allocate(thread, PAGE // _BITS + PAGE // WORD)
    if page.written:
        page.original = Bytes(page.written.address + PAGE // 8)
        memcpy(page.original, page.start, PAGE)


def prepare_write(thread: Thread, page: Page, address: int, size: int) -> None:
    if not page.written:
        keep_original(thread, page)
    if page.written:
        page.written[address % PAGE // _BITS] |= (1 << size) - 1 << address % _BITS


def undo(machine: Machine) -> None:
    """Put back the bytes that were written in the pages that this core made."""
    page = machine.own_pages
    while page:
        for at in range(PAGE if page.written else 0):
            if page.written[at // _BITS] >> at % _BITS & 1:
                Bytes(page.start)[at] = page.original[at]
        page = page.next


EXPORTED = (undo,)
