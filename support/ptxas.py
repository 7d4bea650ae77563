"""NVIDIA's assembler, from Triton's wheel. It needs no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.wheels import wheel


class Report(NamedTuple):
    registers: int
    #: The bytes of the stores that spill registers.
    spilled: int
    #: Warnings, and notes of "Potential Performance Loss".
    complaints: list[str]


def assemble(ptx: str, cubin: Path | None = None, release: str = "3.9") -> Report:
    """With the assembler that this release takes for the PTX's GPU. It raises `AssertionError` on wrong PTX."""
    (gpu,) = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)
    name = "ptxas" if re.match("sm_8" if release == "3.9" else "sm_[89]", gpu) else "ptxas-blackwell"
    program = wheel(release) / "triton" / "backends" / "nvidia" / "bin" / name
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "kernel.ptx")
        source.write_text(ptx, "utf-8")
        command = [program, "-v", f"--gpu-name={gpu}", source, "-o", cubin or source.with_suffix(".cubin")]
        ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return Report(
        max(map(int, re.findall(r"Used (\d+) registers", ran.stderr))),
        sum(map(int, re.findall(r"(\d+) bytes spill stores", ran.stderr))),
        [line for line in ran.stderr.splitlines() if re.search(r"warning|Performance Loss|\(C\d+\)", line)],
    )
