"""The error function and its relatives, and the gamma function."""

from __future__ import annotations

import math
from collections.abc import Callable

from workbench.passes.lowering.arithmetic.maths.exponential import exp2, exp_of_pair
from workbench.passes.lowering.arithmetic.maths.logarithm import log, log_as_pair, sqrt
from workbench.passes.lowering.arithmetic.maths.tools import Pair, clamped, digits, function, polynomial
from workbench.passes.lowering.arithmetic.maths.trigonometric import sinpi
from workbench.passes.lowering.arithmetic.number import Number, where

#: From here on erf rounds to 1.
_ERF_IS_ONE = {"f32": 4.0, "f64": 6.0}
#: From here on Stirling's series serves.
_STIRLING = 8


@function(ulps=1.5)
def erf(x: Number, exp2: Callable[[Number], Number] = exp2) -> Number:
    size = abs(x)
    large = 1 - exp2(polynomial("log2_erfc", size.min(_ERF_IS_ONE[x.type])))
    return where(size >= 1, large, polynomial("erf", x * x).fma(size, size)).with_sign_of(x)


def _scaled_erfc(size: Number) -> Number:
    """e^(x^2) erfc(x). Times x + 1/2 it is nearly constant, and smooth in a variable that ends at 1."""
    finite = size.min(2.0**60)
    return polynomial("erfcx", (finite - 2) / (finite + 2)) / (size + 0.5)


@function(ulps=5)
def erfcx(x: Number) -> Number:
    value = _scaled_erfc(abs(x))
    return where(x < 0, exp_of_pair(Pair.product(x, x)).fma(2, -value), value)


def _erfc(x: Number, minus_square: Pair) -> Number:
    value = _scaled_erfc(abs(x)) * exp_of_pair(minus_square)
    return where(x.equals(0), 1, where(x < 0, 2 - value, value))


@function(ulps=5)
def erfc(x: Number) -> Number:
    return _erfc(x, Pair.product(x, -x))


@function(ulps=6)
def normcdf(x: Number) -> Number:
    return _erfc(x * -math.sqrt(0.5), Pair.product(x, x * -0.5)) * 0.5


def _inverse_erf(x: Number, one_less_square: Number) -> Number:
    w = -log(one_less_square)
    tail = sqrt(w) * polynomial("erfinv_tail", 1 / sqrt(sqrt(w)))
    tail = where(w.equals(math.inf), w, tail)
    return where(w < 6.25, x * polynomial("erfinv", w), tail.with_sign_of(x))


@function(ulps=4)
def erfinv(x: Number) -> Number:
    return _inverse_erf(x, x.fma(-x, 1))


@function(ulps=5)
def erfcinv(x: Number) -> Number:
    return _inverse_erf(1 - x, x * (2 - x))


@function(ulps=6)
def normcdfinv(x: Number) -> Number:
    return 0 - erfcinv(x * 2) * math.sqrt(2)


def _log_gamma(x: Number) -> Pair:
    """ln |gamma(x)|, for an x that is neither tiny, huge nor a pole."""
    zero, size = x.like(0), abs(x)
    y, product = Pair(size, zero), Pair(x.like(1), zero)
    for step in range(_STIRLING):
        small = size < _STIRLING - step
        product = (product * y).where(small, product)
        y = Pair.sum(size, step + 1).where(small, y)
    reciprocal = 1 / y.high
    series = polynomial("stirling", reciprocal * reciprocal) * reciprocal
    total = (y + -0.5) * _log_of_pair(y) + -y + Pair.constant("ln_sqrt_two_pi", x) + series
    total += -_log_of_pair(product)
    # gamma(x) gamma(-x) = -pi / (x sin(pi x))
    reflected = Pair.constant("ln_pi", x) + -(_log_of_pair(Pair.product(size, abs(sinpi(x)))) + total)
    return reflected.where(x < 0, total)


def _log_of_pair(x: Pair) -> Pair:
    return log_as_pair(x.high) + x.low / x.high


def _is_pole(x: Number) -> Number:
    return (x < 0) & x.intrinsic("trunc").equals(x)


@function(ulps=4)
def lgamma(x: Number) -> Number:
    size, huge = abs(x), 2.0 ** (digits(x) + 3)
    logarithm = log(size)
    value = where((x > 0.75) & (x < 2.5), (x - 1) * (x - 2) * polynomial("lgamma", x) + 0, _log_gamma(x).high)
    value = where(size < 1 / huge, -logarithm, where(size > huge, x * (logarithm - 1), value))
    return where(_is_pole(x), math.inf, value)


@function(ulps=4)
def tgamma(x: Number) -> Number:
    size = exp_of_pair(_log_gamma(clamped(x, -200.5, 200.5)))
    value = where(x < 0, size.with_sign_of(sinpi(x)), size)
    return where(_is_pole(x), math.nan, where(abs(x) < 2.0 ** -(digits(x) + 3), 1 / x, value))
