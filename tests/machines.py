"""Runs one test on the CPU and on an NVIDIA GPU.

A GPU machine need not have MLIR or Triton's wheels. Set WORKBENCH_SAVED to a folder, and run `pytest -m gpu`
where they are: each kernel is compiled and saved there. Then run the same on the GPU machine, with it.
"""

import hashlib
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from support.gpu import from_gpu, has_gpu, to_gpu
from workbench import runtime
from workbench.runtime.descriptor import array_of

BOTH = pytest.mark.parametrize("machine", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
GPU_ONLY = pytest.mark.parametrize("machine", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)


class Cpu:
    name = "cpu"

    def compile(self, text, target=None, **options):
        return wb.compile(wb.parse(text() if callable(text) else text), "cpu", **options)

    def launch(self, kernel, grid, *arguments):
        kernel[grid](*arguments)

    def run(self, text, grid, *arguments, **options):
        """Compile and launch on NumPy arrays, which are updated in place."""
        self.launch(self.compile(text, **options), grid, *arguments)


class Gpu(Cpu):
    name = "gpu"

    def __init__(self, test):
        self._test, self._compiled = test, 0

    def compile(self, text, target="cuda:90", **options):
        """`text` may be a function, called only where MLIR is. Compile all kernels before launching any."""
        self._compiled += 1
        name = hashlib.sha256(f"{self._test} {self._compiled}".encode()).hexdigest()[:16]
        saved = Path(folder, f"{name}.ptx") if (folder := os.environ.get("WORKBENCH_SAVED")) else None
        if importlib.util.find_spec("mlir") is None:
            if not (saved and saved.exists()):
                pytest.skip("there is no MLIR here, and WORKBENCH_SAVED does not hold this kernel")
            return runtime.load(saved)
        kernel = wb.compile(wb.parse(text() if callable(text) else text), target, **options)
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            kernel.save(saved)
        return kernel

    def launch(self, kernel, grid, *arguments):
        if not has_gpu():
            pytest.skip("compiled, but there is no NVIDIA GPU with torch to run it")
        arrays = [array_of(each) for each in arguments]
        on_gpu = [to_gpu(each) if isinstance(each, np.ndarray) else each for each in arrays]
        kernel[grid](*map(with_array, arguments, on_gpu))
        for array, tensor in zip(arrays, on_gpu, strict=True):
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array[...] = from_gpu(tensor, array)


def with_array(argument, array):
    """The array, or a descriptor of it if the argument is one."""
    return array if array_of(argument) is argument else type(argument)(**vars(argument) | {"base": array})
