"""Reads an array's address, type and shape through DLPack, whichever library made it.

NumPy's own reader knows neither bf16 nor fp8, and before 2.2.5 it makes every array read-only.
"""

from __future__ import annotations

import ctypes
import math
import sys
from typing import Any

from workbench.errors import Error
from workbench.runtime.binding import Array

#: DLPack's kinds of device. Pinned memory is the host's, and managed memory is on both sides.
ON_THE_HOST, _ON_A_GPU = (1, 3, 11, 13), (2, 13)
_LEGACY_DEFAULT_STREAM = 1
_READ_ONLY, _COPIED = 1, 2
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMED = {
    6: "bool",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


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


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_of(argument: Any) -> int | None:
    """The number of the NVIDIA GPU that holds it, or None if it is not an array on one."""
    kind, number = argument.__dlpack_device__() if hasattr(argument, "__dlpack_device__") else (0, 0)
    return number if kind in _ON_A_GPU else None


def describe(argument: Any, device: int, stream: int) -> Array:
    """An array on a GPU, which its library makes ready for work on `stream`."""
    if (found := device_of(argument)) != device:
        where = f"on GPU {found}" if found is not None else f"a {type(argument).__name__} that is on no GPU"
        raise Error(f"must be a torch or CuPy array on GPU {device}, not {where}")
    return export(argument, _ON_A_GPU, stream=stream or _LEGACY_DEFAULT_STREAM)[0]


def export(argument: Any, devices: tuple[int, ...], **options: Any) -> tuple[Array, object]:
    """The array, and the capsule that keeps its memory alive."""
    plain = argument.detach() if getattr(argument, "requires_grad", False) else argument
    # Only recent releases of torch export fp8, but all export its bytes.
    library, _, dtype = str(getattr(plain, "dtype", "")).partition(".")
    as_bytes = library == "torch" and dtype.startswith("float8")
    try:
        capsule = _capsule(plain.view(sys.modules["torch"].uint8) if as_bytes else plain, options)
        tensor, flags = _opened(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"cannot be shared through DLPack ({error})") from None
    size, shape = tensor.bits // 8, tuple(tensor.shape[: tensor.rank])
    if tensor.device_type not in devices or flags & _COPIED or (all(shape) and not tensor.data):
        raise Error(f"must be an array in the {'CPU' if devices == ON_THE_HOST else 'GPU'}'s own memory")
    if tensor.lanes != 1 or not size or tensor.code not in _FAMILIES | _NAMED:
        raise Error("has a type of element that no kernel takes: pass a view of it as uint8")
    if not as_bytes:
        dtype = _NAMED.get(tensor.code) or f"{_FAMILIES[tensor.code]}{tensor.bits}"
    dense = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    strides = tuple(size * step for step in (tensor.strides[: tensor.rank] if tensor.strides else dense))
    return Array(tensor.data + tensor.offset, dtype, size, shape, strides, not flags & _READ_ONLY), capsule


def _capsule(array: Any, options: dict[str, Any]) -> object:
    """Only version 1 can say that an array is read-only. A library from before it knows no `max_version`."""
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return array.__dlpack__(**options)


def _opened(capsule: object) -> tuple[_Tensor, int]:
    if _name(capsule) == b"dltensor_versioned":
        managed = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
        return managed.tensor, managed.flags
    return _Tensor.from_address(_contents(capsule, b"dltensor")), 0
