"""Two named barriers with which two groups of warps take turns, where `plans.turns` says.

A group that hands the turn on only arrives at a barrier, and the one that takes it waits there.
"""

from __future__ import annotations

from workbench.hardware.wgmma import WARP_GROUP
from workbench.ir.graph import Op
from workbench.layouts.gf2 import log2
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.turns import turn_around
from workbench.targets.cuda.threads import warp_number

#: Those that a kernel with one further partition leaves free.
_FOR_FIRST, _FOR_SECOND = 3, 4


def _meet(cx: Lowering, group: int, how: str, number: int) -> None:
    with cx.b.when(cx.b.compare("eq", cx.b.lshr(warp_number(cx), log2(WARP_GROUP)), group)):
        cx.b.asm(f"bar.{how} {number}, {cx.num_warps * cx.warp_size};", "")


def before(cx: Lowering, op: Op) -> None:
    if (turn := turn_around(op)) and op is turn.first:
        cx.explain("turns", "The second group of warps waits until the first has started its dots.")
        _meet(cx, 1, "sync", _FOR_SECOND)


def after(cx: Lowering, op: Op) -> None:
    turn = turn_around(op)
    if turn and op is turn.last:
        _meet(cx, 0, "arrive", _FOR_SECOND)
        _meet(cx, 1, "arrive", _FOR_FIRST)
    if turn and op is turn.end:
        _meet(cx, 0, "sync", _FOR_FIRST)
