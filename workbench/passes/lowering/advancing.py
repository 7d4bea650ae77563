"""Tensors of many pointers that a loop advances, all by the same step.

Carried as they are, each takes two registers for the whole loop. So the loop carries one address: the part
that they all share. What each adds to that stays the same, and is often a constant or an index of 32 bits.
"""

from __future__ import annotations

from functools import reduce

from workbench.ir.graph import Op, Value
from workbench.ir.types import TensorType
from workbench.passes.lowering.arithmetic.integers import offset_address
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.global_accesses import plan_vectors
from workbench.passes.plans.registers import element_size

#: With no more accesses than this, the pointers cost little, and ptxas makes better code of them as they are.
_FEW_ACCESSES = 8


class Advancing:
    """Carried value number `position`, whose next one is the result of `op`. The loop carries `shared`."""

    def __init__(self, cx: Lowering, position: int, op: Op, starts: list[Reg]) -> None:
        self.cx, self.position, self.op = cx, position, op
        b, zero = cx.b, cx.b.const(0, "i64")
        terms = {start: _terms(start) for start in dict.fromkeys(starts)}
        common = [term for term in terms[starts[0]] if all(own.count(term) == 1 for own in terms.values())]
        rests = {
            start: reduce(b.add, [term for term in own if term not in common], zero)
            for start, own in terms.items()
        }
        self.shared, self._rests = reduce(b.add, common, zero), [rests[start] for start in starts]

    def bind(self, value: Value, shared: Reg) -> None:
        self.shared = shared
        self.cx[value] = [self.cx.b.add(shared, rest) for rest in self._rests]

    def advance(self) -> None:
        """Once `op` has been lowered, its result is given this form too."""
        step, size = self.cx.scalar(self.op.operands[1]), element_size(self.op.result.type)
        self.bind(self.op.result, offset_address(self.cx.b, self.shared, step, size))


def _terms(address: Reg) -> list[Reg]:
    found, pending = [], [address]
    while pending:
        reg = pending.pop()
        if reg.template.startswith("llvm.add "):
            pending += reg.args
        else:
            found.append(reg)
    return found


def advancing_in(cx: Lowering, loop: Op) -> list[Advancing]:
    found = []
    carried = zip(loop.operands[3:], loop.body.arguments[1:], loop.body.terminator.operands, strict=True)
    for position, (start, argument, following) in enumerate(carried):
        op = following.defining_op
        if not (op and op.name == "tt.addptr" and op.operands[0] is argument):
            continue
        if _is_even(cx, loop, op.operands[1]) and _accesses(cx, op) > _FEW_ACCESSES:
            found.append(Advancing(cx, position, op, cx[start]))
    return found


def _is_even(cx: Lowering, loop: Op, step: Value) -> bool:
    """Whether a thread has the same in all its registers."""
    if loop.contains(step):
        return step.defining_op is not None and step.defining_op.name == "tt.splat"
    return isinstance(step.type, TensorType) and len(set(cx[step])) == 1


def _accesses(cx: Lowering, op: Op) -> int:
    layout = cx.layout(op.result)
    return len(layout.distinct) >> len(plan_vectors(op, layout, cx.axes, op.operands[0], None).steps)
