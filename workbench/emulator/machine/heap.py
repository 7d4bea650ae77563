"""Memory that the checks take as they go, all of which is given back when the launch ends."""

from __future__ import annotations

from workbench.emulator.machine.state import Fault, Machine, Thread, fail
from workbench.emulator.native import (
    WORD,
    Words,
    calloc,
    free,
    out_of_line,
    sched_yield,
    set_if_zero,
    set_last,
)

_FIRST_CHUNK_BYTES, _CHUNK_BYTES = 32 << 10, 1 << 20


@out_of_line
def add_chunk(thread: Thread) -> None:
    machine = thread.machine
    size = _CHUNK_BYTES if machine.chunks else _FIRST_CHUNK_BYTES
    chunk = Words(calloc(size, 1))
    if chunk:
        chunk[0], machine.chunks = machine.chunks.address, chunk
        machine.heap, machine.heap_end = chunk.address + WORD, chunk.address + size
    else:
        fail(thread, Fault.OUT_OF_MEMORY, 0, 0, 0, 0, 0)


def allocate(thread: Thread, words: int) -> Words:
    """Zeroed words, fewer than fill the first chunk; or null, with a fault, if memory has run out."""
    machine = thread.machine
    if machine.heap + words * WORD > machine.heap_end:
        add_chunk(thread)
    if machine.heap + words * WORD > machine.heap_end:
        return Words(0)
    machine.heap += words * WORD
    return Words(machine.heap - words * WORD)


def give_back(machine: Machine) -> None:
    while machine.chunks:
        chunk = machine.chunks
        machine.chunks = Words(chunk[0])
        free(chunk)


def lock(word: int) -> None:
    while set_if_zero(word, 1):
        sched_yield()


def unlock(word: int) -> None:
    set_last(word, 0)


EXPORTED = (give_back,)
