"""Where each element of a view of tensor memory lies, and which `tcgen05.ld` or `tcgen05.st` reaches it.

An offset here counts bytes: it is an address of tensor memory times four, plus a byte of that cell.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.errors import Error
from workbench.hardware.tensor_memory import (
    ACCESS_SHAPES,
    CELL_BYTES,
    LANE,
    MOST_REGISTERS,
    WARP_LANES,
    AccessShape,
)
from workbench.ir.graph import Value
from workbench.ir.types import TENSOR_MEMORY, MemDescType, Type
from workbench.layouts import Linear, TensorMemory, TensorMemoryScales, linear_layout
from workbench.layouts.gf2 import all_sums, combine, is_power_of_two, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.plans.registers import bytes_of

LANE_BYTES = LANE * CELL_BYTES
#: From one warp's lanes to the next one's, and to the second half of its own.
QUARTER, HALF_QUARTER = WARP_LANES * LANE_BYTES, WARP_LANES // 2 * LANE_BYTES
_PARTS = ("ttng.tmem_subslice", "ttg.memdesc_index")


class Cells(NamedTuple):
    """Of a matrix: the offset of each bit of a row's number and of a column's, and an element's bytes."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    size: int
    #: The columns of tensor memory from one matrix of a buffer to the next.
    extent: int
    #: Whether each warp's lanes hold a copy of all of it, as with scales.
    is_replicated: bool

    @property
    def steps(self) -> tuple[int, ...]:
        """The offset of each bit of an element's row-major number."""
        return self.columns + self.rows

    def address(self, row: int, column: int) -> int:
        return (combine(self.rows, row) + combine(self.columns, column)) // CELL_BYTES


def in_tensor_memory(type_: Type) -> bool:
    return isinstance(type_, MemDescType) and type_.space == TENSOR_MEMORY


