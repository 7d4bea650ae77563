"""What launches on torch's tensors hand to the driver, and what they refuse, with mocks for both."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests.backend import mock_gpu
from tests.backend.mock_gpu import CONTEXT, SCRATCH, STREAM, Status, Tensor
from workbench.runtime import CudaKernel, cuda
from workbench.signature import Parameter, Signature, TensorMapShape

POINTER = Parameter("x", "pointer", "f32", ("i64",), 16)
COUNT, SCALE = Parameter("n", "scalar", "i32", ("i32",), 16), Parameter("scale", "scalar", "f32", ("float",))
PLAIN = POINTER, POINTER._replace(name="bytes", element="i8", divisibility=1), COUNT, SCALE
DESCRIPTOR = Parameter("source", "descriptor", "f32", ("i64", "i32", "i32", "i64", "i64", "i32"))
MAP = DESCRIPTOR._replace(tensor_map=TensorMapShape((8, 32), 128, 7))
X, BYTES = Tensor(4096), Tensor(7, "uint8")


@pytest.fixture
def mocked(monkeypatch):
    def kernel_and_driver(parameters, scratch=0):
        signature = Signature("k", tuple(parameters), 4, 32, 0, scratch_bytes=scratch)
        kernel = CudaKernel(f".entry k({'.param ' * len(signature.registers)})", signature, "cuda:90", "k")
        return kernel, mock_gpu.install(monkeypatch, kernel)

    return kernel_and_driver


@pytest.fixture
def only_prepared(monkeypatch):
    monkeypatch.setattr(cuda, "bind", lambda *_: pytest.fail("the launch took the slow way"))


@pytest.mark.parametrize("n", [0, 32, -16, -(2**31), 2**32 - 16, np.int64(48), False])
@pytest.mark.parametrize("scale", [0.1, -0.0, 3, np.float16(2), float("inf")])
def test_each_launch_passes_its_own_numbers(mocked, only_prepared, n, scale):
    kernel, driver = mocked(PLAIN)
    kernel[1](Tensor(16), Tensor(1, "uint8"), 16, 1.0)
    kernel[3, np.int32(2)](X, BYTES, n, scale)
    bits = [np.int64(n).astype(np.uint32), np.float32(scale).view(np.uint32)]
    assert driver.launched[1] == ((3, 2, 1), CONTEXT, STREAM, [4096, 7, *bits])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X, BYTES, 16), "takes 4 arguments"),
        ((X, BYTES, 16, 1.0, 1), "takes 4 arguments"),
        ((Tensor(4096, "int32"), BYTES, 16, 1.0), r"1 \(x\) must be an array of float32, not of int32"),
        ((Tensor(4100), BYTES, 16, 1.0), "4 bytes past a multiple of 16"),
        ((Tensor(4096, device=-1), Tensor(7, "uint8", device=-1), 16, 1.0), "on no GPU"),
        ((X, Tensor(7, "uint8", device=1), 16, 1.0), r"2 \(bytes\) .* on GPU 0, not on GPU 1"),
        ((X, 7, 16, 1.0), "on no GPU"),
        ((X, BYTES, 17, 1.0), "multiple of 16"),
        ((X, BYTES, 2**32, 1.0), "does not fit in i32"),
        ((X, BYTES, -(2**31) - 16, 1.0), "does not fit in i32"),
        ((X, BYTES, 16.0, 1.0), r"3 \(n\) must be an integer"),
        ((X, BYTES, 16, "1"), r"4 \(scale\) must be a number"),
    ],
)
def test_a_later_launch_is_checked_as_the_first(mocked, arguments, cause):
    kernel, driver = mocked(PLAIN)
    kernel[1](X, BYTES, 16, 1.0)
    with pytest.raises(wb.Error, match=f"cannot launch k: .*{cause}"):
        kernel[1](*arguments)
    assert len(driver.launched) == 1


@pytest.mark.parametrize("grid", [(), (1, 1, 1, 1), -1, (1, -1), 2**31, (1, 1, 2**31), 1.0, (1, "2"), None])
def test_a_wrong_grid_is_refused(mocked, grid):
    with pytest.raises(wb.Error, match="the grid must be one to three integers"):
        mocked(PLAIN)[0][grid](X, BYTES, 16, 1.0)


def test_the_limits_of_the_grid(mocked):
    kernel, driver = mocked([POINTER])
    for grid in 0, (4, 0), [2**31 - 1, 65535, 65535]:
        kernel[grid](X)
    for grid in (1, 65536), (1, 1, 65536):
        with pytest.raises(wb.Error, match="65,535"):
            kernel[grid](X)
    assert [each.grid for each in driver.launched] == [(2**31 - 1, 65535, 65535)]


def test_a_tensor_parameter_keeps_its_check_of_shape(mocked):
    kernel, _ = mocked([Parameter("x", "tensor", "f32", ("i64",), shape=(8, 32))])
    kernel[1](X)
    with pytest.raises(wb.Error, match="contiguous array of shape"):
        kernel[1](Tensor(4096, steps=(64, 1)))


@pytest.mark.parametrize("current", [0, CONTEXT, CONTEXT + 1])
def test_the_arrays_choose_the_context_and_the_stream(mocked, only_prepared, current):
    kernel, driver = mocked([POINTER])
    driver.contexts = [current]
    for device in 0, 1, 1, 0:
        kernel[1](Tensor(4096, device=device))
        assert driver.launched.pop()[1:3] == (CONTEXT + device, STREAM + device)
        assert driver.contexts == [current]


def test_a_torch_without_the_raw_stream(mocked):
    kernel, driver = mocked([POINTER])
    torch = sys.modules["torch"]
    torch._C, torch.cuda = None, SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=5))
    kernel[1](X)
    assert driver.launched[0].stream == 5


def test_options_are_checked(mocked):
    kernel, driver = mocked([POINTER])
    kernel[1](X, stream=None)
    assert driver.launched[0].stream == STREAM
    for options, cause in ({"stream": "0"}, "must be a handle"), ({"races": False}, "no option 'races'"):
        with pytest.raises(wb.Error, match=cause):
            kernel[1](X, **options)


def test_a_descriptor_passes_the_fields_that_it_has_now(mocked, only_prepared):
    kernel, driver = mocked([DESCRIPTOR])
    described = wb.TensorDescriptor(X, [8, 20], [64, 1])
    kernel[1](described)
    described.shape[1] = 24
    for argument in (
        described,
        X,
        Tensor(16, shape=(4, 32)),
        Tensor(16, steps=(36, 1)),
        wb.TensorDescriptor(X, padding="nan"),
        wb.TensorDescriptor(X, round_f32_to_tf32=True),
    ):
        kernel[1](argument)
    assert [each.words for each in driver.launched] == [
        [4096, 8, 20, 64, 1, 0],
        [4096, 8, 24, 64, 1, 0],
        [4096, 8, 32, 32, 1, 0],
        [16, 4, 32, 32, 1, 0],
        [16, 8, 32, 36, 1, 0],
        [4096, 8, 32, 32, 1, 1],
        [4096, 8, 32, 32, 1, 4],
    ]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        (wb.TensorDescriptor(X, [8.0, 32]), "list of integers"),
        (wb.TensorDescriptor(X, [8, 32], padding=["nan"]), "padding 'zero' or 'nan'"),
        (wb.TensorDescriptor(Tensor(4104), [8, 32]), "8 bytes past a multiple of 16"),
        (Tensor(4096, steps=(30, 1)), "multiple of 16 bytes apart"),
        (wb.TensorDescriptor(X, [0, 32]), "argument source .* cannot be empty"),
    ],
)
def test_a_wrong_descriptor_after_a_right_one(mocked, argument, cause):
    kernel, _ = mocked([MAP])
    kernel[1](wb.TensorDescriptor(X, [8, 32]))
    with pytest.raises(wb.Error, match=cause):
        kernel[1](argument)


def test_tensor_maps_and_scratch_lie_among_the_words(mocked, only_prepared):
    rows = Parameter("source.shape.0", "derived", "i32", ("i32",))
    kernel, driver = mocked([COUNT, MAP, rows, MAP, POINTER], scratch=128)
    kernel[2, 3](16, X, Tensor(8192, shape=(8, 20)), Tensor(64))
    assert driver.launched[0].words == [16, 4096 + 32, 8, 8192 + 20, 64, SCRATCH + 6 * 128]
    assert driver.freed == [(SCRATCH + 6 * 128, STREAM)]


def test_a_launch_that_fails_leaves_nothing_behind(mocked):
    kernel, driver = mocked([POINTER], scratch=128)
    driver.status = Status.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
    with pytest.raises(wb.Error, match="launch k: cuLaunchKernel failed with CUDA_ERROR_LAUNCH_OUT_OF"):
        kernel[1](X)
    assert (driver.freed, driver.contexts) == ([(SCRATCH + 128, STREAM)], [0])


def test_threads_that_are_in_the_driver_at_once_keep_their_arguments(mocked):
    kernel, driver = mocked([POINTER])
    kernel[1](X)
    together = Barrier(4)

    def launch(address):
        driver.during_launch = together.wait
        kernel[1](Tensor(address))
        return driver.launched.pop().words

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(launch, [16, 32, 48, 64])) == [[16], [32], [48], [64]]
