"""A kernel for an NVIDIA GPU. Its file is PTX, with a comment in JSON that says how to call it."""

from __future__ import annotations

import array
import json
import math
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from workbench.arguments import as_path
from workbench.errors import Error, Place
from workbench.files import write_file
from workbench.runtime import driver, libraries, tensor_maps
from workbench.runtime.binding import Binding, bind, checked_grid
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
        self._functions: dict[int, Any] = {}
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
            driver.bindings()
        except Error as error:
            raise signature.error(error.cause) from None
        device, stream, describe = libraries.destination(arguments, stream)
        binding = bind(signature, arguments, describe)
        if not all(sizes):
            return
        # The GPU is little-endian, so a narrow parameter is the start of its word. The last is for scratch.
        values = array.array("Q", [*binding.words, 0])
        start = values.buffer_info()[0]
        pointers = array.array("Q", range(start, start + 8 * len(values), 8))
        shape = (*sizes, signature.threads, 1, 1, signature.shared_bytes)
        try:
            with driver.On(device):
                function = self._function(device)
                # The list keeps the maps alive until the driver has copied them.
                maps = self._tensor_maps(binding) if self._takes_maps else []
                for words, tensor_map in reversed(maps):
                    pointers[words] = array.array("Q", [tensor_map.getPtr()])
                if signature.scratch_bytes:
                    values[-1] = driver.allocate(device, signature.scratch_bytes * math.prod(sizes), stream)
                try:
                    driver.call("cuLaunchKernel", function, *shape, stream, pointers.buffer_info()[0], 0)
                finally:
                    if signature.scratch_bytes:
                        driver.call("cuMemFreeAsync", values[-1], stream)
        except Error as error:
            raise signature.error(error.cause) from None

    def _tensor_maps(self, binding: Binding) -> list[tuple[slice, Any]]:
        """Each, and the words that it replaces."""
        maps = []
        for at, (parameter, given) in binding.arrays.items():
            if parameter.tensor_map:
                words = slice(at, at + len(parameter.registers))
                try:
                    made = tensor_maps.encode(
                        parameter.tensor_map, given.itemsize, tuple(binding.words[words])
                    )
                except Error as error:
                    raise Error(f"the argument {parameter.name} {error.cause}") from None
                maps.append((words, made))
        return maps

    def _function(self, device: int) -> Any:
        if device not in self._functions:
            api, log = driver.bindings(), bytearray(_LOG_BYTES)
            names = [
                api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
                api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            ]
            try:
                module = driver.call(
                    "cuModuleLoadDataEx",
                    self.cubin or self.ptx.encode() + b"\0",
                    len(names),
                    names,
                    [log, len(log)],
                )
            except Error as error:
                details = log.partition(b"\0")[0].decode(errors="replace")
                raise Error(
                    f"GPU {device} cannot load code for {self.target}: {error.cause}\n{details}"
                ) from None
            weakref.finalize(self, _unload, device, module).atexit = False
            function = driver.call("cuModuleGetFunction", module, self.symbol.encode())
            limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.call("cuFuncSetAttribute", function, limit, self.signature.shared_bytes)
            self._functions[device] = function
        return self._functions[device]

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
