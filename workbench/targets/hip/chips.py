"""The AMD GPUs that kernels compile for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from workbench.errors import Error


class Chip(NamedTuple):
    name: str
    wave_size: int
    #: The bytes that a lane can load straight into shared memory (LDS).
    direct_sizes: tuple[int, ...]
    #: The bits that Triton gives buffer instructions and direct loads, by cache modifier.
    load_bits: Mapping[str, int]
    store_bits: Mapping[str, int]

    @property
    def is_cdna(self) -> bool:
        return self.wave_size == 64


_SC0, _NT, _SC1 = 1, 2, 16
_CDNA_LOADS = {"cg": _SC0 | _NT, "cs": _SC0 | _NT, "cv": _SC0 | _SC1}
_CDNA_STORES = {"cs": _SC0 | _NT, "wt": _SC0 | _SC1}
_GLC, _GLC_SLC_DLC = 1, 7
_RDNA_LOADS = {"cg": _GLC, "cs": _GLC_SLC_DLC, "cv": _GLC_SLC_DLC}
_RDNA_STORES = {"cs": _GLC_SLC_DLC, "wt": _GLC_SLC_DLC}

CHIPS = {
    chip.name: chip
    for chip in (
        Chip("gfx90a", 64, (4,), {}, {}),
        Chip("gfx942", 64, (4,), _CDNA_LOADS, _CDNA_STORES),
        Chip("gfx950", 64, (16, 4), _CDNA_LOADS, _CDNA_STORES),
        Chip("gfx1100", 32, (), _RDNA_LOADS, _RDNA_STORES),
    )
}


def chip_named(name: str) -> Chip:
    if name not in CHIPS:
        known = ", ".join(f"hip:{each}" for each in CHIPS)
        raise Error(f"unknown target 'hip:{name}': AMD's are {known}; the target cpu runs IR made for others")
    return CHIPS[name]
