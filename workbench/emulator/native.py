"""The types of the small part of Python in which `machine/` is written, and which `translate` makes native.

An `int` is an i64. A record or an array is an address, and Python can read and write the same memory.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_args, get_type_hints

import numpy as np

WORD = 8


class Pointer:
    """`SomeType(address)` sees the memory at an address as that type. It is false if the address is 0."""

    address: int

    def __init__(self, address: int) -> None:
        self.__dict__["address"] = address

    def __index__(self) -> int:
        return self.address

    def __bool__(self) -> bool:
        return self.address != 0


class Record(Pointer):
    """A subclass lists its fields as annotations. Each takes one word."""

    def __getattr__(self, name: str) -> Any:
        offset, type_ = fields_of(type(self))[name]
        return _view(type_, ctypes.c_int64.from_address(self.address + offset).value)

    def __setattr__(self, name: str, value: Any) -> None:
        ctypes.c_int64.from_address(self.address + fields_of(type(self))[name][0]).value = int(value)


Item = TypeVar("Item", bound=Record)


class Array(Pointer, Generic[Item]):
    """Records that lie end to end."""

    item: type[Item]

    def __getitem__(self, index: int) -> Item:
        return self.item(self.address + index * size_of(self.item))


class Numbers(Pointer):
    """Numbers of an LLVM type that lie end to end, taken `lanes` at a time. Only native code indexes them.

    A narrow integer is read as unsigned, and a 16-bit float as an f32. In a vector, integers keep their
    width and wrap at it.
    """

    element: ClassVar[str]
    lanes: ClassVar[int] = 1

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...
        def __setitem__(self, index: int, value: Any) -> None: ...


class Bytes(Numbers):
    element = "i8"


class Shorts(Numbers):
    element = "i16"


class Ints(Numbers):
    element = "i32"


class Words(Numbers):
    element = "i64"


def fields_of(record: type) -> dict[str, tuple[int, Any]]:
    """The offset and the type of each field."""
    return _fields(record)


@cache
def _fields(record: type) -> dict[str, tuple[int, Any]]:
    hints = get_type_hints(record)
    del hints["address"]
    return {name: (WORD * at, type_) for at, (name, type_) in enumerate(hints.items())}


def size_of(record: type[Record]) -> int:
    return WORD * len(fields_of(record))


def as_array(address: int, count: int, dtype: Any) -> np.ndarray:
    """NumPy's view of some memory."""
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype)


def _view(type_: Any, word: int) -> Any:
    if not get_args(type_):
        return type_(word)
    array: Array[Any] = Array(word)
    (array.item,) = get_args(type_)
    return array


class Primitive:
    """A function that the translator provides."""

    __call__: Callable[..., int]


#: call(function, *arguments), for the address of a function that takes and gives words.
call = Primitive()
#: take_next(counter) adds one to a word atomically, and gives what it held.
take_next = Primitive()
#: set_if_zero(word, value) does so atomically, and gives what the word held.
set_if_zero = Primitive()
#: set_last(word, value) sets a word so that a core which sees it also sees all that was written before.
set_last = Primitive()
#: The position of a number's lowest set bit. The number must not be 0.
lowest_bit = Primitive()


class InC(Primitive):
    """A function of C's library that takes and gives words."""

    def __init__(self, name: str) -> None:
        self.name = name


calloc, free, memcpy, sched_yield = map(InC, ("calloc", "free", "memcpy", "sched_yield"))


Function = TypeVar("Function", bound=Callable[..., Any])


def out_of_line(function: Function) -> Function:
    """Keeps a rare path from slowing the function that leads to it."""
    function.__dict__["out_of_line"] = True
    return function
