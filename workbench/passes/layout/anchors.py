"""The layouts that memory ops and dots ask for. `assign_layouts` spreads them over everything else."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.ops import enum_name, mask_of, row_of
from workbench.ir.types import F16, TensorType, bit_width
from workbench.layouts import (
    AmdMfma,
    AmdWmma,
    Blocked,
    Distributed,
    DotOperand,
    Encoding,
    NvidiaMma,
    default_blocked,
)
from workbench.passes.axis.rules import step_of
from workbench.passes.axis_info import AxisInfos

_WIDEST_ACCESS = 16
_WIDEST_ATOMIC = 4
#: What the CPU stands in for: it runs any GPU's layouts, and this one has `mma.sync` for every type.
_CPU_AS = "cuda:90"
#: By architecture: the version of MFMA, and by operand type the elements along K that a lane may hold.
_MFMA: dict[str, tuple[int, dict[str, tuple[int, ...]]]] = {
    "gfx908": (1, {"f16": (4,), "bf16": (2,), "f32": (1,), "i8": (4,)}),
    "gfx90a": (2, {"f16": (4,), "bf16": (4,), "f32": (1,), "i8": (4,)}),
    "gfx942": (
        3,
        {"f16": (4,), "bf16": (4,), "f32": (1,), "i8": (8,), "f8E4M3FNUZ": (8,), "f8E5M2FNUZ": (8,)},
    ),
    "gfx950": (
        4,
        {"f16": (8, 4), "bf16": (8, 4), "f32": (1,), "i8": (16, 8), "f8E4M3FN": (8,), "f8E5M2": (8,)},
    ),
}


@lru_cache(maxsize=1024)
def _first_made(layout: Any) -> Any:
    """Equal encodings become one object, which compares at once and is spelt once."""
    return layout


class Program(NamedTuple):
    target: str
    num_warps: int

    @classmethod
    def named(cls, target: str, num_warps: int) -> Program:
        if not re.fullmatch(r"cpu|cuda:\d+|hip:gfx\w+", target):
            raise Error(f"unknown target '{target}': give cpu, or one like cuda:90 or hip:gfx942")
        if num_warps not in (1, 2, 4, 8, 16, 32):
            raise Error(f"num-warps is {num_warps}; it must be a power of two up to 32")
        program = cls(_CPU_AS if target == "cpu" else target, num_warps)
        if program.threads > 1024:
            raise Error(
                f"{num_warps} warps of {program.warp_size} lanes are more than a block's 1024 threads"
            )
        return program

    @property
    def warp_size(self) -> int:
        return 64 if self.target.startswith("hip:gfx9") else 32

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


class Coalesced(NamedTuple):
    """The layout in which a memory op makes the fewest transactions."""

    encoding: Blocked
    size: int
    why: str

    @property
    def vector(self) -> int:
        return math.prod(self.encoding.size_per_thread)

    def accepts(self, encoding: Encoding, anchor_size: int, program: Program) -> bool:
        """Whether using the layout of a tensor of `anchor_size` beats converting from it."""
        if self.size < program.threads or 4 * self.size <= anchor_size:
            return True
        dim = self.encoding.order[0]
        return (
            isinstance(encoding, Blocked)
            and encoding.order[0] == dim
            and self.vector <= encoding.size_per_thread[dim] <= 4 * self.vector
        )


def coalesced(op: Op, moved: TensorType, infos: AxisInfos, program: Program) -> Coalesced:
    """Neighbouring lanes get neighbouring addresses, and each lane as many as one access can move."""
    order = list(reversed(range(moved.rank)))
    order.sort(key=lambda dim: moved.shape[dim] == 1)
    if row_of(op).takes_descriptor:
        size = max(1, bit_width(moved) // 8)
        width, why = moved.shape[order[0]], "a descriptor's rows are contiguous"
    else:
        pointer = op.operands[0]
        size = step_of(pointer.type)
        order.sort(key=lambda dim: -infos[pointer].contiguity[dim])
        width, why = infos.vector_width(pointer, order[0], mask_of(op))
    widest = _WIDEST_ATOMIC if row_of(op).atomic else _WIDEST_ACCESS
    width, why = min(
        (width, why),
        (max(1, widest // size), f"one access moves at most {widest} bytes"),
        (max(1, moved.size // program.threads), f"{program.threads} threads share {moved.size} elements"),
        key=lambda limit: limit[0],
    )
    per_thread = [width if dim == order[0] else 1 for dim in range(moved.rank)]
    why = f"Lanes run along dimension {order[0]}, each with {width} in a row, as {why}."
    return Coalesced(program.blocked(moved.shape, per_thread, order), moved.size, why)


class DotLayouts(NamedTuple):
    a: DotOperand
    b: DotOperand
    result: Distributed
    why: str


def dot_layouts(dot: Op, program: Program, chained: bool) -> DotLayouts:
    """A `chained` dot gives to or takes from another, so its warps keep whole rows to themselves."""
    a, b, c = (value.type for value in dot.operands)
    assert isinstance(a, TensorType) and isinstance(b, TensorType) and isinstance(c, TensorType)
    choose = _nvidia if program.target.startswith("cuda") else _amd
    found = choose(dot, a, c, program, chained) if bit_width(a) == bit_width(b) else None
    if found:
        result, k_width, instruction = found
        why = f"{program.target} multiplies {a.element} with {instruction}."
    else:
        side = min(4, 1 << (max(1, c.size // program.threads).bit_length() - 1) // 2)
        per_thread = [*[1] * (c.rank - 2), *(min(side, size) for size in c.shape[-2:])]
        result, k_width = program.blocked(c.shape, per_thread, range(c.rank)[::-1]), 0
        why = (
            f"{program.target} has no matrix instruction for {a.element} at this shape and precision, "
            f"so each thread multiplies out a tile of {side}x{side}."
        )
    return _first_made(
        DotLayouts(DotOperand(0, result, k_width), DotOperand(1, result, k_width), result, why)
    )


Instruction = tuple[Distributed, int, str]


def _nvidia(dot: Op, a: TensorType, c: TensorType, program: Program, chained: bool) -> Instruction | None:
    capability = int(program.target.partition(":")[2])
    accumulators = {"f16": ("f32", "f16"), "bf16": ("f32",), "i8": ("i32",)}
    if enum_name(dot, "inputPrecision") == "tf32":
        accumulators["f32"] = ("f32",)
    if capability >= 89:
        accumulators |= {"f8E4M3FN": ("f32",), "f8E5M2": ("f32",)}
    elif str(a.element).startswith("f8"):  # Lowering widens it.
        a = a.with_element(F16)
    depth = 256 // bit_width(a)
    if capability < 80 or str(c.element) not in accumulators.get(str(a.element), ()):
        return None
    if c.shape[-2] < 16 or c.shape[-1] < 8 or a.shape[-1] < depth:
        return None
    tile = (*[1] * (c.rank - 2), 16, 8)
    return NvidiaMma(2, _warps(c.shape, 16, program, chained), tile), depth // 8, f"mma.sync 16x8x{depth}"


def _amd(dot: Op, a: TensorType, c: TensorType, program: Program, chained: bool) -> Instruction | None:
    arch, element = program.target.partition(":")[2], str(a.element)
    shortest, depth, accumulator = min(c.shape[-2:]), a.shape[-1], str(c.element)
    # Where the chip lacks the types, lowering widens fp8 factors to f16, and 16-bit sums to f32.
    if element.startswith("f8") and element not in _MFMA.get(arch, (0, {}))[1]:
        element = "f16"
    accumulator = "f32" if accumulator in ("f16", "bf16") else accumulator
    if shortest < 16 or accumulator not in ("f32", "i32"):
        return None
    if arch.startswith(("gfx11", "gfx120")) and element in ("f16", "bf16", "i8") and depth >= 16:
        version, k_width = (1, 16) if arch.startswith("gfx11") else (2, 8)
        grid = AmdWmma.grid(_warps(c.shape, 16, program, chained), (1,) * c.rank)
        return AmdWmma(version, version > 1, *grid, dimensions=c.rank), k_width, "WMMA 16x16x16"
    version, k_widths = _MFMA.get(arch, (0, {}))
    side = min(shortest, 32)
    for k_width in k_widths.get(element, ()):
        if (k := k_width * program.warp_size // side) <= depth:
            warps = _warps(c.shape, side, program, chained)
            mfma = AmdMfma(version, warps, (side, side, k), True, element_type=accumulator)
            return mfma, k_width, f"MFMA {side}x{side}x{k}"
    return None


def _warps(shape: Sequence[int], side: int, program: Program, chained: bool) -> tuple[int, ...]:
    """Batches first; then halve the longer side of a warp's tile, since a square one reuses operands best."""
    batches = [min(size, program.num_warps) for size in shape[:-2]]
    down = across = 1
    while down * across * math.prod(batches) < program.num_warps:
        rows, columns = shape[-2] // down, shape[-1] // across
        if rows > side and (chained or rows >= columns or columns <= side):
            down *= 2
        else:
            across *= 2
    return (*batches, down, across)
