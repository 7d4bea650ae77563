"""A kernel for an NVIDIA GPU. Its file is PTX, with a comment in JSON that says how to call it."""

from __future__ import annotations

import array
import json
import os
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from workbench.arguments import as_path
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.runtime import libraries
from workbench.runtime.binding import bind, checked_grid
from workbench.signature import Parameter, Signature

#: Version 2 passes a descriptor's flags. A kernel that takes none is saved as 1, which more releases read.
FORMAT_VERSIONS = (1, 2)
_HEADER = "// workbench kernel "
_MOST_PROGRAMS_ON_Y_AND_Z = 65535
_LOG_BYTES = 4096


@cache
def _driver() -> Any:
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


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_driver(), name)(*arguments)
    if status:
        raise Error(f"{name} failed with {status.name}")
    return results[0] if results else None


@cache
def _primary_context(device: int) -> Any:
    """The context that torch and CuPy use too."""
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device))


class _On:
    """Makes a GPU's context the current one for a `with`."""

    def __init__(self, device: int) -> None:
        _call("cuCtxPushCurrent", _primary_context(device))

    def __enter__(self) -> None:
        return

    def __exit__(self, *exception: object) -> None:
        _driver().cuCtxPopCurrent()


def _unload(device: int, module: Any) -> None:
    # A launch may still be running, and only the context knows of them all.
    with _On(device):
        _driver().cuCtxSynchronize()
        _driver().cuModuleUnload(module)


class CudaKernel:
    """Launch it as `kernel[grid](*arguments)`, on torch or CuPy arrays."""

    def __init__(self, ptx: str, signature: Signature, target: str, symbol: str) -> None:
        self.ptx, self.signature, self.target, self.symbol = ptx, signature, target, symbol
        self._functions: dict[int, Any] = {}

    @property
    def asm(self) -> str:
        described = self.signature._asdict() | {
            "parameters": [each._asdict() for each in self.signature.parameters]
        }
        del described["place"], described["scratch_bytes"]
        for each in described["parameters"]:
            del each["tensor_map"]
        header = {
            "version": 2 if any(each.has_flags for each in self.signature.parameters) else 1,
            "target": self.target,
            "symbol": self.symbol,
            "signature": described,
        }
        return f"{_HEADER}{json.dumps(header)}\n{self.ptx}"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.asm)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *arguments, **options: self.launch(grid, arguments, **options)

    def launch(self, grid: Any, arguments: Sequence[Any], **options: Any) -> None:
        """Queue the kernel on `stream` (a handle), or else on the current stream of the arrays' library."""
        signature, sizes = self.signature, checked_grid(self.signature, grid)
        stream = options.pop("stream", None)
        if options:
            raise signature.error(f"a launch on {self.target} has no option '{next(iter(options))}'")
        if not isinstance(stream, int | None):
            raise signature.error("stream must be a handle, such as torch's .cuda_stream or CuPy's .ptr")
        if max(sizes[1:]) > _MOST_PROGRAMS_ON_Y_AND_Z:
            raise signature.error(
                f"a GPU's grid has at most {_MOST_PROGRAMS_ON_Y_AND_Z:,} programs on axes 1 and 2"
            )
        try:
            _driver()
        except Error as error:
            raise signature.error(error.cause) from None
        device, stream, describe = libraries.destination(arguments, stream)
        words = bind(signature, arguments, describe).words
        if not all(sizes):
            return
        # The GPU is little-endian, so a narrow parameter is the start of its word.
        values = array.array("Q", words)
        start = values.buffer_info()[0]
        pointers = array.array("Q", range(start, start + 8 * len(words), 8))
        shape = (*sizes, signature.threads, 1, 1, signature.shared_bytes)
        try:
            with _On(device):
                _call("cuLaunchKernel", self._function(device), *shape, stream, pointers.buffer_info()[0], 0)
        except Error as error:
            raise signature.error(error.cause) from None

    def _function(self, device: int) -> Any:
        if device not in self._functions:
            driver, log = _driver(), bytearray(_LOG_BYTES)
            names = [
                driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
                driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            ]
            try:
                module = _call(
                    "cuModuleLoadDataEx", self.ptx.encode() + b"\0", len(names), names, [log, len(log)]
                )
            except Error as error:
                details = log.partition(b"\0")[0].decode(errors="replace")
                raise Error(
                    f"GPU {device} cannot load code for {self.target}: {error.cause}\n{details}"
                ) from None
            weakref.finalize(self, _unload, device, module).atexit = False
            function = _call("cuModuleGetFunction", module, self.symbol.encode())
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", function, limit, self.signature.shared_bytes)
            self._functions[device] = function
        return self._functions[device]

    def __repr__(self) -> str:
        return f"<Kernel {self.signature.name} for {self.target}>"


def load(path: str | os.PathLike[str]) -> CudaKernel:
    """Read what `kernel.save` or `workbench compile` wrote for an NVIDIA GPU."""
    place = Place(as_path(path, "a saved kernel"), 1)
    try:
        first, _, ptx = Path(place.file).read_text(encoding="utf-8-sig").partition("\n")
        if not first.startswith(_HEADER):
            raise ValueError(f"its first line does not start with '{_HEADER}'")
        header = json.loads(first.removeprefix(_HEADER))
        if header["version"] not in FORMAT_VERSIONS:
            raise Error(
                f"the file has format version {header['version']}, which needs a later workbench", place
            )
        fields = header["signature"]
        parameters = tuple(
            Parameter(**each | {key: tuple(each[key]) for key in ("registers", "shape")})
            for each in fields["parameters"]
        )
        signature = Signature(**fields | {"parameters": parameters, "place": place})
        return CudaKernel(ptx, signature, header["target"], header["symbol"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"not a saved kernel: {error}", place) from None
