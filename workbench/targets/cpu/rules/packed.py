"""Blackwell's arithmetic on packed floats, one element at a time."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import F32, element_of
from workbench.passes.lowering.arithmetic.float_arithmetic import compute_in, is_float
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.rules.table import lowers

_INTRINSICS = {"fma": "fma", "min": "minimumnum", "max": "maximumnum"}


@lowers("ttng.packed_arith")
def packed_arithmetic(cx: Lowering, op: Op) -> None:
    """Each element is computed in f32, and rounded to the result's type."""
    b, kind = cx.b, str(enum_name(op, "op_kind"))
    if not all(is_float(element_of(value.type)) for value in op.operands):
        raise op.error("has an operand of packed fp4, which the CPU cannot take")

    def compute(*row: Reg) -> Reg:
        if kind in _INTRINSICS:
            return b.call(f"llvm.{_INTRINSICS[kind]}.f32", row, "f32", pure=True)
        return b.binary(f"f{kind}", *row)

    compute_in(cx, op, F32, compute)
