"""Warp specialisation: each partition is a coroutine of its own, on warps of its own."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.emulator.coroutine import Coroutine, coroutine
from workbench.emulator.machine import scheduler
from workbench.emulator.machine.state import Wait
from workbench.emulator.native import WORD
from workbench.ir.graph import Block, Op
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.control import lower_region
from workbench.targets.cpu.rules.table import lowers


@lowers("ttg.warp_specialize")
def warp_specialize(cx: Lowering, op: Op) -> None:
    """One thread leaves the captured values for the partitions, and starts them. All meet at the end."""
    b, captures = coroutine(cx.b), [cx[value] for value in op.operands]
    if b.function.name != b.plan.coroutines[0]:
        raise op.error("is inside a partition, which cannot be split again")
    registers = [register for each in captures for register in each]
    notes, first = b.reserve_notes(WORD * len(registers)), cx.num_warps
    b.wait(Wait.BARRIER)
    with b.first_thread():
        for at, register in enumerate(registers):
            b.store(b.notes(notes + WORD * at), register, WORD)
        regions = op.regions[1][0].terminator.regions
        for region, warps in zip(regions, op.attr("partitionNumWarps"), strict=True):
            name = _define_partition(cx, region, warps, captures, notes)
            b.ask(scheduler.start_partition, b.thread, b.address_of(name), first, warps)
            first += warps
    cx.bind(op.results, lower_region(cx, op.regions[0]))
    b.wait(Wait.BARRIER)
    b.wait(Wait.PARTITIONS)
    # No warp may start the partitions again before all have seen them end.
    b.wait(Wait.BARRIER)


def _define_partition(
    outer: Lowering, region: Sequence[Block], warps: int, captures: Sequence[list[Reg]], notes: int
) -> str:
    plan = coroutine(outer.b).plan
    b = Coroutine(outer.b.program, plan, f"partition{len(plan.coroutines)}")
    cx = Lowering(outer.graph, outer.target, b, outer.axes, outer.steps, warps * outer.warp_size)
    cx.num_warps, cx.calls, cx.op = warps, list(outer.calls), outer.op
    for argument, registers in zip(region[0].arguments, captures, strict=True):
        received = []
        for register in registers:
            known = register.const is not None
            received.append(
                b.const(register.may, register.type) if known else b.load(b.notes(notes), register.type, WORD)
            )
            received[-1].may &= register.may
            notes += WORD
        cx[argument] = received
    lower_region(cx, region)
    b.close()
    return b.function.name
