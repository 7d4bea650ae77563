"""Exponentials and hyperbolic functions. All write x as n ln 2 + r, and take e^r from a polynomial."""

from __future__ import annotations

import math

from workbench.passes.lowering.arithmetic.maths.tools import (
    Pair,
    clamped,
    digits,
    exponent_reach,
    function,
    highest_exponent,
    nearest_multiple,
    odd_series,
    parts,
    polynomial,
    power_of_two,
    scaled,
)
from workbench.passes.lowering.arithmetic.number import Number, where

LN2 = math.log(2)


def _reduced(x: Number, correction: Number | None = None) -> tuple[Number, Number]:
    """g and n such that e^(x + correction) = (1 + g) 2^n."""
    high, low, _ = parts("ln2", x.type)
    whole, n = nearest_multiple(x, 1 / LN2)
    exact = whole.fma(-high, x)
    rest = whole * -low if correction is None else whole.fma(-low, correction)
    r = exact + rest
    return exact + (r * r).fma(polynomial("exp", r), rest), n


def _within_reach(x: Number, ln_of_base: float = 1.0) -> Number:
    limit = exponent_reach(x) * LN2 / ln_of_base
    return clamped(x, -limit, limit)


@function(ulps=1)
def exp(x: Number) -> Number:
    growth, n = _reduced(_within_reach(x))
    return scaled(growth + 1, n)


def exp_of_pair(x: Pair) -> Number:
    high = _within_reach(x.high)
    growth, n = _reduced(high, where(high.equals(x.high), x.low, 0))
    return scaled(growth + 1, n)


@function(ulps=1)
def exp2(x: Number) -> Number:
    x = _within_reach(x, LN2)
    whole, n = nearest_multiple(x, 1)
    r = x - whole
    return scaled(polynomial("exp2", r).fma(r, 1), n)


@function(ulps=1)
def exp10(x: Number) -> Number:
    return exp_of_pair(Pair.constant("ln10", x) * x)


@function(ulps=2)
def expm1(x: Number) -> Number:
    growth, n = _reduced(clamped(x, -(digits(x) + 2) * LN2, (highest_exponent(x) + 1.25) * LN2))
    # 2^n itself may overflow where the result does not.
    half = power_of_two(n - 1)
    return where(n.equals(0), growth.with_sign_of(x), half.fma(growth, half - 0.5) * 2)


def _half_exp(x: Number) -> Number:
    growth, n = _reduced(_within_reach(x))
    return scaled(growth + 1, n - 1)


@function(ulps=2)
def sinh(x: Number) -> Number:
    size = abs(x)
    half = _half_exp(size)
    return where(size < 1, odd_series("sinh", size), half - 0.25 / half).with_sign_of(x)


@function(ulps=2)
def cosh(x: Number) -> Number:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@function(ulps=2)
def tanh(x: Number) -> Number:
    growth, n = _reduced(abs(x).min(digits(x)) * 2)
    power = power_of_two(n)
    return tanh_given(x, 1 - 2 / growth.fma(power, power + 1))


def tanh_given(x: Number, from_exp: Number) -> Number:
    """`from_exp` is 1 - 2 / (e^(2 |x|) + 1), which cancels near zero."""
    return where(abs(x) >= 0.625, from_exp, odd_series("tanh", abs(x))).with_sign_of(x)
