"""The numbers by which `tensormap.replace` names element types and swizzles, from the PTX manual."""

from __future__ import annotations

from typing import NamedTuple


class MapElement(NamedTuple):
    name: str
    #: In global memory, and in shared memory.
    bits: int
    shared_bits: int


#: The position of each is its number.
ELEMENTS = (
    MapElement("u8", 8, 8),
    MapElement("u16", 16, 16),
    MapElement("u32", 32, 32),
    MapElement("s32", 32, 32),
    MapElement("u64", 64, 64),
    MapElement("s64", 64, 64),
    MapElement("f16", 16, 16),
    MapElement("f32", 32, 32),
    MapElement("f32.ftz", 32, 32),
    MapElement("f64", 64, 64),
    MapElement("bf16", 16, 16),
    MapElement("tf32", 32, 32),
    MapElement("tf32.ftz", 32, 32),
    MapElement("b4x16", 4, 4),
    MapElement("b4x16_p64", 4, 8),
    MapElement("b6x16_p32", 6, 8),
)
ELEMENT_NUMBERS = {element.name: number for number, element in enumerate(ELEMENTS)}
#: The bytes that a row of each swizzle spans, by its number.
SWIZZLES = (0, 32, 64, 128)
