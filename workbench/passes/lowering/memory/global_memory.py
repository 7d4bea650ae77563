"""Loads and stores, as wide as the layout and the alignment analysis allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import enum_name
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.arithmetic.integers import offset_address
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.target import Hints
from workbench.passes.plans.global_accesses import VectorPlan, plan_vectors
from workbench.passes.plans.registers import element_size, register_type


class Access(NamedTuple):
    """One instruction's worth of a tensor: these registers, side by side in global memory."""

    registers: list[int]
    address: Reg
    mask: Reg | None


def vector_steps(
    cx: Lowering, pointer: Value, mask: Value | None, offsets: Value | None = None
) -> VectorPlan:
    return plan_vectors(cx.op, cx.layout(offsets or pointer), cx.axes, pointer, mask, offsets)


def accesses(
    cx: Lowering,
    pointer: Value,
    mask: Value | None,
    offsets: Value | None = None,
    steps: Sequence[int] | None = None,
) -> list[Access]:
    """The accesses of a tensor of pointers, or of one pointer and a tensor of offsets."""
    layout, size = cx.layout(offsets or pointer), element_size(pointer.type)
    if steps is None:
        steps, why = vector_steps(cx, pointer, mask, offsets)
        width, count = 1 << len(steps), len(layout.distinct) >> len(steps)
        cx.explain(
            "vectorise",
            f"An access moves {width} element{'s' * (width > 1)}, because {why}.",
            f"{count} x {width * size} bytes",
            vector=width,
            accesses=count,
        )
    found = []
    for registers in layout.vectors(steps):
        first = registers[0]
        address = (
            offset_address(cx.b, cx.scalar(pointer), cx[offsets][first], size)
            if offsets
            else cx[pointer][first]
        )
        found.append(Access(registers, address, cx.b.all_of(cx[mask][first]) if mask else None))
    return found


def hints_of(op: Op) -> Hints:
    cache, evict = (enum_name(op, name) if name in op.attrs else None for name in ("cache", "evict"))
    return Hints(cache or "none", evict or "evict_normal", op.attr("isVolatile", False))


def masked_values(cx: Lowering, other: Value | None, layout: ThreadLayout, type_: str) -> list[Reg]:
    """What a masked element reads as, in the form in which memory holds it: `other`, or else zero."""
    return cx.to_memory(cx[other] if other else [cx.b.const(0, type_)] * layout.count)


def load_tensor(cx: Lowering, op: Op, pointer: Value, offsets: Value | None = None) -> None:
    layout, type_ = cx.layout(op.result), register_type(op.result.type)
    other, hints = masked_values(cx, op.optional_operand("other"), layout, type_), hints_of(op)
    loaded: dict[int, Reg] = {}
    for registers, address, mask in accesses(cx, pointer, op.optional_operand("mask"), offsets):
        values = cx.target.load_global(cx.b, address, [other[at] for at in registers], mask, hints)
        loaded.update(zip(registers, cx.from_memory(values, type_), strict=True))
    cx[op.result] = layout.with_copies(loaded)


def store_tensor(cx: Lowering, op: Op, pointer: Value, offsets: Value | None = None) -> None:
    stored, hints = op.operand("value"), hints_of(op)
    values, owner = cx.to_memory(cx[stored]), cx.owns(cx.layout(stored))
    if owner:
        cx.explain("one-owner", "Several threads hold each element, and only the first of them stores it.")
    for registers, address, mask in accesses(cx, pointer, op.optional_operand("mask"), offsets):
        cx.target.store_global(
            cx.b, address, [values[at] for at in registers], cx.b.all_of(mask, owner), hints
        )


@lowers("tt.load")
def load(cx: Lowering, op: Op) -> None:
    load_tensor(cx, op, op.operands[0])


@lowers("tt.store")
def store(cx: Lowering, op: Op) -> None:
    store_tensor(cx, op, op.operands[0])
