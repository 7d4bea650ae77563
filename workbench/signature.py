"""What a compiled kernel takes. Lowering writes it down, and a launch checks its arguments against it."""

from __future__ import annotations

from typing import NamedTuple

from workbench.errors import Error, Place

#: Bits of the last register of a descriptor.
PADS_WITH_NAN, ROUNDS_TO_TF32 = 1, 4


class Parameter(NamedTuple):
    """`kind` is scalar, pointer, tensor (of `shape`), descriptor, or derived from the descriptor before it.

    `element` is the IR's type of the number, or of what is pointed at. `registers` are the LLVM types that
    the kernel receives: for a descriptor the address, the shape, the strides in elements, and its flags,
    unless those are derived or the kernel was saved in format 1.
    """

    name: str
    kind: str
    element: str
    registers: tuple[str, ...]
    divisibility: int = 1
    written: bool = False
    shape: tuple[int, ...] = ()

    @property
    def rank(self) -> int:
        """Of a descriptor."""
        return (len(self.registers) - 1) // 2

    @property
    def has_flags(self) -> bool:
        return self.kind == "descriptor" and len(self.registers) % 2 == 0

    def __str__(self) -> str:
        return f"{self.name}: {self.element}{'' if self.kind == 'scalar' else ' array'}"


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    num_warps: int
    warp_size: int
    shared_bytes: int
    place: Place | None = None

    @property
    def threads(self) -> int:
        return self.num_warps * self.warp_size

    @property
    def registers(self) -> list[str]:
        return [type_ for parameter in self.parameters for type_ in parameter.registers]

    def error(self, cause: str) -> Error:
        return Error(f"cannot launch {self.name}: {cause}", self.place)
