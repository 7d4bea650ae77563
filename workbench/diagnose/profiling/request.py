"""`kernel[grid](*arguments, **options)` as a program wrote it, but without holding on to its tensors."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from workbench.diagnose.memory import Arguments, array_in
from workbench.errors import Error

_CALLER = "KernelInterface.__getitem__.<locals>.<lambda>"


class _Absent(NamedTuple):
    """A tensor, which can be made again from the launch's copy."""

    name: str
    type: Any
    dtype: Any

    def made_from(self, arguments: Arguments) -> Any:
        array, torch = array_in(arguments[self.name]), sys.modules.get("torch")
        if torch and issubclass(self.type, torch.Tensor):
            return torch.from_numpy(array.view(f"i{array.itemsize}")).view(self.dtype)
        if not issubclass(self.type, type(array)):
            raise Error(
                f"a sweep cannot make the argument {self.name} again, which is a {self.type.__name__}"
            )
        return array.view(self.type)


class Request(NamedTuple):
    kernel: Any
    grid: Any
    #: By name, with the options.
    given: Mapping[str, Any]

    @property
    def tuner(self) -> Any:
        kernel = self.kernel
        while hasattr(kernel, "arg_names") and not hasattr(kernel, "configs"):
            kernel = kernel.fn
        return kernel if hasattr(kernel, "configs") else None

    def restored(self, arguments: Arguments) -> dict[str, Any]:
        def restore(name: str, value: Any) -> Any:
            return value.made_from(arguments) if isinstance(value, _Absent) else value

        return {name: _mapped(restore, name, value) for name, value in self.given.items()}


def request_in_hand() -> Request | None:
    """Triton tells a driver nothing of it, but what `kernel[grid]` gave is still on the stack."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_qualname != _CALLER:
        frame = frame.f_back
    if not frame:
        return None
    kernel, grid, arguments, options = (frame.f_locals[name] for name in ("self", "grid", "args", "kwargs"))
    given = dict(zip(kernel.arg_names, arguments, strict=False)) | options
    return Request(kernel, grid, {name: _mapped(_left_out, name, value) for name, value in given.items()})


def _left_out(name: str, value: Any) -> Any:
    return _Absent(name, type(value), value.dtype) if hasattr(value, "data_ptr") else value


def _mapped(change: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Tensors may be inside tuples and descriptors."""
    if isinstance(value, tuple) and not isinstance(value, _Absent):
        items = [_mapped(change, f"{name}.{at}", item) for at, item in enumerate(value)]
        return getattr(type(value), "_make", tuple)(items)
    if hasattr(value, "block_shape"):
        value = copy.copy(value)
        value.base = change(name, value.base)
    return change(name, value)
