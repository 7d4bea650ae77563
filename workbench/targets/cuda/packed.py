"""Blackwell's arithmetic on pairs of floats."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import BF16, F16, F32, bit_width, element_of
from workbench.passes.lowering.arithmetic.float_arithmetic import compute_in, is_float
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.targets.cuda.ptx import Statement

RULES: dict[str, Rule] = {}
_INTRINSICS = {"fma": "fma", "min": "minimumnum", "max": "maximumnum"}


@lowers("ttng.packed_arith", table=RULES)
def packed_arithmetic(cx: Lowering, op: Op) -> None:
    """One instruction for two registers. Types that have none are computed in f32, and rounded."""
    kind, element = str(enum_name(op, "op_kind")), element_of(op.result.type)
    if len(op.operands) != (count := 2 + (kind == "fma")):
        raise op.error(f"needs {count} operands to {kind}")
    if not all(is_float(element_of(value.type)) for value in op.operands):
        raise op.error(f"has an operand of packed fp4, which {cx.target.gpu} has no arithmetic for")
    if any(cx.layout(value).elements != cx.layout(op.result).elements for value in op.operands):
        raise op.error("needs operands of its result's shape and layout")
    rounds = kind not in ("min", "max")
    has_instruction = element in (F16, BF16) or (element is F32 and rounds)
    if has_instruction and all(element_of(value.type) is element for value in op.operands):
        _in_pairs(cx, op, f"{kind}{'.rn' * rounds}.{element}x2", f"i{2 * bit_width(element)}")
    else:
        compute_in(cx, op, F32, lambda *row: _in_f32(cx, kind, *row))


def _in_pairs(cx: Lowering, op: Op, name: str, word: str) -> None:
    b, first, results = cx.b, cx[op.operands[0]], list[Reg]()
    for pairs in zip(
        *(b.words(cx[value] * (1 + len(first) % 2), word) for value in op.operands), strict=True
    ):
        ptx = Statement(b)
        ptx.results([word])
        results += ptx.emit(f"{name} $0, {', '.join(map(ptx.input, pairs))};", pure=True)
    cx[op.result] = b.words(results, first[0].type)[: len(first)]


def _in_f32(cx: Lowering, kind: str, *row: Reg) -> Reg:
    if kind in _INTRINSICS:
        return cx.b.call(f"llvm.{_INTRINSICS[kind]}.f32", row, "f32", pure=True)
    return cx.b.binary(f"f{kind}", *row)
