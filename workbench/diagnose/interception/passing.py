"""From the arguments of a Python function to those of its IR: no constants, and tuples spelt out."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import takewhile
from typing import Any, NamedTuple

from workbench.diagnose.interception.tensors import HostMemory
from workbench.errors import Error
from workbench.runtime.descriptor import TensorDescriptor
from workbench.signature import Parameter, Signature


class Leaf(NamedTuple):
    """An argument, or an item of a tuple, that is not compiled in. `kind` is Triton's name for its type."""

    position: int
    path: tuple[int, ...]
    name: str
    kind: str


def constants_of(source: Any) -> dict[str, str]:
    constants = getattr(source, "constants", {}).items()
    return {_name(source.fn.arg_names[first], path): _text(value) for (first, *path), value in constants}


def _text(value: Any) -> str:
    return str(getattr(value, "__name__", getattr(value, "value", value)))


def _name(argument: Any, path: Sequence[int]) -> str:
    return ".".join(map(str, (argument, *path)))


def _leaves(source: Any) -> Iterator[Leaf]:
    def walk(kind: Any, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], str]]:
        if isinstance(kind, tuple):
            for index, item in enumerate(kind):
                yield from walk(item, (*path, index))
        elif kind != "constexpr":
            yield path, kind

    constants = getattr(source, "constants", {})
    for position, (name, kind) in enumerate(source.signature.items()):
        for path, leaf in walk(kind, ()):
            if not constants or (source.fn.arg_names.index(name), *path) not in constants:
                yield Leaf(position, path, _name(name, path), leaf)


class Passing:
    def __init__(self, source: Any, signature: Signature) -> None:
        self._signature, self._count = signature, len(source.signature)
        self._steps: list[tuple[Leaf, Parameter, int | None]] = []
        self.names: list[str] = []
        parameters = [parameter for parameter in signature.parameters if parameter.kind != "derived"]
        for leaf in _leaves(source):
            if len(self.names) >= len(parameters):
                raise signature.error(f"its IR has no argument for {leaf.name}")
            parameter, *following = parameters[len(self.names) :]
            flags = None
            self.names.append(leaf.name)
            if leaf.kind.startswith("tensordesc") and parameter.kind != "descriptor":
                # For a GPU without TMA it is a pointer, its shape and strides, flags, and those two again.
                sizes = 2 * (leaf.kind.partition("]")[0].count(",") + 1)
                flags = len([*takewhile(lambda each: each.element == "i1", following[sizes:])])
                self.names += [_name(leaf.name, [field]) for field in range(2 * sizes + flags)]
            self._steps.append((leaf, parameter, flags))

    def values(self, arguments: Sequence[Any], host: HostMemory) -> list[Any]:
        if len(arguments) != self._count:
            raise self._signature.error(f"it takes {self._count} arguments, not {len(arguments)}")
        values: list[Any] = []
        with host.reading():
            for leaf, parameter, flags in self._steps:
                value = arguments[leaf.position]
                if leaf.path:
                    value = reduce(operator.getitem, leaf.path, value)
                try:
                    if parameter.kind == "scalar":
                        values.append(value if type(value) in (int, float, bool) else _number(value))
                    elif flags is not None:
                        values += _spelt_out(_descriptor(value, parameter, host), flags)
                    elif parameter.kind == "descriptor":
                        values.append(_descriptor(value, parameter, host))
                    else:
                        values.append(host.array(value, parameter))
                except Error as error:
                    raise self._signature.error(f"the argument {leaf.name} {error.cause}") from None
        return values


def _number(value: Any) -> int | float:
    value = getattr(value, "value", value)
    if hasattr(value, "__index__"):
        return operator.index(value)
    if not isinstance(value, numbers.Real):
        raise Error(f"must be a number, not {type(value).__name__}")
    return float(value)


def _descriptor(given: Any, parameter: Parameter, host: HostMemory) -> TensorDescriptor:
    if not hasattr(given, "block_shape"):
        raise Error(f"must be a TensorDescriptor, not {type(given).__name__}")
    return TensorDescriptor(
        host.array(given.base, parameter),
        [*map(int, given.shape)],
        [*map(int, given.strides)],
        padding=getattr(given, "padding", "zero"),
        round_f32_to_tf32=getattr(given, "round_f32_to_tf32", False),
    )


def _spelt_out(descriptor: TensorDescriptor, flags: int) -> list[Any]:
    sizes = [*(descriptor.shape or ()), *(descriptor.strides or ())]
    return [
        descriptor.base,
        *sizes,
        *[descriptor.padding == "nan", descriptor.round_f32_to_tf32][:flags],
        *sizes,
    ]
