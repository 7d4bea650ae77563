"""Float arithmetic and comparisons.

A type that the machine cannot compute in is widened to f32, and the result narrowed. An f32 has more than
twice the digits of any such type, so for + - x / rounding twice gives what rounding once would.
"""

from __future__ import annotations

from collections.abc import Callable

from workbench.ir.graph import Op
from workbench.ir.syntax import enum_name
from workbench.ir.types import BF16, F16, F32, F64, Type, element_of, named
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.float_formats import format_of
from workbench.passes.lowering.floats import convert, working_type
from workbench.passes.lowering.number import Number, call, negated, where

_FUSIBLE = "{fastmathFlags = #llvm.fastmath<contract>}"
_EXTREMES = {"maximumf": "maximum", "minimumf": "minimum", "maxnumf": "maxnum", "minnumf": "minnum"}


def compute_in(cx: Lowering, op: Op, wide: Type, compute: Callable[..., Reg]) -> None:
    """Widen float operands, apply `compute` to each distinct row of registers, and narrow the result."""
    columns = [
        convert(cx, cx[value], element, wide) if is_float(element := element_of(value.type)) else cx[value]
        for value in op.operands
    ]
    rows = list(zip(*columns, strict=True))
    known = {row: compute(*row) for row in dict.fromkeys(rows)}
    results, element = [known[row] for row in rows], element_of(op.result.type)
    cx[op.result] = convert(cx, results, named(results[0].type), element) if is_float(element) else results


def is_float(element: Type) -> bool:
    return getattr(element, "is_float", False)


def _arithmetic_type(cx: Lowering, op: Op) -> Type:
    element = element_of(op.operands[0].type)
    return F16 if element is F16 and cx.target.has_halves else working_type(element)


def _natively(cx: Lowering, op: Op, name: str) -> bool:
    """Lower an op on 16-bit floats to the target's own instruction, if it has one."""
    b, element = cx.b, element_of(op.result.type)
    if element not in (F16, BF16):
        return False
    results = []
    for row in zip(*(cx[value] for value in op.operands), strict=True):
        result = cx.target.native_float(b, name, [b.bitcast(x, element.text) for x in row])
        if result is None:
            return False
        results.append(b.bitcast(result, row[0].type))
    cx[op.result] = results
    return True


def _intrinsic(b: Builder, name: str, *args: Reg) -> Reg:
    return b.call(f"llvm.{name}.{args[0].type}", args, args[0].type, pure=True)


@lowers("arith.mulf")
def float_product(cx: Lowering, op: Op) -> None:
    """One multiplication for each register. On a GPU, a sum that uses it may take it in as an FMA."""
    if not _natively(cx, op, "mul"):
        wide = _arithmetic_type(cx, op)
        flags = f"{_FUSIBLE} " if cx.target.fuses and wide is element_of(op.result.type) else ""
        template = f"llvm.fmul %s, %s {flags}: {wide}"
        compute_in(cx, op, wide, lambda x, y: cx.b.pure(template, x.type, x, y))


@lowers("arith.addf", "arith.subf")
def float_sum(cx: Lowering, op: Op) -> None:
    """One instruction for each register: an FMA where the target fuses and an operand is a product."""
    b, name = cx.b, op.name.removeprefix("arith.").removesuffix("f")

    def signed(x: Reg) -> Reg:
        return negated(b, x) if name == "sub" else x

    def is_product(x: Reg, other: Reg) -> bool:
        # A product made outside a loop stays there, and x y - x y stays zero.
        return _FUSIBLE in x.template and x.depth >= other.depth and x is not other

    def compute(x: Reg, y: Reg) -> Reg:
        if is_product(x, y):
            return _intrinsic(b, "fma", *x.args, signed(y))
        if is_product(y, x):
            return _intrinsic(b, "fma", y.args[0], signed(y.args[1]), x)
        return b.binary(f"f{name}", x, y)

    if not _natively(cx, op, name):
        compute_in(cx, op, _arithmetic_type(cx, op), compute)


