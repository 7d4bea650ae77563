"""Cluster launch control: a program asks to take over one that has not started.

The answer is 128 bits that only the hardware can read, and is kept as two registers.
"""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.passes.lowering.context import Lowering, Rule, lowers
from workbench.targets.cuda.mbarriers import address_of
from workbench.targets.cuda.ptx import Statement
from workbench.targets.cuda.threads import leader
from workbench.targets.cuda.warp_group import proxy_fence

RULES: dict[str, Rule] = {}


@lowers("ttng.clc_try_cancel", table=RULES)
def try_cancel(cx: Lowering, op: Op) -> None:
    """One thread asks. The answer lands in shared memory, and its 16 bytes are reported to the mbarrier."""
    ptx = Statement(cx.b)
    guard, places = ptx.guard(leader(cx)), [ptx.shared_address(address_of(cx, view)) for view in op.operands]
    name = "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128"
    ptx.emit(f"{guard}{name} {', '.join(places)};")


@lowers("ttng.clc_load_result", table=RULES)
def load_answer(cx: Lowering, op: Op) -> None:
    """Each thread reads the answer. The next one comes through the async proxy, so a fence follows."""
    cx[op.result] = cx.load_shared(address_of(cx, op.operands[0]), "i64", 2)
    proxy_fence(cx, op)


@lowers("ttng.clc_is_canceled", table=RULES)
def is_canceled(cx: Lowering, op: Op) -> None:
    """The hardware says whether the answer names a program."""
    _query(cx, op, "is_canceled.pred", "i1")


@lowers("ttng.clc_get_program_id", table=RULES)
def canceled_program(cx: Lowering, op: Op) -> None:
    """The hardware says which program the answer names."""
    _query(cx, op, f"get_first_ctaid::{'xyz'[op.attr('dim')]}.b32", "i32")


def _query(cx: Lowering, op: Op, question: str, type_: str) -> None:
    ptx = Statement(cx.b)
    ptx.results([type_])
    lines = [
        ".reg .b128 answer;",
        f"mov.b128 answer, {ptx.inputs(cx[op.operands[0]])};",
        f"clusterlaunchcontrol.query_cancel.{question}.b128 $0, answer;",
    ]
    cx[op.result] = ptx.emit("\n\t".join(["{", *lines, "}"]), pure=True)
