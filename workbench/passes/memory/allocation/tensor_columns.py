"""Which columns of tensor memory each `ttng.tmem_alloc` gets.

It mirrors Triton's TensorMemoryAllocation: in program order, the first columns that are free for the buffer's
life. A matrix of 64 rows takes half of each warp's lanes, so two of them can share their columns.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple, cast

from workbench.errors import Error, Note
from workbench.hardware.tensor_memory import CELL_BYTES, COLUMNS, FEWEST_COLUMNS, LANE
from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType
from workbench.passes.control_flow import callees, functions_by_name, functions_run_by
from workbench.passes.memory.allocation.buffers import Partition, partitions_of
from workbench.passes.memory.allocation.liveness import alias_edges, lifetimes, post_order
from workbench.passes.plans.tensor_memory import HALF_QUARTER, cells_of_buffer, columns_of, in_tensor_memory
from workbench.walks import reachable

ALLOCATION = "ttng.tmem_alloc"
#: What Triton's own pass leaves on an allocation.
_COLUMN, _ROW = "tensor_memory_col_offset", "tensor_memory_row_offset"
_ALIGNMENT = 4
#: The first lane of each half of a warp's share.
_HALVES = (0, HALF_QUARTER // CELL_BYTES // LANE)


class TensorColumns(NamedTuple):
    #: From the start of its function's part: the address of each allocation, and of the callee's at a call.
    addresses: dict[Op, int]
    #: What the kernel asks `tcgen05.alloc` for.
    columns: int


class _Placed(NamedTuple):
    op: Op
    column: int
    columns: int
    halves: Sequence[int]
    #: From when it is needed up to when, and by which warps.
    start: int
    end: int
    partition: Partition | None

    @property
    def top(self) -> int:
        return self.column + self.columns

    def meets(self, other: _Placed) -> bool:
        """Time says nothing about the regions of one `ttg.warp_specialize`: they run side by side."""
        mine, theirs = self.partition, other.partition
        is_beside = bool(mine and theirs and mine.group == theirs.group and mine != theirs)
        return is_beside or (self.start < other.end and other.start < self.end)


def tensor_columns_of(kernel: Op) -> TensorColumns:
    """Where Triton has chosen already, its choice stands, since its barriers are placed for that."""
    if not kernel.graph.ops(ALLOCATION):
        return TensorColumns({}, 0)
    named = functions_by_name(kernel.graph.root.body.ops)
    calls = {function: callees(function.walk(), named) for function in functions_run_by(kernel)}
    addresses, sizes = dict[Op, int](), dict[Op, int]()
    for function in TopologicalSorter({key: each.values() for key, each in calls.items()}).static_order():
        frames = {call: sizes[callee] for call, callee in calls[function].items() if sizes[callee]}
        placed = _place(function, frames, shares_columns=len(calls) == 1)
        addresses |= {each.op: each.halves[0] * LANE + each.column for each in placed}
        sizes[function] = max((each.top for each in placed), default=0)
    needed = sizes[kernel]
    return TensorColumns(addresses, needed and max(FEWEST_COLUMNS, 1 << (needed - 1).bit_length()))


def _place(function: Op, frames: dict[Op, int], *, shares_columns: bool) -> list[_Placed]:
    ops = post_order(function)
    times, partitions = {op: time for time, op in enumerate(ops)}, partitions_of(ops)
    lives, neighbours = lifetimes(ops, times, in_tensor_memory), _in_the_same_lanes(ops)
    placed: list[_Placed] = []
    for op in ops:
        if op in frames:
            # A view that the callee returns keeps its columns in use.
            end = len(ops) if any(in_tensor_memory(value.type) for value in op.results) else times[op] + 1
            wanted = _Placed(op, 0, frames[op], _HALVES, times[op], end, partitions.get(op))
            placed.append(_first_fit(wanted, [_HALVES], placed))
        elif op.name == ALLOCATION:
            columns, is_half = _size_of(op)
            start, end, _ = lives[op.result]
            wanted = _Placed(op, 0, columns, _HALVES, start, end, partitions.get(op))
            choices: list[Sequence[int]] = [_HALVES]
            if is_half and shares_columns:
                group = set(reachable([op.result], neighbours.__getitem__))
                choices = [each.halves[:1] for each in placed if each.op.result in group][:1]
                choices = choices or [_HALVES[:1], _HALVES[1:]]
            if _COLUMN in op.attrs and shares_columns:
                placed.append(_as_given(wanted, is_half))
            else:
                placed.append(_first_fit(wanted, choices, placed))
        else:
            continue
        _check_fits(placed)
    return placed


def _size_of(op: Op) -> tuple[int, bool]:
    """Its columns, and whether it takes only half of their lanes."""
    try:
        cells = cells_of_buffer(op.result.type)
    except Error as error:
        raise op.error(f"cannot be given tensor memory: {error.cause}") from None
    is_half = HALF_QUARTER not in cells.steps and not cells.is_replicated
    return columns_of(cast(MemDescType, op.result.type)), is_half


def _in_the_same_lanes(ops: Sequence[Op]) -> defaultdict[Value, list[Value]]:
    """Links a view with its source, and a left factor with its accumulator, as `tcgen05.mma` requires."""
    pairs = list(alias_edges(ops, in_tensor_memory))
    pairs += [
        (op.operands[0], op.operands[2])
        for op in ops
        if row_of(op).dot and in_tensor_memory(op.operands[0].type)
    ]
    links = defaultdict(list)
    for one, other in pairs:
        links[one].append(other)
        links[other].append(one)
    return links


def _as_given(wanted: _Placed, is_half: bool) -> _Placed:
    column, lane = wanted.op.attr(_COLUMN), wanted.op.attr(_ROW, 0)
    if not isinstance(column, int) or column < 0 or lane not in _HALVES[: 1 + is_half]:
        raise wanted.op.error(f"cannot start at column {column} and row {lane} of tensor memory")
    return wanted._replace(column=column, halves=[lane] if is_half else _HALVES)


def _first_fit(wanted: _Placed, choices: Iterable[Sequence[int]], placed: Sequence[_Placed]) -> _Placed:
    rivals = sorted((each for each in placed if each.meets(wanted)), key=lambda each: each.column)

    def lowest(halves: Sequence[int]) -> _Placed:
        column = 0
        for rival in rivals:
            if rival.column < column + wanted.columns and not set(halves).isdisjoint(rival.halves):
                column = max(column, rival.top + -rival.top % _ALIGNMENT)
        return wanted._replace(column=column, halves=halves)

    return min(map(lowest, choices), key=lambda each: each.column)


def _check_fits(placed: Sequence[_Placed]) -> None:
    *earlier, last = placed
    if last.top > COLUMNS:
        notes = [
            Note(
                f"columns {each.column} to {each.top - 1} are in use for this '{each.op.name}'", each.op.place
            )
            for each in earlier
            if each.meets(last)
        ]
        raise last.op.error(
            f"brings the kernel to {last.top:,} columns of tensor memory, which has {COLUMNS}",
            [*notes, Note("Triton reports this as OutOfResources")],
        )
