"""What both Triton and torch are told of the GPU that the CPU stands in for."""

from __future__ import annotations

from workbench.hardware import Gpu


class Device(int):
    """The number 0, but a key of its own, since Triton caches kernels and limits by device."""

    __hash__ = object.__hash__


def threads_per_multiprocessor(gpu: Gpu) -> int:
    if gpu.is_amd or gpu.capability in (70, 72, 80, 90, 100, 103):
        return 2048
    return 1024 if gpu.capability == 75 else 1536


def capability(gpu: Gpu) -> tuple[int, int]:
    """ROCm gives (9, 4) for gfx942."""
    return divmod(int(gpu.processor[3:-1]) if gpu.is_amd else gpu.capability, 10)
