"""Stand-ins for NVIDIA's driver and for torch, which show what a launch hands to the driver."""

import ctypes
import enum
import sys
import threading
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import MagicMock

import numpy as np

from workbench.runtime import cuda, driver, tensor_maps
from workbench.signature import TENSOR_MAP_BYTES

Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": 701})
SUCCESS = Status.CUDA_SUCCESS
#: To these, the number of the GPU is added.
CONTEXT, STREAM = 100, 200
SCRATCH = 2**40


class Launched(NamedTuple):
    grid: tuple[int, ...]
    context: int
    stream: int
    #: A word for each parameter. Of a tensor map, it is the array's address plus its innermost size.
    words: list[int]


class Driver(threading.local):
    """Each thread has its own contexts and launches. A call that is not spelt out here succeeds."""

    def __init__(self, parameters):
        self.parameters, self.contexts, self.launched, self.freed = parameters, [0], [], []
        self.status, self.during_launch = SUCCESS, lambda: None

    def __getattr__(self, name):
        return MagicMock(return_value=(SUCCESS, 1)) if name.startswith("cu") else MagicMock()

    def cuDeviceGet(self, number):
        return SUCCESS, number

    def cuDevicePrimaryCtxRetain(self, device):
        return SUCCESS, CONTEXT + device

    def cuCtxGetCurrent(self):
        return SUCCESS, self.contexts[-1]

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        return SUCCESS, self.contexts.pop()

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        return SUCCESS, SCRATCH + size

    def cuMemFreeAsync(self, address, stream):
        self.freed.append((address, stream))
        return (SUCCESS,)

    def cuuint64_t(self, number):
        return number

    def cuTensorMapEncodeTiled(self, element, rank, address, sizes, *rest):
        made = (ctypes.c_uint64 * (TENSOR_MAP_BYTES // 8))(address + sizes[0])
        return SUCCESS, SimpleNamespace(getPtr=lambda: ctypes.addressof(made))

    def cuLaunchKernel(self, function, x, y, z, threads, rows, planes, shared, stream, address, extra):
        self.during_launch()
        pointers = (ctypes.c_uint64 * self.parameters).from_address(address)
        words = [ctypes.c_uint64.from_address(pointer).value for pointer in pointers]
        self.launched.append(Launched((x, y, z), self.contexts[-1], stream, words))
        return (self.status,)


class Tensor:
    def __init__(self, address, dtype="float32", shape=(8, 32), steps=(32, 1), device=0):
        self.dtype, self.itemsize, self.shape, self.is_cuda = (
            dtype,
            np.dtype(dtype).itemsize,
            shape,
            device >= 0,
        )
        self.data_ptr, self.stride, self.get_device = lambda: address, lambda: steps, lambda: device
        self.__dlpack_device__ = lambda: (2 if self.is_cuda else 1, device)


def install(monkeypatch, kernel):
    """Gives the driver, for this kernel's launches."""
    mock = Driver(kernel.ptx.partition(".entry")[2].partition(")")[0].count(".param "))
    monkeypatch.setattr(driver, "bindings", lambda: mock)
    # What a mock made must not reach a real driver later.
    monkeypatch.setattr(cuda, "_unload", lambda device, module: None)
    for module, name in (driver, "primary_context"), (driver, "_pool"), (tensor_maps, "encode"):
        monkeypatch.setattr(module, name, cache(getattr(module, name).__wrapped__))
    streams = SimpleNamespace(_cuda_getCurrentRawStream=lambda device: STREAM + device)
    dtypes = {name: name for name in ("float16", "float32", "int32", "uint8")}
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, _C=streams, **dtypes))
    return mock
