"""A tighter packing than Triton's: each buffer at the lowest offset that is free, in the best order found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from workbench.passes.memory.allocation.buffers import Buffer, total_of

Offsets = dict[Buffer, int]

_ORDERS: tuple[Callable[[Buffer], tuple[int, ...]], ...] = (
    lambda buffer: (-buffer.size, -buffer.alignment),
    lambda buffer: (-buffer.alignment, -buffer.size),
    lambda buffer: (buffer.start - buffer.end, -buffer.size),
    lambda buffer: (buffer.start, -buffer.size),
)
_RETRIES = 8
"""How often, for each order, the buffer that ends highest is put first and the packing is tried again."""
_WORK = 20_000
"""After the first packing, the search stops once it has looked at this many pairs of buffers."""
_MOST_PAIRS = 2_000_000
"""With more pairs of buffers live together than this, Triton's offsets stand."""


def pack_tightly(buffers: Sequence[Buffer], peak: int) -> Offsets:
    """Offsets that need no more than the present ones. The search ends early if it reaches `peak`."""
    best, least = {buffer: buffer.offset for buffer in buffers}, total_of(buffers)
    if least <= peak or (rivals := _rivals(buffers)) is None:
        return best
    work, each_try = 0, len(buffers) + sum(map(len, rivals.values()))
    for offsets, total in _packings(buffers, rivals):
        if total < least:
            best, least = offsets, total
        work += each_try
        if least <= peak or work > _WORK:
            break
    return best


def _packings(buffers: Sequence[Buffer], rivals: dict[Buffer, set[Buffer]]) -> Iterator[tuple[Offsets, int]]:
    orders = [sorted(buffers, key=key) for key in _ORDERS]
    for _ in range(_RETRIES):
        for order in orders:
            offsets = _first_fit(order, rivals)
            tops = [offsets[buffer] + buffer.size for buffer in order]
            yield offsets, max(tops)
            order.insert(0, order.pop(tops.index(max(tops))))


def _first_fit(order: Sequence[Buffer], rivals: dict[Buffer, set[Buffer]]) -> Offsets:
    offsets: Offsets = {}
    for buffer in order:
        offset = 0
        for start, size in sorted(
            (offsets[rival], rival.size) for rival in rivals[buffer] if rival in offsets
        ):
            if offset + buffer.size <= start:
                break
            offset = max(offset, buffer.aligned(start + size))
        offsets[buffer] = offset
    return offsets


def _rivals(buffers: Sequence[Buffer]) -> dict[Buffer, set[Buffer]] | None:
    """For each buffer, those that may be in use at the same time. None if there are too many."""
    rivals: dict[Buffer, set[Buffer]] = {}
    live: list[Buffer] = []
    partitioned: dict[int, dict[int, list[Buffer]]] = {}
    pairs = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        live = [other for other in live if other.end > buffer.start]
        rivals[buffer] = set(live)
        if buffer.partition:
            regions = partitioned.setdefault(buffer.partition.group, {})
            rivals[buffer].update(
                *(each for region, each in regions.items() if region != buffer.partition.region)
            )
            regions.setdefault(buffer.partition.region, []).append(buffer)
        pairs += len(rivals[buffer])
        if pairs > _MOST_PAIRS:
            return None
        for rival in rivals[buffer]:
            rivals[rival].add(buffer)
        live.append(buffer)
    return rivals
