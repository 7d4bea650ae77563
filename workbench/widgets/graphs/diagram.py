"""A graph to be drawn, as plain data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

#: In pixels, as graph/view.js writes a node.
CHARACTER, LINE, LONGEST_LINE = 6.65, 14, 34


class Node(NamedTuple):
    """`box` is the loop or branch that it stands in, `hue` a category, and `room` its least characters."""

    lines: list[str]
    box: int = 0
    hue: int | None = None
    room: int = 0

    @property
    def size(self) -> tuple[float, float]:
        longest = min(LONGEST_LINE, max(self.room, *map(len, self.lines)))
        return longest * CHARACTER + 24, len(self.lines) * LINE + 10


class Box(NamedTuple):
    label: str
    box: int


class Diagram(NamedTuple):
    """Each edge is (from, to), and is True if it goes round a loop. A box that holds no node is not drawn."""

    nodes: dict[int, Node]
    edges: dict[tuple[int, int], bool]
    boxes: dict[int, Box]

    def only(self, kept: Collection[int]) -> Diagram:
        return Diagram(
            {id_: node for id_, node in self.nodes.items() if id_ in kept},
            {ends: carried for ends, carried in self.edges.items() if ends[0] in kept and ends[1] in kept},
            self.boxes,
        )

    def around(self, centre: int, most: int) -> Diagram:
        """The node, and the nearest of its definitions and of its uses: `most` each way."""
        backwards = ((end, start) for start, end in self.edges)
        return self.only({*_nearest(centre, backwards, most), *_nearest(centre, self.edges, most)})


def _nearest(centre: int, edges: Iterable[tuple[int, int]], most: int) -> list[int]:
    following = defaultdict(list)
    for start, end in edges:
        following[start].append(end)
    found = [centre]
    for id_ in found:
        found += [other for other in following[id_] if other not in found][: most + 1 - len(found)]
    return found
