"""NVIDIA's assembler as Triton calls it, and what its cubin says of a kernel. Neither needs a GPU."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from workbench.dumps.metadata import Metadata, release_in
from workbench.dumps.triton_passes import installed
from workbench.errors import Error, Place

#: In a cubin, the attributes that count a kernel's registers and the bytes of its stack.
_REGISTERS = re.compile(rb"\x04\x2f\x08\x00..\x00\x00(..)\x00\x00", re.DOTALL)
_STACK = re.compile(rb"\x04\x12\x08\x00..\x00\x00(...)\x00", re.DOTALL)


class Needs(NamedTuple):
    """Of one thread."""

    registers: int
    stack_bytes: int


def ptxas_in(wheel: Path, release: str | None, capability: int) -> Path:
    """Of the two that a wheel may have, the one that its Triton takes."""
    folder = wheel / "triton" / "backends" / "nvidia" / "bin"
    is_new = capability >= (90 if str(release) >= "3.9" else 100) and (folder / "ptxas-blackwell").exists()
    return folder / ("ptxas-blackwell" if is_new else "ptxas")


def tritons_options(release: str | None, metadata: Metadata) -> list[str]:
    options = ["--fmad=false"] * (not metadata.get("enable_fp_fusion", True))
    return options + ["--regAllocOptLevel=2"] * (release is not None and release >= "3.7")


def assemble(ptx: str, capability: int, metadata: Metadata, place: Place | None) -> tuple[Needs, str]:
    """Also which assembler that was: the installed Triton's, or else the one on the PATH."""
    try:
        wheel = installed()
        program, name = (
            str(ptxas_in(wheel.folder, wheel.release, capability)),
            f"ptxas of Triton {wheel.version}",
        )
        options = tritons_options(wheel.release if release_in(metadata) else None, metadata)
    except Error:
        program, name, options = (
            shutil.which("ptxas") or "",
            "ptxas on the PATH",
            tritons_options(None, metadata),
        )
    if not (program and Path(program).exists()):
        raise Error("there is no ptxas to count registers: `pip install triton`, which has one", place)
    target = re.search(r"^\s*\.target\s+(\w+)", ptx, re.MULTILINE)
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        Path(folder, "kernel.ptx").write_text(ptx, "utf-8")
        gpu = f"--gpu-name={target[1] if target else f'sm_{capability}'}"
        command = [program, *options, gpu, "kernel.ptx", "-o", "kernel.cubin"]
        ran = subprocess.run(command, capture_output=True, text=True, cwd=folder)
        if ran.returncode:
            raise Error(f"{name} refused the PTX: {' '.join(ran.stderr.split())[:500]}", place)
        return needs_in(Path(folder, "kernel.cubin").read_bytes(), place), name


def needs_in(cubin: bytes, place: Place | None) -> Needs:
    registers, stack = (
        [int.from_bytes(each, "little") for each in own.findall(cubin)] for own in (_REGISTERS, _STACK)
    )
    if not registers:
        raise Error("this is not a whole cubin", place)
    return Needs(max(registers), max(stack, default=0))
