"""Triton has an allocation pass for each vendor, and changes them from release to release."""

from __future__ import annotations

from typing import NamedTuple

from workbench.layouts.spelling import RELEASES


class Allocator(NamedTuple):
    """The allocation pass of one release, for a GPU such as `cuda:90` or `hip:gfx942`."""

    release: str
    target: str

    @property
    def is_amd(self) -> bool:
        return self.target.startswith("hip")

    @property
    def capability(self) -> int:
        """90 for `cuda:90`, and 0 for AMD."""
        number = self.target.removeprefix("cuda:")
        return int(number) if number.isdecimal() else 0

    @property
    def pads_on_request(self) -> bool:
        """Whether a conversion can ask for the padded scheme. In 3.4 it is the only one."""
        return self.is_amd and self.release in ("3.5", "3.6")

    def __str__(self) -> str:
        return f"Triton {self.release} for {self.target}"


def usual_allocator(target: str | None, lanes: int) -> Allocator:
    """Where the release is not known. With no GPU named, 64 lanes are `hip:gfx942`, and others `cuda:90`."""
    if not target or not target.startswith(("cuda:", "hip:")):
        target = "hip:gfx942" if lanes == 64 else "cuda:90"
    return Allocator("3.5" if target.startswith("hip") else RELEASES[-1], ":".join(target.split(":")[:2]))
