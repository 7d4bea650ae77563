"""Float formats, and conversions by their bits for those that a machine has no instruction for."""

from __future__ import annotations

import math
from typing import NamedTuple

from workbench.errors import Error
from workbench.passes.lowering.arithmetic.number import Number, where


class Format(NamedTuple):
    """`specials` says what the patterns that are not finite numbers are.

    "ieee": the top exponent holds infinities and NaNs. "fn": all ones is NaN. "fnuz": minus zero is NaN.
    """

    exponent: int
    mantissa: int
    bias: int
    specials: str = "ieee"

    @property
    def width(self) -> int:
        return 1 + self.exponent + self.mantissa

    @property
    def sign(self) -> int:
        return 1 << self.width - 1

    @property
    def largest(self) -> int:
        """The bits of the largest finite number."""
        return self.sign - 1 - {"ieee": 1 << self.mantissa, "fn": 1}.get(self.specials, 0)

    @property
    def nan(self) -> int:
        return self.sign if self.specials == "fnuz" else self.sign - 1


FORMATS = {
    "f64": Format(11, 52, 1023),
    "f32": Format(8, 23, 127),
    "f16": Format(5, 10, 15),
    "bf16": Format(8, 7, 127),
    "f8E5M2": Format(5, 2, 15),
    "f8E4M3FN": Format(4, 3, 7, "fn"),
    "f8E5M2FNUZ": Format(5, 2, 16, "fnuz"),
    "f8E4M3FNUZ": Format(4, 3, 8, "fnuz"),
}
E2M1, E2M3, E3M2 = Format(2, 1, 1, "none"), Format(2, 3, 1, "none"), Format(3, 2, 3, "none")


def format_of(element: str) -> Format:
    if element not in FORMATS:
        raise Error(f"{element} is not one of the float types {', '.join(FORMATS)}")
    return FORMATS[element]


def decode(bits: Number, source: Format) -> Number:
    """The f32 that a narrower float stands for."""
    bits = bits.to("i32", is_signed=False)
    size = bits & source.sign - 1
    # Placed in an f32's fields the number is right but for its bias, and that holds for subnormals too.
    value = (size << 23 - source.mantissa).as_float() * 2.0 ** (127 - source.bias)
    if source.specials == "ieee":
        value = where(size > source.largest, (value.bits() | 0x7F800000).as_float(), value)
    elif source.specials != "none":
        value = where((size if source.specials == "fn" else bits).equals(source.nan), math.nan, value)
    return (value.bits() | (bits & source.sign) << 32 - source.width).as_float()


def decode_scale(bits: Number) -> Number:
    """The f32 that an E8M0 stands for: it is an exponent alone, with 2^-127 for 0 and NaN for 255."""
    exponent = bits.to("i32", is_signed=False)
    return where(exponent.equals(255), math.nan, (exponent << 23).max(1 << 22).as_float())


def encode(x: Number, to: Format, rounding: str) -> Number:
    """The bits of an f32 or f64 in a narrower format, in an integer as wide as `x`.

    `rounding` is rtne, rtz, up, down or away (to the nearest, with ties away from zero). Formats of 8 bits or
    fewer saturate, as in Triton: only rounding towards zero keeps an infinity, where the format has one.
    """
    source, bits = FORMATS[x.type], x.bits()
    size, negative = bits & source.sign - 1, bits < 0
    # Below the smallest normal number of `to`, each step down in exponent drops one more bit.
    smallest_normal = source.bias - to.bias + 1
    exponent = (size >> source.mantissa).max(1).min(smallest_normal)
    unrounded = size - (exponent - 1 << source.mantissa)
    dropped = (source.mantissa - to.mantissa + smallest_normal - exponent).min(source.mantissa + 2)
    unit = bits.like(1) << dropped
    outwards = {"up": ~negative, "down": negative}.get(rounding, negative.like(rounding != "rtz"))
    if rounding == "rtne":
        increment = (unit >> 1) - 1 + (unrounded >> dropped & 1)
    else:
        increment = unit >> 1 if rounding == "away" else where(outwards, unit - 1, 0)
    infinite = size.equals(source.largest + 1)
    limit = bits.like(to.largest)
    if to.width > 8:
        limit += (outwards | infinite).to(bits.type)
    elif to.specials == "ieee" and rounding == "rtz":
        limit += infinite.to(bits.type)
    rounded = (unrounded + increment).shift_down(dropped).min(limit)
    if to.specials == "fnuz":
        negative &= rounded.differs(0)
    return where(x.is_nan(), to.nan, where(negative, rounded | to.sign, rounded))


def nearest_bf16(x: Number) -> Number:
    """What `encode` gives, in a third of the instructions: a bf16 is the upper half of an f32."""
    bits = x.bits()
    return where(x.is_nan(), 0x7FFF, (bits + (bits.shift_down(16) & 1) + 0x7FFF).shift_down(16)).to("i16")
