"""Makes the tensor map of a descriptor that is passed to a launch."""

from __future__ import annotations

import ctypes
from functools import lru_cache

from workbench.errors import Error
from workbench.runtime import driver
from workbench.signature import PADS_WITH_NAN, ROUNDS_TO_TF32, TENSOR_MAP_BYTES, TensorMapShape

#: Where the driver's number for an element type is not PTX's: f32.ftz, f64 and bf16.
_DRIVER_TYPES = {8: 10, 9: 8, 10: 9}
_TF32, _PADDED_FP4 = 11, 14
#: Drivers up to CUDA 13.1 set a bit in every map that is wrong for a small tensor. CUTLASS clears it too.
_LAST_FAULTY_DRIVER, _SMALL_TENSOR_BYTES, _FAULTY_WORD, _FAULTY_BIT = 13010, 128 * 1024, 1, 1 << 21


@lru_cache(maxsize=1024)
def encode(fixed: TensorMapShape, itemsize: int, words: tuple[int, ...]) -> bytes:
    """The bytes of a `CUtensorMap`, from the address, shape, strides and flags that `bind` gives.

    It depends on nothing else, and takes longer to make than a launch does, so it is kept.
    """
    api, rank = driver.bindings(), len(fixed.box)
    address, *geometry, flags = words
    shape, strides = geometry[:rank], [itemsize * stride for stride in geometry[rank:]]
    if not all(shape):
        raise Error(f"has the shape {shape}, but a tensor map cannot be empty")
    extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if fixed.element_type == _PADDED_FP4:
        shape[-1] *= 2
    element = _TF32 if flags & ROUNDS_TO_TF32 else _DRIVER_TYPES.get(fixed.element_type, fixed.element_type)
    try:
        made = driver.call(
            "cuTensorMapEncodeTiled",
            api.CUtensorMapDataType(element),
            rank,
            address,
            [api.cuuint64_t(size) for size in reversed(shape)],
            # The innermost stride is left out. With one dimension, the list is not read but must be there.
            [api.cuuint64_t(stride) for stride in reversed(strides[:-1] or [0])],
            [api.cuuint32_t(side) for side in reversed(fixed.box)],
            [api.cuuint32_t(1) for _ in shape],
            api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            api.CUtensorMapSwizzle((fixed.swizzle // 32).bit_length()),
            api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            api.CUtensorMapFloatOOBfill(int(bool(flags & PADS_WITH_NAN))),
        )
    except Error as error:
        raise Error(
            f"has no tensor map for the shape {shape} and strides of {strides} bytes: {error.cause}"
        ) from None
    if extent < _SMALL_TENSOR_BYTES and driver.call("cuDriverGetVersion") <= _LAST_FAULTY_DRIVER:
        ctypes.c_uint64.from_address(made.getPtr() + 8 * _FAULTY_WORD).value &= ~_FAULTY_BIT
    return ctypes.string_at(made.getPtr(), TENSOR_MAP_BYTES)
