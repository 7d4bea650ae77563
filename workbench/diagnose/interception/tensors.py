"""Finds the memory behind what a program passes for a pointer. That of a real GPU is copied in and back."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from workbench.diagnose import memory
from workbench.emulator import arrays
from workbench.emulator.counting import storage_start
from workbench.errors import Error
from workbench.number_types import dtype_named
from workbench.runtime.binding import Array, dtypes_for
from workbench.signature import Parameter

#: The storages whose address the program has asked for. Only these can be in a table of pointers.
exposed: WeakValueDictionary[int, Any] = WeakValueDictionary()


class HostMemory:
    """For one launch. If `whole`, a view may reach from its start to the end of its storage."""

    def __init__(self, whole: bool) -> None:
        self._whole, self._torch = whole, sys.modules.get("torch")
        #: By its address on the GPU, a storage and its copy here.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._written: set[int] = set()
        self._tensors: list[Any] = []
        #: By the address of each array, where its storage starts.
        self.storages: dict[int, int] = {}

    def reading(self) -> AbstractContextManager[Any]:
        """Meanwhile a tensor says where it really is, and says it quickly."""
        return self._torch._C.DisableTorchFunction() if self._torch else nullcontext()

    def array(self, given: Any, parameter: Parameter) -> Array:
        if self._torch and isinstance(given, self._torch.Tensor):
            found = self._tensor(given, parameter.written)
        elif given is None or isinstance(given, int):
            found = _at_address(given or 0)
        elif hasattr(given, "__dlpack__"):
            found = arrays.describe(given)
            self.storages[found.address] = storage_start(given)
        elif hasattr(given, "data_ptr") and hasattr(given, "base"):  # as `triton.reinterpret` gives
            return self.array(given.base, parameter)
        else:
            raise Error(f"must be a tensor, not {type(given).__name__}")
        allowed = dtypes_for(parameter.element)
        return found if found.dtype in allowed or not allowed else _retyped(found, allowed[0])

    def _tensor(self, tensor: Any, written: bool) -> Array:
        try:
            address, size = tensor.data_ptr(), tensor.element_size()
        except RuntimeError as error:
            raise Error(f"has no memory ({error})") from None
        if not address and tensor.numel():
            raise Error(f"has no memory: it is on the device {tensor.device}")
        shape, strides = tuple(tensor.shape), tuple([size * stride for stride in tensor.stride()])
        if self._whole or not tensor.is_cpu:
            storage = tensor.untyped_storage()
            here = storage if tensor.is_cpu else self._copy_of(storage, written)
            before, address = address - storage.data_ptr(), address - storage.data_ptr() + here.data_ptr()
            if self._whole and tensor.numel():
                shape, strides = ((storage.nbytes() - before) // size,), (size,)
        self._tensors.append(tensor)
        self.storages[address] = address - size * tensor.storage_offset()
        return Array(address, _name_of(tensor.dtype), size, shape, strides, True)

    def has_partial_views(self) -> bool:
        return not self._whole and any(
            each.nbytes < each.untyped_storage().nbytes() for each in self._tensors
        )

    def _copy_of(self, storage: Any, written: bool) -> Any:
        """Views of one storage share one copy, so that they overlap as they did."""
        address = storage.data_ptr()
        if address not in self._copies:
            self._copies[address] = storage, storage.cpu()
        if written:
            self._written.add(address)
        return self._copies[address][1]

    def copy_back(self) -> None:
        for address in self._written:
            storage, here = self._copies[address]
            storage.copy_(here)

    def reachable_from(self, values: Sequence[Any]) -> list[Array]:
        """The storages that 64-bit integers among the arguments point into, and so on from those."""
        known = [_bytes_of(storage) for storage in [*exposed.values()] if storage.nbytes()]
        if not known:
            return []
        spans, found = memory.Spans(known), []
        tables = [*filter(memory.may_hold_pointers, memory.arrays_among(values))]
        words = {value for value in values if type(value) is int}
        while tables or words:
            words |= {word for table in tables for _, word in spans.pointers_in(table)}
            new = [each for each in known if each not in found and any(_holds(each, word) for word in words)]
            found += new
            tables, words = [_retyped(each, "int64") for each in new if not each.address % 8], set()
        return [_retyped(each, "int64") if not (each.address | each.shape[0]) % 8 else each for each in found]


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _bytes_of(storage: Any) -> Array:
    return Array(storage.data_ptr(), "uint8", 1, (storage.nbytes(),), (1,), True)


def _holds(storage: Array, address: int) -> bool:
    return 0 <= address - storage.address < storage.shape[0]


def _at_address(address: int) -> Array:
    """The rest of the storage that it points into. Nothing can be reached through a null pointer."""
    for storage in map(_bytes_of, [*exposed.values()] if address else ()):
        if _holds(storage, address):
            return storage._replace(address=address, shape=(storage.address + storage.shape[0] - address,))
    if address:
        raise Error(f"is the address {address:#x}, which is in no tensor in the CPU's memory")
    return Array(0, "uint8", 1, (0,), (1,), True)


def _retyped(array: Array, dtype: str) -> Array:
    size = dtype_named(dtype).itemsize
    if size == array.itemsize:
        return array._replace(dtype=dtype)
    start, _, _, extent = arrays.footprint(array)
    return Array(
        array.address, dtype, size, ((start + extent - array.address) // size,), (size,), array.writable
    )
