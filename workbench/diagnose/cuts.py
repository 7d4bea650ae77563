"""The ways to make a module smaller. They keep it well formed, but need not keep its meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Block, Graph, Op, Value
from workbench.ir.module import Module
from workbench.ir.ops import row_of, writes
from workbench.ir.types import PointerType, ScalarType, TensorType, element_of
from workbench.number_types import FLOATS
from workbench.passes.cleanup.dce import is_dead
from workbench.passes.control_flow import callees, flows, sources_by_target
from workbench.passes.rewriting import clone_body, remove_carried
from workbench.walks import reachable

#: Given an op of a copy of the module, it edits that copy. It may raise `Error` where it does not apply.
Edit = Callable[[Op], None]


class Cut(NamedTuple):
    """Ids last from copy to copy, so a cut can still be made after others."""

    op: int
    kind: str
    edit: Edit
    #: About how many ops it would remove.
    gain: float

    def made_in(self, module: Module) -> Module | None:
        """None unless the result is valid, and smaller."""
        graph = module.graph.copy()
        op = graph.find(self.op)
        if not isinstance(op, Op):
            return None
        # Code that was dead already stays, since it may be what upsets the pass.
        used = [each for each in graph.ops() if not is_dead(each)]
        try:
            self.edit(op)
            for each in reversed(used):
                if not each.erased and each.results and is_dead(each):
                    each.erase()
            smaller = Module(graph)
            smaller.verify()
        except Error:
            return None
        return smaller if size_of(graph) < size_of(module.graph) else None


def size_of(graph: Graph) -> tuple[int, int]:
    """Its ops, and then the values that its loops and branches carry."""
    ops = graph.ops()
    return len(ops), sum(len(op.results) for op in ops if op.regions)


def cuts_of(graph: Graph, runs: bool) -> list[Cut]:
    """The boldest come first. If the module `runs`, each element keeps its own place in memory."""
    kept = _addresses_of_stores(graph) if runs else set()
    gains: dict[Op, float] = {}
    for op in graph.ops():
        # An op takes its share of each op that it uses with it.
        feeders = [(value.defining_op, len(value.users)) for value in set(op.operands) if value.defining_op]
        gains[op] = len(op.walk()) + sum(gains.get(feeder, 1) / users for feeder, users in feeders)
    cuts = [
        Cut(op.id, kind, edit, gains[op] * share)
        for op in gains
        if op not in kept
        for kind, edit, share in _edits(op)
    ]
    return sorted(cuts, key=lambda cut: -cut.gain)


def _addresses_of_stores(graph: Graph) -> set[Op]:
    """Lanes that store to one address race in a way that no check sees, which would fake a wrong result."""
    ops = graph.ops()
    sources = sources_by_target(flows(ops))

    def tensors_behind(value: Value) -> list[Value]:
        op = value.defining_op
        behind = [*sources[value], *(op.operands if op and not op.regions else ())]
        return [each for each in behind if isinstance(each.type, TensorType)]

    stored = [
        each
        for op in ops
        if row_of(op).writes_global
        for each in writes(op)
        if isinstance(each.type, TensorType)
    ]
    return {op for value in reachable(stored, tensors_behind) if (op := value.defining_op) and not op.regions}


def _edits(op: Op) -> Iterator[tuple[str, Edit, float]]:
    """Each has a name, and the share of the op's gain that it stands to win."""
    if row_of(op).terminator or (op.name == "arith.constant" and op.result.is_used):
        return
    if op.name == "tt.func":
        if len(op.graph.functions) > 1 and op not in callees(op.graph.ops()).values():
            yield "erase", Op.erase, 1
        return
    if not any(result.is_used for result in op.results):
        yield "erase", Op.erase, 1
    else:
        for number in (1, 0):
            yield f"constant {number}", partial(_replace, choose=partial(_constant, number=number)), 0.9
        yield "earlier value", partial(_replace, choose=_earlier), 0.8
    if op.name in ("scf.for", "scf.if"):
        for arm in range(len(op.blocks)):
            yield f"inline {arm}", partial(_inline, arm=arm), 0.3
        for result in op.results:
            yield f"drop {result.id}", partial(_drop_carried, result_id=result.id), 0.4
    elif len(op.results) == 1:
        for at, operand in enumerate(op.operands):
            if operand.type is op.result.type:
                yield f"operand {at}", partial(_pass_on, at=at), 0.5


def _replace(op: Op, choose: Callable[[Value], Value]) -> None:
    for result in op.results:
        if result.is_used:
            result.replace_all_uses_with(choose(result))
    op.erase()


def _pass_on(op: Op, at: int) -> None:
    op.replace_with(op.operands[at])


def _visible_from(op: Op) -> Iterator[Value]:
    """The values that it could use, from the first in its function to the nearest."""
    outer = op.block.parent
    if outer.name != "tt.func" and not row_of(outer).isolated and outer.parent:
        yield from _visible_from(outer)
    yield from op.block.arguments
    for other in op.block.ops:
        if other is op:
            return
        yield from other.results


def _maker(value: Value) -> Op:
    return value.defining_op or value.block.parent


def _earlier(value: Value) -> Value:
    """The first of its type, which is likely to be the simplest."""
    if isinstance(value.type, PointerType):
        raise Error("a store would go to another array")
    for other in _visible_from(_maker(value)):
        if other.type is value.type and _maker(other).name != "arith.constant":
            return other
    raise Error("no earlier value has this type")


def _constant(value: Value, number: int) -> Value:
    element, op = element_of(value.type), _maker(value)
    if not isinstance(value.type, ScalarType | TensorType) or not isinstance(element, ScalarType):
        raise Error("there is no constant of this type")
    literal = {"i1": str(bool(number)).lower()}.get(
        element.text, f"{number}.000000e+00" if element.text in FLOATS else str(number)
    )
    text = (
        f"dense<{literal}> : {value.type}" if isinstance(value.type, TensorType) else f"{literal} : {element}"
    )
    made = op.graph.create(
        "arith.constant",
        (),
        [value.type],
        {"value": Attribute(text.removesuffix(" : i1"))},
        before=op,
        result_name="c",
    )
    for other in _visible_from(made):
        if (maker := other.defining_op) and (maker.name, maker.attrs) == (made.name, made.attrs):
            made.erase()
            return other
    return made.result


def _inline(op: Op, arm: int) -> None:
    """Of a loop, that leaves its first iteration."""
    block: Block = op.blocks[arm]
    given: Sequence[Value] = [op.operands[0], *op.operands[3:]] if op.name == "scf.for" else ()
    op.replace_with(*clone_body(block, dict(zip(block.arguments, given, strict=True)), before=op))


def _drop_carried(op: Op, result_id: int) -> None:
    """A loop's value then stays as it began."""
    result = op.graph.find(result_id)
    if not isinstance(result, Value):
        raise Error("it has gone already")
    if op.name == "scf.for":
        for value in (result, op.body.arguments[1 + result.index]):
            value.replace_all_uses_with(op.operands[3 + result.index])
    elif result.is_used:
        result.replace_all_uses_with(_constant(result, 0))
    remove_carried(op, result)
