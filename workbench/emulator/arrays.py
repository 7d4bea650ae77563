"""The caller's arrays: where their bytes are, and where the gaps between them."""

from __future__ import annotations

from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import Error
from workbench.number_types import dtype_named
from workbench.runtime import dlpack
from workbench.runtime.binding import Array


def as_numpy(argument: Any) -> np.ndarray:
    """An array that shares the argument's memory."""
    if isinstance(argument, np.ndarray):
        return argument
    array, capsule = (argument, None) if isinstance(argument, Array) else _exported(argument)
    if not all(array.shape):
        return np.empty(array.shape, dtype_named(array.dtype))
    interface = {
        "version": 3,
        "data": (array.address, not array.writable),
        "typestr": f"|V{array.itemsize}",
        "shape": array.shape,
        "strides": array.strides,
    }
    memory = SimpleNamespace(__array_interface__=interface, capsule=capsule)
    return np.asarray(memory).view(dtype_named(array.dtype))


def describe(argument: Any) -> Array:
    if isinstance(argument, Array):
        return argument
    if not isinstance(argument, np.ndarray):
        return _exported(argument)[0]
    address, writable = argument.ctypes.data, argument.flags.writeable
    return Array(
        address, _name_of(argument.dtype), argument.itemsize, argument.shape, argument.strides, writable
    )


@lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.isnative else f"byte-swapped {dtype.name}"


def _exported(argument: Any) -> tuple[Array, object]:
    if not hasattr(argument, "__dlpack__"):
        raise Error(f"must be a NumPy array, not {type(argument).__name__}")
    return dlpack.export(argument, dlpack.ON_THE_HOST)


class Footprint(NamedTuple):
    """Runs of `run` bytes from `start` on, repeated at each (stride, count) of `steps`, outermost first."""

    start: int
    run: int
    steps: list[tuple[int, int]]
    extent: int


def footprint(array: Array) -> Footprint:
    """Where dimensions interleave, as only `as_strided` makes them, their gaps count as the array's."""
    offset, run, steps, extent = _footprint_at_zero(array.itemsize, array.shape, array.strides)
    return Footprint(array.address + offset, run, steps, extent)


@lru_cache(maxsize=1024)
def _footprint_at_zero(itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Footprint:
    if not all(shape):
        return Footprint(0, 0, [], 0)
    dims = [(stride, count) for stride, count in zip(strides, shape, strict=True) if count > 1]
    start = sum(stride * (count - 1) for stride, count in dims if stride < 0)
    run = extent = itemsize
    steps: list[tuple[int, int]] = []
    for stride, count in sorted((abs(stride), count) for stride, count in dims if stride):
        has_gaps = stride >= extent if steps else stride > extent
        extent += stride * (count - 1)
        run, steps = (run, [(stride, count), *steps]) if has_gaps else (extent, [])
    return Footprint(start, run, steps, extent)
