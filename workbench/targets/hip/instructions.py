"""AMD's matrix instructions, with the register maps of the CDNA and RDNA instruction set manuals.

An instruction's name is that of its LLVM intrinsic, after `llvm.amdgcn.`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import ShapedType
from workbench.layouts import AmdMfma, AmdWmma
from workbench.passes.lowering.tensors.matrix import Fragment, MatrixInstruction

#: The chip that each version of `#ttg.amd_mfma` and `#ttg.amd_wmma` was made for.
MFMA_CHIPS = {1: "gfx908", 2: "gfx90a", 3: "gfx942", 4: "gfx950"}
WMMA_CHIPS = {1: "gfx1100", 2: "gfx1200", 3: "gfx1250"}

#: The manuals call the format with 4 bits of exponent fp8, and that with 5 bf8. Only gfx942 lacks -0 and inf.
_OCP = {"fp8": "f8E4M3FN", "bf8": "f8E5M2"}
FP8_FORMATS = {"gfx942": {"fp8": "f8E4M3FNUZ", "bf8": "f8E5M2FNUZ"}, "gfx950": _OCP}

_TOTAL_32 = Fragment.of("m1 m2 m8 m16", "n1 n2 n4 n8 n16 m4")
_TOTAL_16 = Fragment.of("m1 m2", "n1 n2 n4 n8 m4 m8")
_TOTAL_16_F64 = Fragment.of("m4 m8", "n1 n2 n4 n8 m1 m2")


def steps(dim: str, first: int, end: int) -> tuple[str, ...]:
    """Such as k4, k8 for the steps from 4 up to 16."""
    return tuple(f"{dim}{1 << bit}" for bit in range(first.bit_length() - 1, end.bit_length() - 1))


def depth_of(instruction: MatrixInstruction) -> int:
    """How far it sums along k."""
    return 1 << sum(basis[0] == "k" for basis in instruction.left.register + instruction.left.lane)


def _mfma(name: str, types: tuple[str, str, str], side: int, depth: int) -> MatrixInstruction:
    """A lane holds a run along k of one row or column. Each further `side` lanes have the next run."""
    run = depth * side // 64
    left, right = (Fragment(steps("k", 1, run), steps(dim, 1, side) + steps("k", run, depth)) for dim in "mn")
    total = _TOTAL_32 if side == 32 else _TOTAL_16_F64 if types[2] == "f64" else _TOTAL_16
    return MatrixInstruction(f"mfma.{types[2]}.{side}x{side}x{depth}{name}", types, left, right, total)


def _both_sizes(name: str, left: str, right: str, total: str, depth: int) -> list[MatrixInstruction]:
    """The 32x32 form of this depth, and the 16x16 form that is twice as deep."""
    return [_mfma(name, (left, right, total), side, depth * 32 // side) for side in (32, 16)]


def _blocks(name: str, element: str, total: str, run: int) -> list[MatrixInstruction]:
    """The 4x4 form is 16 products side by side, each in 4 lanes. With one left operand, that is 4x64.

    Either every block of lanes holds a copy of that operand, or each holds another run along k: then the
    instruction is issued 16 times, and broadcasts each block's run in turn.
    """
    name, types = f"mfma.{total}.4x4x{run}{name}", (element, element, total)
    columns = steps("n", 1, 64)
    result = Fragment(("m1", "m2"), columns)
    return [
        MatrixInstruction(
            name,
            types,
            Fragment(steps("k", 1, run), ("m1", "m2", *blocks)),
            Fragment(steps("k", 1, depth), columns),
            result,
        )
        for blocks, depth in ((steps("k", run, 16 * run), 16 * run), (("0",) * 4, run))
    ]


def _cdna(chip: str) -> Iterator[MatrixInstruction]:
    if chip == "gfx950":
        yield from _both_sizes(".f16", "f16", "f16", "f32", 16)
        yield from _both_sizes(".bf16", "bf16", "bf16", "f32", 16)
        yield from _both_sizes(".i8", "i8", "i8", "i32", 32)
        for left, right in product(_OCP.values(), repeat=2):
            yield from _wide_fp8(left, right)
    if formats := FP8_FORMATS.get(chip):
        for left, right in product(formats, repeat=2):
            yield from _both_sizes(f".{left}.{right}", formats[left], formats[right], "f32", 16)
        yield from _both_sizes(".i8", "i8", "i8", "i32", 16)
    else:
        yield from _both_sizes("i8", "i8", "i8", "i32", 8)
    if chip == "gfx942":
        yield from _both_sizes(".xf32", "f32", "f32", "f32", 4)
    if chip == "gfx908":
        yield from _both_sizes("bf16", "bf16", "bf16", "f32", 4) + _blocks("bf16", "bf16", "f32", 2)
    else:
        yield from _both_sizes("bf16.1k", "bf16", "bf16", "f32", 8) + _blocks("bf16.1k", "bf16", "f32", 4)
        yield _mfma("f64", ("f64", "f64", "f64"), 16, 4)
    yield from _both_sizes("f16", "f16", "f16", "f32", 8) + _blocks("f16", "f16", "f32", 4)
    yield from _both_sizes("f32", "f32", "f32", "f32", 2) + _blocks("f32", "f32", "f32", 1)
    yield from _blocks("i8", "i8", "i32", 4)


def _wide_fp8(left: str, right: str) -> Iterator[MatrixInstruction]:
    """gfx950's instruction for mixed formats and scales. Of 8-bit values a lane holds two runs of 16."""
    for side, depth, total in ((32, 64, _TOTAL_32), (16, 128, _TOTAL_16)):
        registers, groups = (*steps("k", 1, 16), f"k{depth // 2}"), steps("k", 16, depth // 2)
        factors = [Fragment(registers, steps(dim, 1, side) + groups) for dim in "mn"]
        name = f"mfma.scale.f32.{side}x{side}x{depth}.f8f6f4"
        yield MatrixInstruction(name, (left, right, "f32"), factors[0], factors[1], total)


def _wmma(chip: str, name: str, types: tuple[str, str, str], depth: int = 16) -> MatrixInstruction:
    """RDNA 3 gives both halves of a wave the same operands, and alternate rows of the result.

    Later chips split k between the halves, and give each eight rows in a run.
    """
    if chip == "gfx1100":
        registers, half, total = steps("k", 1, depth), "0", Fragment.of("m2 m4 m8", "n1 n2 n4 n8 m1")
    else:
        half = "k2" if depth == 4 else "k4" if depth == 16 and types[0] in ("f16", "bf16") else "k8"
        registers = tuple(step for step in steps("k", 1, depth) if step != half)
        total = Fragment.of("m1 m2 m4", "n1 n2 n4 n8 m8")
    left, right = (Fragment(registers, (*steps(dim, 1, 16), half)) for dim in "mn")
    return MatrixInstruction(f"wmma.{types[2]}.16x16x{depth}.{name}", types, left, right, total)


def _rdna(chip: str) -> Iterator[MatrixInstruction]:
    halves, bytes_ = (32, 64) if chip == "gfx1250" else (16, 16)
    for element in ("f16", "bf16"):
        yield from (_wmma(chip, element, (element, element, total), halves) for total in ("f32", element))
    yield _wmma(chip, "iu8", ("i8", "i8", "i32"), bytes_)
    if chip != "gfx1100":
        for left, right in product(_OCP, repeat=2):
            yield _wmma(chip, f"{left}.{right}", (_OCP[left], _OCP[right], "f32"), bytes_)
    if chip == "gfx1250":
        yield _wmma(chip, "f32", ("f32", "f32", "f32"), 4)


@cache
def instructions_of(chip: str) -> tuple[MatrixInstruction, ...]:
    """All that a chip has. Of two with the same types and size, the deeper comes first."""
    return tuple(_cdna(chip) if chip in MFMA_CHIPS.values() else _rdna(chip))


def instructions_for(dot: Op, chip: str = "") -> list[MatrixInstruction]:
    """Those that could do a `tt.dot`, best first: on `chip`, or else on the one that its layout is for."""
    left, result = dot.operands[0].type, dot.result.type
    assert isinstance(left, ShapedType) and isinstance(result, ShapedType)
    if not chip and isinstance(result.encoding, AmdMfma | AmdWmma):
        chips = MFMA_CHIPS if isinstance(result.encoding, AmdMfma) else WMMA_CHIPS
        chip = chips.get(result.encoding.version, "")
    if not chip:
        return []
    rounds = enum_name(dot, "inputPrecision") == "tf32"
    usable = [each for each in instructions_of(chip) if rounds or "xf32" not in each.name]
    # One that is deeper than the operands would multiply zeros.
    return sorted(usable, key=lambda each: max(depth_of(each), left.shape[-1]))
