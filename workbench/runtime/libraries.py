"""Which GPU and stream a launch goes to, by the library that made its arrays.

DLPack takes far longer than a launch, so arrays that are already on that stream are asked directly.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from workbench.runtime import dlpack
from workbench.runtime.binding import Array
from workbench.runtime.descriptor import array_of


class Destination(NamedTuple):
    device: int
    stream: int
    describe: Callable[[Any], Array]


def destination(arguments: Sequence[Any], stream: int | None) -> Destination:
    """The given stream, or else the current one of the library of the first torch or CuPy array."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    for first in map(array_of, arguments) if stream is None else ():
        if torch and isinstance(first, torch.Tensor) and first.is_cuda:
            return _of_torch(torch, first.get_device())
        if cupy and isinstance(first, cupy.ndarray):
            return _of_cupy(cupy, first.device.id)
    devices = (dlpack.device_of(array_of(argument)) for argument in arguments)
    device = next((found for found in devices if found is not None), 0)
    return Destination(device, stream or 0, lambda array: dlpack.describe(array, device, stream or 0))


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def stream_finder(torch: Any) -> Callable[[int], int]:
    """What gives the handle of a GPU's current stream. The public way makes an object, which takes longer."""
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return raw or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def _of_torch(torch: Any, device: int) -> Destination:
    stream = stream_finder(torch)(device)

    def describe(array: Any) -> Array:
        if not (isinstance(array, torch.Tensor) and array.is_cuda and array.get_device() == device):
            return dlpack.describe(array, device, stream)
        size = array.itemsize
        strides = tuple([size * step for step in array.stride()])
        return Array(array.data_ptr(), _name_of(array.dtype), size, tuple(array.shape), strides, True)

    return Destination(device, stream, describe)


def _of_cupy(cupy: Any, device: int) -> Destination:
    stream = cupy.cuda.get_current_stream(device).ptr

    def describe(array: Any) -> Array:
        if not (isinstance(array, cupy.ndarray) and array.data.device_id == device):
            return dlpack.describe(array, device, stream)
        return Array(array.data.ptr, _name_of(array.dtype), array.itemsize, array.shape, array.strides, True)

    return Destination(device, stream, describe)
