"""Triton has an allocation pass for each vendor, and changes them from release to release."""

from __future__ import annotations

from typing import NamedTuple

from workbench.hardware import Gpu, find_gpu, gpu_for, known_gpu
from workbench.layouts.spelling import RELEASES


class Allocator(NamedTuple):
    """The allocation pass of one release, for a GPU such as `cuda:90` or `hip:gfx942`."""

    release: str
    target: str

    @property
    def gpu(self) -> Gpu:
        return find_gpu(self.target)

    @property
    def pads_on_request(self) -> bool:
        """Whether a conversion can ask for the padded scheme. In 3.4 it is the only one."""
        return self.gpu.is_amd and self.release in ("3.5", "3.6")

    def __str__(self) -> str:
        return f"Triton {self.release} for {self.target}"


def usual_allocator(target: str | None, lanes: int) -> Allocator:
    """Where the release is not known."""
    gpu = known_gpu(target) or gpu_for(None, lanes)
    return Allocator("3.5" if gpu.is_amd else RELEASES[-1], gpu.name)
