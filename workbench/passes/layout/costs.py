"""What a layout costs, in cycles for which one warp keeps its multiprocessor busy.

Counts of accesses, wavefronts and barriers come from the plans that lowering follows. The cycles that each
stands for are round figures, good for comparing layouts and not for predicting a kernel's time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.hardware import Gpu
from workbench.hardware.banks import BANK_BYTES
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES
from workbench.ir.graph import Block, Op
from workbench.ir.ops import row_of
from workbench.ir.types import TensorType, bit_width
from workbench.layouts import Encoding
from workbench.layouts.allocator import Allocator
from workbench.layouts.banks import BankConflicts, wavefronts
from workbench.layouts.conversion import conversion, stored_bits
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.layout import Layout
from workbench.layouts.shared_access import Placement
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.control_flow import constant_of, trip_count
from workbench.passes.layout.links import encoded
from workbench.passes.plans.conversions import plan_conversion
from workbench.passes.plans.registers import unlimited_layout_of

#: A loop whose bounds are not constants is taken to run this often.
USUAL_TRIPS = 16
#: The cache takes the addresses of 8 lanes in a cycle, so no access is quicker than this.
_REQUEST = 4
_BARRIER = 16
#: Four schedulers issue an instruction each. A division or a function takes a dozen or more.
SIMPLE_OP, _DIVISION, _FUNCTION = 0.25, 3.0, 4.0
#: The tensor cores add this many products to one register of every lane in a cycle.
_DEPTH_IN_A_CYCLE = 32
#: A thread's, and those of them that addresses and operands on their way take.
_MOST_REGISTERS, _OTHER_REGISTERS = 255, 64
_DIVISIONS = ("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv", "tt.precise_")
_PLACES = ("in global memory", "in shared memory", "in shuffles", "at barriers", "in arithmetic")


class Cost(NamedTuple):
    """Cycles, by where they are spent."""

    memory: float = 0
    banks: float = 0
    shuffles: float = 0
    barriers: float = 0
    arithmetic: float = 0

    @property
    def cycles(self) -> float:
        return sum(self)

    def times(self, runs: float) -> Cost:
        return self if runs == 1 else Cost(*[each * runs for each in self])

    def __str__(self) -> str:
        return _spelt(self)


@lru_cache(maxsize=4096)
def _spelt(cost: Cost) -> str:
    parts = [f"{each:,.0f} {place}" for each, place in zip(cost, _PLACES, strict=True) if round(each)]
    return f"{cost.cycles:,.0f} cycles" + (f" ({', '.join(parts)})" if parts else "")


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


class Runs(dict[Block, int]):
    """How often a program runs each block."""

    def __missing__(self, block: Block) -> int:
        op, trips = block.parent, 1
        if row_of(op).loop:
            known = trip_count(op) if op.name == "scf.for" else None
            trips = USUAL_TRIPS if known is None else max(1, known)
        # A deep nest must not leave the range of floats.
        self[block] = min(1 << 60, trips * self[op.block]) if op.name != "tt.func" and op.parent else 1
        return self[block]


class Addresses(NamedTuple):
    """How a memory op's tensor lies in global memory. It is taken to be contiguous along `along`."""

    tensor: TensorType
    along: int
    #: The elements that one access may move.
    width: int
    #: For each dimension, how many neighbours have the same address.
    constancy: tuple[int, ...]
    writes: bool


