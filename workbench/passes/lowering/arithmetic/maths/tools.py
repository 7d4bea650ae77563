"""What the library's functions share: their table, polynomials, exponents, and numbers of double length."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from workbench.passes.lowering.arithmetic.float_formats import FORMATS
from workbench.passes.lowering.arithmetic.maths.coefficients import CONSTANTS, POLYNOMIALS
from workbench.passes.lowering.arithmetic.number import Number, Operand, where

Body = TypeVar("Body", bound=Callable[..., Number])


class Function(NamedTuple):
    """`takes` has an f for each float argument and an i for each integer. An `inline` one is not called."""

    name: str
    body: Callable[..., Number]
    takes: str
    inline: bool
    #: The most that a result is off, in units of its last place. 0 means exact or correctly rounded.
    ulps: float


FUNCTIONS: dict[str, Function] = {}


def function(takes: str = "f", *, ulps: float = 0, inline: bool = False) -> Callable[[Body], Body]:
    """Add a function to the library. One that is not inline gives the type of its first argument."""

    def register(body: Body) -> Body:
        name = body.__name__.rstrip("_")
        FUNCTIONS[name] = Function(name, body, takes, inline, ulps)
        return body

    return register


@cache
def parts(name: str, type_: str) -> tuple[float, float, float]:
    """A constant as a sum of three floats, the largest first."""
    rest, terms = Fraction(CONSTANTS[name]), []
    for _ in range(3):
        terms.append(float(np.float32(rest) if type_ == "f32" else rest))
        rest -= Fraction(terms[-1])
    return terms[0], terms[1], terms[2]


def polynomial(name: str, x: Number) -> Number:
    """One of the fitted polynomials, by Horner's rule."""
    centre, (*lower, highest) = POLYNOMIALS[name][x.type]
    x = x - centre if centre else x
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = total.fma(x, coefficient)
    return total


def odd_series(name: str, x: Number) -> Number:
    """x + x^3 P(x^2)."""
    square = x * x
    return (polynomial(name, square) * square).fma(x, x)


def digits(x: Number) -> int:
    return FORMATS[x.type].mantissa + 1


def highest_exponent(x: Number) -> int:
    return FORMATS[x.type].bias


def exponent_reach(x: Number) -> int:
    """2 to this power overflows, and its reciprocal rounds to zero."""
    return highest_exponent(x) + digits(x) + 2


def is_ordinary(x: Number) -> Number:
    """Finite and not zero."""
    return (abs(x) < math.inf) & x.differs(0)


def clamped(x: Number, low: float, high: float) -> Number:
    """NaN stays."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def nearest_multiple(x: Number, factor: float) -> tuple[Number, Number]:
    """x times factor, rounded to a whole number, as a float and as an integer. It must be below 2^22."""
    # Adding this leaves no digits for a fraction, and the whole number in the low bits.
    shifter = x.like(1.5 * 2.0 ** (digits(x) - 1))
    shifted = x.fma(factor, shifter)
    return shifted - shifter, shifted.bits() - shifter.bits()


def power_of_two(n: Number) -> Number:
    """2^n as a normal float of the integer's width."""
    format_ = FORMATS[f"f{n.type[1:]}"]
    return (n + format_.bias << format_.mantissa).as_float()


def scaled(x: Number, n: Number) -> Number:
    """x 2^n for an x near 1, in two steps, so that the result may be subnormal or infinite."""
    half = n >> 1
    return x * power_of_two(half) * power_of_two(n - half)


def decomposed(x: Number, lowest: float = 1.0) -> tuple[Number, Number]:
    """m and the integer n with x = m 2^n and lowest <= m < 2 lowest, for a positive finite x."""
    format_ = FORMATS[x.type]
    subnormal = x < 2.0 ** (1 - format_.bias)
    bits = where(subnormal, x * 2.0**format_.mantissa, x).bits()
    n = bits - x.like(lowest).bits() >> format_.mantissa
    return (bits - (n << format_.mantissa)).as_float(), where(subnormal, n - format_.mantissa, n)


def as_real(n: Number) -> Number:
    """A small integer as a float of its width."""
    return n.to("i32").to(f"f{n.type[1:]}")


@dataclass(frozen=True)
class Pair:
    """The sum of a float and a far smaller one, which has about twice the digits."""

    high: Number
    low: Number

    @classmethod
    def sum(cls, x: Number, y: Operand) -> Pair:
        """Exact."""
        total = x + y
        from_y = total - x
        return cls(total, (x - (total - from_y)) + (y - from_y))

    @classmethod
    def product(cls, x: Number, y: Operand) -> Pair:
        """Exact."""
        high = x * y
        return cls(high, x.fma(y, -high))

    @classmethod
    def constant(cls, name: str, like: Number) -> Pair:
        high, low, _ = parts(name, like.type)
        return cls(like.like(high), like.like(low))

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Operand) -> Pair:
        high, low = (other.high, other.low + self.low) if isinstance(other, Pair) else (other, self.low)
        total = Pair.sum(self.high, high)
        low += total.low
        high = total.high + low
        return Pair(high, low - (high - total.high))

    def __mul__(self, other: Pair | Operand) -> Pair:
        high = other.high if isinstance(other, Pair) else other
        product = Pair.product(self.high, high)
        low = self.low.fma(high, product.low)
        return Pair(product.high, self.high.fma(other.low, low) if isinstance(other, Pair) else low)

    def where(self, condition: Number, otherwise: Pair) -> Pair:
        return Pair(where(condition, self.high, otherwise.high), where(condition, self.low, otherwise.low))
