"""The checks that every launch makes of its grid and its arguments, before any code runs."""

from __future__ import annotations

import math
import numbers
import operator
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import Error
from workbench.number_types import FLOATS, float_bits
from workbench.runtime.descriptor import array_of
from workbench.signature import PADS_WITH_NAN, ROUNDS_TO_TF32, Parameter, Signature

_DESCRIPTOR_ALIGNMENT = 16
_MOST_PROGRAMS = 2**31 - 1


class Array(NamedTuple):
    """An array in the machine's memory. `dtype` is NumPy's name for it, and strides count bytes."""

    address: int
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writable: bool


class Binding(NamedTuple):
    """The bits of each of the kernel's registers, and the arrays by the position of their address there."""

    words: list[int]
    arrays: dict[int, tuple[Parameter, Array]]


def checked_grid(signature: Signature, grid: Any) -> tuple[int, int, int]:
    """A number, or up to three, as the count of programs on each axis."""
    sizes = grid if isinstance(grid, (tuple, list)) else (grid,)
    try:
        x, y, z = (*sizes, 1, 1)[:3]
        x, y, z = operator.index(x), operator.index(y), operator.index(z)
        # The limit is all ones, so a size that is negative or too large shows in the union of their bits.
        if len(sizes) <= 3 and 0 <= x | y | z <= _MOST_PROGRAMS:
            return x, y, z
    except (TypeError, ValueError):
        pass
    raise signature.error(
        f"the grid must be one to three integers from 0 to {_MOST_PROGRAMS:,}, not {grid!r}"
    )


def bind(signature: Signature, arguments: Sequence[Any], as_array: Callable[[Any], Array]) -> Binding:
    """Check the arguments. `as_array` describes one, or raises an `Error` that says what it should be."""
    wanted = [parameter for parameter in signature.parameters if parameter.kind != "derived"]
    if len(arguments) != len(wanted):
        raise signature.error(
            f"it takes {len(wanted)} arguments ({', '.join(map(str, wanted))}), not {len(arguments)}"
        )
    binding, given = Binding([], {}), enumerate(arguments, 1)
    for at, parameter in enumerate(signature.parameters):
        if parameter.kind == "derived":
            continue
        position, argument = next(given)
        try:
            if parameter.kind == "scalar":
                binding.words.append(number_bits(parameter, argument))
                continue
            is_descriptor = parameter.kind == "descriptor"
            array = as_array(array_of(argument) if is_descriptor else argument)
            _check_array(parameter, array)
            fields = []
            if is_descriptor:
                # An array has a shape and strides too, but its library's own.
                settings = None if array_of(argument) is argument else argument
                fields = descriptor_fields(signature.parameters[at:], array, settings)
        except Error as error:
            raise signature.error(f"argument {position} ({parameter.name}) {error.cause}") from None
        binding.arrays[len(binding.words)] = parameter, array
        binding.words.extend([array.address, *fields])
    return binding


@cache
def integer_width(element: str) -> int | None:
    match = re.fullmatch(r"[su]?i(\d+)|index", element)
    return int(match[1] or 64) if match else None


def number_bits(parameter: Parameter, argument: Any) -> int:
    bits = integer_width(parameter.element)
    if bits is None:
        if not isinstance(argument, (float, numbers.Real)) and type(argument).__name__ not in FLOATS.values():
            raise Error(f"must be a number, not {type(argument).__name__}")
        if isinstance(argument, int) and abs(argument) > sys.float_info.max:
            raise Error("is too large for a float")
        return float_bits(float(argument), parameter.element)
    if not isinstance(argument, (int, np.bool_, numbers.Integral)):
        raise Error(f"must be an integer ({parameter.element}), not {type(argument).__name__}")
    number = int(argument)
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise Error(f"is {number}, which does not fit in {parameter.element}")
    if number % parameter.divisibility:
        raise Error(
            f"is {number}, but the IR promises a multiple of {parameter.divisibility} (tt.divisibility)"
        )
    return number % (1 << bits)


@cache
def dtypes_for(element: str) -> list[str]:
    bits = integer_width(element)
    if bits is None:
        return [FLOATS[element]] if element in FLOATS else []
    # The IR's integers have no sign, and an i1 takes a byte.
    return [f"int{max(bits, 8)}", f"uint{max(bits, 8)}", *["bool"] * (bits <= 8)]


