"""The caller's arrays: where their bytes are, and where the gaps between them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from workbench.errors import Error
from workbench.runtime.signature import Array


def as_numpy(argument: Any) -> np.ndarray:
    """An array that shares the argument's memory."""
    if isinstance(argument, np.ndarray):
        return argument
    if not hasattr(argument, "__dlpack__"):
        raise Error(f"must be a NumPy array, not {type(argument).__name__}")
    try:
        return np.from_dlpack(argument)
    except (BufferError, RuntimeError, TypeError) as error:
        raise Error(f"must be an array that NumPy can see in the CPU's memory ({error})") from None


def describe(argument: Any) -> Array:
    array = as_numpy(argument)
    dtype = array.dtype.name if array.dtype.isnative else f"byte-swapped {array.dtype.name}"
    return Array(array.ctypes.data, dtype, array.itemsize, array.shape, array.strides, array.flags.writeable)


class Footprint(NamedTuple):
    """Runs of `run` bytes from `start` on, repeated at each (stride, count) of `steps`, outermost first."""

    start: int
    run: int
    steps: list[tuple[int, int]]
    extent: int


def footprint(array: Array) -> Footprint:
    """Where dimensions interleave, as only `as_strided` makes them, their gaps count as the array's."""
    if not all(array.shape):
        return Footprint(array.address, 0, [], 0)
    dims = [(stride, count) for stride, count in zip(array.strides, array.shape, strict=True) if count > 1]
    start = array.address + sum(stride * (count - 1) for stride, count in dims if stride < 0)
    run = extent = array.itemsize
    steps: list[tuple[int, int]] = []
    for stride, count in sorted((abs(stride), count) for stride, count in dims if stride):
        has_gaps = stride >= extent if steps else stride > extent
        extent += stride * (count - 1)
        run, steps = (run, [(stride, count), *steps]) if has_gaps else (extent, [])
    return Footprint(start, run, steps, extent)
