"""The banks of shared memory (LDS on AMD), and which lanes of a warp they serve together."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
        return tuple(1 << bit for bit in range(together.bit_length() - 1))
