"""What a launch provides besides its arguments: global scratch, tensor maps, and the module's variables."""

from __future__ import annotations

import mmap
from collections.abc import Sequence

import numpy as np

from workbench.emulator.core import FIRST_TAG, MAPS_TAG, SCRATCH_TAG, tagged
from workbench.emulator.machine import tensor_maps
from workbench.emulator.native import WORD
from workbench.emulator.plan import Plan
from workbench.hardware.tensor_maps import ELEMENT_NUMBERS, ELEMENTS, SWIZZLES
from workbench.runtime.binding import Binding
from workbench.signature import (
    PADS_WITH_NAN,
    ROUNDS_TO_TF32,
    TENSOR_MAP_BYTES,
    Signature,
    TensorMapShape,
)

_NOTHING = np.zeros(0, np.uint8)


def provide(
    signature: Signature, plan: Plan, binding: Binding, programs: int
) -> tuple[list[int], dict[str, np.ndarray]]:
    """The kernel's registers, and the launch's own arrays in the order of their tags."""
    words, with_maps = list(binding.words), []
    for tag, (at, (parameter, array)) in enumerate(binding.arrays.items(), FIRST_TAG):
        if plan.tags_pointers or parameter.tensor_map:
            words[at] = tagged(words[at], tag)
        if parameter.tensor_map:
            with_maps.append((slice(at, at + len(parameter.registers)), parameter.tensor_map, array.itemsize))
    try:
        scratch = _zeros(signature.scratch_bytes * programs)
        counters = WORD * (programs + 1) * (plan.cluster != (1, 1, 1))
        variables = _zeros(len(plan.variables) + counters)
    except (OSError, OverflowError):
        raise signature.error(
            f"there is not enough memory for the global scratch of {programs:,} programs"
        ) from None
    maps = _zeros(TENSOR_MAP_BYTES * len(with_maps))
    variables[: len(plan.variables)] = np.frombuffer(plan.variables, np.uint8)
    for number, (own, shape, itemsize) in reversed(list(enumerate(with_maps))):
        tensor_map = maps[number * TENSOR_MAP_BYTES :][:TENSOR_MAP_BYTES]
        _encode(tensor_map, shape, itemsize, words[own])
        words[own] = [tagged(tensor_map.ctypes.data, MAPS_TAG)]
    if signature.scratch_bytes:
        words.append(tagged(scratch.ctypes.data, SCRATCH_TAG * plan.tags_pointers))
    return words, {
        "the global scratch": scratch,
        "the tensor maps": maps,
        "the module's variables": variables,
    }


def _zeros(size: int) -> np.ndarray:
    """A mapping is aligned to a page, and takes memory only where it is touched."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8) if size else _NOTHING


def _encode(into: np.ndarray, fixed: TensorMapShape, itemsize: int, words: Sequence[int]) -> None:
    """From the address, shape, strides and flags that `bind` gives."""
    (address, *geometry, flags), rank, fields = words, len(fixed.box), into.view(np.uint32)
    sizes, strides = geometry[:rank][::-1], geometry[rank:][::-1]
    sizes[0] = sizes[0] * 8 * itemsize // ELEMENTS[fixed.element_type].bits
    into.view(np.uint64)[:rank] = [address, *(stride * itemsize for stride in strides[1:])]
    for first, values in (
        (tensor_maps.SIZES, sizes),
        (tensor_maps.BOX, fixed.box[::-1]),
        (tensor_maps.STEPS, 1),
    ):
        fields[first : first + rank] = values
    settings = tensor_maps.element_fields(
        ELEMENT_NUMBERS["tf32"] if flags & ROUNDS_TO_TF32 else fixed.element_type
    )
    settings |= {tensor_maps.RANK: rank - 1, tensor_maps.SWIZZLE: SWIZZLES.index(fixed.swizzle)}
    settings[tensor_maps.FILL] = bool(flags & PADS_WITH_NAN)
    fields[list(settings)] = list(settings.values())
