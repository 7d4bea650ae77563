"""Float arithmetic and comparisons.

A type that the machine cannot compute in is widened to f32, and the result narrowed. An f32 has more than
twice the digits of any such type, so for + - x / rounding twice gives what rounding once would.
"""

from __future__ import annotations

from collections.abc import Callable

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import BF16, F16, F32, F64, Type, bit_width, element_of, named
from workbench.passes.lowering.arithmetic.float_formats import format_of
from workbench.passes.lowering.arithmetic.floats import convert, working_type
from workbench.passes.lowering.arithmetic.number import Number, call, negated, where
from workbench.passes.lowering.builder import Builder, vector_of
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers

_FUSIBLE = "{fastmathFlags = #llvm.fastmath<contract>}"
_EXTREMES = {"maximumf": "maximum", "minimumf": "minimum", "maxnumf": "maximumnum", "minnumf": "minimumnum"}


def compute_in(cx: Lowering, op: Op, wide: Type, compute: Callable[..., Reg], *, exact: bool = False) -> None:
    """Widen float operands, apply `compute` to each distinct row of registers, and narrow the result."""
    columns = [
        convert(cx, cx[value], element, wide) if is_float(element := element_of(value.type)) else cx[value]
        for value in op.operands
    ]
    rows = list(zip(*columns, strict=True))
    known = {row: compute(*row) for row in dict.fromkeys(rows)}
    results, element = [known[row] for row in rows], element_of(op.result.type)
    if is_float(element):
        # Rounding to the nearest would saturate an fp8's infinity.
        rounding = "rtz" if exact and bit_width(element) == 8 else "rtne"
        results = convert(cx, results, named(results[0].type), element, rounding)
    cx[op.result] = results


def is_float(element: Type) -> bool:
    return getattr(element, "is_float", False)


def _arithmetic_type(cx: Lowering, op: Op) -> Type:
    element = element_of(op.operands[0].type)
    return F16 if element is F16 and cx.target.has_halves else working_type(element)


def _natively(cx: Lowering, op: Op, instruction: str | Callable[..., Reg | None]) -> bool:
    """Lower an op on 16-bit floats to the target's own instruction, if it has one; for pairs, if it can."""
    b, element, columns = cx.b, element_of(op.result.type), [cx[value] for value in op.operands]
    if element not in (F16, BF16):
        return False

    def compute(at: int, count: int) -> list[Reg]:
        groups = [b.pack(column[at : at + count]) for column in columns]
        args = [
            b.bitcast(group, vector_of(2, element.text) if count == 2 else element.text) for group in groups
        ]
        result = (
            cx.target.native_float(b, instruction, args)
            if isinstance(instruction, str)
            else instruction(*args)
        )
        return b.unpack(b.bitcast(result, groups[0].type)) if result else []

    total = len(columns[0])
    count = next((count for count in (2, 1) if count <= total and compute(0, count)), 0)
    if count:
        cx[op.result] = [register for at in range(0, total, count) for register in compute(at, count)]
    return bool(count)


def _intrinsic(b: Builder, name: str, *args: Reg) -> Reg:
    return b.call(f"llvm.{name}.{args[0].type}", args, args[0].type, pure=True)


@lowers("arith.mulf")
def float_product(cx: Lowering, op: Op) -> None:
    """One multiplication for each register. A sum that uses it may take it in as an FMA."""
    if not _natively(cx, op, "mul"):
        wide = _arithmetic_type(cx, op)
        flags = f"{_FUSIBLE} " if cx.target.fuses and element_of(op.result.type) in (F32, F64) else ""
        template = f"llvm.fmul %s, %s {flags}: {wide}"
        compute_in(cx, op, wide, lambda x, y: cx.b.pure(template, x.type, x, y))


@lowers("arith.addf", "arith.subf")
def float_sum(cx: Lowering, op: Op) -> None:
    """One instruction for each register: an FMA where the target fuses and an operand is a product."""
    b, name = cx.b, op.name.removeprefix("arith.").removesuffix("f")

    def signed(x: Reg) -> Reg:
        return negated(b, x) if name == "sub" else x

    def fused(x: Reg, y: Reg, mark: str) -> list[Reg] | None:
        """The operands of an FMA. A product made outside a loop stays there, and x y - x y stays zero."""
        if not cx.target.fuses or x is y:
            return None
        if mark in x.template and x.depth >= y.depth:
            return [*x.args, signed(y)]
        return [y.args[0], signed(y.args[1]), x] if mark in y.template and y.depth >= x.depth else None

    def on_halves(x: Reg, y: Reg) -> Reg | None:
        args = fused(x, y, "llvm.fmul ")
        return cx.target.native_float(b, "fma" if args else name, args or [x, y])

    def compute(x: Reg, y: Reg) -> Reg:
        args = fused(x, y, _FUSIBLE)
        return _intrinsic(b, "fma", *args) if args else b.binary(f"f{name}", x, y)

    if not _natively(cx, op, on_halves):
        compute_in(cx, op, _arithmetic_type(cx, op), compute)
        _fuse_halves_like_the_gpu(cx, op)


def _fuse_halves_like_the_gpu(cx: Lowering, op: Op) -> None:
    """Every GPU has an FMA for f16, and NVIDIA's one for bf16. A CPU gets the same result by way of f64."""
    element, (x, y) = element_of(op.result.type), op.operands
    is_fused = element is F16 or (element is BF16 and not cx.target.gpu.is_amd)
    for product, term in ((x, y), (y, x)) if is_fused and cx.target.fuses and x is not y else ():
        maker = product.defining_op
        if maker and maker.name == "arith.mulf" and cx[product][0].depth >= cx[term][0].depth:
            values = [convert(cx, cx[value], element, F64) for value in (*maker.operands, term)]
            if op.name == "arith.subf":
                subtracted = 2 if product is x else 1
                values[subtracted] = [negated(cx.b, each) for each in values[subtracted]]
            sums = [call(cx.b, "fma_to_odd", row, "f64", fma_to_odd) for row in zip(*values, strict=True)]
            cx[op.result] = convert(cx, sums, F64, element)
            return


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
        compute_in(cx, op, wide, lambda x, y: _intrinsic(cx.b, name, x, y), exact=True)


@lowers("tt.clampf")
def clamp(cx: Lowering, op: Op) -> None:
    """A maximum and a minimum for each register."""
    b, kind = cx.b, "" if enum_name(op, "propagateNan") == "all" else "num"
    compute_in(
        cx,
        op,
        working_type(element_of(op.result.type)),
        lambda x, low, high: _intrinsic(b, f"minimum{kind}", _intrinsic(b, f"maximum{kind}", x, low), high),
        exact=True,
    )


@lowers("arith.cmpf")
def float_comparison(cx: Lowering, op: Op) -> None:
    """One comparison for each register."""
    b, predicate = cx.b, str(enum_name(op, "predicate"))
    if predicate in ("true", "false"):
        cx[op.result] = [b.const(predicate == "true", "i1")] * cx.layout(op.result).count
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
