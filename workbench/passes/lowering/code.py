"""Emitted code: instructions, blocks and functions, and their text in MLIR's LLVM dialect.

Rules emit freely, for every register. Only what an effect depends on is printed, so LLVM never sees the rest.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from workbench.ir.attributes import quote
from workbench.walks import reachable

WIDTHS = {
    "i1": 1,
    "i8": 8,
    "i16": 16,
    "i32": 32,
    "i64": 64,
    "i128": 128,
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
}
ONES = {name: (1 << bits) - 1 for name, bits in WIDTHS.items()}
#: An op with fewer loads takes few registers, and may be a prefetch that was put early on purpose.
_LOADS_WORTH_DELAYING = 8


class Reg:
    """One value of one thread, and the instruction that makes it. An effect has the type "".

    The builder notes what it knows of the value, so that it can fold: `const` is its bits if they are known,
    `may` has a 1 for each bit that may be set, and it equals `root + offset`. A vector knows its `parts`,
    and a part or a bitcast knows its `origin`.
    """

    __slots__ = (
        "args",
        "const",
        "depth",
        "may",
        "name",
        "offset",
        "op",
        "origin",
        "parts",
        "root",
        "template",
        "type",
    )

    def __init__(self, template: str, type_: str, args: Sequence[Reg], depth: int, op: int) -> None:
        self.template = template
        self.type = type_
        self.args = args
        self.depth = depth
        self.op = op
        self.name = ""
        self.const: int | None = None
        self.may = ONES.get(type_, 0)
        self.root: Reg | None = None
        self.offset = 0
        self.parts: Sequence[Reg] = ()
        self.origin: tuple[Reg, int | None] | None = None

    def __repr__(self) -> str:
        return f"<{self.type} {self.template if self.const is None else self.const}>"


class Jump(NamedTuple):
    block: Block
    values: Sequence[Reg] = ()


@dataclass(eq=False)
class Block:
    """A basic block. Each parameter's `args` lists the values that jumps pass to it."""

    label: str
    params: list[Reg]
    code: list[Reg] = field(default_factory=list)
    end: Reg | None = None
    jumps: Sequence[Jump] = ()


@dataclass(eq=False)
class Function:
    """`prefix` (linkage, calling convention) and `attributes` are spelt as in `llvm.func`."""

    name: str
    params: list[Reg]
    result: str = ""
    prefix: str = ""
    attributes: str = ""
    blocks: list[Block] = field(default_factory=list)
    effects: list[Reg] = field(default_factory=list)
    #: Loads that are to be issued as late as they can, so that their results take up registers briefly.
    late: set[Reg] = field(default_factory=set)

    def live_values(self) -> set[Reg]:
        """The effects, and all that they depend on."""
        return set(reachable(self.effects, attrgetter("args")))


class Line(NamedTuple):
    """A line of text, and the id of the op that it was emitted for (0 for none)."""

    text: str
    op: int = 0


