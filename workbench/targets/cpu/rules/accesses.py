"""Ops that the shared rules lower, to which the machine's checks add something."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.machine.state import UNTAGGED
from workbench.targets.cpu.rules.table import lowers


@lowers("tt.ptr_to_int")
def pointer_to_integer(cx: Lowering, op: Op) -> None:
    """The address, without the tag that says which array it came from."""
    cx[op.result] = [cx.b.and_(address, UNTAGGED) for address in cx[op.operands[0]]]
