"""One way to lay out a group: each anchor in turn takes every value that it can reach without a conversion.

A memory op in its way joins in if that costs less than a conversion; otherwise the request stops there.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Block, Op, Value
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.layouts import Encoding
from workbench.passes.layout.anchors import DotLayouts
from workbench.passes.layout.costs import Cost, product_cost, spilling_cost, total
from workbench.passes.layout.groups import Group, Ties
from workbench.passes.layout.links import FLOW, SAME, Link, shape_of, tensor_of
from workbench.passes.layout.pricing import Prices
from workbench.passes.layout.weighing import Choice, Option


class Request(NamedTuple):
    """An encoding, and the op that first asked for it."""

    encoding: Encoding
    anchor: Op


class Spread:
    def __init__(self, group: Group, ties: Ties, prices: Prices, leaders: Sequence[Request]) -> None:
        """`leaders` go first. Then come the other memory ops, the largest and widest first."""
        self.group, self.ties, self.prices = group, ties, prices
        self.of_value: dict[Value, Request] = {}
        self.of_anchor = {request.anchor: request for request in leaders}
        self.choices: dict[tuple[Op, Encoding], Choice] = {}
        self._reached: set[Value] = set()
        for request in leaders:
            if request.anchor.results and request.anchor not in prices.coalesced:
                self.of_value[request.anchor.result] = request
        for request in leaders:
            self._flood(request)
        for op in by_demand(group, prices):
            if op not in self.of_anchor:
                self.of_anchor[op] = Request(prices.coalesced[op].encoding, op)
                self._flood(self.of_anchor[op])

    def _flood(self, first: Request) -> None:
        ties, accesses = self.ties, self.prices.coalesced
        pending = deque((value, first) for value in ties.tied[first.anchor])
        while pending:
            value, request = pending.popleft()
            source = value.defining_op
            if value in self._reached or (source in accesses and not self._joins(source, value, request)):
                continue
            if self.of_value.setdefault(value, request).encoding != request.encoding:
                continue
            self._reached.add(value)
            for op in ties.anchors.get(value, ()):
                if op in accesses and op not in self.of_anchor and self._joins(op, value, request):
                    self.of_anchor[op] = request
                    pending += [(tied, request) for tied in ties.tied[op]]
            for link in ties.links.get(value, ()):
                other = link.other(value)
                is_open = other not in self._reached and _crosses(link, value)
                if is_open and (encoding := link.infer(value, request.encoding)):
                    pending.append((other, Request(encoding, request.anchor)))

    def _joins(self, op: Op, value: Value, request: Request) -> bool:
        if op in self.of_anchor:
            return self.of_anchor[op].encoding == request.encoding
        prices, offered = self.prices, request.encoding
        if (own := prices.coalesced[op].encoding) == offered:
            return True
        if (op, offered) not in self.choices:
            ends = (own, offered) if value.defining_op is op else (offered, own)
            apart = total([prices.access(op, own), prices.conversion(value, *ends)])
            options = [
                Option(
                    f"Taking the layout of the {request.anchor.name}", offered, prices.access(op, offered)
                ),
                Option(f"Coalescing it and converting {value}", own, apart),
            ]
            self.choices[op, offered] = Choice("access", [op, request.anchor], [value], options)
        return self.choices[op, offered].winner == 0

    def conversions(self) -> list[tuple[Value, Encoding, Encoding]]:
        """Each value that is needed in two layouts, with the one that it is made in and the other."""
        found: dict[tuple[Value, Encoding, Encoding], None] = {}
        for value, have in self.of_value.items():
            for op in self.ties.anchors.get(value, ()):
                found[value, have.encoding, self.of_anchor[op].encoding] = None
            for link in self.ties.links.get(value, ()):
                wanted = self.of_value.get(link.target)
                if link.source is not value or not wanted:
                    continue
                if link.kind in (SAME, FLOW):
                    found[value, have.encoding, wanted.encoding] = None
                elif have.anchor is wanted.anchor or link.kind == "tt.gather":
                    continue
                elif link.kind != "tt.reduce" and (needed := link.infer(link.target, wanted.encoding)):
                    found[value, have.encoding, needed] = None
                elif follows := link.infer(value, have.encoding):
                    found[link.target, follows, wanted.encoding] = None
        return [each for each in found if each[1] != each[2]]

    def cost(self, dots: dict[Op, DotLayouts]) -> Cost:
        return total(self._costs(dots))

    def _costs(self, dots: dict[Op, DotLayouts]) -> Iterator[Cost]:
        prices = self.prices
        for op, request in self.of_anchor.items():
            if op in prices.coalesced:
                yield prices.access(op, request.encoding)
        for value, request in self.of_value.items():
            yield from prices.computing(value, request.encoding)
        for conversion in self.conversions():
            yield prices.conversion(*conversion)
        yield from self._multiplying({dot: each for dot, each in dots.items() if dot.name == "tt.dot"})

    def _multiplying(self, dots: dict[Op, DotLayouts]) -> Iterator[Cost]:
        """An operand from another group is taken to come from shared memory, piece by piece."""
        prices, kept = self.prices, defaultdict[Block, list[tuple[TensorType, Encoding]]](list)
        for dot, (a, b, result, _) in dots.items():
            sums, depth = tensor_of(dot.result), shape_of(dot.operands[0])[-1]
            yield product_cost(sums, result, depth).times(prices.runs[dot.block])
            kept[dot.block].append((sums, result))
            for operand, encoding in zip(dot.operands, (a, b), strict=False):
                assert encoding
                if have := self.of_value.get(operand):
                    yield prices.conversion(operand, have.encoding, encoding)
                else:
                    yield prices.reading(operand, encoding)
                if have or operand.block is not dot.block:
                    kept[dot.block].append((tensor_of(operand), encoding))
        for block, held in kept.items():
            yield spilling_cost(held, prices.program.threads, prices.program.gpu).times(prices.runs[block])


def by_demand(group: Group, prices: Prices) -> list[Op]:
    """Its memory ops, the largest and then the widest first."""
    own = prices.coalesced
    accesses = [op for op in group.anchors if op in own]
    return sorted(accesses, key=lambda op: (-own[op].addresses.tensor.size, -own[op].vector))


def _crosses(link: Link, value: Value) -> bool:
    """A conversion is cheapest before a broadcast, and pointers are best left to the op that uses them."""
    if link.kind == FLOW or value is not link.source:
        return link.kind != "tt.gather"
    makes_pointers = _is_pointer(link.target) and not _is_pointer(value)
    return link.op.name not in ("tt.broadcast", "tt.gather") and not makes_pointers


def _is_pointer(value: Value) -> bool:
    return isinstance(element_of(value.type), PointerType)
