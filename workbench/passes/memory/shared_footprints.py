"""Which bytes of shared memory a view or an op's scratch may cover, as a set of bits in an integer.

Sets are then joined with `|` and compared with `&`. Bit 0 stands for all of tensor memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op, Value
from workbench.ir.ops import View, row_of
from workbench.layouts.gf2 import combine, log2
from workbench.passes.control_flow import constant_of
from workbench.passes.dataflow import propagate
from workbench.passes.memory.allocation import OFFSET, scratch_of
from workbench.passes.memory.allocation.liveness import aliases_of, is_allocation
from workbench.passes.memory.allocation.sizes import allocation_size, element_bytes, is_shared
from workbench.passes.plans.views import geometry_of, index_step

TENSOR_MEMORY = 1
#: Every bit but the first: what a view may cover if it comes from another function.
ANYWHERE = -2
_MOST_BITS = 1 << 16


class Ruler:
    """Turns bytes into bits. One bit stands for `unit` bytes, so that no set is long."""

    def __init__(self, total: int) -> None:
        self.unit = max(4, 1 << (total // _MOST_BITS).bit_length())
        self.span = cache(self._span)

    def _span(self, start: int, size: int) -> int:
        first, end = start // self.unit, -(-(start + size) // self.unit)
        return (1 << end - first) - 1 << first + 1 if size > 0 <= start else 0

    def moved(self, bits: int, by: int) -> int:
        """The same set, `by` bytes higher."""
        if bits < 0:
            return bits | ANYWHERE
        shared = (bits & ANYWHERE) << by // self.unit
        return bits & TENSOR_MEMORY | shared | (shared << 1 if by % self.unit else 0)

    def extent(self, bits: int) -> tuple[int, int] | None:
        """The first byte of a set and the end of its last, if it has both."""
        shared = bits >> 1
        if shared <= 0:
            return None
        return ((shared & -shared).bit_length() - 1) * self.unit, shared.bit_length() * self.unit


class _Position(NamedTuple):
    """Where a view lies, as lowering has it: its buffer's address, and what is XORed into its offsets."""

    base: int
    slice_offset: int = 0


class Footprints:
    """Of the views and the scratch in one function, counted from the start of its frame."""

    def __init__(self, ops: Sequence[Op], ruler: Ruler) -> None:
        self.ruler = ruler
        self._buffers = self._whole_buffers(ops)
        self._positions: dict[Value, _Position] = {}
        for op in ops:
            if op.results and op.results[0] in self._buffers:
                with suppress(Error):  # Without a geometry, a view stands for its whole buffer.
                    if position := self._position_of(op):
                        self._positions[op.result] = position

    def of_view(self, view: Value) -> int:
        if not is_shared(view.type):
            return TENSOR_MEMORY
        whole = self._buffers.get(view, ANYWHERE)
        if view in self._positions and not (view.defining_op and is_allocation(view.defining_op)):
            with suppress(Error):
                return whole & self._exactly(view)
        return whole

    def of_scratch(self, op: Op) -> int:
        return self.ruler.span(op.attr(OFFSET), scratch_of(op).bytes) if OFFSET in op.attrs else 0

    def _whole_buffers(self, ops: Sequence[Op]) -> dict[Value, int]:
        """For each view, all the buffers that it may be part of."""
        found = {value: ANYWHERE for value in ops[0].body.arguments if is_shared(value.type)}
        for op in ops:
            if is_allocation(op):
                if OFFSET not in op.attrs:
                    raise op.error(f"has no {OFFSET}: run allocate-shared-memory first")
                found[op.result] = self.ruler.span(op.attr(OFFSET), allocation_size(op).bytes)
            elif op.name == "tt.call":
                found |= {value: ANYWHERE for value in op.results if is_shared(value.type)}
        if not found:
            return found
        propagate(found, aliases_of(ops), or_)
        return found

    def _position_of(self, op: Op) -> _Position | None:
        """Known only along a chain of views with constant indices."""
        if is_allocation(op):
            return _Position(op.attr(OFFSET))
        if not op.operands or op.operands[0] not in self._positions:
            return None
        base, slice_offset = self._positions[op.operands[0]]
        match op.name:
            case "ttg.memdesc_index" if (index := constant_of(op.operands[1])) is not None:
                return _Position(base + index * index_step(op), slice_offset)
            case "ttg.memdesc_subslice":
                geometry, starts = geometry_of(op.operands[0].type), op.attr("offsets")
                base += sum(start * stride for start, stride in zip(starts, geometry.strides, strict=False))
                inner = zip(starts[len(geometry.strides) :], geometry.bits, strict=True)
                for (start, bits), size in zip(inner, _tile_shape(op.result), strict=True):
                    if start % size or start >> len(bits):
                        return None
                    slice_offset ^= combine(bits, start)
                return _Position(base, slice_offset)
        if row_of(op).view is View.SAME_BYTES:
            return _Position(base + slice_offset)
        return _Position(base, slice_offset) if row_of(op).view is View.SAME_ELEMENTS else None

    def _exactly(self, view: Value) -> int:
        """An offset can differ from the slice's only in the bits that the slice's coordinates touch."""
        geometry, (base, slice_offset), unit = geometry_of(view.type), self._positions[view], self.ruler.unit
        if geometry.strides:
            return self.ruler.span(base, geometry.shape[0] * geometry.strides[0])
        if geometry.pads or base % unit:
            return self.ruler.span(base, geometry.extent)
        used = (bits[: log2(size)] for size, bits in zip(geometry.shape, geometry.bits, strict=True))
        varying = reduce(or_, (offset for bits in used for offset in bits), element_bytes(view.type) - 1)
        found = self.ruler.span(base + (slice_offset & ~varying), 1)
        for bit in range(log2(unit), varying.bit_length()):
            if varying >> bit & 1:
                found |= found << (1 << bit) // unit
        return found


def _tile_shape(view: Value) -> tuple[int, ...]:
    geometry = geometry_of(view.type)
    return geometry.shape[len(geometry.strides) :]
