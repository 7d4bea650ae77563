"""Finds the encoding to request for each tensor. For each group, the cheapest candidate wins."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.layouts import Encoding
from workbench.passes.layout.anchors import (
    DotLayouts,
    dot_layouts,
    tensor_memory_layout,
    warp_group_layouts,
)
from workbench.passes.layout.fit_tensor_memory import ends_of
from workbench.passes.layout.groups import DOTS, TENSOR_MEMORY_OPS, Group, Ties
from workbench.passes.layout.links import shape_of, tensor_of
from workbench.passes.layout.placing import place_conversion
from workbench.passes.layout.pricing import Prices
from workbench.passes.layout.spreading import Request, Spread, by_demand
from workbench.passes.layout.staged import weigh_turning
from workbench.passes.layout.weighing import Choice, Option
from workbench.passes.step import Step


class _Candidate(NamedTuple):
    text: str
    leaders: list[Request]
    dots: dict[Op, DotLayouts]


class Propagation:
    def __init__(self, ties: Ties, prices: Prices) -> None:
        self.ties, self.prices, self.program = ties, prices, prices.program
        self.of_value: dict[Value, Request] = {}
        self.of_anchor: dict[Op, Request] = {}
        self.dots: dict[Op, DotLayouts] = {}

    def spread(self) -> Iterator[Step]:
        for op in self.prices.coalesced:
            yield from weigh_turning(op, self.prices)
        conversions: list[tuple[Value, Encoding, Encoding]] = []
        for group in self.ties.groups():
            candidates = list(self._tilings(group)) or list(self._coalescings(group))
            spreads = [Spread(group, self.ties, self.prices, each.leaders) for each in candidates]
            winner = 0
            if len(candidates) > 1:
                options = [
                    Option(each.text, each.leaders[0].encoding, spread.cost(each.dots))
                    for each, spread in zip(candidates, spreads, strict=True)
                ]
                ops = list(dict.fromkeys(each.leaders[0].anchor for each in candidates))
                choice = Choice("warps" if candidates[0].dots else "group", ops, (), options)
                winner = choice.winner
                yield from choice.steps()
            self.dots |= candidates[winner].dots
            yield from self._adopt(spreads[winner])
            if len({request.anchor for request in spreads[winner].of_anchor.values()}) > 1:
                conversions += spreads[winner].conversions()

        for dot, layouts in self.dots.items():
            for operand, wanted in zip(dot.operands, (layouts.a, layouts.b), strict=False):
                if wanted and operand in self.of_value:
                    conversions.append((operand, self.of_value[operand].encoding, wanted))
        for conversion in conversions:
            yield from place_conversion(*conversion, self.of_value, self.ties, self.prices)

    def _tilings(self, group: Group) -> Iterator[_Candidate]:
        """Dots and tensor memory lead. For `tt.dot`, the warps can share out the rows or the columns."""
        dots = sorted(
            (op for op in group.anchors if op.name in DOTS), key=lambda op: -tensor_of(op.result).size
        )
        fixed = [
            Request(tensor_memory_layout(tensor_of(ends_of(op)[1]), self.program), op)
            for op in group.anchors
            if op.name in TENSOR_MEMORY_OPS
        ]
        down, seen = self.program.num_warps, []
        while down and (dots or fixed):
            layouts = {
                dot: dot_layouts(dot, self.program, down)
                if dot.name == "tt.dot"
                else warp_group_layouts(dot, self.program)
                for dot in dots
            }
            if layouts not in seen:
                seen.append(layouts)
                leaders = [Request(each.result, dot) for dot, each in layouts.items()]
                yield _Candidate(f"Sharing out the rows among {down} of the warps", leaders + fixed, layouts)
            down //= 2

    def _coalescings(self, group: Group) -> Iterator[_Candidate]:
        """Any of the largest memory ops can lead. A reduction may want each warp to have whole rows."""
        own, accesses = self.prices.coalesced, by_demand(group, self.prices)
        largest = own[accesses[0]].addresses.tensor.size
        found: dict[tuple[Encoding, tuple[int, ...]], _Candidate] = {}
        for op in accesses:
            encoding, tensor = own[op].encoding, own[op].addresses.tensor
            if tensor.size < largest:
                break
            if (encoding, tensor.shape) in found:
                continue
            text = f"Leading with the {op.name}'s {own[op].vector} along dimension {encoding.order[0]}"
            found[encoding, tensor.shape] = _Candidate(text, [Request(encoding, op)], {})
            for axis in _combined_axes(group, tensor.shape):
                whole = self.program.in_one_warp(tensor.shape, encoding, axis)
                longer = f"{text}, and dimension {axis} within a warp,"
                found.setdefault((whole, tensor.shape), _Candidate(longer, [Request(whole, op)], {}))
        return iter(found.values())

    def _adopt(self, spread: Spread) -> Iterator[Step]:
        self.of_value |= spread.of_value
        self.of_anchor |= spread.of_anchor
        for choice in spread.choices.values():
            yield from choice.steps()
        for op, (encoding, anchor) in spread.of_anchor.items():
            if op in self.dots:
                yield Step("matrix", self.dots[op].why, [op], op.results, str(encoding))
            elif op.name in TENSOR_MEMORY_OPS:
                why = "A thread reaches one lane of tensor memory, and so has a row of the sums."
                yield Step("tensor-memory", why, [op], [ends_of(op)[1]], str(encoding))
            elif anchor is op:
                own = self.prices.coalesced[op]
                yield Step("coalesce", own.why, [op], op.results, str(encoding), vector=own.vector)
            else:
                why = f"The layout that the {anchor.name} asks for serves it too, which saves a conversion."
                yield Step("share", why, [op, anchor], op.results, str(encoding))


def _combined_axes(group: Group, shape: tuple[int, ...]) -> list[int]:
    """Those along which the group reduces or scans tensors of this shape, if that has other axes too."""
    values = [value for value in group.values if len(shape) > 1 and shape_of(value) == shape]
    users = (user for value in values for user in value.users if user.name in ("tt.reduce", "tt.scan"))
    return sorted({user.attr("axis") for user in users})
