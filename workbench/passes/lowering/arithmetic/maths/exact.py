"""Functions of floats that have an exact answer: rounding, remainders, exponents and classes."""

from __future__ import annotations

import math

from workbench.passes.lowering.arithmetic.maths.tools import (
    as_real,
    decomposed,
    digits,
    exponent_reach,
    function,
    is_ordinary,
    scaled,
)
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import Reg


@function(inline=True)
def floor(x: Number) -> Number:
    return x.intrinsic("floor")


@function(inline=True)
def ceil(x: Number) -> Number:
    return x.intrinsic("ceil")


@function(inline=True)
def trunc(x: Number) -> Number:
    return x.intrinsic("trunc")


@function(inline=True)
def rint(x: Number) -> Number:
    return x.intrinsic("roundeven")


@function(inline=True)
def round_(x: Number) -> Number:
    """Ties go away from zero. Adding a whole half would round the float just below a half up to 1."""
    return trunc(x + x.like(0.5 - 2.0 ** -(digits(x) + 1)).with_sign_of(x))


@function(inline=True)
def fabs(x: Number) -> Number:
    return abs(x)


@function("ff", inline=True)
def copysign(x: Number, y: Number) -> Number:
    return x.with_sign_of(y)


@function("ff", inline=True)
def fmin(x: Number, y: Number) -> Number:
    return x.min(y)


@function("ff", inline=True)
def fmax(x: Number, y: Number) -> Number:
    return x.max(y)


@function("ff", inline=True)
def fdim(x: Number, y: Number) -> Number:
    return where(x <= y, 0, x - y)


@function("fff", inline=True)
def fma(x: Number, y: Number, z: Number) -> Number:
    return x.fma(y, z)


@function(inline=True)
def saturate(x: Number) -> Number:
    return where(x > 0, x.min(1), 0)


@function(inline=True)
def isnan(x: Number) -> Number:
    return x.is_nan()


@function(inline=True)
def isinf(x: Number) -> Number:
    return abs(x).equals(math.inf)


@function(inline=True)
def isfinite(x: Number) -> Number:
    return abs(x) < math.inf


@function(inline=True)
def signbit(x: Number) -> Number:
    return x.bits() < 0


@function("ff")
def nextafter(x: Number, y: Number) -> Number:
    outwards = (x < y).equals(x > 0)
    stepped = (x.bits() + where(outwards, x.bits().like(1), -1)).as_float()
    stepped = where(x.equals(0), x.bits().like(1).as_float().with_sign_of(y), stepped)
    return where(x.compare("uno", y), x + y, where(x.equals(y), y, stepped))


@function("fi")
def ldexp(x: Number, n: Number) -> Number:
    (m, exponent), reach = decomposed(abs(x)), exponent_reach(x)
    exponent += n.max(-2 * reach).min(2 * reach).to(exponent.type)
    return where(is_ordinary(x), scaled(m, exponent.max(-reach).min(reach)).with_sign_of(x), x)


@function()
def logb(x: Number) -> Number:
    return where(is_ordinary(x), as_real(decomposed(abs(x))[1]), where(x.equals(0), -math.inf, abs(x)))


@function(inline=True)
def ilogb(x: Number) -> Number:
    exponent = decomposed(abs(x))[1].to("i32")
    return where(is_ordinary(x), exponent, where(isinf(x), exponent.like(2**31 - 1), -(2**31)))


@function("ff")
def fmod(x: Number, y: Number) -> Number:
    """Long division, by nearly as many bits at a time as a float has. Each step is exact."""
    b, size, divisor = x.b, abs(x), abs(y)
    m, lowest = decomposed(divisor)

    def step(carried: list[Reg]) -> tuple[Reg, list[Reg]]:
        rest = Number(b, carried[0])
        multiple = scaled(m, (decomposed(rest)[1] - (digits(x) - 2)).max(lowest))
        rest = (-trunc(rest / multiple)).fma(multiple, rest)
        rest = where(rest < 0, rest + multiple, rest)
        return (rest >= divisor).reg, [rest.reg]

    defined = (size < math.inf) & (divisor > 0)
    (rest,) = b.repeat([size.reg], step, (defined & (size >= divisor)).reg)
    return where(defined, Number(b, rest).with_sign_of(x), math.nan)


@function("ff")
def remainder(x: Number, y: Number) -> Number:
    """What is left after the nearest multiple of y; of two, the even one."""
    divisor = abs(y)
    rest = fmod(abs(x), divisor * 2)
    once = rest - divisor
    rest = where(rest * 2 > divisor, where(once * 2 >= divisor, once - divisor, once), rest)
    return where(signbit(x), -rest, rest)
