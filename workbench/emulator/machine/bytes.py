"""Reads, compares and copies one access's bytes: a power of two of them, up to 16."""

from __future__ import annotations

from workbench.emulator.native import WORD, Bytes, Ints, Shorts, Words


def bits_at(address: int, size: int) -> int:
    """The first word of them, at most."""
    if size >= WORD:
        return Words(address)[0]
    return Ints(address)[0] if size == 4 else Shorts(address)[0] if size == 2 else Bytes(address)[0]


def differ(one: int, other: int, size: int) -> bool:
    return bits_at(one, size) != bits_at(other, size) or (size > WORD and Words(one)[1] != Words(other)[1])


def copy(into: int, source: int, size: int) -> None:
    if size >= WORD:
        Words(into)[size // WORD - 1] = Words(source)[size // WORD - 1]
        Words(into)[0] = Words(source)[0]
    elif size == 4:
        Ints(into)[0] = Ints(source)[0]
    elif size == 2:
        Shorts(into)[0] = Shorts(source)[0]
    else:
        Bytes(into)[0] = Bytes(source)[0]
