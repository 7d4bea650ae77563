"""Spreads the layouts that dots and memory ops ask for over the values around them.

The most demanding op goes first, and takes every value that it can reach without a conversion. A memory op in
its way joins in if the layout serves it well enough; otherwise the request stops there.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.layouts import Encoding
from workbench.passes.axis_info import AxisInfos
from workbench.passes.control_flow import flows_of
from workbench.passes.layout.anchors import (
    Coalesced,
    DotLayouts,
    Program,
    coalesced,
    dot_layouts,
    tensor_memory_layout,
    warp_group_layouts,
)
from workbench.passes.layout.costs import alternatives
from workbench.passes.layout.fit_tensor_memory import ends_of
from workbench.passes.layout.links import FLOW, Link, links_of, takes_any_layout, tensors
from workbench.passes.step import Step

#: Computing a value again is taken to beat converting it up to this many simple ops.
_CHEAP = 150
_MATH_COST = 40


class Request(NamedTuple):
    """An encoding, and the op that first asked for it, whose tensor has `size` elements."""

    encoding: Encoding
    anchor: Op
    size: int


def cheap_values(ops: Sequence[Op]) -> set[Value]:
    """Tensors that are a little arithmetic on ranges and scalars, and so can be computed in any layout."""
    costs: dict[Value, int] = {}
    for op in ops:
        name, results = op.name, op.results
        if len(results) != 1 or not isinstance(results[0].type, TensorType) or op.regions:
            continue
        indexes = row_of(op).rearranges or takes_any_layout(op)
        if indexes or (row_of(op).elementwise and is_pure(op)):
            simple = indexes or name.startswith(("arith.", "tt.addptr"))
            cost = sum([costs.get(value, _CHEAP) for value in tensors(set(op.operands))])
            if (cost := cost + (1 if simple else _MATH_COST)) <= _CHEAP:
                costs[op.result] = cost
    return set(costs)


def moved_by(op: Op) -> Value | None:
    """The tensor that a memory op loads or stores."""
    row = row_of(op)
    if row.dialect != "tt" or not (row.reads_global or row.writes_global):
        return None
    moved = op.result if op.results else op.operand("src" if row.takes_descriptor else "value")
    return moved if isinstance(moved.type, TensorType) and moved.type.rank else None


class Propagation:
    def __init__(self, ops: Sequence[Op], cheap: set[Value], program: Program) -> None:
        self.ops = ops
        self.program = program
        self.cheap = cheap
        self.of_value: dict[Value, Request] = {}
        self.of_memory_op: dict[Op, Request] = {}
        self.dots: dict[Op, DotLayouts] = {}
        #: The layout that each access to tensor memory must have.
        self.fixed: dict[Op, Encoding] = {}
        self._best: dict[Op, Coalesced] = {}
        self._links: dict[Value, list[Link]] = defaultdict(list)
        self._memory_ops: dict[Value, list[Op]] = defaultdict(list)

    def spread(self, infos: AxisInfos) -> Iterator[Step]:
        for op in self.ops:
            if moved := moved_by(op):
                assert isinstance(moved.type, TensorType)
                self._best[op] = coalesced(op, moved.type, infos, self.program)
                yield from self._weigh(op)
                for value in self._tied_to(op):
                    self._memory_ops[value].append(op)
            elif self.cheap.isdisjoint(op.results):
                for link in links_of(op):
                    if link.source not in self.cheap and link.target not in self.cheap:
                        self._links[link.source].append(link)
                        self._links[link.target].append(link)

        dots = [op for op in self.ops if op.name in ("tt.dot", "ttng.warp_group_dot")]
        chained = {dot for pair in fed_by_dots(self.ops).items() for dot in pair} if len(dots) > 1 else set()
        for dot in dots:
            layouts = self.dots[dot] = (
                dot_layouts(dot, self.program, dot in chained)
                if dot.name == "tt.dot"
                else warp_group_layouts(dot, self.program)
            )
            self.of_value[dot.result] = Request(layouts.result, dot, _size(dot.result))
            yield Step("matrix", layouts.why, [dot], dot.results, str(layouts.result))
        for dot in sorted(dots, key=lambda dot: -_size(dot.result)):
            self._flood([dot.operands[2], dot.result], self.of_value[dot.result])

        for op in self.ops:
            if op.name in ("ttng.tmem_load", "ttng.tmem_store"):
                moved = ends_of(op)[1]
                assert isinstance(moved.type, TensorType)
                rows = self.fixed[op] = tensor_memory_layout(moved.type, self.program)
                self._flood([moved], Request(rows, op, _size(moved)))
                why = "A thread reaches one lane of tensor memory, and so has a row of the sums."
                yield Step("tensor-memory", why, [op], [moved], str(rows))

        for op, best in sorted(self._best.items(), key=lambda item: (-item[1].size, -item[1].vector)):
            if op in self.of_memory_op:
                encoding, anchor, _ = self.of_memory_op[op]
                why = f"The layout that the {anchor.name} asks for serves it too, which saves a conversion."
                yield Step("share", why, [op, anchor], op.results, str(encoding))
            else:
                request = self.of_memory_op[op] = Request(best.encoding, op, best.size)
                self._flood(self._tied_to(op), request)
                yield Step("coalesce", best.why, [op], op.results, str(best.encoding), vector=best.vector)

    def _weigh(self, op: Op) -> Iterator[Step]:
        priced = alternatives(op, self._best[op], self.program)
        for rank, each in enumerate(priced):
            why = f"A warp takes {each.loading} cycles to load it, and {each.storing} to store it turned."
            outcome = "lost" if rank else "chosen"
            yield Step(
                "weigh", why, [op], op.results, outcome, encoding=str(each.encoding), cycles=each.cycles
            )
        if priced:
            why = f"Of {len(priced)} layouts, it takes the fewest cycles from global to shared memory."
            self._best[op] = self._best[op]._replace(encoding=priced[0].encoding, why=why)

    def _tied_to(self, op: Op) -> list[Value]:
        values = tensors([*op.results, *op.operands]) if row_of(op).through_pointers else [moved_by(op)]
        return [value for value in values if value and value not in self.cheap]

    def _flood(self, starts: Sequence[Value], first: Request) -> None:
        pending = deque((value, first) for value in starts)
        while pending:
            value, request = pending.popleft()
            source = value.defining_op
            if value in self.cheap or (source in self._best and not self._joins(source, request)):
                continue
            if self.of_value.setdefault(value, request) is not request:
                continue
            for op in self._memory_ops.pop(value, ()):
                if op not in self.of_memory_op and self._joins(op, request):
                    self.of_memory_op[op] = request
                    pending += [(tied, request) for tied in self._tied_to(op)]
            for link in self._links.pop(value, ()):
                other = link.other(value)
                if _crosses(link, value) and (encoding := link.infer(value, request.encoding)):
                    pending.append((other, request._replace(encoding=encoding)))

    def _joins(self, op: Op, request: Request) -> bool:
        if op in self.of_memory_op:
            return self.of_memory_op[op].encoding == request.encoding
        return self._best[op].accepts(request.encoding, request.size, self.program)


def _crosses(link: Link, value: Value) -> bool:
    """A conversion is cheapest before a broadcast, and pointers are best left to the op that uses them."""
    if link.kind == FLOW or value is not link.source:
        return link.kind != "tt.gather"
    makes_pointers = _is_pointer(link.target) and not _is_pointer(value)
    return link.op.name not in ("tt.broadcast", "tt.gather") and not makes_pointers


def fed_by_dots(ops: Sequence[Op]) -> dict[Op, Op]:
    """Each dot that takes operand A from another dot, and the one that gives it."""
    origin: dict[Value, Op] = {}
    chained: dict[Op, Op] = {}
    for op in ops:
        if op.name == "tt.dot":
            if op.operands[0] in origin:
                chained[op] = origin[op.operands[0]]
            origin[op.result] = op
        elif sources := [origin[value] for value in op.operands if value in origin]:
            origin.update(dict.fromkeys(op.results, sources[0]))
            origin.update(
                {flow.target: origin[flow.source] for flow in flows_of(op) if flow.source in origin}
            )
    return chained


def _is_pointer(value: Value) -> bool:
    return isinstance(element_of(value.type), PointerType)


def _size(value: Value) -> int:
    assert isinstance(value.type, TensorType)
    return value.type.size
