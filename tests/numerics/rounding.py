"""Rounding by its definition: find the two neighbours, and choose one."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from tests.numerics.elementwise import FLOATS, every


def sizes_of(element):
    """Every finite number of a narrow type that is not negative, in order."""
    values = every(element).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


def rounded(x, element, mode="rtne"):
    """From float64. The 8-bit types saturate, but rounding towards zero keeps E5M2's infinity."""
    size, largest = np.abs(x), float(ml_dtypes.finfo(FLOATS[element]).max)
    info = ml_dtypes.finfo(FLOATS[element])
    unit = np.ldexp(1.0, np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant)
    outwards = {"up": x > 0, "down": x < 0}.get(mode, mode != "rtz")
    units = size / unit
    below = np.floor(units)
    if mode == "rtne":
        units = np.rint(units)
    else:
        units = below + (units - below >= 0.5 if mode == "away" else outwards & (below * unit < size))
    result = units * unit
    if info.bits > 8:
        beyond = np.where(outwards | np.isinf(x), np.inf, largest)
    else:
        beyond = np.where(np.isinf(x) & (mode == "rtz" and element == "f8E5M2"), np.inf, largest)
    return np.copysign(np.where(result > largest, beyond, result), x).astype(FLOATS[element])


def to_odd(exact):
    """A float64 that rounds to any narrower type as this Fraction or integer does."""
    nearest = float(exact)
    if Fraction(nearest) == exact or np.float64(nearest).view(np.int64) & 1:
        return nearest
    return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
