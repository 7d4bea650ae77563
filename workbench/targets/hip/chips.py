"""The AMD GPUs that kernels compile for."""

from __future__ import annotations

from typing import NamedTuple

from workbench.errors import Error


class Chip(NamedTuple):
    name: str
    wave_size: int
    #: The bytes that a lane can load straight into shared memory (LDS).
    direct_sizes: tuple[int, ...]

    @property
    def is_cdna(self) -> bool:
        return self.wave_size == 64


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("gfx90a", 64, (4,)),
        Chip("gfx942", 64, (4,)),
        Chip("gfx950", 64, (16, 4)),
        Chip("gfx1100", 32, ()),
    )
}


def chip_named(name: str) -> Chip:
    if name not in CHIPS:
        known = ", ".join(f"hip:{each}" for each in CHIPS)
        raise Error(f"unknown target 'hip:{name}': AMD's are {known}; the target cpu runs IR made for others")
    return CHIPS[name]
