"""The banks of shared memory on each GPU, and which lanes of a warp they serve together."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from workbench.errors import Error
from workbench.layouts.gf2 import log2

BANK_BYTES = 4


@dataclass(frozen=True)
class Banks:
    """`count` banks of 4 bytes. A warp's access is served in phases, each as wide as all the banks."""

    name: str
    count: int
    wide_load: tuple[int, ...] = ()
    """For a 128-bit load whose phases are not runs of lanes: the lanes that span the first phase, by XOR."""
    wide_loads_only: bool = False
    """Whether only loads of 64 and 128 bits use all the banks. To other accesses, two banks are then one."""

    def serving(self, access_bytes: int, is_load: bool) -> Banks:
        """The banks as one kind of access finds them."""
        if self.wide_loads_only and not (is_load and access_bytes >= 8):
            return replace(self, count=self.count // 2, wide_loads_only=False)
        return self

    def phase_steps(self, lanes: int, access_bytes: int, is_load: bool) -> tuple[int, ...]:
        """Two lanes are in one phase if they differ by a sum (XOR) of these."""
        if is_load and access_bytes == 16 and self.wide_load and max(self.wide_load) < lanes:
            return self.wide_load
        together = min(lanes, self.count * BANK_BYTES // max(BANK_BYTES, access_bytes))
        return tuple(1 << bit for bit in range(log2(together)))


_BANKS = {
    r"cuda(:\d+a?)?|nvidia|sm_?\d+a?": Banks("NVIDIA", 32),
    r"(hip:)?gfx950": Banks("AMD CDNA 4", 64, wide_load=(1, 2, 12, 20), wide_loads_only=True),
    r"(hip:)?gfx1250": Banks("AMD gfx1250", 64),
    r"(hip:)?gfx9\w\w|hip|amd": Banks("AMD CDNA", 32, wide_load=(1, 2, 20)),
    r"(hip:)?gfx1[01]\d\d": Banks("AMD RDNA", 32, wide_load=(1, 2, 20)),
    r"(hip:)?gfx12\d\d": Banks("AMD RDNA 4", 32),
}


def banks_of(target: str | None, lanes: int) -> Banks:
    """With no target, a warp of 64 lanes is on `hip:gfx942` and any other on NVIDIA."""
    if lanes > 64:
        raise Error(f"the layout has {lanes:,} lanes in a warp, and no GPU has more than 64")
    usual = "hip:gfx942" if lanes == 64 else "cuda"
    name = usual if target in (None, "", "cpu") else str(target).strip().lower()
    for pattern, banks in _BANKS.items():
        if re.fullmatch(pattern, name):
            return banks
    raise Error(
        f"the banks of {target!r} are not known: name a target such as cuda:90, hip:gfx942 or hip:gfx950"
    )
