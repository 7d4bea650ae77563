"""Tests at run time of what a wide access takes for granted (see `plans.widths`)."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from workbench.ir.graph import Op
from workbench.passes.axis.assumptions import SIGNED_DIVISIONS
from workbench.passes.lowering.code import WIDTHS

if TYPE_CHECKING:
    from workbench.passes.lowering.context import Lowering


def guard(cx: Lowering, op: Op) -> None:
    b = cx.b
    if op.name in SIGNED_DIVISIONS:
        problem = "has a negative dividend"
        broken = b.compare("slt", reduce(b.or_, dict.fromkeys(cx[op.operands[0]])), 0)
    else:
        problem = "has a run of offsets that wraps round"
        offsets = dict.fromkeys(cx[op.operands[-1]])
        broken = reduce(b.or_, [b.compare("eq", each, 1 << WIDTHS[each.type] - 1) for each in offsets])
    cx.explain(
        "guard", f"An access is wider than is proven right, unless this op {problem}.", "test for that"
    )
    with b.when(broken):
        cx.target.abandon(b, f"'{op.name}' at {op.source or op.place} {problem}: an index has overflowed")