@lowers("arith.divf", "tt.approx_divf", "tt.precise_divf")
def float_division(cx: Lowering, op: Op) -> None:
    """Correctly rounded, unless the op allows a GPU's faster division of f32."""
    b, element = cx.b, element_of(op.result.type)
    name = {"arith.divf": "div", "tt.approx_divf": "fast_div"}.get(op.name)

    def compute(x: Reg, y: Reg) -> Reg:
        fast = cx.target.native_float(b, name, [x, y]) if name and element is F32 else None
        return fast or b.binary("fdiv", x, y)

    compute_in(cx, op, working_type(element), compute)


@lowers("math.fma")
def fused_multiply_add(cx: Lowering, op: Op) -> None:
    """One FMA for each register. A narrow type that has none is computed in f64, so that it rounds once."""
    element = element_of(op.result.type)
    if element in (F32, F64):
        compute_in(cx, op, element, lambda *row: _intrinsic(cx.b, "fma", *row))
    elif not _natively(cx, op, "fma"):
        compute_in(cx, op, F64, lambda *row: call(cx.b, "fma_to_odd", row, "f64", fma_to_odd))


def fma_to_odd(x: Number, y: Number, z: Number) -> Number:
    """An inexact result gets an odd last bit, so no later rounding sees a tie. x y must be exact."""
    product = x * y
    total = product + z
    from_z = total - product
    error = (product - (total - from_z)) + (z - from_z)
    too_large = (error.bits() ^ total.bits()) < 0
    return where(error.compare("one", 0), (total.bits() - too_large.to("i64") | 1).as_float(), total)


@lowers(*(f"arith.{name}" for name in _EXTREMES))
def float_extreme(cx: Lowering, op: Op) -> None:
    """LLVM's intrinsic, for each register. Of a NaN and a number, maximum gives NaN and maxnum the number."""
    name = _EXTREMES[op.name.removeprefix("arith.")]
    if not _natively(cx, op, name):
        wide = working_type(element_of(op.result.type))
        compute_in(cx, op, wide, lambda x, y: _intrinsic(cx.b, name, x, y))


@lowers("tt.clampf")
def clamp(cx: Lowering, op: Op) -> None:
    """A maximum and a minimum for each register."""
    b, kind = cx.b, "imum" if enum_name(op, "propagateNan") == "all" else "num"
    compute_in(
        cx,
        op,
        working_type(element_of(op.result.type)),
        lambda x, low, high: _intrinsic(b, f"min{kind}", _intrinsic(b, f"max{kind}", x, low), high),
    )


@lowers("arith.cmpf")
def float_comparison(cx: Lowering, op: Op) -> None:
    """One comparison for each register."""
    b, predicate = cx.b, str(enum_name(op, "predicate"))
    if predicate in ("true", "false"):
        cx[op.result] = [b.const(predicate == "true", "i1")] * cx.spread(op.result).count
    else:
        compute_in(cx, op, _arithmetic_type(cx, op), lambda x, y: b.compare(predicate, x, y))


@lowers("arith.negf", "math.absf", "math.copysign")
def set_sign(cx: Lowering, op: Op) -> None:
    """Only the sign bit changes."""
    b, element = cx.b, element_of(op.result.type)
    format_ = format_of(element.text)

    def compute(value: Reg, model: Reg | None = None) -> Reg:
        if element in (F32, F64):
            if op.name == "arith.negf":
                return negated(b, value)
            return _intrinsic(b, "copysign", value, model) if model else _intrinsic(b, "fabs", value)
        bits = Number(b, value).bits()
        size = bits & format_.sign - 1
        if op.name == "arith.negf":
            result = bits ^ format_.sign
        else:
            result = size | Number(b, model).bits() & format_.sign if model else size
        if format_.specials == "fnuz":
            # Zero and NaN differ by the sign bit alone.
            result = where(size.equals(0), bits, result)
        return b.bitcast(result.reg, value.type)

    cx[op.result] = [compute(*row) for row in zip(*(cx[value] for value in op.operands), strict=True)]
