"""Ops that the shared rules lower, to which the machine's checks add something."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.passes.copy_instructions import COPIES, copy_plan
from workbench.passes.lowering import context
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.coroutine import coroutine
from workbench.targets.cpu.machine.state import UNTAGGED, Thread
from workbench.targets.cpu.rules.table import lowers


@lowers("tt.ptr_to_int")
def pointer_to_integer(cx: Lowering, op: Op) -> None:
    """The address, without the tag that says which array it came from."""
    cx[op.result] = [cx.b.and_(address, UNTAGGED) for address in cx[op.operands[0]]]


@lowers(*COPIES)
def counted_copy(cx: Lowering, op: Op) -> None:
    """A wait that counts instructions gets no more of them than the layouts make certain."""
    b = coroutine(cx.b)
    b.set(Thread, "instructions", b.add(b.get(Thread, "instructions"), copy_plan(op).instructions))
    context.RULES[op.name](cx, op)
