"""The number formats of the tensor cores' factors."""

from __future__ import annotations

from functools import cache

import numpy as np

from workbench.emulator.machine.products import Format
from workbench.passes.lowering.arithmetic import float_formats
from workbench.passes.lowering.arithmetic.float_formats import E2M1, E2M3, E3M2, FORMATS

#: By the IR's name for the type.
FORMAT_OF = {
    "f16": Format.F16,
    "bf16": Format.BF16,
    "f32": Format.TF32,
    "i8": Format.S8,
    "ui8": Format.U8,
    "f8E4M3FN": Format.E4M3,
    "f8E5M2": Format.E5M2,
    "f8E4M3FNUZ": Format.E4M3FNUZ,
    "f8E5M2FNUZ": Format.E5M2FNUZ,
}
_CODES = np.arange(256)


def _values(format_: float_formats.Format) -> np.ndarray:
    codes = _CODES % (2 * format_.sign)
    size = codes % format_.sign
    exponent, mantissa = np.divmod(size, 1 << format_.mantissa)
    digits = mantissa + (exponent > 0) * (1 << format_.mantissa)
    values = np.ldexp(digits.astype(float), exponent.clip(1) - format_.bias - format_.mantissa)
    values[size > format_.largest] = np.nan
    if format_.specials == "ieee":
        values[size == format_.largest + 1] = np.inf
    elif format_.specials == "fnuz":
        values[format_.nan] = np.nan
    return np.where(codes > size, -values, values)


@cache
def byte_formats() -> np.ndarray:
    """A row of 256 values for each format from `S8` on: i32 for the integers, and f32 for the rest."""
    floats = {FORMAT_OF[name]: _values(each) for name, each in FORMATS.items() if each.width == 8}
    floats |= {Format.E2M3: _values(E2M3), Format.E3M2: _values(E3M2), Format.E2M1: _values(E2M1)}
    floats[Format.UE8M0] = np.where(_CODES < 255, 2.0 ** (_CODES - 127), np.nan)
    rows = [floats[format_].astype(np.float32).view(np.int32) for format_ in sorted(floats)]
    return np.array([_CODES.astype(np.int8), _CODES, *rows], np.int32)
