"""AMD's matrix instructions, with the register maps of the CDNA and RDNA instruction set manuals.

An instruction's name is that of its LLVM intrinsic, after `llvm.amdgcn.`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product

from workbench.hardware.matrices import Fragment, MatrixInstruction

#: The manuals call the format with 4 bits of exponent fp8, and that with 5 bf8. FNUZ lacks -0 and infinity.
OCP = {"fp8": "f8E4M3FN", "bf8": "f8E5M2"}
FNUZ = {"fp8": "f8E4M3FNUZ", "bf8": "f8E5M2FNUZ"}

_TOTAL_32 = Fragment.of("m1 m2 m8 m16", "n1 n2 n4 n8 n16 m4")
_TOTAL_16 = Fragment.of("m1 m2", "n1 n2 n4 n8 m4 m8")
_TOTAL_16_F64 = Fragment.of("m4 m8", "n1 n2 n4 n8 m1 m2")


def steps(dim: str, first: int, end: int) -> tuple[str, ...]:
    """Such as k4, k8 for the steps from 4 up to 16."""
    return tuple(f"{dim}{1 << bit}" for bit in range(first.bit_length() - 1, end.bit_length() - 1))


def _mfma(name: str, types: tuple[str, str, str], side: int, depth: int) -> MatrixInstruction:
    """A lane holds a run along k of one row or column. Each further `side` lanes have the next run."""
    run = depth * side // 64
    left, right = (Fragment(steps("k", 1, run), steps(dim, 1, side) + steps("k", run, depth)) for dim in "mn")
    total = _TOTAL_32 if side == 32 else _TOTAL_16_F64 if types[2] == "f64" else _TOTAL_16
    return MatrixInstruction(
        f"mfma.{types[2]}.{side}x{side}x{depth}{name}", types, left, right, total, name == ".xf32"
    )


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
            is_plain=False,
        )
        for blocks, depth in ((steps("k", run, 16 * run), 16 * run), (("0",) * 4, run))
    ]


def mfma(version: int, formats: Mapping[str, str]) -> Iterator[MatrixInstruction]:
    """Those of one generation of CDNA. Of two with the same types and size, the deeper comes first."""
    if version == 4:
        yield from _both_sizes(".f16", "f16", "f16", "f32", 16)
        yield from _both_sizes(".bf16", "bf16", "bf16", "f32", 16)
        yield from _both_sizes(".i8", "i8", "i8", "i32", 32)
        for left, right in product(OCP.values(), repeat=2):
            yield from _wide_fp8(left, right)
    if formats:
        for left, right in product(formats, repeat=2):
            yield from _both_sizes(f".{left}.{right}", formats[left], formats[right], "f32", 16)
        yield from _both_sizes(".i8", "i8", "i8", "i32", 16)
    else:
        yield from _both_sizes("i8", "i8", "i8", "i32", 8)
    if version == 3:
        yield from _both_sizes(".xf32", "f32", "f32", "f32", 4)
    if version == 1:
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
        yield MatrixInstruction(name, (left, right, "f32"), factors[0], factors[1], total, is_plain=False)


def _wmma(version: int, name: str, types: tuple[str, str, str], depth: int = 16) -> MatrixInstruction:
    """RDNA 3 gives both halves of a wave the same operands, and alternate rows of the result.

    Later chips split k between the halves, and give each eight rows in a run.
    """
    if version == 1:
        registers, half, total = steps("k", 1, depth), "0", Fragment.of("m2 m4 m8", "n1 n2 n4 n8 m1")
    else:
        half = "k2" if depth == 4 else "k4" if depth == 16 and types[0] in ("f16", "bf16") else "k8"
        registers = tuple(step for step in steps("k", 1, depth) if step != half)
        total = Fragment.of("m1 m2 m4", "n1 n2 n4 n8 m8")
    left, right = (Fragment(registers, (*steps(dim, 1, 16), half)) for dim in "mn")
    return MatrixInstruction(f"wmma.{types[2]}.16x16x{depth}.{name}", types, left, right, total)


def wmma(version: int) -> Iterator[MatrixInstruction]:
    halves, bytes_ = (32, 64) if version == 3 else (16, 16)
    for element in ("f16", "bf16"):
        yield from (_wmma(version, element, (element, element, total), halves) for total in ("f32", element))
    yield _wmma(version, "iu8", ("i8", "i8", "i32"), bytes_)
    if version > 1:
        for left, right in product(OCP, repeat=2):
            yield _wmma(version, f"{left}.{right}", (OCP[left], OCP[right], "f32"), bytes_)
    if version == 3:
        yield _wmma(version, "f32", ("f32", "f32", "f32"), 4)
