"""Async copies as CDNA makes them: one load of a whole wave fills consecutive bytes of shared memory.

A lane cannot choose where its bytes land, only where they come from. So a swizzle is applied to the sources:
each lane fetches the element that belongs in its place, and gets that address from the lane that has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.layouts.gf2 import Span, combine, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.lowering.memory.global_memory import accesses, hints_of, masked_values, vector_steps
from workbench.passes.lowering.memory.shared import buffer_of
from workbench.passes.lowering.target import WaveLoad
from workbench.passes.lowering.tensors.conversions import from_other_lanes
from workbench.passes.plans.async_copies import copy_plan
from workbench.passes.plans.registers import register_type

WAVE = 64
#: A layout that lets fewer lanes than this work together is better served by plain loads and stores.
_FEWEST_LANE_BITS = 4
#: What stands for a masked address, or offset, while it is handed to another lane.
_MASKED = {"i64": 0, "i32": 1 << 31}


class Landing(NamedTuple):
    """A register of `layout` is one load of `size` bytes a lane, by as many lanes as `layout` has."""

    size: int
    layout: ThreadLayout


def copy_by_waves(cx: Lowering, op: Op, pointer: Value, view: Value, offsets: Value | None) -> bool:
    """Issue the loads, every one whatever the mask. False if the layouts, or `other`, rule them out."""
    b, held, mask = cx.b, cx.layout(offsets or pointer), op.optional_operand("mask")
    other = masked_values(cx, op.optional_operand("other"), held, register_type(view.type))
    if cx.warp_size != WAVE or (mask and (len(set(other)) > 1 or other[0].const is None)):
        return False
    buffer = buffer_of(cx, view)
    run, counted = vector_steps(cx, pointer, mask, offsets)[0], copy_plan(op).instructions
    options = [landing(held, buffer, run, size, counted) for size in cx.target.wave_copy_sizes]
    chosen = min(filter(None, options), key=lambda each: each.layout.count, default=None)
    if chosen is None:
        return False
    size, lands = chosen
    sources, permuted = _sources(cx, held, lands, run, _runs(cx, pointer, mask, offsets, run, buffer.size))
    how = "fetches the element that belongs in its place" if permuted else "fetches its own elements"
    cx.explain(
        "wave-copy",
        f"A load fills {size << len(lands.lane)} consecutive bytes, so each lane {how}. It is issued "
        f"whatever the mask, since waits count on at least {counted}.",
        f"{lands.count} x {size} bytes",
        accesses=lands.count,
        permuted=permuted,
    )
    start = b.linear([0] * log2(WAVE) + [buffer.offset(basis) for basis in lands.warp], cx.thread)
    lanes = cx.none_of(WAVE - (1 << len(lands.lane)))
    filler = [other[0] if mask else b.const(0, other[0].type)] * (size // buffer.size)
    with b.when(cx.none_of(held.copy_bits & -WAVE)):
        for element, (source, enabled, skip) in zip(lands.elements, sources, strict=True):
            shared = buffer.address(b.xor(start, buffer.offset(element)))
            source = b.add(source, b.mul(b.resize(skip, source.type), buffer.size))
            base = cx.scalar(pointer) if offsets else None
            with b.when(lanes):
                cx.target.copy_wave(b, WaveLoad(shared, cx.lane, base, source, enabled, filler), hints_of(op))
            if cx.counts_loads:
                cx.target.commit_copies(b)
    return True


def landing(
    held: ThreadLayout, buffer: Buffer, run: Sequence[int], size: int, counted: int
) -> Landing | None:
    """The fewest loads of `size` bytes a lane, but at least `counted`. `run` is contiguous at the source."""
    in_wave = held.register + held.lane
    by_offset = Span(map(buffer.offset, in_wave))
    # The elements of one wave that lie one, two, four... places after the first, as far as they go on.
    limit = min([size * WAVE, *(interval for interval, _ in buffer.pads)])
    ladder: list[int] = []
    while (distance := buffer.size << len(ladder)) < limit and not buffer.slice_bits & distance:
        choice = by_offset.solve(distance)
        if choice is None or 1 << by_offset.rank - len(ladder) - 1 < counted:
            break
        ladder.append(combine(in_wave, choice))
    width = log2(size // buffer.size)
    if width < 0 or len(ladder) < width or len(run) < width or ladder[:width] != list(run[:width]):
        return None
    if len(ladder) - width < min(_FEWEST_LANE_BITS, Span(held.lane).rank):
        return None

    def first_in_load(element: int) -> int:
        return element ^ combine(ladder, buffer.offset(element) // buffer.size % (1 << len(ladder)))

    covered = Span(ladder)
    registers = [first_in_load(basis) for basis in in_wave if covered.add(basis)]
    lands = ThreadLayout(held.shape, registers, ladder[width:], [first_in_load(basis) for basis in held.warp])
    reorders = any(basis & sum(run[:width]) for basis in lands.register + lands.thread)
    return None if reorders or any(gap % size for _, gap in buffer.pads) else Landing(size, lands)


def _runs(
    cx: Lowering, pointer: Value, mask: Value | None, offsets: Value | None, run: Sequence[int], size: int
) -> list[tuple[Reg, Reg | None]]:
    """The address, or the offset in bytes, and the mask of each of a thread's runs."""
    return [
        (cx.b.mul(cx.b.resize(cx[offsets][registers[0]], "i32"), size) if offsets else address, enabled)
        for registers, address, enabled in accesses(cx, pointer, mask, offsets, run)
    ]


def _sources(
    cx: Lowering,
    held: ThreadLayout,
    lands: ThreadLayout,
    run: Sequence[int],
    own: Sequence[tuple[Reg, Reg | None]],
) -> tuple[list[tuple[Reg, Reg | None, Reg]], bool]:
    """Each load's run, mask and place in the run; and whether lanes trade runs."""
    b, covered = cx.b, Span(run)
    runs = ThreadLayout(
        held.shape, [basis for basis in held.register if covered.add(basis)], held.lane, held.warp
    )
    owners, first_lane = Span([*run, *runs.register, *runs.lane]), len(run) + len(runs.register)

    def owner(element: int) -> int:
        """A lane, one of its runs, and a place in that run, as one number."""
        return owners.solve(element) or 0

    moved = [ours ^ theirs for ours, theirs in zip(lands.warp, held.warp, strict=True)]
    permuted = (
        any(moved)
        or any(owner(basis) >> first_lane for basis in lands.register)
        or any(owner(basis) != 1 << first_lane + bit for bit, basis in enumerate(lands.lane))
    )
    if not permuted:
        places = [divmod(owner(element), 1 << len(run)) for element in lands.elements]
        return [(*own[at], b.i32(skip)) for at, skip in places], False
    lanes = lands.lane + (0,) * (len(held.lane) - len(lands.lane))
    wanted = cx.indices(ThreadLayout(held.shape, lands.register, lanes, moved), owner)
    masked, any_mask = b.const(_MASKED[own[0][0].type], own[0][0].type), any(mask for _, mask in own)
    offered = [b.select(mask, start, masked) if mask else start for start, mask in own]
    starts = from_other_lanes(cx, runs, offered, [b.lshr(each, len(run)) for each in wanted])
    return [
        (start, b.compare("ne", start, masked) if any_mask else None, b.and_(each, (1 << len(run)) - 1))
        for start, each in zip(starts, wanted, strict=True)
    ], True
