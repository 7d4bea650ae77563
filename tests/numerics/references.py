"""For each approximate function of the library: its true value, and arguments worth trying."""

import math
from typing import NamedTuple

import numpy as np
from mpmath import mp

from tests.numerics.elementwise import FLOATS, any_bits


def inverse_erfc(y):
    if y > 1:
        return -inverse_erfc(2 - y)
    if y > 0.01:
        return mp.erfinv(1 - y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), mp.sqrt(-mp.log(y)))


def scaled_erfc(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e9 else (1 - 1 / (2 * x * x)) / (x * mp.sqrt(mp.pi))


def length(*sides):
    return mp.sqrt(mp.fsum(side * side for side in sides))


class Reference(NamedTuple):
    """It holds on `domain`, and changes its method somewhere in `busy`."""

    function: object
    domain: tuple = (-math.inf, math.inf)
    busy: tuple = (-4, 4)


POSITIVE, WITHIN_ONE, NOT_HUGE = (0, math.inf), (-1, 1), (-1200, 1200)
REFERENCES = {
    "exp": Reference(mp.exp, NOT_HUGE, (-110, 90)),
    "exp2": Reference(lambda x: 2**x, NOT_HUGE, (-155, 130)),
    "exp10": Reference(lambda x: 10**x, NOT_HUGE, (-47, 40)),
    "expm1": Reference(mp.expm1, NOT_HUGE),
    "sinh": Reference(mp.sinh, NOT_HUGE),
    "cosh": Reference(mp.cosh, NOT_HUGE),
    "tanh": Reference(mp.tanh),
    "log": Reference(mp.log, POSITIVE),
    "log2": Reference(lambda x: mp.log(x, 2), POSITIVE),
    "log10": Reference(mp.log10, POSITIVE),
    "log1p": Reference(mp.log1p, (-1, math.inf)),
    "asinh": Reference(mp.asinh),
    "acosh": Reference(mp.acosh, (1, math.inf)),
    "atanh": Reference(mp.atanh, WITHIN_ONE),
    "rsqrt": Reference(lambda x: 1 / mp.sqrt(x), POSITIVE),
    "cbrt": Reference(lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "rcbrt": Reference(lambda x: mp.sign(x) / mp.cbrt(abs(x))),
    "sin": Reference(mp.sin, busy=(-5e4, 5e4)),
    "cos": Reference(mp.cos, busy=(-5e4, 5e4)),
    "tan": Reference(mp.tan, busy=(-5e4, 5e4)),
    "sinpi": Reference(mp.sinpi),
    "cospi": Reference(mp.cospi),
    "atan": Reference(mp.atan),
    "asin": Reference(mp.asin, WITHIN_ONE),
    "acos": Reference(mp.acos, WITHIN_ONE),
    "erf": Reference(mp.erf, NOT_HUGE, (-6.5, 6.5)),
    "erfc": Reference(mp.erfc, NOT_HUGE, (-2, 12)),
    "erfcx": Reference(scaled_erfc, (-30, math.inf), (-10, 10)),
    "normcdf": Reference(mp.ncdf, NOT_HUGE, (-15, 5)),
    "erfinv": Reference(mp.erfinv, WITHIN_ONE),
    "erfcinv": Reference(inverse_erfc, (0, 2)),
    "normcdfinv": Reference(lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), (0, 1)),
    "lgamma": Reference(mp.loggamma, POSITIVE, (0, 10)),
    "tgamma": Reference(mp.gamma, (-200, 200), (-40, 40)),
    "atan2": Reference(mp.atan2),
    "hypot": Reference(length),
    "rhypot": Reference(lambda *sides: 1 / length(*sides)),
    "norm3d": Reference(length),
    "norm4d": Reference(length),
    "rnorm3d": Reference(lambda *sides: 1 / length(*sides)),
    "rnorm4d": Reference(lambda *sides: 1 / length(*sides)),
    "pow": Reference(mp.power, POSITIVE),
    "pown": Reference(mp.power),
}


def arguments(rng, name, takes, element, count):
    """Numbers of every size, more where the methods change, and some next to the domain's ends."""
    (low, high), busy = REFERENCES[name].domain, REFERENCES[name].busy

    def draw():
        sizes = np.exp2(rng.uniform(-12, 11, count)) * rng.choice([-1, 1], count)
        ends = rng.choice([low, high, 1], count) + np.exp2(rng.uniform(-53, 0, count)) * rng.choice(
            [-1, 1], count
        )
        kinds = [
            any_bits(rng, element, count),
            rng.uniform(*busy, count),
            rng.uniform(-1, 1, count),
            sizes,
            ends,
        ]
        x = np.concatenate(kinds).astype(FLOATS[element])
        return rng.choice(x[(x > low) & (x < high) & (x != 0)], count)

    drawn = [draw() for _ in takes]
    if name in ("pow", "pown"):
        # Powers that are neither zero nor infinite.
        reach = np.finfo(FLOATS[element]).maxexp * 1.1
        y = np.nan_to_num(rng.uniform(-reach, reach, count) / np.log2(np.abs(drawn[0])), posinf=1, neginf=1)
        drawn[1] = (
            y.astype(FLOATS[element]) if name == "pow" else np.clip(y, -(2**31), 2**31 - 1).astype(np.int32)
        )
    if name == "tgamma":
        drawn[0] = np.where(drawn[0] == np.minimum(np.trunc(drawn[0]), 0), 0.5, drawn[0])
    return drawn


def ulps(actual, true):
    """How far a float is from a real number. Beyond the largest float, infinity is exact."""
    info = np.finfo(actual.dtype)
    end = mp.ldexp(1, int(info.maxexp))
    actual, true = (max(-end, min(end, each)) for each in (mp.mpf(float(actual)), true))
    exponent = min(max(mp.frexp(true)[1] - 1 if true else info.minexp, info.minexp), info.maxexp - 1)
    return float(abs(actual - true) / mp.ldexp(1, int(exponent - info.nmant)))


def errors(name, results, *inputs):
    function = REFERENCES[name].function
    with mp.workprec(110):
        return np.array(
            [
                math.inf if np.isnan(result) else ulps(result, function(*(mp.mpf(float(x)) for x in row)))
                for result, *row in zip(results, *inputs, strict=True)
            ]
        )
