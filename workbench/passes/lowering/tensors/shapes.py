"""Ops that rename elements. Their layouts keep each element in its thread, so they emit no instruction."""

from __future__ import annotations

from collections.abc import Callable

from workbench.ir.graph import Op, Value
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.plans.exchanges import can_reorder_in_threads


def renamed(
    cx: Lowering, op: Op, source: Value, result: Value, origin: Callable[[int], int], plus: int = 0
) -> list[Reg]:
    """The result's registers, if its element e is the source's `origin(e) ^ plus`. `origin` is linear."""
    old, new = cx.layout(source), cx.layout(result)
    registers = [old.register_of.get(origin(element) ^ plus) for element in new.elements]
    if None in registers or tuple(map(origin, new.thread)) != old.thread:
        raise op.error("has layouts that would move elements between threads: convert the layout first")
    values = cx[source]
    return [values[register or 0] for register in registers]


@lowers("tt.splat")
def splat(cx: Lowering, op: Op) -> None:
    """Every register is the scalar."""
    cx[op.result] = cx[op.operands[0]] * cx.layout(op.result).count


@lowers("tt.unsplat")
def unsplat(cx: Lowering, op: Op) -> None:
    """Every thread already holds the only element."""
    cx[op.result] = cx[op.operands[0]][:1]


@lowers("tt.expand_dims", "tt.reshape")
def reshape(cx: Lowering, op: Op) -> None:
    """Each element keeps its row-major number and its register."""
    if op.attr("allow_reorder"):
        cx[op.result] = _in_any_order(cx, op)
    else:
        cx[op.result] = renamed(cx, op, op.operands[0], op.result, int)


@lowers("tt.cat")
def concatenate(cx: Lowering, op: Op) -> None:
    """The order of the elements is free, so each thread puts its two lists of registers end to end."""
    cx[op.result] = _in_any_order(cx, op)


def _in_any_order(cx: Lowering, op: Op) -> list[Reg]:
    if not can_reorder_in_threads(op):
        raise op.error("would move elements between threads: run choose-lowerings first")
    old, new = cx.layout(op.operands[0]), cx.layout(op.result)
    values = [cx[operand][register] for operand in op.operands for register in old.distinct]
    return new.with_copies(dict(zip(new.distinct, values, strict=True)))


def _moving_dims(cx: Lowering, op: Op, order: tuple[int, ...]) -> list[Reg]:
    """Dimension i of the result is dimension `order[i]` of the source, repeated if that has size 1."""
    old, new = cx.layout(op.operands[0]), cx.layout(op.result)
    fields = [(new.shift(dim), old.shape[source] - 1, old.shift(source)) for dim, source in enumerate(order)]

    def origin(element: int) -> int:
        return sum([(element >> down & mask) << up for down, mask, up in fields])

    return renamed(cx, op, op.operands[0], op.result, origin)


@lowers("tt.broadcast")
def broadcast(cx: Lowering, op: Op) -> None:
    """Registers that differ only along a broadcast dimension are the same register of the source."""
    cx[op.result] = _moving_dims(cx, op, tuple(range(len(cx.layout(op.result).shape))))


@lowers("tt.trans")
def transpose(cx: Lowering, op: Op) -> None:
    """The layout is transposed with the tensor, so every element stays in its register."""
    cx[op.result] = _moving_dims(cx, op, op.attr("order"))


@lowers("tt.join")
def join(cx: Lowering, op: Op) -> None:
    """The new dimension is a register bit, which picks one operand or the other."""
    new = cx.layout(op.result)
    if any(basis & 1 for basis in new.thread):
        raise op.error("must keep both halves of a pair in one thread")
    halves = [renamed(cx, op, half, op.result, lambda element: element >> 1) for half in op.operands]
    cx[op.result] = [halves[element & 1][register] for register, element in enumerate(new.elements)]


@lowers("tt.split")
def split(cx: Lowering, op: Op) -> None:
    """The last dimension is a register bit, which sorts the registers into the two results."""
    for half, result in enumerate(op.results):
        cx[result] = renamed(cx, op, op.operands[0], result, lambda element: element << 1, half)
