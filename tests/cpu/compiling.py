"""Real IR for the tests of the CPU."""

from dataclasses import dataclass
from pathlib import Path

import workbench as wb
from support.kernels import Case, ir_text, ir_texts
from support.kernels.ptx import cache_folders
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
    types = _types(signature)
    parts = [
        function,
        *(kind.strip("*").split(":")[0] for kind in types.values()),
        num_warps,
        *constants.values(),
    ]
    case = Own(
        "-".join(map(str, parts)), f"{language or 'triton'}.{name}", types, None, 0, constants, num_warps
    )
    return wb.compile(module_of(case, release, form), "cpu")


def kernel_file(name, signature, variants):
    """A function that gives the module of one of `variants`, which are calls such as "shift" or "wait(N=2)".

    They are kernels of `<name>_kernels.py`, all compiled by one child. `signature` types their arguments.
    """
    types = _types(signature)

    def case_of(call):
        function, _, rest = call.partition("(")
        constants = dict(each.split("=") for each in rest.rstrip(")").split())
        constants = {key: int(text) if text.isdigit() else text for key, text in constants.items()}
        label = "-".join([name, function, *map(str, constants.values())])
        return Own(label, f"{name}.{function}", types, None, 0, constants)

    def module(call, release="3.9", form="sm80"):
        needs.triton_wheel(release)
        ir_texts(
            release,
            form,
            kernels=map(case_of, variants) if (release, form) == ("3.9", "sm80") else [case_of(call)],
        )
        return module_of(case_of(call), release, form)

    def emulated(call, release="3.9", form="sm80"):
        """Triton's PTX of the same."""
        needs.triton_wheel(release)
        cases = map(case_of, {call, *variants} if (release, form) == ("3.9", "sm80") else [call])
        return wb.emulate(cache_folders(release, form, cases)[case_of(call).name])

    module.emulated = emulated
    return module


def _types(signature):
    groups = (group.split("=") for group in signature.split())
    return {argument: kind for arguments, kind in groups for argument in arguments.split(",")}


def wrong(name):
    """One of the kernels that `cases/wrong` holds, for the CPU."""
    return wb.compile(wb.load(needs.CASES / "wrong" / f"{name}.ttgir"), "cpu")
