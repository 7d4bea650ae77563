"""Arrays of other libraries. NumPy makes each capsule, of integers, and its type is then changed."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from workbench.emulator.arrays import as_numpy
from workbench.runtime import dlpack

contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
#: From dlpack.h: the code of each type, and where a tensor has its device and that code.
CODES = {"f32": (np.float32, 2), "bf16": (ml_dtypes.bfloat16, 4), "f8E5M2": (ml_dtypes.float8_e5m2, 12)}
DEVICE_AT, CODE_AT, VERSIONED_TENSOR_AT = 8, 20, 32


class Foreign:
    def __init__(self, array, code=2, device=1):
        self.bits, self.code, self.device = array.view(f"u{array.itemsize}"), code, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.bits.__dlpack__(max_version=max_version)
        name, start = (b"dltensor_versioned", VERSIONED_TENSOR_AT) if max_version else (b"dltensor", 0)
        tensor = contents(capsule, name) + start
        ctypes.c_uint8.from_address(tensor + CODE_AT).value = self.code
        ctypes.c_int32.from_address(tensor + DEVICE_AT).value = self.device
        return capsule


class BeforeVersions(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


class WithGradient(Foreign):
    requires_grad = True

    def __dlpack__(self, **options):
        raise BufferError("detach it first")

    def detach(self):
        return Foreign(self.bits, self.code)


def copying(element):
    pointer = f"!tt.ptr<{element}>"
    text = f"""tt.func @copy(%x: {pointer}, %y: {pointer}) {{
      %v = tt.load %x : {pointer}
      tt.store %y, %v : {pointer}
      tt.return
    }}"""
    return wb.compile(wb.parse(text), "cpu")


@pytest.mark.parametrize("element", CODES)
def test_they_are_read_and_written_in_place(element):
    (dtype, code), kernel = CODES[element], copying(element)
    for library in Foreign, BeforeVersions, WithGradient:
        x, y = np.array([1.5, 2], dtype), np.zeros(2, dtype)
        kernel[1](library(x, code), library(y, code))
        assert y.tolist() == [1.5, 0]
        assert kernel.watch("%v").size == 128


def test_strides_and_emptiness_survive():
    x = np.arange(24).astype(ml_dtypes.bfloat16).reshape(4, 6)
    for view in x, x.T, x[::-1, 1::2], x[:0], x[1, 2, ...]:
        seen = as_numpy(Foreign(view, 4))
        assert (seen.dtype, seen.shape, seen.tolist()) == (view.dtype, view.shape, view.tolist())


def test_a_read_only_array_is_an_input_and_no_output():
    kernel, x, y = copying("f32"), np.ones(1, np.float32), np.zeros(1, np.float32)
    x.flags.writeable = False
    kernel[1](Foreign(x), y)
    assert y[0] == 1 and not dlpack.describe(Foreign(x, device=2), 0, 0).writable
    for output, cause in [
        (Foreign(x), "is read-only"),
        (BeforeVersions(x), "cannot be shared through DLPack"),
        (Foreign(y, device=2), "must be an array in the CPU's own memory"),
        (Foreign(y, code=3), "has a type of element"),
    ]:
        with pytest.raises(wb.Error, match=rf"argument 2 \(y\) {cause}"):
            kernel[1](y, output)
    with pytest.raises(wb.Error, match="cannot be shared through DLPack"):
        dlpack.describe(BeforeVersions(x, device=2), 0, 0)
