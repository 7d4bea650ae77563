"""Float arithmetic. Where the GPU approximates, the result here is as close as its own or closer."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import means
from workbench.emulator.ptx.numbers import (
    ROUNDINGS,
    flushed,
    last_nan,
    quieted,
    read_floats,
    rounded,
    write_floats,
)
from workbench.emulator.ptx.syntax import Operand
from workbench.passes.lowering.arithmetic.float_arithmetic import fma_to_odd
from workbench.passes.lowering.arithmetic.maths.exact import saturate
from workbench.passes.lowering.arithmetic.maths.rules import evaluate
from workbench.passes.lowering.arithmetic.maths.tools import FUNCTIONS
from workbench.passes.lowering.arithmetic.number import Number, where

FLOAT, HALF = "f64|f32(x2)?|b?f16(x2)?", "b?f16(x2)?"
_ROUNDING = " ".join(ROUNDINGS)
_EXACT: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "fma": Number.fma,
    "mad": Number.fma,
    "rcp": lambda number: 1 / number,
    "sqrt": FUNCTIONS["sqrt"].body,
}
_APPROXIMATE = {"ex2": "exp2", "lg2": "log2"} | {name: name for name in ("rsqrt", "sin", "cos", "tanh")}
_PASS_LAST_NAN = ("add", "sub", "mul", "fma", "mad", "abs", "neg", "min", "max")


def _apply(x: Execution, d: Operand, operands: Sequence[Operand], compute: Callable[..., Number]) -> None:
    """With two types, all operands but the last have the second."""
    own, flushes = x.op.types[0], x.op.has("ftz")
    types = [*[x.op.type] * (len(operands) - 1), own]
    columns = [read_floats(x, each, type_, flushes) for each, type_ in zip(operands, types, strict=True)]
    results = [compute(*row) for row in zip(*columns, strict=True)]
    if own == "f64" and x.op.name in _PASS_LAST_NAN:
        # Of several NaNs the second operand wins, and then the third.
        passed = last_nan(results[0], [number for (number,) in columns[:1] + columns[:0:-1]])
        results = [where(passed.is_nan(), quieted(passed), passed)]
    if x.op.has("sat", "relu"):
        results = [saturate(each) if x.op.has("sat") else each.intrinsic("maximum", 0) for each in results]
    write_floats(x, d, results, own, flushes=flushes)


def _exactly(x: Execution, d: Operand, *operands: Operand) -> None:
    _apply(x, d, operands, partial(rounded, x.op.name, _EXACT[x.op.name], x.op.which("r[nzmp]", "rn")))


@means("add sub mul", "f64|f32(x2)?|f32 b?f16", f"{_ROUNDING} ftz sat")
@means("add sub mul", HALF, "rn ftz sat")
@means("div", "f32|f64", f"{_ROUNDING} ftz full")
def arithmetic(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    _exactly(x, d, a, b)


@means("div", "f32", "approx ftz")
def divide_roughly(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    """It multiplies by a reciprocal, which is 0 beyond 2^126."""
    _apply(
        x,
        d,
        (a, b),
        lambda top, bottom: where(abs(bottom) > 2.0**126, top * flushed(1 / bottom), top / bottom),
    )


@means("fma mad", "f64|f32(x2)?|f32 b?f16", f"{_ROUNDING} ftz sat")
def fused(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    _exactly(x, d, a, b, c)


@means("fma", HALF, "rn ftz sat relu")
def fused_halves(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    """Rounding to odd keeps the second rounding, to 16 bits, from seeing a false tie."""
    _apply(x, d, (a, b, c), lambda *row: fma_to_odd(*(each.to("f64") for each in row)))


@means("rcp sqrt", "f32|f64", f"{_ROUNDING} approx ftz")
def reciprocal_or_root(x: Execution, d: Operand, a: Operand) -> None:
    _exactly(x, d, a)


@means("ex2 tanh", f"f32|{HALF}", "approx ftz")
@means("lg2 sin cos", "f32", "approx ftz")
@means("rsqrt", "f32|f64", "approx ftz")
def approximate(x: Execution, d: Operand, a: Operand) -> None:
    function = FUNCTIONS[_APPROXIMATE[x.op.name]]
    _apply(x, d, (a,), lambda number: Number(x.b, evaluate(x, function, [number.reg])))


@means("abs neg", FLOAT, "ftz")
def change_sign(x: Execution, d: Operand, a: Operand) -> None:
    _apply(x, d, (a,), getattr(operator, x.op.name))


@means("copysign", "f32|f64")
def copy_sign(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    sign = 1 << x.op.width - 1
    x.write(d, x.integer(a) & sign | x.integer(b) & sign - 1)


def extreme(name: str, keeps_nan: bool, first: Number, second: Number) -> Number:
    return first.intrinsic(f"{name}imum{'' if keeps_nan else 'num'}", second)


@means("min max", FLOAT, "ftz NaN xorsign abs")
def minimum_or_maximum(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand = None) -> None:
    def compute(*row: Number) -> Number:
        found = reduce(
            partial(extreme, x.op.name, x.op.has("NaN")), map(abs, row) if x.op.has("abs") else row
        )
        return (
            found.with_sign_of((row[0].bits() ^ row[1].bits()).as_float()) if x.op.has("xorsign") else found
        )

    if x.op.has("xorsign"):
        # The sign of a NaN counts here, so it must be the GPU's.
        for each in (a, b):
            x.as_computed.pop(x.read(each, x.op.width), None)
    _apply(x, d, (a, b) if c is None else (a, b, c), compute)
