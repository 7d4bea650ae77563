"""The worklist solver that the analyses share.

An analysis keeps a fact for each value, and weakens it until nothing changes. That ends because each fact can
only be weakened so many times.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from workbench.walks import Node

Fact = TypeVar("Fact")


def solve(nodes: Sequence[Node], update: Callable[[Node], Iterable[Node]]) -> None:
    """Update every node, and again each that an update names, until none is left.

    The earliest goes first, so a loop settles before what follows it is visited.
    """
    positions = {node: position for position, node in enumerate(nodes)}
    pending, is_pending = list(range(len(nodes))), [True] * len(nodes)
    while pending:
        position = heapq.heappop(pending)
        is_pending[position] = False
        for node in update(nodes[position]):
            if not is_pending[again := positions[node]]:
                is_pending[again] = True
                heapq.heappush(pending, again)


def propagate(
    facts: dict[Node, Fact], edges: Mapping[Node, Iterable[Node]], join: Callable[[Fact, Fact], Fact]
) -> None:
    """Carry the facts along the edges, joining those that meet. Edges in order are the quickest."""

    def update(source: Node) -> Iterable[Node]:
        for target in edges[source] if source in facts else ():
            joined = join(facts[target], facts[source]) if target in facts else facts[source]
            if target not in facts or joined != facts[target]:
                facts[target] = joined
                if target in edges:
                    yield target

    solve(list(edges), update)
