"""`mma.sync`: which lane and register holds which element, from the PTX manual's matrix fragments."""

from __future__ import annotations

from functools import cache

from workbench.hardware.matrices import Fragment, MatrixInstruction

PTX_TYPES = {
    "f16": "f16",
    "bf16": "bf16",
    "f32": "f32",
    "f64": "f64",
    "i8": "s8",
    "i32": "s32",
    "f8E4M3FN": "e4m3",
    "f8E5M2": "e5m2",
}
FP8 = ("f8E4M3FN", "f8E5M2")
TOTAL = Fragment.of("n1 m8", "n2 n4 m1 m2 m4")


def fragments(bits: int) -> tuple[Fragment, Fragment]:
    """Left and right of an m16n8 instruction. Along k a lane holds one word, and another half-way along."""
    run = max(1, 32 // bits)
    word = " ".join(f"k{step}" for step in (1, 2) if step < run)
    quad, half = f"k{run} k{2 * run}", f"k{4 * run}"
    return Fragment.of(f"{word} m8 {half}", f"{quad} m1 m2 m4"), Fragment.of(
        f"{word} {half}", f"{quad} n1 n2 n4"
    )


def operand_type(element: str) -> str:
    """The tensor cores take f32 operands as tf32."""
    return "tf32" if element == "f32" else PTX_TYPES[element]


def _m16n8(left: str, right: str, total: str, bits: int) -> MatrixInstruction:
    types = ".".join([PTX_TYPES[total], operand_type(left), operand_type(right), PTX_TYPES[total]])
    name = f"mma.sync.aligned.m16n8k{256 // bits}.row.col{'.satfinite' * (total == 'i32')}.{types}"
    return MatrixInstruction(name, (left, right, total), *fragments(bits), TOTAL, is_tf32=left == "f32")


@cache
def instructions(has_fp8: bool) -> tuple[MatrixInstruction, ...]:
    table = [
        _m16n8("f16", "f16", "f32", 16),
        _m16n8("f16", "f16", "f16", 16),
        _m16n8("bf16", "bf16", "f32", 16),
        _m16n8("i8", "i8", "i32", 8),
        MatrixInstruction(
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64",
            ("f64", "f64", "f64"),
            Fragment.of("", "k1 k2 m1 m2 m4"),
            Fragment.of("", "k1 k2 n1 n2 n4"),
            Fragment.of("n1", "n2 n4 m1 m2 m4"),
        ),
        _m16n8("f32", "f32", "f32", 32),
    ]
    if has_fp8:
        table += [_m16n8(left, right, total, 8) for left in FP8 for right in FP8 for total in ("f32", "f16")]
    return tuple(table)


def oldest_ptx(instruction: MatrixInstruction) -> int:
    """Sums of fp8 products in f16 came with PTX 8.7. The rest is as old as the GPUs that have it."""
    return 87 if instruction.types[0] in FP8 and instruction.types[2] == "f16" else 0
