"""PTX as the reader gives it: functions, their scopes, and instructions whose operands are still names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.errors import Place

#: A name is a `str`, and a literal an `int`, a `float` or `FloatBits`. `inlining` replaces the names.
Operand = Any


class FloatBits(NamedTuple):
    """A literal such as 0f3F800000."""

    bits: int
    width: int


class Not(NamedTuple):
    predicate: Operand


class Sum(NamedTuple):
    base: Operand
    offset: int


class Vector(NamedTuple):
    """`{a, b}`, `a|b`, or the `(a, b)` of a call."""

    members: tuple[Operand, ...]


class Address(NamedTuple):
    """`[at]`. TMA puts its coordinates in the brackets too."""

    at: Operand
    rest: tuple[Operand, ...] = ()


@dataclass(eq=False)
class Variable:
    """`space` is reg, param, shared, local, global or const. `count` is 0 for an array of unknown size."""

    name: str
    space: str
    width: int
    count: int = 1
    alignment: int = 1
    initial: bytes = b""

    @property
    def size(self) -> int:
        return self.count * self.width // 8


@dataclass(eq=False)
class Label:
    #: Of `.branchtargets`.
    targets: tuple[str, ...] = ()


@dataclass(eq=False)
class Scope:
    outer: Scope | None = None
    names: dict[str, Variable | Label] = field(default_factory=dict)
    #: For `%r<9>`, by `%r`.
    families: dict[str, Variable] = field(default_factory=dict)

    def find(self, name: str) -> Variable | Label | None:
        scope: Scope | None = self
        stem = name.rstrip("0123456789")
        while scope:
            if name in scope.names:
                return scope.names[name]
            family = scope.families.get(stem)
            if family and 0 < len(name) - len(stem) < 10 and int(name[len(stem) :]) < family.count:
                return scope.names.setdefault(name, Variable(name, family.space, family.width))
            scope = scope.outer
        return None


class Instruction(NamedTuple):
    opcode: str
    operands: tuple[Operand, ...]
    guard: Operand | None
    scope: Scope
    place: Place | None
    #: In the kernel's Python, as `.loc` gives it.
    source: Place | None


@dataclass(eq=False)
class Function:
    name: str
    place: Place | None
    scope: Scope
    is_entry: bool = False
    parameters: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    #: Such as `reqntid`, with their numbers.
    directives: dict[str, list[int]] = field(default_factory=dict)
    body: list[Instruction | Label] = field(default_factory=list)