class Program:
    """An LLVM module in the making."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        #: Globals and declarations of functions, by symbol.
        self.declarations: dict[str, str] = {}
        self.size = 0

    def declare(self, name: str, params: Sequence[str], result: str) -> None:
        if name not in self.declarations and name not in self.functions:
            arrow = f" -> {result}" if result else ""
            self.declarations[name] = f"llvm.func @{quote(name)}({', '.join(params)}){arrow}"

    def name_kernel(self, kernel: Function, wanted: str) -> None:
        """Once all else has its symbol, the kernel takes the nearest to its own name that is free."""
        while wanted in self.declarations or wanted in self.functions:
            wanted += "_"
        kernel.name = wanted

    def lines(self) -> list[Line]:
        lines = [Line(text) for text in self.declarations.values()]
        for function in self.functions.values():
            lines += _function_lines(function)
        return lines


def code_by_op(lines: Sequence[Line]) -> dict[int, str]:
    grouped = defaultdict(list)
    for text, op in lines:
        grouped[op].append(text)
    return {op: "\n".join(texts) for op, texts in grouped.items()}


def most_bits_held(function: Function) -> int:
    """Of a printed function: the most bits of values that, at one point of its text, have a use to come."""
    held: set[Reg] = set()
    bits = most = 0
    for block in reversed(function.blocks):
        for reg in reversed([*block.params, *block.code]):
            if reg in held:
                bits -= _bits_of(reg.type)
            used = {arg for arg in reg.args if arg.const is None and arg not in held} if reg.name else set()
            held |= used
            bits += sum(_bits_of(arg.type) for arg in used)
            most = max(most, bits)
    return most


def _bits_of(type_: str) -> int:
    count, _, element = type_.removeprefix("vector<").removesuffix(">").rpartition("x")
    return WIDTHS.get(element, 32) * (int(count) if count.isdigit() else 1)


def _delay_late_loads(function: Function) -> None:
    """Move each, with the unpacking of its result, down to its first use or to the next effect."""
    loads = Counter(reg.op for reg in function.late)
    late = {reg for reg in function.late if loads[reg.op] >= _LOADS_WORTH_DELAYING}
    effects = set(function.effects) - late
    for block in function.blocks:
        ordered: list[Reg] = []
        waiting: dict[Reg, None] = {}
        for reg in block.code:
            unpacks = reg.origin is not None or reg.template.startswith("llvm.extractvalue")
            if reg in late or (unpacks and reg.args[0] in waiting):
                waiting[reg] = None
                continue
            for needed in list(waiting) if reg in effects else reg.args:
                _release(needed, waiting, ordered)
            ordered.append(reg)
        block.code = ordered + list(waiting)


def _release(reg: Reg, waiting: dict[Reg, None], ordered: list[Reg]) -> None:
    if reg in waiting:
        del waiting[reg]
        for arg in reg.args:
            _release(arg, waiting, ordered)
        ordered.append(reg)


def _name_live_values(function: Function) -> None:
    """Mark what the effects depend on, then number it in printed order. A dead value keeps no name."""
    for reg in function.live_values():
        reg.name = "live"
    live = [reg for block in function.blocks for reg in (*block.params, *block.code) if reg.name]
    for number, reg in enumerate(live):
        reg.name = f"%{number}"
    for number, reg in enumerate(function.params):
        reg.name = f"%arg{number}"


def _function_lines(function: Function) -> list[Line]:
    if function.late:
        _delay_late_loads(function)
    _name_live_values(function)
    arrow = f" -> {function.result}" if function.result else ""
    attributes = f" attributes {{{function.attributes}}}" if function.attributes else ""
    # A parameter's template holds its attributes.
    params = ", ".join(f"{reg.name}: {reg.type} {reg.template}".rstrip() for reg in function.params)
    prefix = f"{function.prefix} " if function.prefix else ""
    lines = [Line(f"llvm.func {prefix}@{quote(function.name)}({params}){arrow}{attributes} {{")]
    for position, block in enumerate(function.blocks):
        assert block.end is not None, f"{block.label} of {function.name} has no terminator"
        if position:
            params = ", ".join([f"{reg.name}: {reg.type}" for reg in block.params if reg.name])
            lines.append(Line(f"{block.label}({params}):" if params else f"{block.label}:"))
        for reg in block.code:
            if reg.name:
                text = reg.template % tuple([arg.name for arg in reg.args])
                lines.append(Line(f"{reg.name} = {text}" if reg.type else text, reg.op))
        names = [arg.name for arg in block.end.args]
        lines.append(Line(block.end.template % (*names, *map(_destination, block.jumps)), block.end.op))
    return [*lines, Line("}")]


def _destination(jump: Jump) -> str:
    passed = [value for value, param in zip(jump.values, jump.block.params, strict=True) if param.name]
    if not passed:
        return jump.block.label
    names, types = ", ".join([value.name for value in passed]), ", ".join([value.type for value in passed])
    return f"{jump.block.label}({names} : {types})"
