"""C's printf, for what a kernel prints."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from workbench.passes.lowering.builder import signed

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{1,3})?)([hlz]*)([diuoxXpeEfFgGcs%])")


def printf(format_: str, take: Callable[[int], int], text_at: Callable[[int], str] = hex) -> str:
    """`take(size)` gives the bits of the next argument."""

    def convert(match: re.Match[str]) -> str:
        flags, length, kind = match.groups()
        if kind == "%":
            return kind
        size = 8 if kind in "peEfFgGs" or length.strip("h") else 4
        bits = take(size)
        if kind in "cs":
            return f"%{flags}s" % (text_at(bits) if kind == "s" else chr(bits & 127))
        if kind in "eEfFgG":
            return f"%{flags}{kind}" % np.uint64(bits).view(np.float64)
        number = signed(bits, f"i{8 * size}") if kind in "di" else bits
        return (f"0x%{flags}x" if kind == "p" else f"%{flags}{kind}") % number

    return _CONVERSION.sub(convert, format_).removesuffix("\n")
