"""Logarithms, powers and roots. All write x as m 2^n, with m near 1."""

from __future__ import annotations

import math

from workbench.passes.lowering.arithmetic.maths.exponential import LN2, exp2, exp_of_pair
from workbench.passes.lowering.arithmetic.maths.tools import (
    Pair,
    as_real,
    decomposed,
    digits,
    function,
    highest_exponent,
    is_ordinary,
    nearest_multiple,
    parts,
    polynomial,
    power_of_two,
)
from workbench.passes.lowering.arithmetic.number import Number, where

_LOWEST = math.sqrt(0.5)


def _reduced(x: Number) -> tuple[Number, Number, Number]:
    """n, f and a smaller t such that ln x = n ln 2 + f + t."""
    m, n = decomposed(x, _LOWEST)
    f = m - 1
    return as_real(n), f, polynomial("log", f) * f * f


def _or_special(x: Number, logarithm: Number) -> Number:
    """Read without a sign, the bits of NaNs and of negative numbers are above those of infinity."""
    is_plain = Number(x.b, x.b.compare("ult", x.bits().reg, x.like(math.inf).bits().reg))
    return where(x.equals(0), -math.inf, where(is_plain, logarithm, x.fma(math.inf, math.inf)))


def _natural(n: Number, f: Number, tail: Number) -> Number:
    high, low, _ = parts("ln2", f.type)
    return n.fma(high, f + n.fma(low, tail))


@function(ulps=1.5)
def log(x: Number) -> Number:
    return _or_special(x, _natural(*_reduced(x)))


@function(ulps=1.5)
def log2(x: Number) -> Number:
    (n, f, tail), (high, low, _) = _reduced(x), parts("log2_e", x.type)
    return _or_special(x, n + f.fma(high, tail.fma(high, f * low)))


@function(ulps=1.5)
def log10(x: Number) -> Number:
    (n, f, tail), (high, low, _) = _reduced(x), parts("log10_e", x.type)
    per_doubling, rest, _ = parts("log10_2", x.type)
    return _or_special(x, n.fma(per_doubling, f.fma(high, tail.fma(high, f.fma(low, n * rest)))))


@function(ulps=1.5)
def log1p(x: Number) -> Number:
    whole = x + 1
    n, f, tail = _reduced(whole)
    rounded_away = (x - (whole - 1)) / whole
    return where(x.equals(0), x, _or_special(whole, _natural(n, f, tail + rounded_away)))


def _log1p_or_double(size: Number, argument: Number) -> Number:
    """log1p(argument), which for a large size is ln(2 size); there the argument may have overflowed."""
    large = size > 2.0 ** (digits(size) + 1)
    return log1p(where(large, size, argument)) + where(large, size.like(LN2), 0)


@function(ulps=2.5)
def asinh(x: Number) -> Number:
    size = abs(x)
    return _log1p_or_double(size, size.fma(size / (sqrt(x.fma(x, 1)) + 1), size)).with_sign_of(x)


@function(ulps=3)
def acosh(x: Number) -> Number:
    above = x - 1
    return where(x < 1, math.nan, _log1p_or_double(x, above + sqrt(above.fma(above, above * 2))))


@function(ulps=2.5)
def atanh(x: Number) -> Number:
    size = abs(x)
    return where(size > 1, math.nan, log1p(size * 2 / (1 - size)) * 0.5).with_sign_of(x)


def log_as_pair(x: Number) -> Pair:
    """ln x with a dozen more bits, for a positive finite x: ln m = 2 atanh(s), s = (m - 1) / (m + 1)."""
    m, n = decomposed(x, _LOWEST)
    numerator, denominator = m - 1, Pair.sum(m, 1)
    reciprocal = 1 / denominator.high
    high = numerator * reciprocal
    s = Pair(high, (-high).fma(denominator.low, (-high).fma(denominator.high, numerator)) * reciprocal)
    square = s * s
    series = Pair.constant("two_thirds", x) + square.high * polynomial("atanh", square.high)
    return Pair.constant("ln2", x) * as_real(n) + (Pair(s.high * 2, s.low * 2) + square * s * series)


def _power(x: Number, y: Pair, odd: Number) -> Number:
    """Right for a negative x only if y is whole."""
    size = abs(x)
    logarithm = log_as_pair(size)
    logarithm = Pair(_or_special(size, logarithm.high), logarithm.low)
    result = where(size.equals(1) & ~y.high.is_nan() | x.equals(1), 1, exp_of_pair(logarithm * y))
    return where(y.high.equals(0), 1, where(odd, result.with_sign_of(x), result))


@function("ff", ulps=1.5)
def pow_(x: Number, y: Number) -> Number:
    whole, half = y.intrinsic("trunc").equals(y), y * 0.5
    result = _power(x, Pair(y, y.like(0)), whole & half.intrinsic("trunc").differs(half))
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)


@function("fi", ulps=1.5)
def pown(x: Number, n: Number) -> Number:
    return _power(x, Pair.sum((n & -256).to(x.type), (n & 255).to(x.type)), (n & 1).differs(0))


@function(inline=True)
def sqrt(x: Number) -> Number:
    return x.intrinsic("sqrt")


@function(ulps=1.5, inline=True)
def rsqrt(x: Number) -> Number:
    return 1 / sqrt(x)


@function(ulps=1)
def cbrt(x: Number) -> Number:
    m, n = decomposed(abs(x))
    _, third = nearest_multiple(as_real(n), 1 / 3)
    m *= power_of_two(n - third * 3)
    root = exp2(log2(m) * (1 / 3))
    square = Pair.product(root, root)
    excess = square.low.fma(root, square.high.fma(root, -m))
    root -= excess / (square.high * 3)
    return where(is_ordinary(x), (root * power_of_two(third)).with_sign_of(x), x)


@function(ulps=2)
def rcbrt(x: Number) -> Number:
    return 1 / cbrt(x)


def _length(*sides: Number) -> tuple[Number, Number]:
    """The length times a scale that keeps the squares in range, and that scale."""
    longest, exponent = abs(sides[0]), highest_exponent(sides[0])
    for side in sides[1:]:
        longest = longest.max(abs(side))
    limit, step = 2.0 ** (exponent // 3), 2.0 ** (exponent * 3 // 4)
    scale = where(longest > limit, 1 / step, where(longest < 1 / limit, longest.like(step), 1))
    total = longest.like(0)
    for side in sides:
        total = (side * scale).fma(side * scale, total)
    return where(longest.equals(math.inf), math.inf, sqrt(total)), scale


@function("ff", ulps=1.5)
def hypot(*sides: Number) -> Number:
    length, scale = _length(*sides)
    return length / scale


@function("ff", ulps=2.5)
def rhypot(*sides: Number) -> Number:
    length, scale = _length(*sides)
    return scale / length


@function("fff", ulps=2)
def norm3d(*sides: Number) -> Number:
    return hypot(*sides)


@function("ffff", ulps=2)
def norm4d(*sides: Number) -> Number:
    return hypot(*sides)


@function("fff", ulps=3)
def rnorm3d(*sides: Number) -> Number:
    return rhypot(*sides)


@function("ffff", ulps=3)
def rnorm4d(*sides: Number) -> Number:
    return rhypot(*sides)
