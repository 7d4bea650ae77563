"""Calls of the MFMA and WMMA intrinsics."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.hardware.matrices import MatrixInstruction
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.targets.hip.intrinsics import overloaded

#: How the instruction for mixed formats names each.
_FORMATS = {"f8E4M3FN": 0, "f8E5M2": 1}
_ALL_16_BLOCKS = 4


def multiply(
    b: Builder,
    instruction: MatrixInstruction,
    left: Sequence[Reg],
    right: Sequence[Reg],
    total: Sequence[Reg],
) -> list[Reg]:
    if instruction.name.startswith("wmma"):
        return _wmma(b, instruction, left, right, total)
    name, sums = f"llvm.amdgcn.{instruction.name}", b.pack(total)
    if "f8f6f4" in name:
        # With scales of 0, LLVM selects the form that takes none.
        controls = [*(_FORMATS[element] for element in instruction.types[:2]), 0, 0, 0, 0]
        operands = [b.pack(b.words(left)), b.pack(b.words(right)), sums, *map(b.i32, controls)]
        return b.unpack(b.call(overloaded(instruction.name, "v8i32", "v8i32"), operands, sums.type))
    run = len(left)
    broadcast = _ALL_16_BLOCKS if len(right) > run else 0
    for block in range(len(right) // run):
        factors = [_factor(b, instruction, each) for each in (left, right[block * run :][:run])]
        sums = b.call(name, [*factors, sums, b.i32(broadcast), b.i32(block), b.i32(0)], sums.type)
    return b.unpack(sums)


def _factor(b: Builder, instruction: MatrixInstruction, values: Sequence[Reg]) -> Reg:
    """Up to eight bytes travel as one integer, and only the newest instructions take bf16 as such."""
    if values[0].type == "i8":
        return b.pack(b.words(values, "i64" if len(values) == 8 else "i32"))
    if instruction.name.startswith("mfma") and instruction.name.endswith(".bf16"):
        return b.pack([b.bitcast(value, "bf16") for value in values])
    return b.pack(values)


def _wmma(
    b: Builder,
    instruction: MatrixInstruction,
    left: Sequence[Reg],
    right: Sequence[Reg],
    total: Sequence[Reg],
) -> list[Reg]:
    yes, no = b.const(1, "i1"), b.const(0, "i1")
    x, y = _factor(b, instruction, left), _factor(b, instruction, right)
    is_narrow = instruction.types[2] in ("f16", "bf16")
    if is_narrow:  # A 16-bit sum takes the low half of a whole register.
        sums = b.pack([half for value in total for half in (value, b.const(0, value.type))])
        operands = [x, y, sums, no]
    else:  # Integers are signed, and their sums wrap.
        sums = b.pack(total)
        operands = [yes, x, yes, y, sums, no] if instruction.types[0] == "i8" else [x, y, sums]
    results = b.unpack(b.call(overloaded(instruction.name, sums.type, x.type), operands, sums.type))
    return results[::2] if is_narrow else results
