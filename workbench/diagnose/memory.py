"""A copy of a launch's arguments that holds no address, so that it can be laid out again anywhere.

Arrays that overlap share a buffer, and so still overlap. A table of pointers is mended to lead to the copies.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.emulator.arrays import as_numpy, footprint
from workbench.errors import Error
from workbench.number_types import dtype_named
from workbench.runtime.binding import Array
from workbench.runtime.descriptor import TensorDescriptor

#: A copy is aligned as its original would be if its storage began at a multiple of this, as on a GPU.
ALIGNMENT = 256
#: Triton compiles in whether an address is a multiple of this, so that is never changed.
_SPECIALISED = 16
_PIECE = 1 << 20


class Address(NamedTuple):
    buffer: int
    offset: int


class View(NamedTuple):
    """Its strides count bytes."""

    start: Address
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Arguments(tuple[Any, ...]):
    """What `launch.kernel` takes, by position or by name. Pointers among them lead to `reachable`."""

    names: Sequence[str]
    reachable: Sequence[np.ndarray]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise Error(f"the compiled kernel has no argument '{key}': it has {', '.join(self.names)}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class Memory(NamedTuple):
    """Each of `values` is a number, an `Address`, a `View`, or a descriptor of one."""

    names: Sequence[str]
    values: Sequence[Any]
    reachable: Sequence[View]
    buffers: Sequence[np.ndarray]
    #: Where a pointer lies, and where it leads.
    pointers: Sequence[tuple[Address, Address]]

    def data_in(self, arguments: Arguments) -> dict[str, np.ndarray]:
        """The arrays of some copies, by name. Tables of pointers are left out, since no two are alike."""
        tables = {place.buffer for place, _ in self.pointers}
        names = *self.names, *(f"reachable[{number}]" for number in range(len(self.reachable)))
        views = map(array_in, (*self.values, *self.reachable))
        return {
            name: array_in(value)
            for name, view, value in zip(names, views, (*arguments, *arguments.reachable), strict=True)
            if isinstance(view, View) and view.start.buffer not in tables
        }

    def arguments(self) -> Arguments:
        """New copies, which the caller may change."""
        buffers = [_copy(buffer) for buffer in self.buffers]

        def laid_out(value: Any) -> Any:
            if isinstance(value, TensorDescriptor):
                return replace(value, base=laid_out(value.base))
            if isinstance(value, Address):
                return buffers[value.buffer].ctypes.data + value.offset
            return view_of(buffers, value) if isinstance(value, View) else value

        for place, target in self.pointers:
            word_at(buffers, place)[...] = laid_out(target)
        arguments = Arguments(map(laid_out, self.values))
        arguments.names, arguments.reachable = self.names, [laid_out(view) for view in self.reachable]
        return arguments


def array_in(value: Any) -> Any:
    return value.base if isinstance(value, TensorDescriptor) else value


def view_of(buffers: Sequence[np.ndarray], view: View) -> np.ndarray:
    """NumPy refuses a view that leaves its buffer."""
    buffer, offset = view.start
    return np.ndarray(view.shape, dtype_named(view.dtype), buffers[buffer].data, offset, view.strides)


def word_at(buffers: Sequence[np.ndarray], place: Address) -> np.ndarray:
    return view_of(buffers, View(place, "uint64", (), ()))


def may_hold_pointers(array: Array) -> bool:
    return array.dtype in ("int64", "uint64")


class Spans:
    """The stretches of memory that some arrays cover."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []
        for start, _, _, extent in sorted(map(footprint, arrays)):
            if self.ends and start <= self.ends[-1]:
                self.ends[-1] = max(self.ends[-1], start + extent)
            else:
                self.starts.append(start)
                self.ends.append(start + extent)
        self.size = sum(self.ends) - sum(self.starts)

    def find(self, address: int) -> Address | None:
        number = bisect_right(self.starts, address) - 1
        if number < 0 or address > self.ends[number]:
            return None
        return Address(number, address - self.starts[number])

    def pointers_in(self, table: Array) -> Iterator[tuple[int, int]]:
        """The address of each word of the table that leads into a span, and that word."""
        words = np.atleast_1d(as_numpy(table)).view(np.uint64)
        for index in np.argwhere((words >= max(self.starts[0], 1)) & (words <= self.ends[-1])):
            if (word := int(words[tuple(index)])) and self.find(word):
                yield table.address + sum(map(int.__mul__, index.tolist(), table.strides)), word


def arrays_among(values: Iterable[Any]) -> list[Array]:
    return [array for array in map(array_in, values) if isinstance(array, Array)]


def copy_of(
    names: Sequence[str],
    values: Sequence[Any],
    reachable: Sequence[Array],
    follows_pointers: bool,
    storages: Mapping[int, int],
) -> Memory:
    """`values` are numbers, arrays and descriptors. `storages` gives each address its storage's start."""
    arrays = arrays_among((*values, *reachable))
    spans = Spans(arrays)

    def kept(value: Any) -> Any:
        if isinstance(value, TensorDescriptor):
            return replace(value, base=kept(value.base))
        if isinstance(value, Array):
            return View(kept_address(value.address), value.dtype, value.shape, value.strides)
        return (follows_pointers and type(value) is int and value and spans.find(value)) or value

    def kept_address(address: int) -> Address:
        found = spans.find(address)
        assert found
        return found

    origins = {kept_address(each.address).buffer: storages.get(each.address, 0) for each in reversed(arrays)}
    buffers = [
        _copy(as_numpy(Array(start, "uint8", 1, (end - start,), (1,), False)), origins.get(number, 0))
        for number, (start, end) in enumerate(zip(spans.starts, spans.ends, strict=True))
    ]
    tables = filter(may_hold_pointers, arrays) if follows_pointers else ()
    found = dict(pair for table in tables for pair in spans.pointers_in(table))
    pointers = [(kept_address(place), kept_address(word)) for place, word in found.items()]
    return Memory(names, [*map(kept, values)], [*map(kept, reachable)], buffers, pointers)


def zeros(size: int, misalignment: int) -> np.ndarray:
    try:
        block = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    except MemoryError:
        raise Error(f"there is not enough memory for a copy of {size:,} bytes of arguments") from None
    # The profiler takes the last array among the bases for a storage, and that for aligned.
    storage = np.frombuffer(block.data[-block.ctypes.data % ALIGNMENT :], np.uint8)
    return storage[misalignment % ALIGNMENT :][:size]


def pieces(buffer: np.ndarray) -> Iterator[np.ndarray]:
    return (buffer[start : start + _PIECE] for start in range(0, len(buffer), _PIECE))


def fill(piece: np.ndarray, content: np.ndarray) -> None:
    """Zeros that are never written take no memory, so neither does the copy of a large, empty cache."""
    if content[:64].any() or content.any():
        piece[...] = content


def _copy(buffer: np.ndarray, storage: int = 0) -> np.ndarray:
    copy = zeros(len(buffer), buffer.ctypes.data - storage // _SPECIALISED * _SPECIALISED)
    for piece, content in zip(pieces(copy), pieces(buffer), strict=True):
        fill(piece, content)
    return copy
