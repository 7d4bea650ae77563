"""`math` ops, and calls of NVIDIA's libdevice and AMD's ocml, as functions of the library."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from workbench.ir.graph import Op
from workbench.ir.types import F32, F64, element_of
from workbench.passes.lowering.arithmetic.float_arithmetic import compute_in, fma_to_odd, is_float
from workbench.passes.lowering.arithmetic.floats import convert, exact_double, truncate, working_type
from workbench.passes.lowering.arithmetic.maths import bits, exact, special  # noqa: F401 (they fill the table)
from workbench.passes.lowering.arithmetic.maths.tools import FUNCTIONS, Function
from workbench.passes.lowering.arithmetic.number import Number, call, where
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Context, Lowering, lowers
from workbench.passes.plans.registers import register_type

_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor ipowi isfinite "
    "isinf isnan log log10 log1p log2 round rsqrt sin sinh sqrt tan tanh trunc"
)
_OPS = {f"math.{name}": name for name in _SAME_NAME.split()} | {
    "math.powf": "pow",
    "math.fpowi": "pown",
    "math.roundeven": "rint",
    "arith.remf": "fmod",
    "tt.precise_sqrt": "sqrt",
}
_ALIASES = {
    "double2loint": "float_as_int",
    "double_as_longlong": "float_as_int",
    "fdivide": "div",
    "finite": "isfinite",
    "float_as_uint": "float_as_int",
    "iabs": "abs",
    "llabs": "abs",
    "longlong_as_double": "int_as_float",
    "mul64hi": "mulhi",
    "nearbyint": "rint",
    "popcount": "popc",
    "powi": "pown",
    "scalbn": "ldexp",
    "uint_as_float": "int_as_float",
    "umul64hi": "umulhi",
}
#: Calls that libdevice too builds on a GPU's approximate instructions, and the names that a target knows.
_APPROXIMATE_CALLS = {
    "__nv_exp2f": "fast_exp2",
    "__nv_rsqrtf": "rsqrt",
    "__nv_erff": "erf",
    "__nv_tanhf": "tanh",
}
_SYMBOL = re.compile(r"__(?:nv|ocml|ockl|triton_hip)_(fast_)?(\w+?)(?:_[fu](?:16|32|64))?")
_ROUNDED_OPERATION = re.compile(r"[fd]?(add|sub|mul|div|rcp|sqrt|rsqrt|fma)f?_r([nzdu])")
_ROUNDED_CONVERSION = re.compile(r"(u?)(?:float|double|int|ll)2(u?)(?:float|double|int|ll)_r([nzdu])")
_ROUNDINGS = {"n": "rtne", "z": "rtz", "d": "down", "u": "up"}
_WHOLE = {"n": "rint", "z": "trunc", "d": "floor", "u": "ceil"}
_OPERATIONS: dict[str, tuple[str, Callable[..., Number]]] = {
    "add": ("ff", lambda x, y: x + y),
    "sub": ("ff", lambda x, y: x - y),
    "mul": ("ff", lambda x, y: x * y),
    "div": ("ff", lambda x, y: x / y),
    "rcp": ("f", lambda x: 1 / x),
    "sqrt": ("f", FUNCTIONS["sqrt"].body),
    "rsqrt": ("f", FUNCTIONS["rsqrt"].body),
    "fma": ("fff", FUNCTIONS["fma"].body),
}


#: In f32 these take a few dozen instructions, beside which a call would be dear.
_SHORT = ("log", "log2", "log10", "log1p", "expm1", "exp10", "sin", "cos", "atan")


def _is_inline(cx: Context, function: Function, type_: str) -> bool:
    return function.inline or (cx.target.inlines_math and type_ == "f32" and function.name in _SHORT)


def evaluate(cx: Context, function: Function, args: Sequence[Reg]) -> Reg:
    if function.takes == "fi" and WIDTHS[args[1].type] < 32:
        args = [args[0], cx.b.resize(args[1], "i32", is_signed=True)]
    if _is_inline(cx, function, args[0].type):
        return function.body(*(Number(cx.b, arg) for arg in args)).reg
    return call(cx.b, function.name, args, args[0].type, function.body)


def _check_operands(op: Op, takes: str) -> None:
    elements = [element_of(value.type) for value in op.operands]
    kinds = "".join("f" if is_float(element) else "i" for element in elements)
    if kinds != takes or len(set(elements)) != len(set(kinds)):
        wanted = ", ".join({"f": "float", "i": "integer"}[kind] for kind in takes)
        given = ", ".join(map(str, elements))
        raise op.error(f"calls {op.attr('symbol')} with ({given}), but it takes ({wanted})")


def _apply(cx: Lowering, op: Op, function: Function, native: str | None) -> None:
    """`native` names the instruction that the target may use instead."""
    _check_operands(op, function.takes)
    result, type_ = element_of(op.result.type), register_type(op.result.type)

    def compute(*args: Reg) -> Reg:
        if native and (own := cx.target.native_float(cx.b, native, args)):
            cx.explain("native-math", f"{cx.target.name} has approximate instructions for {function.name}.")
            return own
        how = "written out" if _is_inline(cx, function, args[0].type) else "a call of our own function"
        error = f"within {function.ulps:g} ulp" if function.ulps else "correctly rounded"
        cx.explain("math-library", f"For each register, {function.name} is {how}, and {error}.")
        value = evaluate(cx, function, args)
        if (value.type[0] == "f") != is_float(result):
            raise op.error(f"calls {op.attr('symbol')}, which does not give {result}")
        return value if is_float(result) else cx.b.resize(value, type_)

    compute_in(cx, op, working_type(element_of(op.operands[0].type)), compute)


@lowers(*_OPS)
def math_op(cx: Lowering, op: Op) -> None:
    name = _OPS[op.name]
    _apply(cx, op, FUNCTIONS[name], name if op.name.startswith("math.") else None)


def function_named(name: str) -> Function | None:
    """By its name in a vendor's library, which may end in a mark of its type."""
    for stem in (name, name.removesuffix("f"), name.removesuffix("d"), name.removesuffix("ll")):
        stem = _ALIASES.get(stem, stem)
        if stem == "div":
            return _operation(stem)
        if stem in FUNCTIONS:
            return FUNCTIONS[stem]
    return None


