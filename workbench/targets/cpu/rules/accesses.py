"""Ops that the shared rules lower, to which the CPU adds what a GPU has anyway.

A GPU's lanes make each access together, whereas here one lane runs after another. So they wait for each other
around a write, and agree on a scalar that another program may be changing.
"""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.passes.lowering import context
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.coroutine import coroutine
from workbench.targets.cpu.machine.state import UNTAGGED
from workbench.targets.cpu.rules.table import lowers

_WRITES = (
    *("tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_store"),
    *("tt.descriptor_store", "tt.descriptor_reduce", "tt.descriptor_scatter"),
    *("amdg.buffer_store", "amdg.buffer_atomic_rmw", "amdg.buffer_atomic_cas"),
)


@lowers("tt.ptr_to_int")
def pointer_to_integer(cx: Lowering, op: Op) -> None:
    """The address, without the tag that says which array it came from."""
    cx[op.result] = [cx.b.and_(address, UNTAGGED) for address in cx[op.operands[0]]]


@lowers(*_WRITES)
def write_together(cx: Lowering, op: Op) -> None:
    """A warp's lanes finish their earlier accesses before any writes, and all write before any goes on."""
    b, stored = coroutine(cx.b), op.operands[1]
    registers = cx[stored]
    if op.name in ("tt.store", "tt.atomic_store") and isinstance(element_of(stored.type), PointerType):
        cx[stored] = [b.and_(address, UNTAGGED) for address in registers]
    b.gather_lanes()
    context.RULES[op.name](cx, op)
    if not (op.next and op.next.name == "tt.return" and not cx.calls):
        b.gather_lanes()
    if cx[stored] is not registers:
        cx[stored] = registers


@lowers("tt.load")
def load_together(cx: Lowering, op: Op) -> None:
    """All lanes get the value that the first one saw."""
    context.RULES[op.name](cx, op)
    if op.attr("isVolatile") and not isinstance(op.result.type, TensorType):
        cx[op.result] = cx.shuffle(cx[op.result], cx.b.i32(0))
