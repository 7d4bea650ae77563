"""Picks the threads that act for their partition, in ways that ptxas can tell are uniform."""

from __future__ import annotations

from workbench.ir.graph import Op
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.targets.cuda.ptx import Statement


def uniform(b: Builder, value: Reg) -> Reg:
    """A shuffle shows ptxas that the whole warp has one value, fit for a uniform register."""
    if value.const is not None:
        return value
    ptx = Statement(b)
    ptx.results(["i32"])
    (same,) = ptx.emit(f"shfl.sync.idx.b32 $0, {ptx.input(value)}, 0, 31, -1;", pure=True)
    same.may &= value.may
    return same


def warp_number(cx: Lowering) -> Reg:
    """Counted from the start of the partition."""
    return uniform(cx.b, cx.b.lshr(cx.thread, 5))


def elected(b: Builder) -> Reg:
    """True in one lane of each warp, always the same. Without it, ptxas loops over the lanes of a copy."""
    ptx = Statement(b)
    ptx.results(["i1"])
    return ptx.emit("elect.sync _|$0, -1;")[0]


def leader(cx: Lowering) -> Reg:
    """The one thread that works mbarriers and starts copies, so that no barrier need order those."""
    b = cx.b
    if not cx.target.gpu.has_async_proxy:
        return b.compare("eq", cx.thread, 0)
    return b.and_(elected(b), b.compare("eq", warp_number(cx), 0))


def predicate(cx: Lowering, op: Op) -> Reg | None:
    given = op.optional_operand("pred")
    return cx.scalar(given) if given else None


def sync_warp(b: Builder) -> None:
    b.asm("bar.warp.sync -1;", "")