@cache
def itemsize_of(element: str) -> int:
    bits = re.search(r"\d+", element)
    return max(int(bits[0]) // 8, 1) if bits else 8


def alignment_of(parameter: Parameter) -> int:
    promised = _DESCRIPTOR_ALIGNMENT if parameter.kind == "descriptor" else parameter.divisibility
    return max(promised, itemsize_of(parameter.element))


def _check_array(parameter: Parameter, array: Array) -> None:
    allowed = dtypes_for(parameter.element)
    if array.dtype not in allowed:
        raise Error(f"must be an array of {' or '.join(allowed) or parameter.element}, not of {array.dtype}")
    if parameter.kind == "tensor":
        dense = [array.itemsize * math.prod(array.shape[dim + 1 :]) for dim in range(len(array.shape))]
        gaps = (
            size > 1 and stride != step
            for size, stride, step in zip(array.shape, array.strides, dense, strict=True)
        )
        if array.shape != parameter.shape or any(gaps):
            raise Error(f"must be a contiguous array of shape {parameter.shape}")
    if parameter.written and not array.writable:
        raise Error("is read-only, but the kernel writes to it")
    alignment = alignment_of(parameter)
    if array.address % alignment and all(array.shape):
        raise Error(
            f"starts {array.address % alignment} bytes past a multiple of {alignment}, "
            "the alignment that the IR promises: pass a copy of it"
        )


def descriptor_fields(parameters: Sequence[Parameter], array: Array, given: Any) -> list[int]:
    """The words after the address of the first parameter, a descriptor: its own, then the derived ones."""
    descriptor, *rest = parameters
    derived = list(takewhile(lambda each: each.kind == "derived", rest))
    geometry, flags = _geometry(descriptor, array, given), _flags(descriptor, given)
    switches = [PADS_WITH_NAN, ROUNDS_TO_TF32][: sum(each.element == "i1" for each in derived)]
    if not descriptor.has_flags and flags & ~sum(switches):
        raise Error(
            "asks for rounding that the IR has no argument for"
            if switches
            else "asks for padding or rounding that format 1 cannot pass: compile and save the kernel again"
        )
    sizes, settings = iter(geometry * 2), (int(bool(flags & switch)) for switch in switches)
    again = [next(settings if each.element == "i1" else sizes) for each in derived]
    return [*geometry, *[flags] * descriptor.has_flags, *again]


def _geometry(parameter: Parameter, array: Array, given: Any) -> list[int]:
    shape, steps = getattr(given, "shape", None), getattr(given, "strides", None)
    try:
        shape = [operator.index(size) for size in (array.shape if shape is None else shape)]
        strides = array.strides if steps is None else [operator.index(s) * array.itemsize for s in steps]
    except TypeError:
        raise Error("must have a list of integers for its shape, and for its strides") from None
    for count in len(shape), len(strides):
        if count != parameter.rank:
            raise Error(f"must have {parameter.rank} dimensions to be described, not {count}")
    if not all(0 <= size < 2**31 for size in shape):
        raise Error(f"has the shape {shape}, but a descriptor's sizes go from 0 to {2**31 - 1:,}")
    *outer, inner = strides
    if inner != array.itemsize or any(
        not 0 <= each < 2**63 or each % _DESCRIPTOR_ALIGNMENT for each in outer
    ):
        raise Error(f"must have contiguous rows that lie a multiple of {_DESCRIPTOR_ALIGNMENT} bytes apart")
    return [*shape, *(stride // array.itemsize for stride in strides)]


def _flags(parameter: Parameter, given: Any) -> int:
    padding, rounds = getattr(given, "padding", "zero"), bool(getattr(given, "round_f32_to_tf32", False))
    if padding not in ("zero", "nan"):
        raise Error(f"must have the padding 'zero' or 'nan', not {padding!r}")
    if padding == "nan" and parameter.element not in FLOATS:
        raise Error(f"cannot be padded with NaN, since it holds {parameter.element}")
    if rounds and parameter.element != "f32":
        raise Error(f"cannot be rounded to tf32, since it holds {parameter.element}")
    return PADS_WITH_NAN * (padding == "nan") | ROUNDS_TO_TF32 * rounds
