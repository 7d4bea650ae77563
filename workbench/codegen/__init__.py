"""LLVM's code generator, in a child process, since it aborts on IR that it cannot select."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from workbench import children
from workbench.errors import Error

_SCRIPT = Path(__file__).with_name("child.py")


class TargetMachine(NamedTuple):
    """`level` is the code generator's; if `optimised`, LLVM's usual passes run before it.

    `options` are LLVM's command-line options. They hold for a whole process, so each set has its own child.
    """

    triple: str
    cpu: str
    features: str = ""
    level: int = 2
    optimised: bool = False
    options: tuple[str, ...] = ()


def start(options: tuple[str, ...] = ()) -> None:
    """Calling this early lets the child load LLVM while the passes run."""
    children.start(_SCRIPT, options)


def _generate(kind: str, llvm: str, machine: TargetMachine) -> bytes:
    output, failure = children.ask(_SCRIPT, machine.options, (kind, llvm, *machine[:-1]))
    if failure:
        raise Error(f"LLVM could not generate code: {failure}")
    return output


def assembly(llvm: str, machine: TargetMachine) -> str:
    return _generate("assembly", llvm, machine).decode()


def object_code(llvm: str, machine: TargetMachine) -> bytes:
    return _generate("object", llvm, machine)
