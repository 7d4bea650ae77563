"""What the op table says about an op in a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from workbench.ir.graph import Op, Value
from workbench.ir.ops.kinds import Enum
from workbench.ir.ops.row import SEGMENTS, OpRow
from workbench.ir.ops.table import DESCRIBED, ROWS, UNKNOWN
from workbench.ir.text.terms import parse_dictionaries, parse_function_type
from workbench.ir.types import Type


def row_of(op: Op) -> OpRow:
    """An op without a row gets one that is not `known`, and promises nothing."""
    return DESCRIBED.get(op._name, UNKNOWN)


def ops_where(has_trait: Callable[[OpRow], object]) -> frozenset[str]:
    """The names of the ops whose rows pass a test, as `graph.ops` takes them."""
    return frozenset(name for name, row in DESCRIBED.items() if has_trait(row))


def operand_group(op: Op, name: str) -> tuple[Value, ...]:
    operands = op.operands
    groups = _positions(op._name, len(operands), op._attrs.get(SEGMENTS))
    if groups is None:
        raise op.error(f"cannot have {len(op.operands)} operands")
    if name not in groups:
        raise op.error(f"has no operand called '{name}' (its operands: {', '.join(groups) or 'none'})")
    return tuple([operands[position] for position in groups[name]])


@lru_cache(maxsize=1024)
def _positions(op_name: str, count: int, segments: str | None) -> Mapping[str, Sequence[int]] | None:
    return ROWS.get(op_name, UNKNOWN).group_operands(range(count), {SEGMENTS: segments} if segments else {})


def is_pure(op: Op) -> bool:
    """Whether the op, and every op inside it, is known to have no effect on memory."""
    for inner in op.walk() if op.regions else [op]:
        row = row_of(inner)
        declared = "pure" in row.attributes and inner.attr("pure") is True
        if not (row.pure or row.recursive or declared or (row.successors and inner is not op)):
            return False
    return True


def reads(op: Op) -> list[Value]:
    """The pointers and descriptors through which the op itself reads memory."""
    return [value for name in row_of(op).reads.split() for value in operand_group(op, name)]


def writes(op: Op) -> list[Value]:
    """The pointers and descriptors through which the op itself writes memory, its own allocation included."""
    if row_of(op).allocates and op.operands:
        return [op.result]
    return [value for name in row_of(op).writes.split() for value in operand_group(op, name)]


def signals(op: Op) -> list[Value]:
    """The mbarriers at which the op arrives, at once or when its work is done."""
    return [value for name in row_of(op).signals.split() for value in operand_group(op, name)]


def mask_of(op: Op) -> Value | None:
    """None also for an op that takes no mask."""
    return op.optional_operand("mask") if any(slot.name == "mask" for slot in row_of(op).operands) else None


def enum_name(op: Op, attribute: str) -> str | None:
    """The keyword that an attribute stands for, such as `acq_rel` or `slt`; None if the op lacks it."""
    slot = row_of(op).attributes.get(attribute)
    if slot is None or not isinstance(slot.kind, Enum):
        raise op.error(f"has no attribute '{attribute}' that is spelt as a keyword")
    text = op.attrs.get(attribute, slot.default)
    return None if text is None else slot.kind.write(text)


def function_type(function: Op) -> tuple[tuple[Type, ...], tuple[Type, ...]]:
    """The types of a function's arguments and of its results."""
    return parse_function_type(function.attrs["function_type"])


def argument_attrs(function: Op, index: int) -> Mapping[str, str]:
    """The attributes of one argument, such as `tt.divisibility`, as MLIR text."""
    found = parse_dictionaries(function.attrs.get("arg_attrs", "[]"))
    return found[index] if index < len(found) else {}
