"""Makes one graph of blocks of a function and of all that it calls, and resolves their names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.emulator.plan import round_up
from workbench.emulator.ptx import instructions  # noqa: F401 (it fills the table)
from workbench.emulator.ptx.code import (
    ARRIVALS,
    CARRY,
    Block,
    Register,
    Special,
    Step,
    Symbol,
    instruction_error,
)
from workbench.emulator.ptx.forms import opcode_of
from workbench.emulator.ptx.reader import MOST_VARIABLE_BYTES
from workbench.emulator.ptx.specials import SPECIALS
from workbench.emulator.ptx.syntax import (
    Address,
    Function,
    Instruction,
    Label,
    Not,
    Operand,
    Scope,
    Sum,
    Variable,
    Vector,
)
from workbench.errors import Error

MOST_STEPS, DEEPEST_CALL, MOST_PARAMETER_BYTES = 500_000, 100, 4096
_TRANSFER = re.compile(r"(bra|brx\.idx|call|ret|exit)(?:\.uni)?")
#: The CUDA runtime's functions that have a meaning in the table.
_BUILT_IN = {"vprintf": "call.vprintf", "__assertfail": "call.assertfail"}


class Parameter(NamedTuple):
    """It is kept in registers, a byte in each."""

    bytes: tuple[Register, ...]


@dataclass
class _Call:
    function: Function
    after: Block
    meanings: dict[Variable | Label, Operand]
    found: dict[tuple[Scope, str], Operand] = field(default_factory=dict)


class Inliner:
    """`blocks` starts with the entry, and ends with the exit. `sizes` has the bytes used in each space."""

    def __init__(
        self, functions: Mapping[str, Function], entry: Function, arguments: Sequence[Operand]
    ) -> None:
        self.sizes = dict.fromkeys(("shared", "local", "global"), 0)
        self.initial = bytearray()
        self.blocks, self._exit = [Block()], Block()
        self._functions, self._calls, self._steps = functions, list[_Call](), 0
        self._symbols: dict[Variable, Symbol] = {}
        self._inline(entry, dict(zip(entry.parameters, arguments, strict=True)), self._exit)
        for variable, symbol in self._symbols.items():
            if symbol.space == "shared" and not variable.count:
                symbol.address = self.sizes["shared"] = round_up(self.sizes["shared"], variable.alignment)

    def _inline(self, function: Function, meanings: dict[Variable | Label, Operand], after: Block) -> None:
        call = _Call(function, after, meanings)
        self._calls.append(call)
        meanings |= {label: Block() for label in _targets_in(function)}
        for statement in function.body:
            if isinstance(statement, Instruction):
                self._add(statement)
            elif statement in meanings:
                self._go_on_in(meanings[statement])
        self._go_on_in(after)
        self._calls.pop()

    def _go_on_in(self, block: Block) -> None:
        self.blocks[-1].successors.append(block)
        self.blocks.append(block)

    def _jump(self, instruction: Instruction, guard: Operand | None, target: Block) -> None:
        last = self.blocks[-1]
        last.successors.append(target)
        last.branch, last.condition = instruction, guard
        self.blocks.append(Block())
        last.successors += self.blocks[-1:] * (guard is not None)

    def _add(self, instruction: Instruction) -> None:
        self._steps += 1
        try:
            if self._steps > MOST_STEPS:
                raise Error(f"is past the limit of {MOST_STEPS:,} instructions, with each call inlined")
            guard = instruction.guard and self._resolve(instruction.guard, instruction.scope)
            if guard and getattr(guard.predicate if isinstance(guard, Not) else guard, "width", 0) != 1:
                raise Error("has a guard that is not a predicate")
            if transfer := _TRANSFER.fullmatch(instruction.opcode):
                self._transfer(instruction, transfer[1], guard)
            else:
                operands = [self._resolve(each, instruction.scope) for each in instruction.operands]
                self._append(instruction, instruction.opcode, operands, guard)
        except Error as error:
            raise error if error.place else instruction_error(instruction, error.cause) from None

    def _append(
        self, instruction: Instruction, name: str, operands: list[Operand], guard: Operand = None
    ) -> None:
        opcode = opcode_of(name)
        if len(operands) not in (counts := opcode.form.operands):
            wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
            raise Error(f"takes {wanted} operand(s), not {len(operands)}")
        if opcode.has("param", "param::entry", "param::func") and opcode.name in ("ld", "st"):
            at, size = int(opcode.name == "ld"), opcode.width // 8 * int(opcode.which(r"v\d", "v1")[1:])
            operands[at] = _bytes_at(operands[at], size)
        carries = opcode.has("cc") or opcode.name in ("addc", "subc", "madc")
        implicit = [CARRY] * carries + [ARRIVALS] * opcode.name.startswith("barrier.cluster")
        self.blocks[-1].steps.append(Step(opcode, operands, guard, instruction, implicit))

    def _transfer(self, instruction: Instruction, kind: str, guard: Operand | None) -> None:
        operands, scope = instruction.operands, instruction.scope
        if kind in ("ret", "exit"):
            self._jump(instruction, guard, self._calls[-1].after if kind == "ret" else self._exit)
        elif kind == "bra":
            self._jump(instruction, guard, self._block(operands[0] if len(operands) == 1 else None, scope))
        else:
            after = Block()
            if guard:
                self._jump(instruction, Not(guard), after)
            (self._call if kind == "call" else self._switch)(instruction)
            if guard:
                self._go_on_in(after)

    def _block(self, name: Operand, scope: Scope) -> Block:
        label = scope.find(name) if isinstance(name, str) else None
        if not isinstance(label, Label):
            raise Error(f"needs a label of its function{f', which {name} is not' * isinstance(name, str)}")
        return self._calls[-1].meanings[label]

    def _switch(self, instruction: Instruction) -> None:
        names, matches = _table_of(instruction), Register(1)
        if not names:
            raise Error("needs an index, and the label of some .branchtargets")
        index = self._resolve(instruction.operands[0], instruction.scope)
        for number, name in enumerate(names):
            self._append(instruction, "setp.eq.u32", [matches, index, number])
            self._jump(instruction, matches, self._block(name, instruction.scope))
        self._append(instruction, "trap", [])
        self._jump(instruction, None, self._exit)

    def _call(self, instruction: Instruction) -> None:
        """The callee's parameters are the caller's own variables."""
        none, operands = Vector(()), list(instruction.operands)
        operands[:0] = [none] * (not operands or not isinstance(operands[0], Vector))
        results, name, arguments, *rest = operands + [none] * (3 - len(operands))
        if rest or not isinstance(name, str) or not isinstance(arguments, Vector):
            raise Error("needs a function's name and its arguments: the CPU cannot call through a pointer")
        given = [self._resolve(each, instruction.scope) for each in (*results.members, *arguments.members)]
        if name in _BUILT_IN and name not in self._functions:
            passed = [Vector(each.bytes) if isinstance(each, Parameter) else each for each in given]
            self._append(instruction._replace(opcode=name), _BUILT_IN[name], passed)
            return
        if not (callee := self._functions.get(name)):
            raise Error(f"calls {name}, which the module does not define")
        if len(self._calls) > DEEPEST_CALL or any(call.function is callee for call in self._calls):
            raise Error(f"calls {name} recursively or over {DEEPEST_CALL} deep, which the CPU cannot run")
        if (len(results.members), len(arguments.members)) != (len(callee.results), len(callee.parameters)):
            raise Error(f"needs {len(callee.results)} result(s) and {len(callee.parameters)} argument(s)")
        self._inline(callee, dict(zip(callee.results + callee.parameters, given, strict=True)), Block())

    def _resolve(self, operand: Operand, scope: Scope) -> Operand:
        if isinstance(operand, str):
            found = self._calls[-1].found
            if (scope, operand) not in found:
                found[scope, operand] = self._meaning(operand, scope)
            return found[scope, operand]
        match operand:
            case Vector(members):
                return Vector(tuple([self._resolve(each, scope) for each in members]))
            case Address(at, rest):
                return Address(self._resolve(at, scope), self._resolve(Vector(rest), scope).members)
            case Sum(base, offset):
                return Sum(self._resolve(base, scope), offset)
            case Not(predicate):
                return Not(self._resolve(predicate, scope))
        return operand

    def _meaning(self, name: str, scope: Scope) -> Operand:
        """The sink `_` is None."""
        variable, meanings = scope.find(name), self._calls[-1].meanings
        if not isinstance(variable, Variable):
            if name != "_" and name not in SPECIALS:
                raise Error(f"uses {name}, which is not a declared register or variable")
            return Special(name) if name in SPECIALS else None
        if variable not in meanings:
            own = {"reg": lambda: Register(variable.width), "param": lambda: parameter_for(variable)}
            meanings[variable] = own[variable.space]() if variable.space in own else self._symbol(variable)
        return meanings[variable]

    def _symbol(self, variable: Variable) -> Symbol:
        if variable not in self._symbols:
            space = variable.space.replace("const", "global")
            start = round_up(self.sizes[space], variable.alignment)
            self._symbols[variable], self.sizes[space] = Symbol(space, start), start + variable.size
            if self.sizes[space] > MOST_VARIABLE_BYTES:
                raise Error(f"takes the {space} variables past their limit of {MOST_VARIABLE_BYTES:,} bytes")
            if space == "global":
                self.initial += bytes(start - len(self.initial)) + variable.initial.ljust(
                    variable.size, b"\0"
                )
        return self._symbols[variable]


def parameter_for(variable: Variable) -> Parameter:
    if variable.size > MOST_PARAMETER_BYTES:
        raise Error(f"has the parameter {variable.name}, of over {MOST_PARAMETER_BYTES:,} bytes")
    return Parameter(tuple(Register(8) for _ in range(variable.size)))


def _bytes_at(address: Operand, size: int) -> Vector:
    at = address.at if isinstance(address, Address) else None
    parameter, offset = at if isinstance(at, Sum) else (at, 0)
    if not isinstance(parameter, Parameter) or not 0 <= offset <= len(parameter.bytes) - size:
        raise Error("needs the name of a parameter, and an offset that lies inside it")
    return Vector(parameter.bytes[offset : offset + size])


def _table_of(instruction: Instruction) -> Sequence[str]:
    name = instruction.operands[-1] if len(instruction.operands) == 2 else None
    table = instruction.scope.find(name) if isinstance(name, str) else None
    return table.targets if isinstance(table, Label) else ()


def _targets_in(function: Function) -> list[Label]:
    """Most labels are only for debuggers, and start no block."""
    found = []
    for each in function.body:
        if isinstance(each, Instruction) and each.opcode.startswith("br"):
            names = _table_of(each) or each.operands
            found += [each.scope.find(name) for name in names if isinstance(name, str)]
    return [label for label in found if isinstance(label, Label)]
