"""Small demands that the checks of single ops are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.ir.graph import Op
from workbench.ir.types import ShapedType, Type
from workbench.layouts import Distributed, Encoding, linear_layout

Check = Callable[[Op], None]

#: By op name, the checks that need nothing but the op's own types and attributes.
OWN_CHECKS: dict[str, list[Check]] = {}


def checks(*names: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        for name in names:
            OWN_CHECKS.setdefault(name, []).append(check)
        return check

    return register


def type_of(op: Op, operand: str) -> Any:
    """An operand's type, whose kind the op's row has vouched for."""
    return op.operand(operand).type


def ends(op: Op) -> tuple[Any, Any]:
    """The types of the first operand and the first result."""
    return op._operands[0]._type, op._results[0]._type


def demand(op: Op, holds: object, cause: str) -> None:
    if not holds:
        raise op.error(cause)


def demand_shape(op: Op, type_: ShapedType, shape: Sequence[int], what: str = "its result") -> None:
    if type_.shape != tuple(shape):
        raise op.error(f"needs {what} to have shape {shape_text(shape)}, not {shape_text(type_.shape)}")


def demand_element(op: Op, type_: ShapedType, element: Type, what: str = "its result") -> None:
    if type_.element is not element:
        raise op.error(f"needs {what} to have elements of type {element}, not {type_.element}")


def demand_types(op: Op, found: Sequence[Type], wanted: Sequence[Type], what: str, source: str) -> None:
    if tuple(found) == tuple(wanted):
        return
    if len(found) != len(wanted):
        raise op.error(f"has {len(found)} {what}, but there are {len(wanted)} {source}")
    for at, (actual, expected) in enumerate(zip(found, wanted, strict=True)):
        if actual is not expected:
            raise op.error(
                f"has type {actual} at position {at} of its {what}, but the {source} have {expected}"
            )


def axis_of(op: Op, rank: int) -> int:
    axis = op.attr("axis")
    demand(op, 0 <= axis < rank, f"has axis {axis}, which is not one of its {rank} dimensions")
    return axis


def demand_layout(
    op: Op, given: ShapedType, type_: ShapedType, infer: Callable[[Any], Encoding | None]
) -> None:
    """`type_` puts each element in the thread where `infer(given.encoding)` does: the op moves no data."""
    if (given.encoding is None) != (type_.encoding is None):
        raise op.error(f"needs an encoding on both of {given} and {type_}, or on neither")
    if not isinstance(given.encoding, Distributed) or not isinstance(type_.encoding, Distributed):
        return
    wanted = infer(given.encoding)
    if wanted is None:
        raise op.error(f"cannot work on {given} without moving data between threads")
    if wanted != type_.encoding and _owners(wanted, type_.shape) != _owners(type_.encoding, type_.shape):
        raise op.error(f"moves no data between threads, so {type_} should have the encoding {wanted}")


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "()"


def _owners(encoding: Encoding, shape: Sequence[int]) -> dict[str, object]:
    masks = linear_layout(encoding, shape).masks
    return {name: set(each) - {0} if name == "register" else each for name, each in masks.items()}
