"""Lets Triton take an array of NumPy's where it expects a tensor of torch's."""

from __future__ import annotations

from typing import Any

import numpy as np


class Tensor(np.ndarray):
    """A view that has all that Triton's binder and autotuner ask of a tensor."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def ptr_range(self) -> int:
        low, high = np.lib.array_utils.byte_bounds(self)
        return high - low

    def zero_(self) -> None:
        self.fill(0)


def with_tensors(value: Any) -> Any:
    """An argument of a launch, with a `Tensor` for each array in it."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(with_tensors, value))
    return value.view(Tensor) if isinstance(value, np.ndarray) and not hasattr(value, "data_ptr") else value
