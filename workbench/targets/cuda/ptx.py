"""Inline PTX, for what LLVM has no plain instruction: predicated accesses and the matrix instructions."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg

_CONSTRAINTS = {
    "i1": "b",
    "i16": "h",
    "f16": "h",
    "bf16": "h",
    "i32": "r",
    "f32": "f",
    "i64": "l",
    "f64": "d",
}
SHARED = "shared_memory"


class Statement:
    """Numbers the operands of one piece of inline PTX. Results must be named before inputs."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self._results: list[str] = []
        self._inputs: list[Reg] = []
        self._constraints: list[str] = []

    def results(self, types: Sequence[str]) -> str:
        start = len(self._results)
        self._results += types
        return _braced([f"${at}" for at in range(start, len(self._results))])

    def updated(self, values: Sequence[Reg]) -> str:
        """Results that start as these values."""
        self._constraints += [str(len(self._results) + at) for at in range(len(values))]
        self._inputs += values
        return self.results([value.type for value in values])

    def input(self, value: Reg) -> str:
        self._inputs.append(value)
        self._constraints.append(_CONSTRAINTS[value.type])
        return f"${len(self._results) + len(self._inputs) - 1}"

    def inputs(self, values: Sequence[Reg]) -> str:
        return _braced([self.input(value) for value in values])

    def guard(self, mask: Reg | None) -> str:
        return f"@{self.input(mask)} " if mask else ""

    def address(self, address: Reg) -> str:
        """A constant part of the address goes into the instruction."""
        root, offset = self.b.split(address)
        return f"[{self.input(root)} + {offset}]" if offset else f"[{self.input(root)}]"

    def shared_address(self, address: Reg) -> str:
        return self.address(window_address(self.b, address))

    def emit(self, text: str, *, pure: bool = False) -> list[Reg]:
        constraints = [f"={_CONSTRAINTS[type_]}" for type_ in self._results] + self._constraints
        return self.b.asm(text, ",".join(constraints), self._inputs, self._results, pure=pure)


def window_address(b: Builder, address: Reg) -> Reg:
    """A shared address as the hardware counts it. Where no symbol is declared, shared memory starts at 0."""
    if SHARED not in b.program.declarations:
        return address
    return b.add(b.cast("ptrtoint", b.address_of(SHARED, 3), "i32"), address)


def staged_address(b: Builder, address: Reg) -> Reg:
    """The same, for a stage that a loop picks: the window is added to the thread's part, before the loop."""
    root, offset = b.split(address)
    if root.template.startswith("llvm.add "):
        stage, own = root.args
        if stage.depth > own.depth:
            return b.add(b.add(window_address(b, own), stage), offset)
    return window_address(b, address)


def _braced(names: Sequence[str]) -> str:
    return "{" + ", ".join(names) + "}"
