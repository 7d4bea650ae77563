"""`kernel[grid](...)` takes NumPy's arrays, so that a program can do without torch."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from triton.runtime.jit import KernelInterface

from workbench.dumps.numpy_tensors import with_tensors


def accepted() -> AbstractContextManager[Any]:
    on_grid = KernelInterface.__getitem__

    def taking_arrays(kernel: Any, grid: Any) -> Callable[..., Any]:
        def launch(*arguments: Any, **named: Any) -> Any:
            named = {name: with_tensors(value) for name, value in named.items()}
            return on_grid(kernel, grid)(*with_tensors(arguments), **named)

        return launch

    return mock.patch.object(KernelInterface, "__getitem__", taking_arrays)
