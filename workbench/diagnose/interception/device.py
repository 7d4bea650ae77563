"""What both Triton and torch are told of the GPU that the CPU stands in for."""

from __future__ import annotations

from workbench.hardware import Gpu
from workbench.hardware.occupancy import multiprocessor_of


class Device(int):
    """The number 0, but a key of its own, since Triton caches kernels and limits by device."""

    __hash__ = object.__hash__


def threads_per_multiprocessor(gpu: Gpu) -> int:
    """ROCm gives the same for RDNA as for CDNA, since it counts two compute units as one."""
    unit = None if gpu.is_amd else multiprocessor_of(gpu)
    return unit.warps * gpu.warp_size if unit else 2048


def capability(gpu: Gpu) -> tuple[int, int]:
    """ROCm gives (9, 4) for gfx942."""
    return divmod(int(gpu.processor[3:-1]) if gpu.is_amd else gpu.capability, 10)
