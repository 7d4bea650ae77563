"""NVIDIA's driver, through `cuda-bindings`: calls that raise, contexts, and memory for one launch."""

from __future__ import annotations

from functools import cache
from typing import Any

from workbench.errors import Error


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise Error("running on an NVIDIA GPU needs cuda-bindings: pip install cuda-bindings") from None
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        status = error
    if status:
        raise Error(f"found no NVIDIA GPU with a driver ({status!r}); wb.compile(module, 'cpu') needs none")
    return driver


def call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(bindings(), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def failure(name: str, status: Any) -> Error:
    return Error(f"{name} failed with {status.name}")


@cache
def primary_context(device: int) -> Any:
    """The context that torch and CuPy use too."""
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", device))


class On:
    """Makes a GPU's context the current one for a `with`."""

    def __init__(self, device: int) -> None:
        call("cuCtxPushCurrent", primary_context(device))

    def __enter__(self) -> None:
        return

    def __exit__(self, *exception: object) -> None:
        bindings().cuCtxPopCurrent()


def allocate(device: int, size: int, stream: int) -> int:
    """Memory for the work queued on a stream until `cuMemFreeAsync`. A CUDA graph can capture both."""
    return int(call("cuMemAllocFromPoolAsync", size, _pool(device), stream))


@cache
def _pool(device: int) -> Any:
    """The GPU's own pool gives its memory back whenever the host waits, and is then slow to get it again."""
    api = bindings()
    properties = api.CUmemPoolProps()
    properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type, properties.location.id = (
        api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE,
        device,
    )
    # The first launch may be under capture, which forbids all that it cannot record unless it is relaxed.
    mode = call("cuThreadExchangeStreamCaptureMode", api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        pool, kept = call("cuMemPoolCreate", properties), api.cuuint64_t(2**64 - 1)
        call("cuMemPoolSetAttribute", pool, api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept)
    finally:
        call("cuThreadExchangeStreamCaptureMode", mode)
    return pool
