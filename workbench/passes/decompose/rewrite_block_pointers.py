"""Turns the block pointers of TTIR into tensors of plain pointers and masks.

It mirrors Triton's RewriteTensorPointer.

A block pointer is a base, and a size, a stride and an offset for each dimension. Wherever one is passed on,
to a loop, a branch or a function, the base takes its place and the other fields follow the rest of the list.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, cast

from workbench.ir.attributes import Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import enum_name, function_type
from workbench.ir.types import I1, I32, I64, PointerType, ScalarType, TensorType, Type, pointer, tensor
from workbench.number_types import float_bits
from workbench.passes.control_flow import FORWARDING_OPS
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

_FOR_EACH_FIELD = ("arith.select", "ub.poison")
_PASSING = {"tt.call", "tt.return", "scf.if", *FORWARDING_OPS} - {"cf.cond_br"}
_UNSIGNED_LESS = Attribute("6 : i64")


def block_of(type_: Type) -> TensorType | None:
    """What a block pointer points at."""
    return type_.pointee if isinstance(type_, PointerType) and isinstance(type_.pointee, TensorType) else None


def _base_type(type_: Type) -> Type:
    block = block_of(type_)
    return pointer(block.element, cast(PointerType, type_).address_space) if block else type_


def _field_types(type_: Type) -> list[Type]:
    block = block_of(type_)
    return [I64] * 2 * block.rank + [I32] * block.rank if block else []


@compiler_pass
def rewrite_block_pointers(graph: Graph) -> Iterator[Step]:
    ops = graph.ops()
    types = {value: value.type for op in ops for value in op.defined_values if block_of(value.type)}
    fields: dict[Value, list[Value]] = {}
    for op in ops:
        used = [value for value in op.operands if value in types]
        made = [value for value in op.defined_values if value in types]
        if not (used or made or (op.name == "tt.func" and any(map(block_of, function_type(op)[1])))):
            continue
        if any(cast(TensorType, block_of(types[value])).encoding for value in made):
            raise op.error("has a block pointer with an encoding: only those of TTIR can be rewritten")
        if any(value not in fields for value in used):
            raise op.error("uses a block pointer that a later block defines, which cannot be rewritten")
        for value in made:
            value.set_type(_base_type(types[value]))
        if op.name in ("tt.load", "tt.store"):
            access = _Access(op, cast(TensorType, block_of(types[used[0]])), fields[used[0]]).rewrite()
            why = "Each element's address is the base plus its coordinates times the strides."
            yield Step("access", why, [access], access.results, "a tensor of pointers")
        elif op.name in ("tt.make_tensor_ptr", "tt.advance"):
            why = "Its base, sizes, strides and offsets become values of their own."
            fields[op.result] = _fields_from(op, fields)
            base = op.operands[0]
            # The base may serve several block pointers, so each keeps a value of its own.
            own = graph.create("tt.bitcast", [base], [base.type], before=op, result_name=op.result.name)
            types[own.result], fields[own.result] = types[op.result], fields[op.result]
            op.replace_with(own.result)
            yield Step("fields", why, [own], own.results)
        else:
            _pass_on(op, used, {value: types[value] for value in made}, fields)
            yield Step("pass-on", "The fields go wherever the block pointer went.", [op], made)


def _fields_from(op: Op, fields: dict[Value, list[Value]]) -> list[Value]:
    base, *given = op.operands
    if op.name == "tt.make_tensor_ptr":
        return given
    kept, offsets = fields[base][: 2 * len(given)], fields[base][2 * len(given) :]
    pairs = zip(offsets, given, strict=True)
    return kept + [op.graph.create("arith.addi", pair, [I32], before=op).result for pair in pairs]


def _pass_on(op: Op, used: list[Value], made: dict[Value, Type], fields: dict[Value, list[Value]]) -> None:
    if op.name in _FOR_EACH_FIELD:
        condition = op.operands[:1]
        fields[op.result] = [
            op.graph.create(
                op.name, [*condition, *(fields[each][at] for each in used)], [type_], before=op
            ).result
            for at, type_ in enumerate(_field_types(made[op.result]))
        ]
        return
    if op.name == "tt.func":
        _extend_signature(op)
    elif op.name not in _PASSING:
        raise op.error("has a block pointer, which cannot be rewritten here")
    op.set_operands([*op.operands, *(field for value in used for field in fields[value])])
    for value, type_ in made.items():
        owner = value.owner
        add = owner.add_result if isinstance(owner, Op) else owner.add_argument
        fields[value] = [add(each) for each in _field_types(type_)]


def _extend_signature(function: Op) -> None:
    def spelt(types: Sequence[Type]) -> str:
        following = [field for each in types for field in _field_types(each)]
        return ", ".join(map(str, [*map(_base_type, types), *following]))

    takes, gives = function_type(function)
    function.set_attr("function_type", Attribute(f"({spelt(takes)}) -> ({spelt(gives)})"))
    for name, types in (("arg_attrs", takes), ("res_attrs", gives)):
        if name in function.attrs:
            blank = ", {}" * sum(len(_field_types(each)) for each in types)
            function.set_attr(name, Attribute(f"{function.attrs[name][:-1]}{blank}]"))


class _Access:
    """A load or a store through a block pointer."""

    def __init__(self, op: Op, block: TensorType, fields: Sequence[Value]) -> None:
        self.op, self.block, rank = op, block, block.rank
        self.sizes, self.strides, self.offsets = fields[:rank], fields[rank : 2 * rank], fields[2 * rank :]

    def rewrite(self) -> Op:
        op, block, (base, *stored) = self.op, self.block, self.op.operands
        if len(stored) != (op.name == "tt.store"):
            raise op.error("takes no mask with a block pointer")
        pointers, inside = self._splat(base, block.shape), []
        for dim in range(block.rank):
            coordinates = self._coordinates(dim)
            shape = cast(TensorType, coordinates.type).shape
            steps = self._create(
                "arith.muli", [coordinates, self._splat(self.strides[dim], shape)], coordinates.type
            )
            pointers = self._create("tt.addptr", [pointers, self._broadcast(steps)], pointers.type)
            if dim in op.attr("boundaryCheck", ()):
                # As an unsigned number, a negative coordinate is too large as well.
                compared = [coordinates, self._splat(self.sizes[dim], shape)]
                below = self._create("arith.cmpi", compared, tensor(shape, I1), predicate=_UNSIGNED_LESS)
                inside.append(self._broadcast(below))
        masking = []
        if inside:
            masking = [reduce(lambda x, y: self._create("arith.andi", [x, y], x.type), inside)]
            masking += [] if stored else [self._padding()]
        dropped = ("boundaryCheck", "padding", "operandSegmentSizes")
        attrs = {name: Attribute(text) for name, text in op.attrs.items() if name not in dropped}
        results = [result.type for result in op.results]
        access = op.graph.create(op.name, [pointers, *stored, *masking], results, attrs, before=op)
        op.replace_with(*access.results)
        return access

    def _coordinates(self, dim: int) -> Value:
        """Along one dimension, in 64 bits; every other dimension has size 1."""
        shape = [size := self.block.shape[dim]]
        line = self._create("tt.make_range", [], tensor(shape, I32), start=0, end=size)
        line = self._create("arith.extsi", [line], tensor(shape, I64))
        start = self._splat(self._create("arith.extsi", [self.offsets[dim]], I64), shape)
        line = self._create("arith.addi", [start, line], line.type)
        for axis in range(self.block.rank):
            if axis != dim:
                shape.insert(axis, 1)
                line = self._create("tt.expand_dims", [line], tensor(shape, I64), axis=axis)
        return line

    def _padding(self) -> Value:
        element, number = self.block.element, "0"
        if isinstance(element, ScalarType) and element.is_float:
            is_nan = "padding" in self.op.attrs and enum_name(self.op, "padding") == "nan"
            number = f"0x{float_bits(float('nan'), element.text):X}" if is_nan else "0.0"
        return self._create(
            "arith.constant", [], self.block, value=Attribute(f"dense<{number}> : {self.block}")
        )

    def _splat(self, scalar: Value, shape: Sequence[int]) -> Value:
        return self._create("tt.splat", [scalar], tensor(shape, scalar.type))

    def _broadcast(self, line: Value) -> Value:
        whole = self.block.with_element(cast(TensorType, line.type).element)
        return line if line.type is whole else self._create("tt.broadcast", [line], whole)

    def _create(self, name: str, operands: Sequence[Value], type_: Type, **attrs: Any) -> Value:
        return self.op.graph.create(name, operands, [type_], attrs, before=self.op).result
