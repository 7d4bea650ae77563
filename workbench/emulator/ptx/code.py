"""PTX that is ready to be translated: blocks of steps, whose operands are registers and not names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.emulator.plan import Site
from workbench.emulator.ptx.forms import Opcode
from workbench.emulator.ptx.syntax import Instruction, Operand
from workbench.errors import Error


@dataclass(eq=False, slots=True)
class Register:
    width: int


#: The flag that `add.cc` sets, and how many arrivals at its cluster's barrier came before a thread's last.
CARRY, ARRIVALS = Register(1), Register(64)


class Special(NamedTuple):
    """Such as `%tid.x`."""

    name: str


@dataclass(eq=False)
class Symbol:
    """A variable in shared, local or global memory, or a tensor map among the parameters."""

    space: str
    address: int


class Step:
    """One instruction, at one of the calls of its function."""

    __slots__ = ("guard", "instruction", "is_awaited", "opcode", "operands", "reads", "writes")

    def __init__(
        self,
        opcode: Opcode,
        operands: Sequence[Operand],
        guard: Operand | None,
        instruction: Instruction,
        implicit: Sequence[Register],
    ) -> None:
        self.opcode, self.operands, self.guard, self.instruction = opcode, operands, guard, instruction
        results = opcode.form.results
        self.writes = [*registers_in(operands[:results]), *implicit]
        self.reads = [
            *registers_in(operands if guard or opcode.form.updates else operands[results:]),
            *implicit,
        ]
        self.reads += registers_in([guard])
        #: Whether it tests an mbarrier in a loop that does nothing else, and so may as well sleep.
        self.is_awaited = False


@dataclass(eq=False)
class Block:
    """With a `condition`, it goes on to the first of its two successors if that holds."""

    steps: list[Step] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    branch: Instruction | None = None
    condition: Operand | None = None


def registers_in(operands: Iterable[Operand]) -> list[Register]:
    found = []
    for operand in operands:
        if isinstance(operand, Register):
            found.append(operand)
        elif isinstance(operand, tuple):
            found += registers_in(operand)
    return found


def site_of(instruction: Instruction) -> Site:
    return Site(instruction.opcode[:120], instruction.place, instruction.source)


def instruction_error(instruction: Instruction, cause: str) -> Error:
    return site_of(instruction).error(cause)
