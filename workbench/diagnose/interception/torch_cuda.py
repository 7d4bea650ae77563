"""`torch.cuda` where there is no GPU: one device, which is the target, and one stream, which is the CPU."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from triton._C.libtriton import nvidia

from workbench.diagnose.interception import blas, torch_tensors
from workbench.diagnose.interception.device import capability, threads_per_multiprocessor
from workbench.diagnose.interception.importing import once_imported
from workbench.hardware import Gpu

_NOTHING_TO_DO = (
    "init synchronize set_device set_stream empty_cache reset_peak_memory_stats reset_max_memory_allocated"
)
_ZERO = (
    "current_device _exchange_device _maybe_exchange_device "
    "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
)
_AUTOCAST = ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype")
_Generator: Any = torch.Generator


def _giving(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


class _Scope(nullcontext[None]):
    """A block in which some device or stream is the current one."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()


class _Event:
    """Work is done by the time that its call returns, so there is nothing to wait for."""

    __init__ = record = wait = synchronize = _giving(None)
    query, elapsed_time = _giving(True), _giving(math.nan)


class _Stream(_Scope):
    cuda_stream, device = 0, torch.device("cuda", 0)
    synchronize = wait_stream = wait_event = _giving(None)
    query, record_event = _giving(True), _giving(_Event())


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _Generator)

    def __call__(cls, device: Any = "cpu") -> Any:
        return _Generator("cpu" if torch_tensors.names_gpu(device) else device)


class Generator(_Generator, metaclass=_AnyGenerator):
    pass


def _properties(gpu: Gpu) -> SimpleNamespace:
    major, minor = capability(gpu)
    return SimpleNamespace(
        name=f"{'AMD' if gpu.is_amd else 'NVIDIA'} {gpu.product}",
        gcnArchName=gpu.processor,
        major=major,
        minor=minor,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=threads_per_multiprocessor(gpu),
        max_threads_per_block=gpu.threads_per_block,
        regs_per_multiprocessor=gpu.registers,
        shared_memory_per_block_optin=gpu.shared_bytes,
        shared_memory_per_multiprocessor=gpu.shared_bytes,
        warp_size=gpu.warp_size,
        total_memory=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    )


def _cuda(gpu: Gpu) -> dict[str, Any]:
    properties = _properties(gpu)
    answers = {
        **dict.fromkeys(_NOTHING_TO_DO.split()),
        **dict.fromkeys(_ZERO.split(), 0),
        "is_available": True,
        "device_count": 1,
        "is_bf16_supported": gpu.is_amd or gpu.capability >= 80,
        "is_current_stream_capturing": False,
        "get_device_properties": properties,
        "get_device_capability": capability(gpu),
        "get_device_name": properties.name,
        "mem_get_info": (os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_AVPHYS_PAGES"), properties.total_memory),
        **dict.fromkeys(("current_stream", "default_stream"), _Stream()),
    }
    return {name: _giving(answer) for name, answer in answers.items()} | {
        **dict.fromkeys(("device", "device_of", "_DeviceGuard", "stream"), _Scope),
        "Stream": _Stream,
        "Event": _Event,
        # The CPU's generator serves both sides.
        "manual_seed": torch.default_generator.manual_seed,
        "manual_seed_all": torch.default_generator.manual_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }


def _for_the_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda device="cuda", *rest: function(*(("cpu",) if device == "cuda" else (device,)), *rest)


@contextmanager
def pretending(gpu: Gpu) -> Iterator[None]:
    """With a real GPU, torch is left as it is."""
    nested = torch.Generator is Generator
    if torch.cuda.is_available() and not nested:
        yield
        return
    with ExitStack() as undo:

        def replace(owner: Any, **values: Any) -> None:
            undo.enter_context(mock.patch.multiple(owner, create=True, **values))

        def run_eagerly(dynamo: Any) -> None:
            """`torch.compile` would trace the pretence along with the program, and get wrong results."""
            undo.enter_context(dynamo.set_stance("force_eager"))

        replace(torch.cuda, **_cuda(gpu))
        replace(torch.cuda.nvtx, **dict.fromkeys(("range_push", "range_pop", "mark"), _giving(None)))
        replace(torch.version, hip="6.4.0" if gpu.is_amd else None, cuda=None if gpu.is_amd else "12.8")
        if not nested:
            replace(
                torch, Generator=Generator, **{name: _for_the_cpu(getattr(torch, name)) for name in _AUTOCAST}
            )
            replace(nvidia.cublas, CublasLt=blas.CublasLt)
            # The modules that Inductor writes take these two from C++.
            replace(torch._C, _cuda_getCurrentRawStream=_giving(0))
            replace(torch._C._dynamo.guards, _empty_strided_cuda=torch_tensors.empty_strided)
            undo.callback(torch.set_autocast_dtype, "cpu", torch.get_autocast_dtype("cpu"))
            torch.set_autocast_dtype("cpu", torch.float16)
            undo.enter_context(torch_tensors.pretending())
            undo.enter_context(once_imported("torch._dynamo", run_eagerly))
        yield
