"""Real IR for the tests of the CPU."""

from dataclasses import dataclass
from pathlib import Path

import workbench as wb
from benchmarks.kernels import Case, ir_text
from tests import needs


@dataclass(frozen=True)
class Own(Case):
    @property
    def file(self):
        return Path(__file__).with_name(f"{self.source.partition('.')[0]}_kernels.py")


def module_of(kernel, release="3.9", form="sm80"):
    """A kernel of the set, or an `Own`, as Triton compiles it for a GPU; or as plain "ttir"."""
    needs.triton_wheel(release)
    target, stage = ("sm100", "ttir") if form == "ttir" else (form, "ttgir")
    return wb.parse(ir_text(kernel, release, target, stage), release=release)


def own(function, signature, release="3.9", form="sm80", num_warps=4, **constants):
    """One of `triton_kernels`, or "gluon.name", compiled. `signature` reads `x,y=*fp32:16 n=i32`."""
    language, _, name = function.rpartition(".")
    groups = (group.split("=") for group in signature.split())
    types = {argument: kind for arguments, kind in groups for argument in arguments.split(",")}
    parts = [
        function,
        *(kind.strip("*").split(":")[0] for kind in types.values()),
        num_warps,
        *constants.values(),
    ]
    case = Own(
        "-".join(map(str, parts)), f"{language or 'triton'}.{name}", types, None, 0, constants, num_warps
    )
    return wb.compile(module_of(case, release, form), "cpu", races=True)
