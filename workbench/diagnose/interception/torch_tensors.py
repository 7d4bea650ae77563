"""Tensors that say they are on "cuda", and are in the CPU's memory.

Each storage is marked with the side that it pretends to be on. So `.cuda()` and `.cpu()` copy just when they
would with a GPU, and a kernel never overwrites the program's reference.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from workbench.diagnose.interception.tensors import exposed

_GPU, _CPU = torch.device("cuda", 0), torch.device("cpu")
_MARK = "workbench_on_gpu"
#: These may give back the memory that they were given.
_MAY_SHARE = (torch.as_tensor, torch.asarray)
#: A GPU does these in f32. For 16-bit floats the CPU's norms lose their gradients, and its products are slow.
_SUMS_IN_F32 = {functional.layer_norm, functional.group_norm, torch.matmul, torch.mm, Tensor.matmul}


def names_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return device.type == "cuda" if isinstance(device, torch.device) else isinstance(device, int)


def _storage(tensor: Tensor) -> Any:
    """Sparse tensors and those of `torch.func` have none."""
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None


def _on_gpu(tensor: Tensor) -> bool:
    """The gradients that autograd makes in C++ come with no mark."""
    marked = getattr(_storage(tensor), _MARK, None)
    return torch._C._current_graph_task_id() >= 0 and tensor.is_cpu if marked is None else marked


def _marked(tensor: Tensor, on_gpu: bool) -> Tensor:
    if tensor.is_cpu and (storage := _storage(tensor)) is not None:
        setattr(storage, _MARK, on_gpu)
    return tensor


def _moved(result: Tensor, original: Any, to_gpu: bool) -> Tensor:
    shares = not isinstance(original, Tensor) or _storage(result) is _storage(original)
    return _marked(result.clone() if shares and _on_gpu(result) != to_gpu else result, to_gpu)


def _tensors_in(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Tensor | None):
            yield from (item for item in value if isinstance(item, Tensor))


def _to(tensor: Tensor, *arguments: Any, **options: Any) -> Tensor:
    where = options.get("device", arguments[0] if arguments else None)
    if isinstance(where, Tensor):
        return _moved(tensor.to(*arguments, **options), tensor, _on_gpu(where))
    if not isinstance(where, str | int | torch.device):
        return _marked(tensor.to(*arguments, **options), _on_gpu(tensor))
    if names_gpu(where) and "device" in options:
        options["device"] = _CPU
    elif names_gpu(where):
        arguments = _CPU, *arguments[1:]
    return _moved(tensor.to(*arguments, **options), tensor, names_gpu(where))


def _data_ptr(tensor: Tensor) -> int:
    if id(storage := _storage(tensor)) not in exposed and storage is not None and tensor.is_cpu:
        exposed[id(storage)] = storage
    return tensor.data_ptr()


def _device_of(tensor: Tensor) -> Any:
    """Checkpointing compares this with what it saw inside an op, where no mode is on."""
    asker = sys._getframe(2).f_globals.get("__name__")
    return _GPU if _on_gpu(tensor) and asker != "torch.utils.checkpoint" else tensor.device


def _grad(tensor: Tensor) -> Tensor | None:
    return None if tensor.grad is None else _marked(tensor.grad, _on_gpu(tensor))


_REPLACED: dict[Any, Callable[..., Any]] = {
    Tensor.device.__get__: _device_of,
    Tensor.is_cuda.__get__: _on_gpu,
    Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not _on_gpu(tensor),
    Tensor.grad.__get__: _grad,
    Tensor.get_device: lambda tensor: 0 if _on_gpu(tensor) else tensor.get_device(),
    Tensor.data_ptr: _data_ptr,
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cuda: lambda tensor, *_, **options: _to(tensor, _GPU, memory_format=options.get("memory_format")),
    Tensor.cpu: lambda tensor, *_, **options: _to(tensor, _CPU, **options),
    Tensor.pin_memory: lambda tensor, *_, **__: tensor.clone(),
    Tensor.record_stream: lambda tensor, stream: None,
    # These only name a device, or have nothing to do with one and are asked at every launch.
    **{same: same for same in (torch.device, torch._C._nn._parse_to, Tensor.dtype.__get__, Tensor.stride)},
}


class _Pretence(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options = kwargs or {}
        if replacement := _REPLACED.get(func):
            return replacement(*args, **options)
        device = options.get("device")
        if device is None and _device.CURRENT_DEVICE and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        if names_gpu(device):
            options = options | {"device": _CPU}
        if options.get("pin_memory"):
            options = options | {"pin_memory": False}
        result = _in_f32(func, args, options) if func in _SUMS_IN_F32 else func(*args, **options)
        if isinstance(result, Tensor | tuple | list):
            if device is not None and func in _MAY_SHARE:
                return _moved(result, args[0] if args else None, names_gpu(device))
            _mark_new(result, device, [*_tensors_in((*args, *options.values()))] if device is None else [])
        return result


def _in_f32(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    dtypes = {tensor.dtype for tensor in _tensors_in((*arguments, *options.values()))}
    is_narrow = dtypes in ({torch.float16}, {torch.bfloat16})
    if not is_narrow or "out" in options or "out_dtype" in options or torch.is_autocast_enabled("cpu"):
        return function(*arguments, **options)

    def widened(value: Any) -> Any:
        return value.float() if isinstance(value, Tensor) else value

    wide = function(*map(widened, arguments), **{name: widened(value) for name, value in options.items()})
    return wide.to(dtypes.pop())


def _mark_new(result: Any, device: Any, inputs: Sequence[Tensor]) -> None:
    """An op's result lies where it was asked for, or else with its inputs. A view stays with its base."""
    made = [tensor for tensor in _tensors_in([result]) if not hasattr(_storage(tensor), _MARK)]
    if not made:
        return
    on_gpu = names_gpu(device) or any(map(_on_gpu, inputs))
    for tensor in made:
        is_view = inputs and _storage(tensor) is _storage(inputs[0])
        _marked(tensor, _on_gpu(tensor) if is_view else on_gpu)


def empty_strided(shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=_GPU)


@contextmanager
def pretending() -> Iterator[None]:
    mode, run_backward = _Pretence(), torch.autograd._engine_run_backward
    restore = torch.serialization.default_restore_location

    def run_backward_pretending(*arguments: Any, **options: Any) -> Any:
        """A mode is off while it handles a call, and the whole backward pass is one call."""
        with mode:
            return run_backward(*arguments, **options)

    def restore_pretending(storage: Any, location: str) -> Any:
        restored = restore(storage, "cpu" if names_gpu(location) else location)
        setattr(restored, _MARK, names_gpu(location))
        return restored

    with (
        mode,
        mock.patch.object(torch.autograd, "_engine_run_backward", run_backward_pretending),
        mock.patch.object(torch.serialization, "default_restore_location", restore_pretending),
    ):
        yield
