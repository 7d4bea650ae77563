"""The fewest load instructions that any execution issues between a token's producer and a wait.

Every op gets an offset: the fewest instructions issued on the way to it from the top of the module. A token's
producer runs before each of its uses, so the count between the two is the difference of their offsets. Only
a loop's arguments need a search, and one search serves all the waits.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Block, Graph, Op, Value
from workbench.ir.ops import ops_where
from workbench.passes.control_flow import trip_count
from workbench.passes.plans.async_copies import COPIES, copy_plan

#: Other ops that count in the hardware's queue, and so make a wait longer than it need be.
GLOBAL_MEMORY_OPS = ops_where(lambda row: row.through_pointers and not row.is_async)
#: The count of a token that comes from where we cannot look. It stays below 0 whatever is added.
UNTRACEABLE = -math.inf


class Stop(NamedTuple):
    """An op on the way that issues loads or touches global memory, linked to the one before it."""

    number: int
    op: Op
    cost: int
    earlier: Stop | None


class Point(NamedTuple):
    """A place between two ops: the instructions issued on the way there, and the last stop."""

    offset: int
    stop: Stop | None


class Leg(NamedTuple):
    """A token's way from its definition to one use. `start` gives it as a result or argument."""

    token: Value
    start: Op
    end: Op
    cost: int
    stops_after: int
    last_stop: Stop | None

    def stops(self) -> Iterator[Stop]:
        """From the last to the first."""
        stop = self.last_stop
        while stop is not None and stop.number > self.stops_after:
            yield stop
            stop = stop.earlier


class Offsets:
    def __init__(self, graph: Graph) -> None:
        self.stops: list[Stop] = []
        self._costs: dict[Op, int] = {}
        self._block_costs: dict[Block, int] = defaultdict(int)
        self._before: dict[Op | Block, Point] = {}
        self._after: dict[Op, Point] = {}
        ops = graph.root.walk()
        for op in reversed(ops[1:]):
            self._weigh(op)
        self._before[graph.root] = Point(0, None)
        for op in ops:
            for region in op.regions:
                self._place(region, self._before[op])

    def _weigh(self, op: Op) -> None:
        """Find the cost of an op whose regions have been weighed. Ops of no interest get none at all."""
        if op.name in COPIES:
            cost = copy_plan(op).instructions
        elif op.name in GLOBAL_MEMORY_OPS:
            cost = 0
        elif not op.regions or not any(block in self._block_costs for block in op.blocks):
            return
        elif op.name == "scf.if":
            cost = min(self._block_costs[region[0]] if region else 0 for region in op.regions)
        elif op.name == "scf.for":
            cost = (trip_count(op) or 0) * self._block_costs[op.body]
        else:
            cost = 0
        self._costs[op] = cost
        self._block_costs[op.block] += cost

    def _place(self, region: Sequence[Block], entry: Point) -> None:
        """Reach each block of a region by its cheapest path; one that nothing reaches starts at the entry."""
        frontier: list[tuple[float, int, int, Block, Point]]
        frontier = [(math.inf if at else 0, at, 0, block, entry) for at, block in enumerate(region)]
        while frontier:
            *_, block, point = heapq.heappop(frontier)
            if block in self._before:
                continue
            self._before[block] = point
            ops = block.ops
            for op in ops:
                self._before[op] = point
                if op in self._costs:
                    self.stops.append(Stop(len(self.stops), op, self._costs[op], point.stop))
                    point = self._after[op] = Point(point.offset + self._costs[op], self.stops[-1])
            for at, successor in enumerate(ops[-1].successors if ops else ()):
                heapq.heappush(frontier, (point.offset, -block.id, at, successor, point))

    def leg(self, token: Value, use: Op) -> Leg:
        owner = token.owner
        start = owner if isinstance(owner, Op) else owner.parent
        first = (self._after.get(owner) if isinstance(owner, Op) else None) or self._before[owner]
        last = self._before[use]
        stops_after = first.stop.number if first.stop else -1
        return Leg(token, start, use, max(0, last.offset - first.offset), stops_after, last.stop)


