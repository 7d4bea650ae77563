"""Which registers of which threads hold a value, and as what type."""

from __future__ import annotations

from functools import lru_cache

from workbench.errors import Error
from workbench.ir.types import PointerType, ScalarType, TensorType, Type, element_of
from workbench.layouts import linear_layout
from workbench.layouts.gf2 import log2
from workbench.layouts.thread_layout import ThreadLayout

MOST_REGISTERS = 1 << 14
_WIDTHS = {"f16": 16, "f32": 32, "f64": 64} | {f"i{bits}": bits for bits in (1, 8, 16, 32, 64)}


@lru_cache(maxsize=4096)
def thread_layout_of(type_: Type) -> ThreadLayout:
    layout = unlimited_layout_of(type_)
    if (count := layout.count) > MOST_REGISTERS:
        raise Error(f"a thread would hold {count:,} elements of one tensor; the limit is {MOST_REGISTERS:,}")
    return layout


@lru_cache(maxsize=4096)
def unlimited_layout_of(type_: Type) -> ThreadLayout:
    """For those who look at its bases alone, and do not list its registers."""
    if not isinstance(type_, TensorType) or type_.encoding is None:
        raise Error(f"{type_} has no layout: run assign-layouts first")
    bases = linear_layout(type_.encoding, type_.shape).row_major
    return ThreadLayout(type_.shape, bases["register"], bases["lane"], bases["warp"])


@lru_cache(maxsize=4096)
def layout_over(type_: Type, warp_size: int, num_warps: int) -> ThreadLayout:
    """The layout of any value. A scalar is a tensor of one element that every thread holds."""
    if not isinstance(type_, TensorType):
        return ThreadLayout((), (), [0] * log2(warp_size), [0] * log2(num_warps))
    layout = thread_layout_of(type_)
    if (1 << len(layout.lane), 1 << len(layout.warp)) != (warp_size, num_warps):
        raise Error(f"{type_} is not laid out over {num_warps} warps of {warp_size} lanes")
    return layout


def register_type(type_: Type) -> str:
    """How a register holds this type: pointers as i64, and bf16 and fp8 as their bits."""
    element = element_of(type_)
    if isinstance(element, PointerType):
        return "i64"
    if isinstance(element, ScalarType):
        name = element.text if element.text in ("f16", "f32", "f64") else f"i{element.bits}"
        if name in _WIDTHS:
            return name
    raise Error(f"values of type {element} cannot be lowered")


def bytes_of(type_: Type) -> int:
    """The size of one element in memory."""
    return max(1, _WIDTHS[register_type(type_)] // 8)


def element_size(pointers: Type) -> int:
    """The bytes that a pointer type, or a tensor of pointers, points at."""
    pointer = element_of(pointers)
    if not isinstance(pointer, PointerType) or isinstance(pointer.pointee, TensorType):
        raise Error("block pointers must first be rewritten by Triton (triton-rewrite-tensor-pointer)")
    return bytes_of(pointer.pointee)
