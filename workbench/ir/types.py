"""Types as interned values: two types are equal exactly when they are the same object.

`str(type)` is the one spelling that passes see, with every alias expanded.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar, cast
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from workbench.layouts import Encoding

SHARED_MEMORY = "#ttg.shared_memory"
TENSOR_MEMORY = "#ttng.tensor_memory"


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    """A type with no structure that we need, such as `!ttg.async.token`; the base of all others."""

    text: str

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__


@dataclass(frozen=True, eq=False, repr=False)
class ScalarType(Type):
    bits: int
    is_float: bool


@dataclass(frozen=True, eq=False, repr=False)
class PointerType(Type):
    pointee: Type
    address_space: int = 1


@dataclass(frozen=True, eq=False, repr=False)
class ShapedType(Type):
    shape: tuple[int, ...]
    element: Type
    encoding: Encoding | None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class TensorType(ShapedType):
    """Elements in registers, spread over threads as the encoding says."""

    def with_encoding(self, encoding: Encoding | None) -> TensorType:
        return tensor(self.shape, self.element, encoding)

    def with_element(self, element: Type) -> TensorType:
        return tensor(self.shape, element, self.encoding)


@dataclass(frozen=True, eq=False, repr=False)
class MemDescType(ShapedType):
    """A view of shared or tensor memory. `alloc_shape` is that of the buffer that it was sliced from."""

    space: str = SHARED_MEMORY
    mutable: bool = False
    alloc_shape: tuple[int, ...] = field(default=())


@dataclass(frozen=True, eq=False, repr=False)
class TensorDescType(Type):
    """A descriptor of a tensor in global memory that is moved one `block` at a time."""

    block: TensorType


AnyType = TypeVar("AnyType", bound=Type)
_interned: WeakValueDictionary[str, Type] = WeakValueDictionary()
_SCALAR = re.compile(r"(?:[su]?i|(b?f|tf))(\d+)(?:E\d+M\d+\w*)?")


def _intern(made: AnyType) -> AnyType:
    return cast(AnyType, _interned.setdefault(made.text, made))


def named(text: str) -> Type:
    """The type with this exact spelling and no parts: `i32`, `f8E5M2`, `index`, `!ttg.async.token`."""
    if text == "index":
        return _intern(ScalarType(text, 64, False))
    if match := _SCALAR.fullmatch(text):
        return _intern(ScalarType(text, int(match[2]), bool(match[1])))
    return _intern(Type(text))


def pointer(pointee: Type, address_space: int = 1) -> PointerType:
    space = "" if address_space == 1 else f", {address_space}"
    return _intern(PointerType(f"!tt.ptr<{pointee}{space}>", pointee, address_space))


def tensor(shape: Sequence[int], element: Type, encoding: Encoding | None = None) -> TensorType:
    layout = "" if encoding is None else f", {encoding}"
    return _intern(TensorType(f"tensor<{_dims(shape, element)}{layout}>", tuple(shape), element, encoding))


def memdesc(
    shape: Sequence[int],
    element: Type,
    encoding: Encoding | None,
    space: str = SHARED_MEMORY,
    mutable: bool = False,
    alloc_shape: Sequence[int] | None = None,
) -> MemDescType:
    shape = tuple(shape)
    whole = tuple(alloc_shape or shape)
    parts = [_dims(shape, element), str(encoding), space]
    if mutable:
        parts.append("mutable")
    if whole != shape:
        parts.append("x".join(map(str, whole)))
    text = f"!ttg.memdesc<{', '.join(parts)}>"
    return _intern(MemDescType(text, shape, element, encoding, space, mutable, whole))


def tensordesc(block: TensorType) -> TensorDescType:
    return _intern(TensorDescType(f"!tt.tensordesc<{block}>", block))


def element_of(type_: Type) -> Type:
    """The type of one element; a scalar is its own element."""
    return type_.element if isinstance(type_, ShapedType) else type_


def bit_width(type_: Type) -> int:
    """Bits in one element. Pointers and descriptors take 64."""
    element = element_of(type_)
    return element.bits if isinstance(element, ScalarType) else 64


def _dims(shape: Sequence[int], element: Type) -> str:
    return "".join(f"{size}x" for size in shape) + element.text


I1, I8, I16, I32, I64 = (named(f"i{bits}") for bits in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = map(named, ("f16", "bf16", "f32", "f64"))
INDEX = named("index")
TOKEN = named("!ttg.async.token")
