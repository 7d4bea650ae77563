"""Offsets as Triton chooses them: a first guess from free slots, then moves until nothing clashes."""

from __future__ import annotations

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from workbench.passes.memory.allocation.buffers import Buffer
from workbench.passes.memory.allocation.sizes import counted
from workbench.passes.memory.allocation.slots import FOREVER, Coverage, Waiting
from workbench.passes.step import Step


def place_like_triton(buffers: Sequence[Buffer]) -> Iterator[Step]:
    """Set the offset of every buffer."""
    largest_first = sorted(buffers, key=lambda buffer: -buffer.size)
    yield from _fill_slots(largest_first)
    while clashes := _clashes(largest_first):
        yield from _move_apart(largest_first, clashes)


def _fill_slots(buffers: Sequence[Buffer]) -> Iterator[Step]:
    """A slot is an offset that is free for a time. The lowest takes the first buffer that meets it alone."""
    waiting, coverage, ages = Waiting(buffers), Coverage(), count()
    slots: list[tuple[int, int, int, int]] = []

    def add_slot(offset: int, start: int, end: int) -> None:
        heapq.heappush(slots, (offset, next(ages), start, end))
        coverage.add(start, end, 1)

    add_slot(0, 0, FOREVER)
    while waiting:
        offset, _, start, end = heapq.heappop(slots)
        coverage.add(start, end, -1)
        # Every waiting buffer meets some slot, so one that meets no other meets this one.
        found = (waiting.first_within(*gap) for gap in coverage.gaps(start, end))
        rank = min((rank for rank in found if rank is not None), default=None)
        if rank is None:
            continue
        buffer = waiting.take(rank)
        buffer.offset = buffer.aligned(offset)
        add_slot(buffer.top, max(start, buffer.start), min(end, buffer.end))
        if start < buffer.start:
            add_slot(offset, start, buffer.end)
        if buffer.end < end:
            add_slot(offset, buffer.start, end)
        until = "the end" if end == FOREVER else end
        why = (
            f"The lowest free slot is at {offset:,}, from time {start} to {until}. This is the largest "
            f"buffer left that meets it and no other slot; it is aligned to {buffer.alignment}."
        )
        yield Step("slot", why, [buffer.op], decision=f"try offset {buffer.offset:,}", offset=buffer.offset)


def _clashes(buffers: Sequence[Buffer]) -> dict[Buffer, set[Buffer]]:
    """For each buffer, the others that share bytes with it and may be in use at the same time."""
    clashes = defaultdict(set)
    for first, second in (*_overlaps_in_time(buffers), *_overlaps_across_warps(buffers)):
        clashes[first].add(second)
        clashes[second].add(first)
    return clashes


def _overlaps_in_time(buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    """Sweep through time, with the live buffers sorted by offset. The buffers come largest first."""
    events = [
        (time, starts, rank)
        for rank, each in enumerate(buffers)
        for starts, time in enumerate((each.end, each.start))
    ]
    # Lists by the size's order of magnitude bound how far below a buffer an overlapping one can begin.
    live: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for _, starts, rank in sorted(events):
        buffer = buffers[rank]
        peers = live[buffer.size.bit_length()]
        if not starts:
            del peers[bisect_left(peers, (buffer.offset, rank))]
            continue
        for magnitude, others in live.items():
            low, high = (bisect_left(others, (at,)) for at in (buffer.offset - (1 << magnitude), buffer.top))
            yield from (
                (buffer, buffers[other])
                for _, other in others[low:high]
                if buffers[other].top > buffer.offset
            )
        insort(peers, (buffer.offset, rank))


def _overlaps_across_warps(buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    """Time says nothing about different regions of a `ttg.warp_specialize`: they run side by side."""
    groups: dict[int, dict[int, list[Buffer]]] = defaultdict(lambda: defaultdict(list))
    for buffer in buffers:
        if buffer.partition:
            groups[buffer.partition.group][buffer.partition.region].append(buffer)
    for regions in groups.values():
        earlier: list[Buffer] = []
        for members in regions.values():
            yield from ((a, b) for a in members for b in earlier if a.offset < b.top and b.offset < a.top)
            earlier += members


def _move_apart(buffers: Sequence[Buffer], clashes: dict[Buffer, set[Buffer]]) -> Iterator[Step]:
    """Leave each buffer that clashes with no larger one that stays; lift the rest above their clashes."""
    staying: set[Buffer] = set()
    for buffer in buffers:
        others = clashes.get(buffer, set())
        if staying.isdisjoint(others):
            staying.add(buffer)
            continue
        highest = max(others, key=lambda other: (other.top, other.op.id))
        before, buffer.offset = buffer.offset, buffer.aligned(highest.top)
        why = (
            f"At {before:,} it clashes with {counted(len(others), 'buffer')}, "
            f"of which {highest.name} ends highest, at {highest.top:,}."
        )
        yield Step(
            "move", why, [buffer.op, highest.op], decision=f"move to {buffer.offset:,}", offset=buffer.offset
        )
