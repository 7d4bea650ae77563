"""Every change to a graph, as plain data. Applying an edit returns the edit that undoes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from workbench.ir import attributes

if TYPE_CHECKING:
    from workbench.errors import Place
    from workbench.ir.graph import Graph, Value
    from workbench.ir.types import Type


class Definition(NamedTuple):
    """A value, described without a handle."""

    id: int
    name: str
    type: Type

    @classmethod
    def of(cls, value: Value) -> Definition:
        return cls(value._id, value._name, value._type)

    def make(self) -> Value:
        from workbench.ir.graph import Value

        return Value(*self)


class Create(NamedTuple):
    """Make an op that is in no block yet, and so counts as erased. Each block is (its id, arguments)."""

    op: int
    name: str
    results: tuple[Definition, ...]
    attrs: Mapping[str, str]
    regions: tuple[tuple[tuple[int, tuple[Definition, ...]], ...], ...]
    place: Place | None
    location: str
    successors: tuple[int, ...] = ()

    def apply(self, graph: Graph) -> Edit:
        from workbench.ir.graph import Block, Op

        regions = tuple(
            tuple(Block(graph, id_, [value.make() for value in values]) for id_, values in region)
            for region in self.regions
        )
        results = [value.make() for value in self.results]
        op = Op(graph, self.op, self.name, (), results, self.attrs, regions, self.place, self.location)
        op._successors = tuple([graph._nodes[id_] for id_ in self.successors])
        op._mark(True)
        return Position(self.op, None, None)


class Position(NamedTuple):
    """Put an op in a block, before another op or at the end. With no block, erase it."""

    op: int
    block: int | None
    before: int | None

    def apply(self, graph: Graph) -> Edit:
        op = graph._nodes[self.op]
        old, following = op._block, op._next
        if old is not None:
            old._unlink(op)
        if self.block is not None:
            graph._nodes[self.block]._link(op, None if self.before is None else graph._nodes[self.before])
        if op.erased != (self.block is None):
            op._mark(self.block is None)
        return Position(self.op, old and old._id, following and following._id)


class Rewire(NamedTuple):
    op: int
    operands: tuple[int, ...]

    def apply(self, graph: Graph) -> Edit:
        op = graph._nodes[self.op]
        old = op._operands
        op._operands = tuple([graph._nodes[id_] for id_ in self.operands])
        for value in set(old).difference(op._operands):
            del value._users[op]
        for value in op._operands:
            value._users[op] = None
        return Rewire(self.op, tuple([value._id for value in old]))


class SetAttribute(NamedTuple):
    op: int
    name: str
    text: str | None

    def apply(self, graph: Graph) -> Edit:
        op = graph._nodes[self.op]
        attrs = dict(op._attrs)
        undo = SetAttribute(self.op, self.name, attrs.get(self.name))
        if self.text is None:
            attrs.pop(self.name, None)
        else:
            attrs[self.name] = self.text
        op._attrs = attributes.table(attrs)
        return undo


class Rename(NamedTuple):
    """Make an op another kind of op, with the same operands and results."""

    op: int
    name: str

    def apply(self, graph: Graph) -> Edit:
        op = graph._nodes[self.op]
        undo = Rename(self.op, op._name)
        op._name = self.name
        return undo


class Retype(NamedTuple):
    value: int
    type: Type

    def apply(self, graph: Graph) -> Edit:
        value = graph._nodes[self.value]
        undo = Retype(self.value, value._type)
        value._type = self.type
        return undo


class Redefine(NamedTuple):
    """Set the results of an op, or the arguments of a block."""

    owner: int
    values: tuple[Definition, ...]

    def apply(self, graph: Graph) -> Edit:
        from workbench.ir.graph import Op, own

        owner = graph._nodes[self.owner]
        slot = "_results" if isinstance(owner, Op) else "_arguments"
        old = getattr(owner, slot)
        new = own(owner, [graph._nodes.get(value.id) or value.make() for value in self.values])
        setattr(owner, slot, new)
        for value in (*old, *new):
            value._mark(value not in new)
        return Redefine(self.owner, tuple(map(Definition.of, old)))


class Lower(NamedTuple):
    """Record the LLVM-dialect code that stands for an op from this step on."""

    op: int
    code: str | None

    def apply(self, graph: Graph) -> Edit:
        undo = Lower(self.op, graph.lowered.pop(self.op, None))
        if self.code is not None:
            graph.lowered[self.op] = self.code
        return undo


Edit = Create | Position | Rewire | SetAttribute | Rename | Retype | Redefine | Lower