def _operation(name: str) -> Function:
    takes, body = _OPERATIONS[name]
    return Function(name, body, takes, True, 0)


@lowers("tt.extern_elementwise")
def library_call(cx: Lowering, op: Op) -> None:
    """Our own library stands in for the vendor's, and rounds as the function's name says."""
    symbol = _SYMBOL.fullmatch(op.attr("symbol"))
    fast, name = symbol.groups() if symbol else (None, "")
    if function := function_named(name):
        native = f"fast_{function.name}" if fast else _APPROXIMATE_CALLS.get(op.attr("symbol"))
        _apply(cx, op, function, native)
    elif match := re.fullmatch(r"ll(rint|round)f?", name):
        _to_integer(cx, op, FUNCTIONS[match[1]], is_signed=True)
    elif match := _ROUNDED_OPERATION.fullmatch(name):
        _rounded_operation(cx, op, match[1], _ROUNDINGS[match[2]])
    elif match := _ROUNDED_CONVERSION.fullmatch(name):
        if is_float(element_of(op.result.type)):
            _to_float(cx, op, name, _ROUNDINGS[match[3]], is_signed=not match[1])
        else:
            _to_integer(cx, op, FUNCTIONS[_WHOLE[match[3]]], is_signed=not match[2])
    else:
        raise _unknown(op)


def _unknown(op: Op) -> Exception:
    return op.error(f"calls {op.attr('symbol')}, which is not in the math library")


def _to_integer(cx: Lowering, op: Op, whole: Function, *, is_signed: bool) -> None:
    _check_operands(op, "f")
    type_ = register_type(op.result.type)
    if type_ not in ("i32", "i64"):
        raise op.error(f"calls {op.attr('symbol')}, which does not give {element_of(op.result.type)}")
    wide = working_type(element_of(op.operands[0].type))
    compute_in(cx, op, wide, lambda x: truncate(cx, evaluate(cx, whole, [x]), type_, is_signed=is_signed))


def _to_float(cx: Lowering, op: Op, name: str, rounding: str, *, is_signed: bool) -> None:
    from_float = name.startswith(("double", "float"))
    _check_operands(op, "f" if from_float else "i")
    values, result = cx[op.operands[0]], element_of(op.result.type)
    if from_float:
        cx[op.result] = convert(cx, values, element_of(op.operands[0].type), result, rounding)
    elif result is not F64:
        wide = [exact_double(Number(cx.b, value), is_signed).reg for value in values]
        cx[op.result] = convert(cx, wide, F64, result, rounding)
    elif rounding == "rtne":
        cx[op.result] = [Number(cx.b, value).to("f64", is_signed=is_signed).reg for value in values]
    else:
        raise _unknown(op)


def _rounded_operation(cx: Lowering, op: Op, name: str, rounding: str) -> None:
    """What is not one instruction is computed in f64, closely enough to round as the exact result would."""
    operation, result = _operation(name), element_of(op.result.type)
    if rounding == "rtne" and name != "rsqrt":
        _apply(cx, op, operation, None)
        return
    _check_operands(op, operation.takes)
    if result is not F32 or element_of(op.operands[0].type) is not F32:
        raise _unknown(op)

    def widely(*args: Number) -> Number:
        if name not in ("add", "sub", "fma"):
            return operation.body(*args)
        x, *factor, z = args
        y, z = (factor[0] if factor else x.like(1)), (-z if name == "sub" else z)
        total = fma_to_odd(x, y, z)
        # Rounding down, terms that cancel give minus zero.
        return where(total.equals(0), -(-x).fma(y, -z), total) if rounding == "down" else total

    columns = [convert(cx, cx[value], F32, F64) for value in op.operands]
    wide = [call(cx.b, f"{name}_{rounding}", row, "f64", widely) for row in zip(*columns, strict=True)]
    cx[op.result] = convert(cx, wide, F64, F32, rounding)
