"""How long a fresh process takes to do something small."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import workbench as wb
from benchmarks.harness import Measurement, seconds
from support.wheels import ROOT

SHOW = "import workbench as wb; print(wb.example('add').show()._repr_mimebundle_())"
FILE = str(wb.example_path("add"))
#: For each row, Python's arguments and something that the output must hold.
COMMANDS = {
    "import workbench": (["-c", "import workbench; print(workbench.Error)"], "Error"),
    "Import, load and show a module": (["-c", SHOW], "tt.load"),
    "workbench opt": (["-m", "workbench", "opt", FILE, "-p", "allocate-shared-memory"], "ttg.shared"),
}
COMPILE = ["-m", "workbench", "compile", FILE, "--emit", "asm"]


def output_of(arguments: list[str]) -> str:
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def rows() -> Iterator[Measurement]:
    for work, (arguments, expected) in COMMANDS.items():
        elapsed = seconds(partial(output_of, arguments), lambda output, expected=expected: expected in output)
        yield Measurement(work, "vector add", elapsed, limit=1)
    yield Measurement(
        "workbench compile", "vector add", seconds(partial(output_of, COMPILE), lambda ptx: ".entry" in ptx)
    )
