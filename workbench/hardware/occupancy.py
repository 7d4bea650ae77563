"""How many programs fit on a multiprocessor, or on AMD's compute unit. The figures are the vendors'."""

from __future__ import annotations

from typing import NamedTuple

from workbench.hardware.gpus import Gpu


class Multiprocessor(NamedTuple):
    #: Each scheduler, or SIMD, has its own share of the warps and of the registers.
    schedulers: int
    warps: int
    programs: int
    #: What one lane of a scheduler has for all its warps, and the step in which a warp gets those.
    registers: int
    register_step: int
    #: The shared memory that the driver takes for each program, and the step in which that is given out.
    reserved_bytes: int = 0
    shared_step: int = 512


def _nvidia(warps: int, programs: int) -> Multiprocessor:
    return Multiprocessor(4, warps, programs, 512, 8, 1024, 128)


_MULTIPROCESSORS = {
    **dict.fromkeys(("cuda:70", "cuda:72"), Multiprocessor(4, 64, 32, 512, 8, 0, 256)),
    "cuda:75": Multiprocessor(4, 32, 16, 512, 8, 0, 256),
    **dict.fromkeys(("cuda:80", "cuda:90", "cuda:100", "cuda:103"), _nvidia(64, 32)),
    **dict.fromkeys(("cuda:86", "cuda:87"), _nvidia(48, 16)),
    **dict.fromkeys(("cuda:89", "cuda:101", "cuda:110", "cuda:120", "cuda:121"), _nvidia(48, 24)),
    **dict.fromkeys(("hip:gfx90a", "hip:gfx942", "hip:gfx950"), Multiprocessor(4, 32, 32, 512, 8)),
    "hip:gfx1100": Multiprocessor(2, 32, 32, 1536, 24),
}


def multiprocessor_of(gpu: Gpu) -> Multiprocessor | None:
    return _MULTIPROCESSORS.get(gpu.name)


def programs_allowed(gpu: Gpu, warps: int, registers: int | None, shared_bytes: int) -> dict[str, int]:
    """By each thing that sets a limit. It is empty for a GPU whose figures we lack."""
    unit = multiprocessor_of(gpu)
    if not unit or not gpu.shared_bytes:
        return {}
    limits = {"warps": unit.warps // warps, "programs": unit.programs}
    if registers:
        taken = -(-registers // unit.register_step) * unit.register_step
        limits["registers"] = unit.registers // taken * unit.schedulers // warps
    if shared_bytes:
        taken = -(-shared_bytes // unit.shared_step) * unit.shared_step + unit.reserved_bytes
        limits["shared memory"] = (gpu.shared_bytes + unit.reserved_bytes) // taken
    return limits
