"""A tensor descriptor that is made on the host, and passed to a launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class TensorDescriptor:
    """An array as a descriptor sees it. Triton's own `TensorDescriptor` serves as well.

    `shape` and `strides`, which count elements, default to the array's. Outside the shape a load gives the
    `padding`, "zero" or "nan".
    """

    base: Any
    shape: Sequence[int] | None = None
    strides: Sequence[int] | None = None
    _: KW_ONLY
    padding: str = "zero"
    round_f32_to_tf32: bool = False


def array_of(argument: Any) -> Any:
    """A descriptor's array. Any other argument, even an array that has a `base`, stands for itself."""
    is_descriptor = not hasattr(argument, "__dlpack__") and hasattr(argument, "strides")
    return argument.base if is_descriptor and getattr(argument, "base", None) is not None else argument
