"""Comparisons, and choices by them."""

from __future__ import annotations

import math

from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import means, width_of
from workbench.emulator.ptx.instructions.integers import LOGIC
from workbench.emulator.ptx.numbers import read_floats, smallest_normal
from workbench.emulator.ptx.syntax import Operand, Vector
from workbench.passes.lowering.arithmetic.number import Number, where

_ORDERS = ("eq", "ne", "lt", "le", "gt", "ge")
_OF_FLOATS = {name: f"o{name}" for name in _ORDERS} | {f"{name}u": f"u{name}" for name in _ORDERS}
_OF_FLOATS |= {"num": "ord", "nan": "uno"}
_UNSIGNED = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_TYPES = "[bsu](16|32|64)|f32|f64|b?f16(x2)?"
_MODIFIERS = " ".join([*_OF_FLOATS, *_UNSIGNED, *LOGIC, "ftz"])
_ONES = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}


def _outcomes(x: Execution, a: Operand, b: Operand) -> list[Number]:
    """One for each element."""
    op = x.op
    if "f" in op.type:
        pairs = zip(*(read_floats(x, each, op.type, op.has("ftz")) for each in (a, b)), strict=True)
        return [first.compare(_OF_FLOATS[op.which("|".join(_OF_FLOATS))], second) for first, second in pairs]
    name = op.which("|".join([*_ORDERS, *_UNSIGNED]))
    predicate = name if name in ("eq", "ne") else _UNSIGNED.get(name) or ("s" if op.is_signed else "u") + name
    return [x.integer(a).compare(predicate, x.integer(b))]


def _combined(x: Execution, outcomes: list[Number], c: Operand) -> list[Number]:
    name = x.op.which("and|or|xor", "")
    return [LOGIC[name](each, x.integer(c, 1)) for each in outcomes] if name else outcomes


@means("setp", _TYPES, _MODIFIERS)
def set_predicate(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand = None) -> None:
    """A second predicate gets the opposite, or for a pair the outcome of the upper halves."""
    outcomes = _outcomes(x, a, b)
    if isinstance(d, Vector) and not outcomes[1:]:
        outcomes.append(~outcomes[0])
    for predicate, outcome in zip(x.members(d, len(outcomes)), _combined(x, outcomes, c), strict=True):
        x.write(predicate, outcome)


@means("set", f"([su](16|32)|f32|b?f16(x2)?) ({_TYPES})", _MODIFIERS)
def set_number(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand = None) -> None:
    outcomes, to = _combined(x, _outcomes(x, a, b), c), x.op.types[0]
    true = x.integer(_ONES.get(to.removesuffix("x2"), -1), width_of(to) // len(outcomes))
    x.write(d, x.b.words([where(each, true, 0).reg for each in outcomes], f"i{width_of(to)}")[0])


@means("selp", "[bsu](16|32|64)|f32|f64")
def select(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    condition, both = x.read(c, 1), [x.read(each, x.op.width) for each in (a, b)]
    x.write(d, chosen := x.b.select(condition, *both))
    if not x.as_computed.keys().isdisjoint(both):
        x.as_computed[chosen] = x.b.select(condition, *(x.as_computed.get(each, each) for each in both))


@means("slct", "([bsu](16|32|64)|f32|f64) (s32|f32)", "ftz")
def select_by_sign(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    (sign,) = read_floats(x, c, "f32", x.op.has("ftz")) if x.op.type == "f32" else [x.integer(c)]
    x.write(d, where(sign >= 0, *(x.integer(each, width_of(x.op.types[0])) for each in (a, b))))


@means("testp", "f32|f64", "finite infinite number notanumber normal subnormal")
def test_class(x: Execution, d: Operand, a: Operand) -> None:
    """Zero counts as normal."""
    size = abs(*read_floats(x, a, x.op.type))
    is_subnormal, is_finite = (size > 0) & (size < smallest_normal(x.op.type)), size < math.inf
    classes = {"finite": is_finite, "infinite": size.equals(math.inf), "normal": is_finite & ~is_subnormal}
    classes |= {"number": ~size.is_nan(), "notanumber": size.is_nan(), "subnormal": is_subnormal}
    x.write(d, classes[x.op.which(".+")])
