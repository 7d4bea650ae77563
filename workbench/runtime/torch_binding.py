"""`bind` for the usual launch, on torch's tensors, with all that the signature decides worked out once."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from workbench.errors import Error
from workbench.runtime import binding, libraries
from workbench.runtime.descriptor import TensorDescriptor, array_of
from workbench.signature import Parameter, Signature

_DESCRIPTORS_KEPT = 256


class TorchBinder:
    """It only accepts. Whatever it declines goes to `bind`, which accepts it too or says what is wrong."""

    def __init__(self, signature: Signature, torch: Any) -> None:
        self._tensor, self._stream_of = torch.Tensor, libraries.stream_finder(torch)
        #: For each argument: its parameter; the dtypes allowed, or the bound on integers that are their own
        #: bits; what its address or value is a multiple of; and what gives a descriptor's other words.
        self._rules: list[tuple[Parameter, Any, int, Any]] = []
        for at, parameter in enumerate(signature.parameters):
            if parameter.kind == "scalar":
                bits = binding.integer_width(parameter.element)
                self._rules.append((parameter, 1 << bits if bits else 0, parameter.divisibility, None))
            elif parameter.kind != "derived":
                names = binding.dtypes_for(parameter.element) if parameter.kind != "tensor" else []
                dtypes = {getattr(torch, name) for name in names if hasattr(torch, name)}
                fields = lru_cache(_DESCRIPTORS_KEPT)(partial(_fields, signature.parameters[at:]))
                is_descriptor = parameter.kind == "descriptor"
                alignment = binding.alignment_of(parameter)
                self._rules.append((parameter, dtypes, alignment, fields if is_descriptor else None))

    def bind(self, arguments: Sequence[Any]) -> tuple[int, int, list[int]] | None:
        """The GPU, its current stream and the words, if all is right and on one GPU."""
        if len(arguments) != len(self._rules):
            return None
        device, words, tensor = None, [], self._tensor
        try:
            for (parameter, allowed, multiple, fields), argument in zip(self._rules, arguments):  # noqa: B905
                if type(allowed) is int:
                    is_plain = type(argument) is int and 0 <= argument < allowed and not argument % multiple
                    words.append(argument if is_plain else binding.number_bits(parameter, argument))
                    continue
                array = array_of(argument) if fields else argument
                if not (isinstance(array, tensor) and array.is_cuda and array.dtype in allowed):
                    return None
                address, found = array.data_ptr(), array.get_device()
                if address % multiple or (found != device and device is not None):
                    return None
                device = found
                words.append(address)
                if fields:
                    settings = () if array is argument else _settings(argument)
                    words += fields(array.itemsize, array.shape, array.stride(), *settings)
        except (Error, TypeError):
            return None
        return None if device is None else (device, self._stream_of(device), words)


def _settings(descriptor: Any) -> tuple[Any, ...]:
    """As a key, in which 8.0 must not pass for 8."""
    shape, strides = getattr(descriptor, "shape", None), descriptor.strides
    return (
        None if shape is None else tuple(map(operator.index, shape)),
        None if strides is None else tuple(map(operator.index, strides)),
        getattr(descriptor, "padding", "zero"),
        getattr(descriptor, "round_f32_to_tf32", False),
    )


def _fields(
    parameters: Sequence[Parameter], itemsize: int, shape: Any, steps: Any, *settings: Any
) -> list[int]:
    array = binding.Array(0, "", itemsize, tuple(shape), tuple(itemsize * step for step in steps), True)
    given = None
    if settings:
        sizes, strides, padding, rounds = settings
        given = TensorDescriptor(None, sizes, strides, padding=padding, round_f32_to_tf32=rounds)
    return binding.descriptor_fields(parameters, array, given)
