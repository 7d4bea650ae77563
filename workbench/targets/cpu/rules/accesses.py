"""Ops that the shared rules lower, to which the CPU adds what a GPU has anyway.

A GPU's lanes make each access together, whereas here one lane runs after another. So they wait for each other
around a write, and agree on a scalar that another program may be changing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.emulator.coroutine import coroutine
from workbench.emulator.machine.state import UNTAGGED
from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.passes.lowering import context
from workbench.passes.lowering.context import Lowering
from workbench.targets.cpu.rules.table import lowers


@lowers("tt.ptr_to_int")
def pointer_to_integer(cx: Lowering, op: Op) -> None:
    """The address, without the tag that says which array it came from."""
    cx[op.result] = [cx.b.and_(address, UNTAGGED) for address in cx[op.operands[0]]]


@contextmanager
def writing_together(cx: Lowering, op: Op) -> Iterator[None]:
    """A warp's lanes finish their earlier accesses before any writes, and all write before any goes on."""
    b, row = coroutine(cx.b), row_of(op)
    stored = op.operands[1:2] if row.through_pointers and row.dialect == "tt" else ()
    tagged = {value: cx[value] for value in stored if isinstance(element_of(value.type), PointerType)}
    for value, addresses in tagged.items():
        cx[value] = [b.and_(address, UNTAGGED) for address in addresses]
    b.gather_lanes()
    yield
    if not (op.next and op.next.name == "tt.return" and not cx.calls):
        b.gather_lanes()
    cx.bind(list(tagged), list(tagged.values()))


@lowers("tt.load")
def load_together(cx: Lowering, op: Op) -> None:
    """All lanes get the value that the first one saw."""
    context.RULES[op.name](cx, op)
    if op.attr("isVolatile") and not isinstance(op.result.type, TensorType):
        cx[op.result] = cx.shuffle(cx[op.result], cx.b.i32(0))
