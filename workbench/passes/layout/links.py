"""How each op ties the encodings of its tensors together, so that knowing one gives the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.errors import Error
from workbench.ir.attributes import Attribute
from workbench.ir.graph import Op, Value
from workbench.ir.ops import ops_where, row_of
from workbench.ir.types import TensorType, Type
from workbench.layouts import Blocked, Encoding, Linear, inference, linear_encoding, linear_layout
from workbench.passes.control_flow import FORWARDING_OPS, flows_of
from workbench.passes.rewriting import clone

#: A link is one of these two kinds, or is named after its op.
SAME, FLOW = "same layout", "control flow"
#: Several encodings can describe what these ops give, so what is inferred through them may vary.
MAY_VARY = frozenset({"tt.trans", "tt.reshape", "tt.join", "tt.split", "tt.gather"})
#: These have one encoding for all their tensors.
_ONE_LAYOUT = ops_where(lambda row: row.elementwise or row.through_pointers) | {"tt.broadcast"}
RESHAPING = frozenset({*MAY_VARY, "tt.reduce", "tt.expand_dims", "tt.scan", "ttg.fp4_to_fp"})
#: In these releases, a tile that is larger than its tensor does not give a thread copies of an element.
_WITHOUT_REGISTER_COPIES = ("3.9",)


class Link(NamedTuple):
    """`op` ties `source`, which comes first in the flow of data, to `target`."""

    op: Op
    kind: str
    source: Value
    target: Value

    @property
    def may_vary(self) -> bool:
        return self.kind in MAY_VARY

    def other(self, value: Value) -> Value:
        return self.target if value is self.source else self.source

    def direction_from(self, value: Value) -> str:
        if self.kind == SAME and (self.target.owner is not self.op or self.source.owner is self.op):
            return "across"
        return "forward" if value is self.source else "backward"

    def infer(self, known: Value, encoding: Encoding) -> Encoding | None:
        """The encoding of the other end, if `known` has this one. None if the op cannot take it."""
        if self.kind in (SAME, FLOW):
            return encoding
        setting = self.op.attr("order" if self.kind == "tt.trans" else "axis")
        shapes = shape_of(known), shape_of(self.other(known))
        try:
            inferred = _infer(self.kind, setting, known is self.source, encoding, *shapes)
        except Error as error:
            raise self.op.error(f"cannot pass on its layout: {error.cause}") from None
        spelt_out = isinstance(inferred, Linear) and not isinstance(encoding, Linear)
        if inferred and spelt_out and self.op.graph.syntax.release in _WITHOUT_REGISTER_COPIES:
            return linear_encoding(linear_layout(inferred, shapes[1]).without_copies())
        return inferred

    def accepts(self, source: Encoding, target: Encoding) -> bool:
        """Whether the op is valid with these encodings at its ends."""
        if self.kind == "tt.gather":
            return True
        if self.kind == "tt.scan":
            return source == target
        forward = self.infer(self.source, source)
        if not self.may_vary:
            return forward == target or self.infer(self.target, target) == source
        return _equivalent(forward, target, self.target) or _equivalent(
            self.infer(self.target, target), source, self.source
        )


def links_of(op: Op) -> list[Link]:
    """An op that may have any encodings, such as `ttg.convert_layout` or `tt.dot`, has no links."""
    name = op.name
    if name in FORWARDING_OPS:
        flows = (flow for flow in flows_of(op) if isinstance(flow.source.type, TensorType))
        return [Link(op, FLOW, flow.source, flow.target) for flow in flows]
    if name in _ONE_LAYOUT:
        return _tie(op, op.results + op.operands)
    operands, results = tensors(op.operands), tensors(op.results)
    if not operands:
        return []
    if name == "tt.gather":
        # The source may have any layout. That of the result serves if nothing else decides.
        return [Link(op, SAME, operands[1], results[0]), Link(op, name, operands[0], results[0])]
    if name in RESHAPING:
        through = results and "allow_reorder" not in op.attrs
        across = [Link(op, name, operands[0], results[0])] if through else []
        return [*across, *_tie(op, operands), *_tie(op, results)]
    return _tie(op, operands) if name == "tt.histogram" else []


def _tie(op: Op, values: Sequence[Value]) -> list[Link]:
    tied = tensors(dict.fromkeys(values))
    return [Link(op, SAME, value, tied[0]) for value in tied[1:]]


def tensors(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, TensorType)]


@lru_cache(maxsize=4096)
def _infer(
    name: str, setting: Any, forward: bool, encoding: Encoding, shape: tuple[int, ...], other: tuple[int, ...]
) -> Encoding | None:
    match name, forward:
        case ("tt.reduce", True) | ("tt.expand_dims", False):
            return inference.reduce(encoding, setting)
        case ("tt.reduce", False) | ("tt.expand_dims", True):
            return inference.expand_dims(encoding, setting)
        case ("tt.join", True) | ("tt.split", False):
            return inference.join(encoding, shape)
        case ("tt.join", False) | ("tt.split", True):
            return inference.split(encoding, shape)
        case "tt.trans", _:
            return inference.trans(encoding, shape, setting if forward else inference.inverse_order(setting))
        case "tt.reshape", _:
            return inference.reshape(encoding, shape, other)
        case "ttg.fp4_to_fp", _:
            return (inference.fp4_to_fp if forward else inference.fp4_to_fp_backward)(
                encoding, shape, setting
            )
        case "tt.scan", _:
            return encoding if isinstance(encoding, Blocked) else None
    return encoding


def _equivalent(inferred: Encoding | None, actual: Encoding, value: Value) -> bool:
    shape = shape_of(value)
    if inferred is None:
        return False
    return linear_layout(inferred, shape).without_copies() == linear_layout(actual, shape).without_copies()


def tensor_of(value: Value) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def shape_of(value: Value) -> tuple[int, ...]:
    return tensor_of(value).shape


@lru_cache(maxsize=4096)
def encoded(type_: Type, encoding: Encoding | None) -> TensorType:
    assert isinstance(type_, TensorType)
    return type_.with_encoding(encoding)


def set_encoding(value: Value, encoding: Encoding | None) -> None:
    _retype(value, encoded(value.type, encoding))


def takes_any_layout(op: Op) -> bool:
    """Whether it makes a tensor from no other, as a range does, so that each thread computes its own."""
    return row_of(op).pure and not tensors(op.operands)


def rematerialize(op: Op, type_: Type, **where: Op) -> Op:
    """A copy of an op, whose result has another encoding."""
    copy = clone(op, {}, **where)
    _retype(copy.result, type_)
    return copy


def _retype(value: Value, type_: Type) -> None:
    value.set_type(type_)
    if (op := value.defining_op) and op.name == "arith.constant":  # Its value spells out its type.
        op.set_attr("value", Attribute(f"{op.attrs['value'].partition(' : tensor<')[0]} : {type_}"))
