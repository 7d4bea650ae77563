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


def fragments(bits: int, rows: int = 16, depth: int = 0) -> tuple[Fragment, Fragment]:
    """Left and right. Along k a lane holds one word, and then another after those of its quad."""
    run, depth = max(1, 32 // bits), depth or 256 // bits
    word = " ".join(f"k{step}" for step in (1, 2, 4) if step < run)
    quad, further = f"k{run} k{2 * run}", " ".join(f"k{step * run}" for step in (4, 8) if step * run < depth)
    return (
        Fragment.of(f"{word} {'m8' * (rows == 16)} {further}", f"{quad} m1 m2 m4"),
        Fragment.of(f"{word} {further}", f"{quad} n1 n2 n4"),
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
            *fragments(64, 8),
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