class TokenPaths:
    """The def-chains of the waits' tokens, as a graph whose edges are legs.

    A chain ends at the op that gives the token, be that a commit, a copy, a branch or a finished loop.
    """

    def __init__(self, graph: Graph, waits: Iterable[Op]) -> None:
        self.offsets = Offsets(graph)
        #: The legs that lead to each wait, and to each loop argument on a chain.
        self.into: dict[Op | Value, list[Leg]] = {}
        #: For each of them, the fewest instructions on any path to it, and that path's last leg.
        self.best: dict[Op | Value, tuple[float, Leg]] = {}
        for wait in waits:
            self._trace(wait)
        self._search()

    def _trace(self, wait: Op) -> None:
        pending = self.into[wait] = [self.offsets.leg(token, wait) for token in wait.operands]
        pending = list(pending)
        while pending:
            token, loop, *_ = pending.pop()
            if token.defining_op is None and loop.name == "scf.for" and token not in self.into:
                back_edge, position = loop.body.terminator, token.index - 1
                self.into[token] = [
                    self.offsets.leg(loop.operands[3 + position], loop),
                    self.offsets.leg(back_edge.operands[position], back_edge),
                ]
                pending += self.into[token]

    def _search(self) -> None:
        """Dijkstra's search, from every producer at once. It cannot go round a loop for ever."""
        edges = [(leg, target) for target, legs in self.into.items() for leg in legs]
        onward: dict[Op | Value, list[int]] = defaultdict(list)
        frontier: list[tuple[float, int]] = []
        for number, (leg, _) in enumerate(edges):
            if leg.token in self.into:
                onward[leg.token].append(number)
            else:
                frontier.append((leg.cost if leg.token.defining_op else UNTRACEABLE, number))
        heapq.heapify(frontier)
        while frontier:
            count, number = heapq.heappop(frontier)
            leg, target = edges[number]
            if target not in self.best:
                self.best[target] = count, leg
                for following in onward.get(target, ()):
                    heapq.heappush(frontier, (count + edges[following][0].cost, following))

    def paths(self, wait: Op, most: int) -> list[list[Leg]]:
        """Paths from producers to the wait, the cheapest first, until `most` legs are listed.

        Each loop argument is expanded once, so the paths cover the graph but not every way through it.
        """
        found: list[list[Leg]] = []
        expanded: set[Op | Value] = set()
        pending: list[tuple[Op | Value, list[Leg]]] = [(wait, [])]
        listed = 0
        while pending and listed < most:
            node, rest = pending.pop()
            if node not in self.into or len(rest) == most:
                found.append(rest)
                listed += len(rest)
            elif node not in expanded:
                expanded.add(node)
                cheapest = self.best[node][1]
                legs = sorted(self.into[node], key=lambda leg: leg is cheapest)
                pending += [(leg.token, [leg, *rest]) for leg in legs]
        return found

    def global_ops_between(self) -> list[Op]:
        """The other global memory ops that lie on any leg, each once."""
        reach: dict[int, int] = {}  # from a stop, the number down to which the stops before it are on a leg

        def cover(stop: Stop | None, down_to: int) -> None:
            if stop is not None and stop.number > down_to:
                reach[stop.number] = min(down_to, reach.get(stop.number, down_to))

        for legs in self.into.values():
            for leg in legs:
                cover(leg.last_stop, leg.stops_after)
        for stop in reversed(self.offsets.stops):
            if stop.number in reach:
                cover(stop.earlier, reach[stop.number])
        found: dict[Op, None] = {}
        walked: set[Op] = set()
        for stop in self.offsets.stops:
            if stop.number in reach and stop.op not in walked:
                inside = stop.op.walk()
                walked.update(inside)
                found.update((op, None) for op in inside if op.name in GLOBAL_MEMORY_OPS)
        return list(found)
