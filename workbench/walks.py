"""Walks over a graph of anything: values, ops, blocks or registers. None of them recurses."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)
Label = TypeVar("Label")


def reachable(
    starts: Iterable[Node], following: Callable[[Node], Iterable[Node]], seen: set[Node] | None = None
) -> Iterator[Node]:
    """The starts and all that they lead to, each once. The walk stops at what is `seen`, and adds to that."""
    seen = set() if seen is None else seen
    pending = list(starts)
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending += following(node)


def reverse_post_order(entry: Node, following: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """All that the entry leads to, each before its successors, unless the edge to one closes a loop."""
    order, seen, path = [], {entry}, [(entry, iter(following(entry)))]
    while path:
        node = next((each for each in path[-1][1] if each not in seen), None)
        if node is None:
            order.append(path.pop()[0])
        else:
            seen.add(node)
            path.append((node, iter(following(node))))
    return order[::-1]


class Dominators(Generic[Node]):
    """The dominator tree of all that an entry leads to (Cooper, Harvey and Kennedy's iteration)."""

    def __init__(self, entry: Node, following: Callable[[Node], Iterable[Node]]) -> None:
        self.order = reverse_post_order(entry, following)
        self.rank = {node: rank for rank, node in enumerate(self.order)}
        self.parent = {entry: entry}
        self.predecessors: dict[Node, list[Node]] = {node: [] for node in self.order}
        for node in self.order:
            for successor in following(node):
                self.predecessors[successor].append(node)
        changed = True
        while changed:
            changed = False
            for node in self.order[1:]:
                # Deepest first, so that a long chain of early exits climbs the tree only once.
                common, *others = (each for each in reversed(self.predecessors[node]) if each in self.parent)
                for other in others:
                    common = self.meet(common, other)
                changed |= self.parent.get(node) is not common
                self.parent[node] = common

    def dominates(self, above: Node, below: Node) -> bool:
        """As in MLIR, every node dominates one that cannot be reached."""
        if below not in self.rank:
            return True
        return above in self.rank and self.meet(above, below) is above

    def frontiers(self) -> dict[Node, list[Node]]:
        """For each node, where the ways through it first meet ways that go round it."""
        found: dict[Node, list[Node]] = {node: [] for node in self.order}
        for node, predecessors in self.predecessors.items():
            for above in predecessors:
                while above is not self.parent[node] and found[above][-1:] != [node]:
                    found[above].append(node)
                    above = self.parent[above]
        return found

    def meet(self, left: Node, right: Node) -> Node:
        while left is not right:
            if self.rank[left] > self.rank[right]:
                left = self.parent[left]
            else:
                right = self.parent[right]
        return left


class Search(Generic[Node, Label]):
    """A breadth-first search that remembers the way. Each start and each edge has a label, such as an op."""

    def __init__(
        self, starts: Iterable[tuple[Label, Node]], edges: Callable[[Node], Iterable[tuple[Label, Node]]]
    ) -> None:
        self._edges = edges
        self._reached_by: dict[Node, tuple[Label, Node | None]] = {
            node: (label, None) for label, node in starts
        }

    def __iter__(self) -> Iterator[Node]:
        """The nearest first."""
        pending = deque(self._reached_by)
        while pending:
            node = pending.popleft()
            yield node
            for label, following in self._edges(node):
                if following not in self._reached_by:
                    self._reached_by[following] = label, node
                    pending.append(following)

    def way_to(self, node: Node) -> list[Label]:
        """The labels on a shortest way to a node that has been reached."""
        labels: list[Label] = []
        at: Node | None = node
        while at is not None:
            label, at = self._reached_by[at]
            labels.append(label)
        return labels[::-1]
