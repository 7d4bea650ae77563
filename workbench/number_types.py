"""The IR's float types, as NumPy has them."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from workbench.errors import Error

#: The type of most scales. Nothing converts to it.
E8M0 = "f8E8M0FNU"
#: NumPy's name for each of the IR's float types.
FLOATS = {
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "bf16": "bfloat16",
    "f8E5M2": "float8_e5m2",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E4M3B11FNUZ": "float8_e4m3b11fnuz",
}
_LARGEST_F32 = float(np.finfo(np.float32).max)


def dtype_named(name: str) -> np.dtype[Any]:
    """`ml_dtypes` takes half a second to load, so it waits until one of its types is wanted."""
    if not hasattr(np, name):
        import ml_dtypes  # noqa: F401 (it adds its types to NumPy's)
    return np.dtype(name)


def float_bits(number: float, element: str) -> int:
    """The bits of the nearest value of one of the IR's float types."""
    if element not in FLOATS:
        raise Error(f"numbers of type {element} are not supported")
    if element == "f32" and abs(number) <= _LARGEST_F32:
        return int.from_bytes(struct.pack("<f", number), "little")
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(number, dtype_named(FLOATS[element])).tobytes(), "little")
