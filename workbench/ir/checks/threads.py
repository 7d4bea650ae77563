"""Types against the machine: a tensor's encoding must fit its shape and the warps that run the op."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.types import SHARED_MEMORY, TENSOR_MEMORY, MemDescType, TensorType, Type
from workbench.layouts import (
    Distributed,
    Shared,
    TensorMemory,
    TensorMemoryScales,
    check_tensor,
    linear_layout,
    rank_of,
)

#: Triton's limit on the elements of a tensor.
MAX_ELEMENTS = 1 << 20
_SETTINGS = ("ttg.num-warps", "ttg.threads-per-warp", "ttg.num-ctas")


class Threads(NamedTuple):
    """What runs an op. A bare function does not say, and then any number of warps will do."""

    warps: int | None = None
    lanes: int | None = None
    ctas: int | None = None

    def inside(self, op: Op, region: int) -> Threads:
        if op._name == "ttg.warp_specialize.partitions" and op.parent:
            counts = op.parent.attr("partitionNumWarps")
            is_listed = isinstance(counts, tuple) and region < len(counts)
            return self._replace(warps=counts[region]) if is_listed else self
        if op._name not in ("builtin.module", "tt.func"):
            return self
        settings = [op.attr(name, outer) for name, outer in zip(_SETTINGS, self, strict=True)]
        for name, count in zip(_SETTINGS, settings, strict=True):
            if count is not None and not (type(count) is int and count > 0):
                raise op.error(f"needs a positive integer for '{name}', not {op.attrs[name]}")
        return Threads(*settings)


def check_value_types(op: Op, threads: Threads) -> None:
    for value in (*op._results, *op._operands):
        if cause := _fault(value._type, threads):
            raise op.error(f"cannot have a value of type {value._type}: {cause}")
        size = value._type.size if isinstance(value._type, TensorType) and op._name.startswith("tt.") else 1
        if size.bit_count() != 1 or size > MAX_ELEMENTS:
            raise op.error(
                f"has a tensor of {size:,} elements: it takes a power of two, up to {MAX_ELEMENTS:,}"
            )


@lru_cache(maxsize=4096)
def _fault(type_: Type, threads: Threads) -> str:
    if isinstance(type_, MemDescType):
        return _buffer_fault(type_)
    if not isinstance(type_, TensorType) or type_.encoding is None:
        return ""
    try:
        if threads.warps is not None:
            check_tensor(type_.encoding, type_.shape, threads.warps, threads.lanes or 32, threads.ctas or 1)
        elif rank_of(type_.encoding) is not None:
            linear_layout(type_.encoding, type_.shape)
    except Error as error:
        return error.cause
    return ""


def _buffer_fault(buffer: MemDescType) -> str:
    if not buffer.shape or not buffer.size:
        return "a buffer has at least one dimension and one element"
    if isinstance(buffer.encoding, Distributed):
        return "its encoding is one for registers"
    if isinstance(buffer.encoding, Shared) and buffer.space == TENSOR_MEMORY:
        return "its encoding is one for shared memory"
    if isinstance(buffer.encoding, TensorMemory | TensorMemoryScales) and buffer.space == SHARED_MEMORY:
        return "its encoding is one for tensor memory"
    if len(buffer.alloc_shape) < buffer.rank:
        return "it has more dimensions than its allocation"
    if any(map(operator.gt, reversed(buffer.shape), reversed(buffer.alloc_shape))):
        return "it is larger than its allocation"
    return ""
