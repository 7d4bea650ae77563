"""Writes a run of new ops at one place, for passes that add many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.ir.attributes import Attribute
from workbench.ir.graph import Op, Value
from workbench.ir.types import I1, I32, MemDescType, Type, memdesc

#: Of `arith.cmpi`, by their numbers.
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


class Site:
    """The place just before `op`."""

    def __init__(self, op: Op) -> None:
        self.op = op

    def create(self, name: str, operands: Sequence[Value] = (), *results: Type, **attrs: Any) -> Op:
        return self.op.graph.create(name, operands, results, attrs, before=self.op)

    def value(self, called: str, name: str, operands: Sequence[Value], type_: Type, **attrs: Any) -> Value:
        """The result of a new op, which is printed as `called`."""
        return self.op.graph.create(name, operands, [type_], attrs, before=self.op, result_name=called).result

    def constant(self, number: int, type_: Type = I32) -> Value:
        if type_ is I1:
            return self.value(str(bool(number)).lower(), "arith.constant", [], I1, value=bool(number))
        text = Attribute(f"{number} : {type_}")
        return self.value(f"c{number}_{type_}", "arith.constant", [], type_, value=text)

    def arith(self, called: str, name: str, *operands: Value | int) -> Value:
        """An op whose result has the type of its last operands. A number stands for a constant."""
        type_ = [each for each in operands if isinstance(each, Value)][-1].type
        values = [each if isinstance(each, Value) else self.constant(each, type_) for each in operands]
        return self.value(called, f"arith.{name}", values, type_)

    def compare(self, called: str, predicate: str, left: Value, right: Value) -> Value:
        number = _PREDICATES.index(predicate)
        return self.value(called, "arith.cmpi", [left, right], I1, predicate=Attribute(f"{number} : i64"))

    def slot(self, ring: Value, index: Value, called: str = "") -> Value:
        """One of the buffers that lie along the first dimension."""
        whole, syntax = ring.type, self.op.graph.syntax
        assert isinstance(whole, MemDescType)
        part = memdesc(whole.shape[1:], whole.element, whole.encoding, whole.space, mutable=True)
        offsets = [self.constant(0)] * part.rank if syntax and syntax.release == "3.4" else []
        return self.value(called or ring.name, "ttg.memdesc_index", [ring, index, *offsets], part)

    def branch(self, condition: Value, otherwise: Sequence[Value] = ()) -> tuple[Op, Site]:
        """An `scf.if` that gives `otherwise`, and the place in its first arm, whose yield is still empty."""
        graph, types = self.op.graph, [value.type for value in otherwise]
        branch = graph.create("scf.if", [condition], types, before=self.op, regions=[(), ()])
        graph.create("scf.yield", otherwise, at_end=branch.regions[1][0])
        return branch, Site(graph.create("scf.yield", at_end=branch.body))
