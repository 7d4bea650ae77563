"""Lays out a launch's words as the driver reads them: a list of pointers, one to each parameter's value."""

from __future__ import annotations

import ctypes
import struct
from itertools import accumulate
from typing import Any, NamedTuple

from workbench.errors import Error
from workbench.runtime import tensor_maps
from workbench.runtime.binding import itemsize_of
from workbench.signature import TENSOR_MAP_BYTES, Parameter, Signature

_WORD_BYTES = 8


class Packed(NamedTuple):
    #: That of the list of pointers.
    address: int
    pointers: Any
    values: Any


class Packer:
    """The driver copies the values during the launch. After it, give the memory back to `spare`."""

    def __init__(self, signature: Signature) -> None:
        #: Threads that launch at once each take their own.
        self.spare: list[Packed] = []
        self._maps: list[tuple[slice, Parameter, int]] = []
        self._sizes: list[int] = []
        for parameter in signature.parameters:
            if parameter.tensor_map:
                words = slice(len(self._sizes), len(self._sizes) + len(parameter.registers))
                self._maps.append((words, parameter, itemsize_of(parameter.element)))
                self._sizes.append(TENSOR_MAP_BYTES)
            else:
                # The GPU is little-endian, so a narrow parameter is the start of its word.
                self._sizes += [_WORD_BYTES] * len(parameter.registers)
        self._sizes.append(_WORD_BYTES)  # the address of global scratch, read only by a kernel that has any
        codes = ("Q" if size == _WORD_BYTES else f"{size}s" for size in self._sizes)
        self._layout = struct.Struct(f"<{''.join(codes)}")

    def place_tensor_maps(self, words: list[Any]) -> None:
        """Put each in the place of the words that it is made from."""
        for span, parameter, itemsize in self._maps:
            try:
                words[span] = [tensor_maps.encode(parameter.tensor_map, itemsize, tuple(words[span]))]
            except Error as error:
                raise Error(f"the argument {parameter.name} {error.cause}") from None

    def pack(self, words: list[Any], scratch: int) -> Packed:
        try:
            packed = self.spare.pop()
        except IndexError:
            values = ctypes.create_string_buffer(self._layout.size)
            starts = accumulate(self._sizes[:-1], initial=ctypes.addressof(values))
            pointers = (ctypes.c_uint64 * len(self._sizes))(*starts)
            packed = Packed(ctypes.addressof(pointers), pointers, values)
        self._layout.pack_into(packed.values, 0, *words, scratch)
        return packed
