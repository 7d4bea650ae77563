"""What a compiled kernel takes. Lowering writes it down, and a launch checks its arguments against it."""

from __future__ import annotations

from typing import NamedTuple

from workbench.errors import Error, Place

#: Bits of the last register of a descriptor.
PADS_WITH_NAN, ROUNDS_TO_TF32 = 1, 4


TENSOR_MAP_BYTES = 128
#: Of the global scratch that a launch provides.
SCRATCH_ALIGNMENT = 256


class TensorMapShape(NamedTuple):
    """What the compiler fixes of a tensor map. The launch adds the array's address, shape and strides."""

    #: The elements that one copy moves along each dimension, outermost first.
    box: tuple[int, ...]
    #: The bytes that a row of the swizzle spans, or 0 for none.
    swizzle: int
    #: PTX's number for the element type (see `hardware.tensor_maps`).
    element_type: int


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
    #: If a descriptor has one, the launch makes a tensor map of `registers`, and passes that instead.
    tensor_map: TensorMapShape | None = None

    @property
    def received(self) -> tuple[str, ...]:
        """What the kernel's code is given. Of a tensor map, that is its generic address."""
        return ("i64",) if self.tensor_map else self.registers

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
    #: Global memory that the launch provides for each program. If any, a last register points at all of it.
    scratch_bytes: int = 0

    @property
    def threads(self) -> int:
        return self.num_warps * self.warp_size

    @property
    def registers(self) -> list[str]:
        received = [type_ for parameter in self.parameters for type_ in parameter.received]
        return received + ["i64"] * bool(self.scratch_bytes)

    def error(self, cause: str) -> Error:
        return Error(f"cannot launch {self.name}: {cause}", self.place)
