"""Derive the math library's polynomials and constants, and rewrite their file.

Each polynomial is the best of the lowest degree that is good enough, found by Remez's exchange method.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

OUTPUT = Path(__file__).parent.parent / "workbench/passes/lowering/maths/coefficients.py"
DIGITS = {"f32": 24, "f64": 53}
GRID = 400
mp.dps = 60
Real = Any


class Fit(NamedTuple):
    """`weight(x)` turns an error of the polynomial into the relative error of the function that uses it."""

    function: Callable[[Real], Real]
    low: float | dict[str, float]
    high: float | dict[str, float]
    weight: Callable[[Real], Real] | None = None
    centre: float = 0.0
    spare_bits: int = 2


def odd(function: Callable[[Real], Real], high: float) -> Fit:
    """P in x + x^3 P(x^2)."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        0,
        high**2,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def inverse_erf(w: Real) -> Real:
    """Of the x with w = -ln(1 - x^2)."""
    rest = mp.exp(-w) / (1 + mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / rest), mp.sqrt(w))


def scaled_erfc(t: Real) -> Real:
    x = 2 * (1 + t) / (1 - t)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def stirling(z: Real) -> Real:
    y = 1 / mp.sqrt(z)
    return (mp.loggamma(y) - (y - 0.5) * mp.log(y) + y - mp.log(2 * mp.pi) / 2) * y


FITS = {
    "exp": Fit(lambda r: (mp.expm1(r) - r) / r**2, -0.35, 0.35, abs),
    "exp2": Fit(lambda r: (2**r - 1) / r, -0.5, 0.5, lambda r: abs(r) / 2**r),
    "sinh": odd(mp.sinh, 1),
    "tanh": odd(mp.tanh, 0.625),
    "log": Fit(lambda f: (mp.log1p(f) - f) / f**2, -0.293, 0.4143, lambda f: f**2 / abs(mp.log1p(f))),
    "atanh": Fit(
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
        0,
        0.02944,
        lambda z: z**2 / 2,
        spare_bits=12,
    ),
    "sin": odd(mp.sin, 0.79),
    "cos": Fit(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, 0.79**2, lambda z: z / mp.cos(mp.sqrt(z))),
    "tan": odd(mp.tan, 0.79),
    "atan": odd(mp.atan, 1),
    "asin": odd(mp.asin, 0.5),
    "erf": Fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, lambda z: 1),
    "log2_erfc": Fit(lambda x: mp.log(mp.erfc(x), 2), 1, {"f32": 4, "f64": 6}, mp.erfc, centre=1),
    "erfcx": Fit(scaled_erfc, -1, 1),
    "erfinv": Fit(lambda w: inverse_erf(w) / mp.sqrt(-mp.expm1(-w)), 0, 6.25, centre=2.5),
    "erfinv_tail": Fit(
        lambda t: inverse_erf(t**-4) * t * t, {"f32": 0.31, "f64": 0.191}, 0.633, centre=0.40625
    ),
    "lgamma": Fit(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)), 0.75, 2.5, centre=1.625),
    "stirling": Fit(stirling, 0, 1 / 64, mp.sqrt, spare_bits=6),
}
CONSTANTS = {
    "ln2": lambda: mp.log(2),
    "ln10": lambda: mp.log(10),
    "log2_e": lambda: 1 / mp.log(2),
    "log10_e": lambda: 1 / mp.log(10),
    "log10_2": lambda: mp.log10(2),
    "two_thirds": lambda: mp.mpf(2) / 3,
    "pi": lambda: +mp.pi,
    "half_pi": lambda: mp.pi / 2,
    "ln_pi": lambda: mp.log(mp.pi),
    "ln_sqrt_two_pi": lambda: mp.log(2 * mp.pi) / 2,
    "two_over_pi": lambda: 2 / mp.pi,
}


class Sample(NamedTuple):
    x: Real
    value: Real
    weight: Real


def samples_of(fit: Fit, type_: str) -> list[Sample]:
    """At Chebyshev's points, which crowd towards the ends as the error's peaks do."""
    low, high = (end[type_] if isinstance(end, dict) else end for end in (fit.low, fit.high))
    samples = []
    for at in range(GRID):
        x = low + (high - low) * (1 - mp.cospi((at + mp.mpf(0.5)) / GRID)) / 2
        value = fit.function(x)
        samples.append(Sample(x - fit.centre, value, fit.weight(x) if fit.weight else 1 / abs(value)))
    return samples


def remez(samples: list[Sample], terms: int) -> tuple[list[Real], Real]:
    """The coefficients, lowest first, and their largest weighted error."""
    nodes = [samples[(2 * at + 1) * GRID // (2 * terms + 2)] for at in range(terms + 1)]
    for _ in range(8):
        rows = [
            [n.x**k for k in range(terms)] + [(-1) ** at / mp.mpf(n.weight)] for at, n in enumerate(nodes)
        ]
        *coefficients, _ = mp.lu_solve(rows, [node.value for node in nodes])
        errors = [(s.weight * (mp.fdot(coefficients, powers(s.x, terms)) - s.value), s) for s in samples]
        runs = itertools.groupby(errors, lambda error: error[0] > 0)
        peaks = [max(run, key=lambda error: abs(error[0])) for _, run in runs]
        while len(peaks) > terms + 1:
            peaks.pop(0 if abs(peaks[0][0]) < abs(peaks[-1][0]) else -1)
        sizes = [abs(error) for error, _ in peaks]
        if max(sizes) < 1.1 * min(sizes):
            break
        nodes = [sample for _, sample in peaks]
    return coefficients, max(abs(error) for error, _ in errors)


def powers(x: Real, count: int) -> list[Real]:
    return list(itertools.accumulate([x] * (count - 1), lambda power, factor: power * factor, initial=1))


def fitted(fit: Fit, type_: str) -> list[str]:
    samples, goal, terms = samples_of(fit, type_), DIGITS[type_] + fit.spare_bits, 2
    while True:
        coefficients, error = remez(samples, terms)
        missing_bits = goal + mp.log(error, 2)
        if missing_bits <= 0:
            return [str(np.float32(c) if type_ == "f32" else float(c)) for c in coefficients]
        terms += max(1, int(missing_bits / 10))


def wrapped(text: str, indent: int) -> list[str]:
    return [" " * indent + line for line in textwrap.wrap(text, 104 - indent)]


def main() -> None:
    lines = [
        '"""Written by scripts/fit_polynomials.py, which says what each polynomial stands for."""',
        "",
        "# fmt: off",
        "CONSTANTS = {",
    ]
    for name, constant in CONSTANTS.items():
        with mp.workdps(420):
            first, *rest = textwrap.wrap(mp.nstr(constant(), 400 if name == "two_over_pi" else 60), 84)
        lines += [f'    "{name}": "{first}"', *(f'        "{more}"' for more in rest)]
        lines[-1] += ","
    lines += [
        "}",
        "#: For each type, c and the coefficients of the powers of x - c, the lowest first.",
        "POLYNOMIALS: dict[str, dict[str, tuple[float, tuple[float, ...]]]] = {",
    ]
    for name, fit in FITS.items():
        lines.append(f'    "{name}": {{')
        for type_ in DIGITS:
            lines += [
                f'        "{type_}": ({fit.centre}, (',
                *wrapped(", ".join(fitted(fit, type_)) + ",", 12),
            ]
            lines.append("        )),")
        lines.append("    },")
    OUTPUT.write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
