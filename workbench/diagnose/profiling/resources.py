"""A kernel's registers and shared memory, and how many of its programs those leave room for."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.diagnose.profiling import assembler
from workbench.diagnose.profiling.code import Code
from workbench.errors import Error, Place
from workbench.hardware import Gpu
from workbench.hardware.occupancy import multiprocessor_of, programs_allowed

_REGISTER_BYTES = 4


class Resources(NamedTuple):
    """What could not be found out is None, and `source` then says why."""

    #: Of each thread; `spills` counts those that are kept in memory instead.
    registers: int | None
    spills: int | None
    shared_bytes: int
    warps: int
    programs_per_multiprocessor: int | None
    #: "registers", "shared memory", "warps" or "programs".
    limited_by: str | None
    #: The share of a multiprocessor's places for warps that is then filled.
    occupancy: float | None
    #: Where the registers were read.
    source: str

    def __str__(self) -> str:
        shared = f"{self.shared_bytes:,} bytes of shared memory"
        if self.registers is None:
            return f"{shared}; registers unknown: {self.source}"
        taken = f"{self.registers} registers and {self.spills} spills (from {self.source}), {shared}"
        if (programs := self.programs_per_multiprocessor) is None:
            return taken
        room = f"{programs} program{'s' * (programs != 1)} of {self.warps} warps per multiprocessor"
        return f"{taken}; {room}, limited by {self.limited_by}"


def resources_from(
    gpu: Gpu, warps: int, shared: int, registers: int | None, spills: int | None, source: str
) -> Resources:
    limits, unit = programs_allowed(gpu, warps, registers, shared), multiprocessor_of(gpu)
    if registers is None or not limits or not unit:
        return Resources(registers, spills, shared, warps, None, None, None, source)
    name = min(limits, key=limits.__getitem__)
    return Resources(
        registers, spills, shared, warps, limits[name], name, limits[name] * warps / unit.warps, source
    )


def resources_of(code: Code, warps: int, shared: int, place: Place | None) -> Resources:
    try:
        found = _of_code_object(code.assembly()) if code.gpu.is_amd else _of_ptx(code, place)
    except Error as error:
        return resources_from(code.gpu, warps, shared, None, None, error.cause)
    return resources_from(code.gpu, warps, shared, *found)


def spills_in(needs: assembler.Needs, ptx: str) -> int:
    """The stack also holds the arrays that the PTX itself puts in local memory."""
    declared = sum(map(int, re.findall(r"\.local\s+\.align\s+\d+\s+\.b8\s+[\w$]+\[(\d+)\]", ptx)))
    return max(0, needs.stack_bytes - declared) // _REGISTER_BYTES


def _of_ptx(code: Code, place: Place | None) -> tuple[int, int, str]:
    ptx = code.assembly()
    if cubin := _cubin_beside(code):
        needs, source = assembler.needs_in(cubin.read_bytes(), Place(str(cubin))), "Triton's cubin"
    else:
        needs, source = assembler.assemble(
            ptx, code.gpu.capability, code.metadata if code.tritons else {}, place
        )
    return needs.registers, spills_in(needs, ptx), source


def _cubin_beside(code: Code) -> Path | None:
    """Triton writes it after the PTX. One that is older was made of other PTX."""
    if not code.tritons:
        return None
    file = Path(code.tritons.stages["ptx"].path)
    with suppress(OSError, ValueError):
        is_fresh = file.with_suffix(".cubin").stat().st_mtime >= file.stat().st_mtime
        if is_fresh and file.read_text("utf-8") == code.assembly():
            return file.with_suffix(".cubin")
    return None


def _of_code_object(assembly: str) -> tuple[int, int, str]:
    registers, spills = (re.search(rf"\.vgpr_{name}:\s+(\d+)", assembly) for name in ("count", "spill_count"))
    if not registers or not spills:
        raise Error("the code object does not say how many it takes")
    return int(registers[1]), int(spills[1]), "workbench's code object"
