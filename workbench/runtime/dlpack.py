"""Reads a device array's address, type and shape through DLPack, whichever library made it."""

from __future__ import annotations

import ctypes
import math
from typing import Any

from workbench.errors import Error
from workbench.runtime.signature import Array

_ON_A_GPU = (2, 13)  # device memory and managed memory
_LEGACY_DEFAULT_STREAM = 1
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = {6: "bool", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_of(argument: Any) -> int | None:
    """The number of the NVIDIA GPU that holds it, or None if it is not an array on one."""
    kind, number = argument.__dlpack_device__() if hasattr(argument, "__dlpack_device__") else (0, 0)
    return number if kind in _ON_A_GPU else None


def describe(argument: Any, device: int, stream: int) -> Array:
    """The array, which its library makes ready for work on `stream`."""
    if (found := device_of(argument)) != device:
        where = f"on GPU {found}" if found is not None else f"a {type(argument).__name__} that is on no GPU"
        raise Error(f"must be a torch or CuPy array on GPU {device}, not {where}")
    plain = argument.detach() if getattr(argument, "requires_grad", False) else argument
    capsule = plain.__dlpack__(stream=stream or _LEGACY_DEFAULT_STREAM)
    tensor = _contents(capsule, b"dltensor").contents
    size, shape = tensor.bits // 8, tuple(tensor.shape[: tensor.rank])
    steps = (
        tensor.strides[: tensor.rank]
        if tensor.strides
        else [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    )
    dtype = _NAMED.get(tensor.code) or f"{_FAMILIES.get(tensor.code, 'unknown')}{tensor.bits}"
    return Array(tensor.data + tensor.offset, dtype, size, shape, tuple(size * step for step in steps), True)
