"""Runs the kernel set in Triton 3.9's interpreter. Import it in a child, with `TRITON_INTERPRET=1`."""

import runpy
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import GridExecutor

from support.kernels import CASES, Case, Launch

# The interpreter copies PyTorch tensors to the host and back. Our arrays are there already.
GridExecutor._init_args_hst = lambda _, arguments, keywords: (arguments, keywords)
GridExecutor._restore_args_dev = lambda *_: None


class Pointer:
    def __init__(self, array: np.ndarray, kind: str) -> None:
        self.array = array
        self.dtype = tl.str_to_ty(kind.partition(":")[0], None).element_ty

    def data_ptr(self) -> int:
        return self.array.ctypes.data


def interpreted(case: Case) -> Callable[[Launch], None]:
    kernel = runpy.run_path(str(case.file))[case.function]

    def run(launch: Launch) -> None:
        arguments: dict[str, Any] = {
            name: Pointer(value, case.signature[name]) if isinstance(value, np.ndarray) else value
            for name, value in launch.arguments.items()
        }
        kernel[launch.grid](**arguments, **case.constants)

    return run


def faults(names: list[str]) -> dict[str, str]:
    """Why the interpreter disagrees with NumPy, for each of these kernels where it does."""
    found = {}
    for name in names:
        launch = CASES[name].launch()
        try:
            interpreted(CASES[name])(launch)
            launch.check()
        except Exception as error:
            found[name] = str(error)
    return found
