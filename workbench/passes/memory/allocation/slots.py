"""Two indexes that keep the search for a slot's next buffer from scanning every buffer and every slot."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from workbench.passes.memory.allocation.buffers import Buffer

FOREVER = 1 << 62


class Coverage:
    """How many slots cover each time: `counts[i]` holds from `times[i]` up to `times[i + 1]`."""

    def __init__(self) -> None:
        self.times = [-1, FOREVER + 1]
        self.counts = [0, 0]

    def add(self, start: int, end: int, change: int) -> None:
        first, last = self._cut(start), self._cut(end)
        for piece in range(first, last):
            self.counts[piece] += change
        for piece in (last, first):
            if self.counts[piece] == self.counts[piece - 1]:
                del self.times[piece], self.counts[piece]

    def gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Each longest stretch that no slot covers, and that meets this range."""
        for piece in range(bisect_right(self.times, start) - 1, bisect_left(self.times, end)):
            if self.counts[piece] == 0:
                yield self.times[piece], self.times[piece + 1]

    def _cut(self, time: int) -> int:
        piece = bisect_left(self.times, time)
        if self.times[piece] != time:
            self.times.insert(piece, time)
            self.counts.insert(piece, self.counts[piece - 1])
        return piece


class Waiting:
    """The buffers that are not placed yet, by their rank in a list.

    They are the leaves of a binary tree, in order of start. Node n has the children 2n and 2n + 1, and knows
    the lowest rank and the earliest end below it.
    """

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.buffers = buffers
        count = len(buffers)
        ranks = sorted(range(count), key=lambda rank: buffers[rank].start)
        self.starts = [buffers[rank].start for rank in ranks]
        self.leaves = {rank: count + position for position, rank in enumerate(ranks)}
        self.lowest = [count] * count + ranks
        self.earliest: list[float] = [math.inf] * count + [buffers[rank].end for rank in ranks]
        for node in range(count - 1, 0, -1):
            self._update(node)

    def __bool__(self) -> bool:
        return bool(self.leaves)

    def first_within(self, start: int, end: int) -> int | None:
        """The lowest rank of a buffer that lives wholly within this range."""
        count, nodes = len(self.buffers), []
        left, right = (count + bisect_left(self.starts, time) for time in (start, end))
        while left < right:
            if left % 2:
                nodes.append(left)
            if right % 2:
                nodes.append(right - 1)
            left, right = (left + 1) // 2, right // 2
        queue = sorted((self.lowest[node], node) for node in nodes if self.earliest[node] <= end)
        while queue:
            rank, node = heapq.heappop(queue)
            if self.buffers[rank].end <= end:
                return rank
            for child in (2 * node, 2 * node + 1):
                if self.earliest[child] <= end:
                    heapq.heappush(queue, (self.lowest[child], child))
        return None

    def take(self, rank: int) -> Buffer:
        node = self.leaves.pop(rank)
        self.lowest[node], self.earliest[node] = len(self.buffers), math.inf
        while (node := node // 2) and self._update(node):
            pass
        return self.buffers[rank]

    def _update(self, node: int) -> bool:
        """Take a node's values from its children, and say whether they changed."""
        lowest, earliest, left = self.lowest, self.earliest, 2 * node
        before = lowest[node], earliest[node]
        after = min(lowest[left], lowest[left + 1]), min(earliest[left], earliest[left + 1])
        lowest[node], earliest[node] = after
        return after != before
