"""Trigonometric functions, which write x as q pi/2 + r with |r| <= pi/4, and their inverses."""

from __future__ import annotations

import math
from fractions import Fraction

from workbench.passes.lowering.arithmetic.float_formats import FORMATS
from workbench.passes.lowering.arithmetic.maths.coefficients import CONSTANTS
from workbench.passes.lowering.arithmetic.maths.logarithm import sqrt
from workbench.passes.lowering.arithmetic.maths.tools import (
    digits,
    function,
    highest_exponent,
    nearest_multiple,
    odd_series,
    parts,
    polynomial,
)
from workbench.passes.lowering.arithmetic.number import Number, branch, call, where
from workbench.passes.lowering.builder import vector_of

#: Below this, three floats hold enough of pi/2.
_MODERATE = {"f32": 2.0**15, "f64": 2.0**30}


def _reduced(size: Number) -> list[Number]:
    """r, and an integer whose lowest two bits are q's."""
    b = size.b

    def moderate() -> list[Number]:
        whole, quadrant = nearest_multiple(size, 2 / math.pi)
        r = size
        for part in parts("half_pi", size.type):
            r = whole.fma(-part, r)
        return [r, quadrant]

    def huge() -> list[Number]:
        both = call(b, "reduce_angle", [size.reg], vector_of(2, size.type), _reduce_exactly)
        r, quadrant = (Number(b, reg) for reg in b.unpack(both))
        return [r, quadrant.bits()]

    return branch((size > _MODERATE[size.type]) & (size < math.inf), huge, moderate)


def _window(size: Number, words: int) -> list[Number]:
    """The bits of 2/pi that matter at this exponent, the highest first. Earlier ones add whole turns."""
    format_ = FORMATS[size.type]
    # One word of zeros leads the table, for sizes whose last digit is below 4.
    start = (size.bits().to("i64") >> format_.mantissa) + (62 - format_.bias - format_.mantissa)
    starts = (62 + highest_exponent(size) - format_.mantissa) // 64 + 1
    table = [int(Fraction(CONSTANTS["two_over_pi"]) * 2 ** (64 * at)) for at in range(starts + words)]
    aligned = [start.like(word) for word in table[: words + 1]]
    for at in range(1, starts):
        aligned = [where((start >> 6).equals(at), table[at + k], word) for k, word in enumerate(aligned)]
    return [aligned[k].intrinsic("fshl", aligned[k + 1], start) for k in range(words)]


def _reduce_exactly(size: Number) -> Number:
    """Payne and Hanek's method: multiply the digits by a window of 2/pi, as integers."""
    leading = 1 << digits(size) - 1
    whole = (size.bits().to("i64") & leading - 1 | leading).to("i128", is_signed=False)
    carry, product = whole.like(0), []
    for word in reversed(_window(size, 2 if size.type == "f32" else 3)):
        carry = whole * word.to("i128", is_signed=False) + carry.shift_down(64)
        product.append(carry.to("i64"))
    # The top word holds two bits of quadrant and 62 of fraction.
    *_, lower, top = product
    quadrant = (top + (1 << 61)).shift_down(62)
    fraction = top - (quadrant << 62)
    head = fraction.to(size.type)
    tail = lower.to(size.type, is_signed=False).fma(2.0**-64, (fraction - head.to("i64")).to(size.type))
    high, low, _ = parts("half_pi", size.type)
    r = head.fma(high, tail.fma(high, head * low)) * 2.0**-62
    return Number(size.b, size.b.pack([r.reg, quadrant.to(size.bits().type).as_float().reg]))


def _sine(r: Number, quadrant: Number) -> Number:
    square = r * r
    value = where((quadrant & 1).equals(0), odd_series("sin", r), polynomial("cos", square).fma(square, 1))
    return where((quadrant & 2).equals(0), value, -value)


def _odd(x: Number, of_size: Number) -> Number:
    """An odd function's value at x, from that at |x|."""
    return where(x.bits() < 0, -of_size, of_size)


@function(ulps=2)
def sin(x: Number) -> Number:
    return _odd(x, _sine(*_reduced(abs(x))))


@function(ulps=2)
def cos(x: Number) -> Number:
    r, quadrant = _reduced(abs(x))
    return _sine(r, quadrant + 1)


@function(ulps=4)
def tan(x: Number) -> Number:
    r, quadrant = _reduced(abs(x))
    value = odd_series("tan", r)
    return _odd(x, where((quadrant & 1).equals(0), value, -1 / value))


def _sine_of_half_turns(size: Number, more_quadrants: int) -> Number:
    size = (size * 0.5).intrinsic("trunc").fma(-2, size)
    whole, quadrant = nearest_multiple(size, 2)
    rest, (high, low, _) = whole.fma(-0.5, size), parts("pi", size.type)
    # Adding zero turns -0 into 0.
    return _sine(rest.fma(high, rest * low), quadrant + more_quadrants) + 0


@function(ulps=2)
def sinpi(x: Number) -> Number:
    return _odd(x, _sine_of_half_turns(abs(x), 0))


@function(ulps=2)
def cospi(x: Number) -> Number:
    return _sine_of_half_turns(abs(x), 1)


def _from(constant: str, angle: Number) -> Number:
    """pi or half of it, less an angle."""
    high, low, _ = parts(constant, angle.type)
    return high - (angle - low)


def _angle(rise: Number, run: Number) -> Number:
    """In the first quadrant."""
    steep = rise > run
    angle = odd_series("atan", where(steep, run, rise) / where(steep, rise, run))
    return where(steep, _from("half_pi", angle), angle)


@function(ulps=2)
def atan(x: Number) -> Number:
    return _angle(abs(x), x.like(1)).with_sign_of(x)


@function("ff", ulps=2.5)
def atan2(y: Number, x: Number) -> Number:
    rise, run = abs(y), abs(x)
    # Zero over zero and infinity over infinity have angles too.
    angle = where(rise.equals(run), where(rise.equals(0), rise, math.pi / 4), _angle(rise, run))
    return where(x.bits() < 0, _from("pi", angle), angle).with_sign_of(y)


def _small_arcsine(size: Number) -> Number:
    """asin(size) up to one half. Beyond, where that is too steep for a polynomial, half of acos(size)."""
    return odd_series("asin", where(size > 0.5, sqrt(size.fma(-0.5, 0.5)), size))


@function(ulps=3)
def asin(x: Number) -> Number:
    size = abs(x)
    angle = _small_arcsine(size)
    return where(size > 0.5, _from("half_pi", angle * 2), angle).with_sign_of(x)


@function(ulps=2)
def acos(x: Number) -> Number:
    size = abs(x)
    angle = _small_arcsine(size)
    steep = where(x < 0, _from("pi", angle * 2), angle * 2)
    return where(size > 0.5, steep, _from("half_pi", angle.with_sign_of(x)))