@lru_cache(maxsize=256)
def cells_of_buffer(type_: Type) -> Cells:
    """Of one whole matrix of the buffer that a view of this type is part of."""
    encoding = type_.encoding if isinstance(type_, MemDescType) and type_.rank > 1 else None
    if not isinstance(type_, MemDescType) or not isinstance(encoding, TensorMemory | TensorMemoryScales):
        raise Error(f"{type_} is not a matrix in tensor memory")
    if (size := bytes_of(type_)) > CELL_BYTES:
        raise Error(f"tensor memory cannot hold {type_.element}")
    stored = linear_layout(encoding, type_.alloc_shape[-2:])
    pitch = CELL_BYTES if getattr(encoding, "unpacked", False) else size
    rows, columns = (
        tuple(lane * LANE_BYTES + column * pitch for lane, column, *_ in bases)
        for bases in stored.pseudo_invert().bases.values()
    )
    extent = max(1, stored.inputs["col"] * pitch // CELL_BYTES)
    return Cells(rows, columns, size, extent, isinstance(encoding, TensorMemoryScales))


def cells_of(view: Value) -> Cells:
    """A slice's own type need not say how far apart its blocks lie, but that of its source does."""
    source = view
    while source.defining_op and source.defining_op.name in _PARTS:
        source = source.defining_op.operands[0]
    whole = cells_of_buffer(source.type)
    if not isinstance(view.type, MemDescType) or view.type.rank < 2:
        raise Error(f"{view.type} is not a matrix in tensor memory")
    height, width = view.type.shape[-2:]
    if not (is_power_of_two(height) and is_power_of_two(width)):
        raise Error(f"the sides of {view.type} are not powers of two")
    if height > 1 << len(whole.rows) or width > 1 << len(whole.columns):
        raise Error(f"{view.type} is larger than the buffer that it is part of")
    return whole._replace(rows=whole.rows[: log2(height)], columns=whole.columns[: log2(width)])


def columns_of(type_: MemDescType) -> int:
    """Those that an allocation takes."""
    return math.prod(type_.shape[:-2]) * cells_of_buffer(type_).extent


class Access(NamedTuple):
    """The instructions of one load or store. They differ only in their address and their registers."""

    shape: AccessShape
    repeats: int
    #: Whether a register has the low halves of two cells: `.pack::16b`.
    packs: bool
    #: For `16x32bx2`, the columns from a warp's first 16 threads to the others.
    split: int | None
    #: What each bit of a warp's number adds to the address. Warps that differ only in `copies` hold the same.
    warps: list[int]
    copies: int
    #: By address, the layout's registers that fill the instruction's, end to end. None is padding.
    parts: dict[int, list[int | None]]


def plan_access(cells: Cells, layout: ThreadLayout, most_registers: int = MOST_REGISTERS) -> Access | None:
    """None unless the threads lie as in one of the shapes, and each warp stays in its own lanes."""
    if len(layout.shape) != 2 or len(layout.warp) < 2:
        return None
    placed = layout.mapped(lambda element: combine(cells.steps, element))
    own = set(placed.register) - {0}
    steps = [*own, *filter(None, placed.thread)]
    quarters = (0, 0) if cells.is_replicated else (QUARTER, 2 * QUARTER)
    if sorted(steps) != sorted(cells.steps) or placed.warp[:2] != quarters:
        return None
    within_cell = {step for step in steps if step < CELL_BYTES}
    if not within_cell <= own:
        return None
    can_pack = cells.size == 2 and not within_cell and CELL_BYTES in own
    for packs in (True, False)[not can_pack :]:
        for shape in ACCESS_SHAPES:
            if access := _with_shape(shape, packs, cells.size, placed, most_registers):
                return access
    return None


def _with_shape(shape: AccessShape, packs: bool, size: int, placed: ThreadLayout, most: int) -> Access | None:
    def offsets(addresses: Sequence[int]) -> list[int]:
        return [address * CELL_BYTES << (packs and address < LANE) for address in addresses]

    own, threads = set(placed.register) - {0}, offsets(shape.threads)
    registers, (repeat,) = offsets(shape.registers), offsets([shape.columns])
    splits = placed.lane[len(threads) :]
    if list(placed.lane[: len(threads)]) != threads or not own >= set(registers):
        return None
    if any(step >= LANE_BYTES for step in splits):
        return None
    word = [CELL_BYTES] if packs else [size << bit for bit in range(log2(CELL_BYTES // size))]
    # Like Triton, we give ptxas smaller pieces to place where a thread's share takes several anyway.
    most = min(most, MOST_REGISTERS >> (1 << len(own - set(word)) > MOST_REGISTERS))
    while repeat in own and 2 << len(registers) <= most:
        registers.append(repeat)
        repeat *= 2
    within = all_sums(word + registers)
    parts = {
        start // CELL_BYTES: [placed.register_of.get(start + offset) for offset in within]
        for start in all_sums(sorted(own.difference(word, registers)))
    }
    return Access(
        shape,
        1 << len(registers) - len(shape.registers),
        packs,
        splits[0] // CELL_BYTES if splits else None,
        [step // CELL_BYTES for step in (QUARTER, 2 * QUARTER, *placed.warp[2:])],
        sum(1 << bit for bit, step in enumerate(placed.warp) if bit >= 2 and not step),
        parts,
    )


def fitting_layout(cells: Cells, warps: int) -> Linear:
    """A layout for `32x32b`, or else `16x32bx2`. Further threads share out the last columns."""
    bases = {step: (1 << bit, 0) for bit, step in enumerate(cells.rows)}
    bases |= {step: (0, 1 << bit) for bit, step in enumerate(cells.columns)}

    def take(step: int) -> tuple[int, ...]:
        return bases.pop(step, (0, 0))

    def last_columns() -> int:
        return max((step for step in bases if CELL_BYTES <= step < LANE_BYTES), default=0)

    lane = [take(LANE_BYTES << bit) for bit in range(4)]
    lane.append(take(HALF_QUARTER if HALF_QUARTER in bases else last_columns()))
    warp = [take(QUARTER << bit if bit < 2 else last_columns()) for bit in range(log2(warps))]
    return Linear(tuple(bases[step] for step in sorted(bases)), tuple(lane), tuple(warp))
