"""Splits a module's tensors into groups whose layouts depend on each other, and on no others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import TensorType
from workbench.passes.control_flow import flows_of
from workbench.passes.layout.fit_tensor_memory import ends_of
from workbench.passes.layout.links import Link, links_of, takes_any_layout, tensors
from workbench.walks import reachable

DOTS = ("tt.dot", "ttng.warp_group_dot")
TENSOR_MEMORY_OPS = ("ttng.tmem_load", "ttng.tmem_store")
#: A value of more simple ops than this is not computed again.
_CHEAP = 150
_MATH_COST = 40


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
            origin |= {flow.target: origin[flow.source] for flow in flows_of(op) if flow.source in origin}
    return chained


class Group(NamedTuple):
    """`anchors` are the ops that ask for a layout: dots, and accesses to memory."""

    anchors: list[Op]
    values: list[Value]


class Ties:
    """What binds tensors to each other and to anchors. Cheap values are bound to nothing."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.cheap = cheap_values(ops)
        self.links: dict[Value, list[Link]] = defaultdict(list)
        #: The tensors that have an anchor's own layout.
        self.tied: dict[Op, list[Value]] = {}
        self.anchors: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            if values := _in_own_layout(op):
                self.tied[op] = [value for value in values if value not in self.cheap]
                for value in self.tied[op]:
                    self.anchors[value].append(op)
            elif self.cheap.isdisjoint(op.results):
                for link in links_of(op):
                    if link.source not in self.cheap and link.target not in self.cheap:
                        self.links[link.source].append(link)
                        self.links[link.target].append(link)
        #: Dots that feed each other must tile their warps alike, so they are in one group.
        self._chains: dict[Value, list[Value]] = defaultdict(list)
        if sum(op.name == "tt.dot" for op in self.tied) > 1:
            for taker, giver in fed_by_dots(ops).items():
                self._chains[taker.result].append(giver.result)
                self._chains[giver.result].append(taker.result)

    def groups(self) -> Iterator[Group]:
        group_of: dict[Value, Group] = {}
        groups = []
        for op, tied in self.tied.items():
            if not tied or tied[0] not in group_of:
                groups.append(Group([], list(reachable(tied, self._neighbours))))
                group_of.update(dict.fromkeys(groups[-1].values, groups[-1]))
            (group_of[tied[0]] if tied else groups[-1]).anchors.append(op)
        return iter(groups)

    def _neighbours(self, value: Value) -> list[Value]:
        found = [link.other(value) for link in self.links.get(value, ())]
        for op in self.anchors.get(value, ()):
            found += self.tied[op]
        return [*found, *self._chains.get(value, ())]


def _in_own_layout(op: Op) -> list[Value]:
    """Empty unless the op is an anchor."""
    if op.name in DOTS:
        return [op.result, op.operands[2]]
    if op.name in TENSOR_MEMORY_OPS:
        return [ends_of(op)[1]]
    if moved := moved_by(op):
        return tensors([*op.results, *op.operands]) if row_of(op).through_pointers else [moved]
    return []
