"""NVIDIA's assembler, from Triton's wheel. It needs no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.wheels import wheel
from workbench.diagnose.profiling.assembler import ptxas_in


def disassemble(ptx: str) -> list[str]:
    """The machine code's instructions and labels."""
    with tempfile.TemporaryDirectory() as scratch:
        assemble(ptx, cubin := Path(scratch, "kernel.cubin"))
        program = ptxas_in(wheel("3.9"), "3.9", 90).with_name("nvdisasm")
        listing = subprocess.run([program, "-c", cubin], capture_output=True, text=True, check=True).stdout
    return re.findall(r"^(?:\s+/\*[0-9a-f]{4,}\*/\s+|(?=\.L))(.*)", listing, re.MULTILINE)


class Report(NamedTuple):
    registers: int
    #: The bytes of the stores that spill registers.
    spilled: int
    #: Warnings, and notes of "Potential Performance Loss".
    complaints: list[str]


def assemble(ptx: str, cubin: Path | None = None, release: str = "3.9", *options: str) -> Report:
    """With the assembler that this release takes for the PTX's GPU. Wrong PTX raises `AssertionError`."""
    (gpu,) = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)
    program = ptxas_in(wheel(release), release, int(gpu.strip("sm_af")))
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "kernel.ptx")
        source.write_text(ptx, "utf-8")
        command = [
            program,
            *options,
            "-v",
            f"--gpu-name={gpu}",
            source,
            "-o",
            cubin or source.with_suffix(".cubin"),
        ]
        ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return Report(
        max(map(int, re.findall(r"Used (\d+) registers", ran.stderr))),
        sum(map(int, re.findall(r"(\d+) bytes spill stores", ran.stderr))),
        [line for line in ran.stderr.splitlines() if re.search(r"warning|Performance Loss|\(C\d+\)", line)],
    )
