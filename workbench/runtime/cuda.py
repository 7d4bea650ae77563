"""A kernel for an NVIDIA GPU. Its file is PTX, with a comment in JSON that says how to call it."""

from __future__ import annotations

import json
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from workbench.arguments import as_path
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.runtime import driver, libraries
from workbench.runtime.binding import bind, checked_grid
from workbench.runtime.packing import Packer
from workbench.runtime.torch_binding import TorchBinder
from workbench.signature import Parameter, Signature, TensorMapShape

#: Version 2 passes a descriptor's flags, and 3 tensor maps and global scratch. A kernel is saved as the
#: earliest that will do, which more releases read.
FORMAT_VERSIONS = (1, 2, 3)
_HEADER = "// workbench kernel "
_MOST_PROGRAMS_ON_Y_AND_Z = 65535
_LOG_BYTES = 4096


def _unload(device: int, module: Any) -> None:
    # A launch may still be running, and only the context knows of them all.
    with driver.On(device):
        driver.bindings().cuCtxSynchronize()
        driver.bindings().cuModuleUnload(module)


class CudaKernel:
    """Launch it as `kernel[grid](*arguments)`, on torch or CuPy arrays."""

    def __init__(self, ptx: str, signature: Signature, target: str, symbol: str) -> None:
        self.ptx, self.signature, self.target, self.symbol = ptx, signature, target, symbol
        #: If it is set before the first launch, the driver loads this instead of assembling the PTX.
        self.cubin = b""
        #: For each GPU, the function and the handle of its context.
        self._loaded: dict[int, tuple[Any, int]] = {}
        self._torch_binder: TorchBinder | None = None
        self._takes_maps = any(each.tensor_map for each in signature.parameters)

    @property
    def asm(self) -> str:
        signature = self.signature
        described = signature._asdict() | {"parameters": [each._asdict() for each in signature.parameters]}
        del described["place"]
        if self._takes_maps or signature.scratch_bytes:
            version = 3
            for each in described["parameters"]:
                each["tensor_map"] = each["tensor_map"] and each["tensor_map"]._asdict()
        else:
            version = 2 if any(each.has_flags for each in signature.parameters) else 1
            del described["scratch_bytes"]
            for each in described["parameters"]:
                del each["tensor_map"]
        header = {"version": version, "target": self.target, "symbol": self.symbol, "signature": described}
        return f"{_HEADER}{json.dumps(header)}\n{self.ptx}"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.asm)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *arguments, **options: self.launch(grid, arguments, **options)

    def launch(self, grid: Any, arguments: Sequence[Any], **options: Any) -> None:
        """Queue the kernel on `stream` (a handle), or else on the current stream of the arrays' library."""
        signature = self.signature
        x, y, z = checked_grid(signature, grid)
        stream = self._given_stream(**options) if options else None
        if y > _MOST_PROGRAMS_ON_Y_AND_Z or z > _MOST_PROGRAMS_ON_Y_AND_Z:
            raise signature.error(
                f"a GPU's grid has at most {_MOST_PROGRAMS_ON_Y_AND_Z:,} programs on axes 1 and 2"
            )
        try:
            api = driver.bindings()
        except Error as error:
            raise signature.error(error.cause) from None
        binder = self._torch_binder or self._prepare_for_torch()
        if binder and stream is None and (bound := binder.bind(arguments)):
            device, stream, words = bound
        else:
            device, stream, describe = libraries.destination(arguments, stream)
            words = bind(signature, arguments, describe).words
        if not (x and y and z):
            return
        try:
            function, context = self._loaded.get(device) or self._load(device)
            status, current = api.cuCtxGetCurrent()
            if not status and int(current) == context:
                self._queue(api, function, x, y, z, device, stream, words)
            else:
                with driver.On(device):
                    self._queue(api, function, x, y, z, device, stream, words)
        except Error as error:
            raise signature.error(error.cause) from None

    def _given_stream(self, /, stream: Any = None, **others: Any) -> int | None:
        if others:
            raise self.signature.error(f"a launch on {self.target} has no option '{next(iter(others))}'")
        if not isinstance(stream, int | None):
            raise self.signature.error("stream must be a handle, such as torch's .cuda_stream or CuPy's .ptr")
        return stream

    def _prepare_for_torch(self) -> TorchBinder | None:
        if torch := sys.modules.get("torch"):
            self._torch_binder = TorchBinder(self.signature, torch)
        return self._torch_binder

    @cached_property
    def _packer(self) -> Packer:
        return Packer(self.signature)

    def _queue(
        self, api: Any, function: Any, x: int, y: int, z: int, device: int, stream: int, words: list[int]
    ) -> None:
        signature, packer = self.signature, self._packer
        if self._takes_maps:
            packer.place_tensor_maps(words)
        scratch = signature.scratch_bytes and driver.allocate(
            device, signature.scratch_bytes * x * y * z, stream
        )
        try:
            packed = packer.pack(words, scratch)
            (status,) = api.cuLaunchKernel(
                function, x, y, z, signature.threads, 1, 1, signature.shared_bytes, stream, packed.address, 0
            )
            packer.spare.append(packed)
        finally:
            if scratch:
                driver.call("cuMemFreeAsync", scratch, stream)
        if status:
            raise driver.failure("cuLaunchKernel", status)

    def _load(self, device: int) -> tuple[Any, int]:
        api, log = driver.bindings(), bytearray(_LOG_BYTES)
        names = [
            api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
            api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ]
        with driver.On(device):
            try:
                code = self.cubin or self.ptx.encode() + b"\0"
                module = driver.call("cuModuleLoadDataEx", code, len(names), names, [log, len(log)])
            except Error as error:
                details = log.partition(b"\0")[0].decode(errors="replace")
                raise Error(
                    f"GPU {device} cannot load code for {self.target}: {error.cause}\n{details}"
                ) from None
            weakref.finalize(self, _unload, device, module).atexit = False
            function = driver.call("cuModuleGetFunction", module, self.symbol.encode())
            limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.call("cuFuncSetAttribute", function, limit, self.signature.shared_bytes)
        self._loaded[device] = function, int(driver.primary_context(device))
        return self._loaded[device]

    def __repr__(self) -> str:
        return f"<Kernel {self.signature.name} for {self.target}>"


def _parameter(fields: dict[str, Any]) -> Parameter:
    fields = fields | {key: tuple(fields[key]) for key in ("registers", "shape")}
    if fixed := fields.get("tensor_map"):
        fields["tensor_map"] = TensorMapShape(**fixed | {"box": tuple(fixed["box"])})
    return Parameter(**fields)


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
        parameters = tuple(map(_parameter, fields["parameters"]))
        signature = Signature(**fields | {"parameters": parameters, "place": place})
        return CudaKernel(ptx, signature, header["target"], header["symbol"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"not a saved kernel: {error}", place) from None