@lru_cache(maxsize=4096)
def access_cost(addresses: Addresses, encoding: Encoding) -> Cost:
    """The cache serves a load one line in a cycle. A store also pays for each sector, twice if not full."""
    tensor, along, width, constancy, writes = addresses
    layout, size = _held(tensor, encoding), _size(tensor)
    vector = min(width, layout.run(along))

    def pieces(length: int) -> int:
        """How many aligned pieces of that many bytes a warp's lanes touch."""
        same = [*constancy[:along], constancy[along] * max(1, length // size), *constancy[along + 1 :]]
        within = sum(run - 1 << layout.shift(dim) & layout.bits(dim) for dim, run in enumerate(same))
        return 1 << Span(basis & ~within for basis in layout.lane).rank

    each = pieces(LINE_BYTES)
    if writes:
        sectors = pieces(SECTOR_BYTES)
        each += sectors if vector * size << Span(layout.lane).rank >= sectors * SECTOR_BYTES else 2 * sectors
    return Cost(memory=_registers(layout) // vector * max(_REQUEST, each))


@lru_cache(maxsize=4096)
def conversion_cost(tensor: TensorType, old: Encoding, new: Encoding, allocator: Allocator) -> Cost:
    change, size = conversion(old, new, tensor.shape, bit_width(tensor), allocator), _size(tensor)
    if change.kind in ("same", "registers"):
        return Cost()
    before, after = _held(tensor, old), _held(tensor, new)
    if change.kind == "warp":
        # A shuffle cannot choose a register, so each one that a lane may want is fetched.
        choices = 1 << len(set(before.register) & set(after.lane) - {0})
        fetched = _registers(after) * choices
        return Cost(shuffles=-(-fetched * size // BANK_BYTES), arithmetic=fetched * SIMPLE_OP)
    plan = plan_conversion(before, after, size, change.scratch_bytes(), allocator.gpu)
    return Cost(banks=plan.wavefronts, barriers=2 * _BARRIER).times(1 << len(plan.rounds))


@lru_cache(maxsize=4096)
def storing_cost(tensor: TensorType, encoding: Encoding, buffer: Encoding, gpu: Gpu) -> Cost:
    """Of a `ttg.local_alloc`, with its bank conflicts."""
    held, stored = Layout(encoding, tensor.shape), Layout(buffer, tensor.shape)
    return Cost(banks=BankConflicts(held, stored, stored_bits(bit_width(tensor)), gpu, is_load=False).cycles)


@lru_cache(maxsize=4096)
def reading_cost(tensor: TensorType, encoding: Encoding, order: Sequence[int], gpu: Gpu) -> Cost:
    """Of a load from a buffer in this order, whose swizzle is yet to be chosen so that nothing conflicts."""
    layout, size = _held(tensor, encoding), _size(tensor)
    bits = [layout.shift(dim) + bit for dim in order for bit in range(log2(tensor.shape[dim]))]
    buffer = Placement(size, [size << bits.index(bit) for bit in range(len(bits))])
    return Cost(banks=wavefronts(buffer, layout, gpu, is_load=True, with_conflicts=False))


def op_cycles(op: Op) -> float:
    """For one register of an elementwise op."""
    if op.name.startswith(_DIVISIONS):
        return SIMPLE_OP if constant_of(op.operands[-1]) else _DIVISION
    is_function = op.name.startswith("math.") and not op.name.startswith(("math.abs", "math.fma"))
    return _FUNCTION if is_function or op.name == "tt.extern_elementwise" else SIMPLE_OP


@lru_cache(maxsize=4096)
def arithmetic_cost(tensor: TensorType, encoding: Encoding, cycles: float) -> Cost:
    """Where a layout is replicated, each thread has more elements to compute."""
    return Cost(arithmetic=_registers(_held(tensor, encoding)) * cycles)


def product_cost(sums: TensorType, encoding: Encoding, depth: int) -> Cost:
    return arithmetic_cost(sums, encoding, depth / _DEPTH_IN_A_CYCLE)


@lru_cache(maxsize=4096)
def combining_cost(tensor: TensorType, encoding: Encoding, axis: int, is_scan: bool) -> Cost:
    """Of one operand of a reduction or a scan. A thread combines what it can, and exchanges each total."""
    layout = _held(tensor, encoding)
    own, lanes, warps = (
        sum(bool(basis & layout.bits(axis)) for basis in bases)
        for bases in (layout.register, layout.lane, layout.warp)
    )
    totals = max(1, _registers(layout) // (layout.run(axis) if is_scan else 1 << own))
    return Cost(
        banks=totals * (1 + warps) if warps else 0,
        shuffles=totals * lanes,
        barriers=2 * _BARRIER if warps else 0,
        arithmetic=(_registers(layout) + totals * (lanes + (1 << warps) - 1)) * SIMPLE_OP,
    )


def spilling_cost(kept: Iterable[tuple[TensorType, Encoding]], threads: int, gpu: Gpu) -> Cost:
    """Of tensors that stay in registers through an iteration. What does not fit is stored and loaded."""
    bits = sum(_registers(_held(tensor, encoding)) * max(16, bit_width(tensor)) for tensor, encoding in kept)
    room = min(_MOST_REGISTERS, gpu.registers // threads) - _OTHER_REGISTERS
    return Cost(memory=max(0, bits // 32 - room) * 2 * _REQUEST)


def _held(tensor: TensorType, encoding: Encoding) -> ThreadLayout:
    return unlimited_layout_of(encoded(tensor, encoding))


def _registers(layout: ThreadLayout) -> int:
    return 1 << Span(layout.register).rank


def _size(tensor: TensorType) -> int:
    return stored_bits(bit_width(tensor)) // 8
