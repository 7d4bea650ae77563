"""The layouts that memory ops and dots ask for. `assign_layouts` spreads them over everything else."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.errors import Error
from workbench.hardware import WIDEST_ACCESS, Gpu, gpu_for, wgmma
from workbench.hardware.matrices import MatrixInstruction, widened
from workbench.hardware.tensor_memory import LANES
from workbench.ir.graph import Op
from workbench.ir.ops import enum_name, mask_of, row_of
from workbench.ir.types import ShapedType, TensorType, bit_width
from workbench.layouts import (
    AmdMfma,
    AmdWmma,
    Blocked,
    Distributed,
    DotOperand,
    NvidiaMma,
    default_blocked,
)
from workbench.passes.axis.rules import step_of
from workbench.passes.axis_info import AxisInfos
from workbench.passes.layout.costs import Addresses
from workbench.passes.layout.links import tensor_of
from workbench.passes.plans.tensor_core import MOST_COLUMNS

_WIDEST_ATOMIC = 4
#: The fewest rows that any matrix layout gives a warp.
_ROWS_OF_A_WARP = 16


@lru_cache(maxsize=1024)
def _first_made(layout: Any) -> Any:
    """Equal encodings become one object, which compares at once and is spelt once."""
    return layout


class Program(NamedTuple):
    """The warps that run one program, and their GPU."""

    gpu: Gpu
    num_warps: int

    @classmethod
    def named(cls, target: str, num_warps: int) -> Program:
        if num_warps not in (1, 2, 4, 8, 16, 32):
            raise Error(f"num-warps is {num_warps}; it must be a power of two up to 32")
        program = cls(gpu := gpu_for(target), num_warps)
        if program.threads > gpu.threads_per_block:
            limit = f"a block's {gpu.threads_per_block} threads"
            raise Error(f"{num_warps} warps of {gpu.warp_size} lanes are more than {limit}")
        return program

    @property
    def warp_size(self) -> int:
        return self.gpu.warp_size

    @property
    def threads(self) -> int:
        return self.num_warps * self.warp_size

    def default(self, shape: Sequence[int]) -> Blocked:
        return default_blocked(shape, self.num_warps, self.warp_size)

    def blocked(self, shape: Sequence[int], per_thread: Sequence[int], order: Sequence[int]) -> Blocked:
        """Lanes, and then warps, fill the dimensions in this order."""
        slowest_first = list(reversed(order))
        tiles = self.default([max(1, shape[dim] // per_thread[dim]) for dim in slowest_first])
        lanes, warps = (
            tuple(counts[slowest_first.index(dim)] for dim in range(len(shape)))
            for counts in (tiles.threads_per_warp, tiles.warps_per_cta)
        )
        return _first_made(Blocked(tuple(per_thread), lanes, warps, tuple(order)))

    def in_one_warp(self, shape: Sequence[int], usual: Blocked, axis: int) -> Blocked:
        """The same vectors, but the warps share out the other dimensions for as long as those last."""
        warps, left = [1] * len(shape), self.num_warps
        for dim in reversed(usual.order):
            if dim != axis:
                warps[dim] = min(left, max(1, shape[dim] // usual.size_per_thread[dim]))
                left //= warps[dim]
        warps[axis] = left
        piece = [max(1, size // count) for size, count in zip(shape, warps, strict=True)]
        alone = self._replace(num_warps=1).blocked(piece, usual.size_per_thread, usual.order)
        return _first_made(Blocked(usual.size_per_thread, alone.threads_per_warp, tuple(warps), usual.order))


class Coalesced(NamedTuple):
    """The layout in which a memory op makes the fewest transactions."""

    encoding: Blocked
    addresses: Addresses
    why: str

    @property
    def vector(self) -> int:
        return math.prod(self.encoding.size_per_thread)


def coalesced(op: Op, moved: TensorType, infos: AxisInfos, program: Program) -> Coalesced:
    """Neighbouring lanes get neighbouring addresses, and each lane as many as one access can move."""
    order, row = list(reversed(range(moved.rank))), row_of(op)
    order.sort(key=lambda dim: moved.shape[dim] == 1)
    if row.takes_descriptor:
        size, constancy = max(1, bit_width(moved) // 8), (1,) * moved.rank
        width, why = moved.shape[order[0]], "a descriptor's rows are contiguous"
    else:
        pointer = op.operands[0]
        size, constancy = step_of(pointer.type), tuple(infos[pointer].constancy)
        order.sort(key=lambda dim: -infos[pointer].contiguity[dim])
        width, why = infos.vector_width(pointer, order[0], mask_of(op))
    widest = _WIDEST_ATOMIC if row.atomic else WIDEST_ACCESS
    if widest // size < width:
        width, why = max(1, widest // size), f"one access moves at most {widest} bytes"
    addresses = Addresses(moved, order[0], width, constancy, row.writes_global)
    if (share := max(1, moved.size // program.threads)) < width:
        width, why = share, f"{program.threads} threads share {moved.size} elements"
    per_thread = [width if dim == order[0] else 1 for dim in range(moved.rank)]
    why = f"Lanes run along dimension {order[0]}, each with {width} in a row, as {why}."
    return Coalesced(program.blocked(moved.shape, per_thread, order), addresses, why)


class DotLayouts(NamedTuple):
    a: DotOperand
    #: None where it is always read from shared memory.
    b: DotOperand | None
    result: Distributed
    why: str


def dot_layouts(dot: Op, program: Program, down: int) -> DotLayouts:
    """Up to `down` warps share out the rows, and the rest the columns."""
    a, b, c = map(tensor_of, dot.operands)
    return _dot_layouts(a, b, c, enum_name(dot, "inputPrecision") == "tf32", program, down)


@lru_cache(maxsize=1024)
def _dot_layouts(
    a: TensorType, b: TensorType, c: TensorType, cuts: bool, program: Program, down: int
) -> DotLayouts:
    if instruction := _instruction_for(a, b, c, cuts, program.gpu):
        result, k_width = _matrix_layout(instruction, c, program, down)
        why = f"{program.gpu} multiplies {a.element} with {instruction.name}."
    else:
        side = min(4, 1 << (max(1, c.size // program.threads).bit_length() - 1) // 2)
        per_thread = [*[1] * (c.rank - 2), *(min(side, size) for size in c.shape[-2:])]
        result, k_width = program.blocked(c.shape, per_thread, range(c.rank)[::-1]), 0
        why = (
            f"{program.gpu} has no matrix instruction for {a.element} at this shape and precision, "
            f"so each thread multiplies out a tile of {side}x{side}."
        )
    return _first_made(
        DotLayouts(DotOperand(0, result, k_width), DotOperand(1, result, k_width), result, why)
    )


def warp_group_layouts(dot: Op, program: Program) -> DotLayouts:
    """Groups of warps share out the rows first, which keeps the reduction of a row within a warp."""
    a, c = dot.operands[0].type, dot.result.type
    assert isinstance(a, ShapedType) and isinstance(c, TensorType)
    down, across = warp_group_grid(c, program)
    columns, bits = min(wgmma.MOST_COLUMNS, c.shape[1] // across), bit_width(a)
    result = NvidiaMma(3, (down, across), (_ROWS_OF_A_WARP, columns, 8 * wgmma.DEPTH_BYTES // bits))
    why = f"Each group of four warps holds the sums of a wgmma of {wgmma.ROWS} rows by {columns} columns."
    return _first_made(DotLayouts(DotOperand(0, result, 32 // bits), None, result, why))


def tensor_memory_layout(total: ShapedType, program: Program) -> Blocked:
    """A thread reaches one lane of tensor memory. With 64 rows, half of a warp takes further columns."""
    (rows, columns), groups = total.shape, program.num_warps // wgmma.WARP_GROUP
    halves, down = (2, 1) if rows < LANES else (1, min(groups, rows // LANES))
    each = min(columns, MOST_COLUMNS) * down // (halves * groups)
    lanes, warps = (program.warp_size // halves, halves), (wgmma.WARP_GROUP * down, groups // down)
    return _first_made(Blocked((1, each), lanes, warps, (0, 1)))


def warp_group_grid(total: TensorType, program: Program) -> tuple[int, int]:
    down = min(program.num_warps, total.shape[0] // _ROWS_OF_A_WARP)
    return down, program.num_warps // down


def _instruction_for(
    a: TensorType, b: TensorType, c: TensorType, cuts: bool, gpu: Gpu
) -> MatrixInstruction | None:
    """The largest that the operands fill, of their own types or else of wider ones."""
    own = tuple(str(each.element) for each in (a, b, c))
    fitting = [
        each
        for each in gpu.matrix_instructions
        if (cuts or not each.is_tf32)
        and each.is_plain
        and max(each.size("m"), _ROWS_OF_A_WARP) <= c.shape[-2]
        and each.size("n") <= c.shape[-1]
        and each.size("k") <= a.shape[-1]
    ]
    # Where sums of 16 bits have their own layout, as in WMMA, we do not write it.
    choices = (own, (*own[:2], widened(own)[2]), widened(own))[gpu.is_amd :]
    found = ([each for each in fitting if each.types == types] for types in choices)
    return max(next(filter(None, found), []), key=lambda each: each.size("m"), default=None)


def _matrix_layout(
    instruction: MatrixInstruction, c: TensorType, program: Program, down: int
) -> tuple[Distributed, int]:
    """The accumulator's encoding, and `kWidth`: how many neighbours along k a lane holds of an operand."""
    gpu, side, depth = program.gpu, max(instruction.size("m"), _ROWS_OF_A_WARP), instruction.size("k")
    warps, in_lane = _warps(c.shape, side, program, down), 1 << len(instruction.right.register)
    if gpu.mfma_version:
        return AmdMfma(
            gpu.mfma_version, warps, (side, side, depth), True, element_type=instruction.types[2]
        ), in_lane
    if gpu.wmma_version:
        grid = AmdWmma.grid(warps, (1,) * c.rank)
        return AmdWmma(gpu.wmma_version, gpu.wmma_version > 1, *grid, dimensions=c.rank), in_lane
    return NvidiaMma(2, warps, (*[1] * (c.rank - 2), 16, 8)), max(1, in_lane // 2)


def _warps(shape: Sequence[int], side: int, program: Program, down: int) -> tuple[int, ...]:
    """Batches first. No warp gets fewer rows than an instruction has."""
    batches = [min(size, program.num_warps) for size in shape[:-2]]
    rest = program.num_warps // math.prod(batches)
    down = min(down, rest, max(1, shape[-2] // side))
    return (*batches, down, rest // down)
