"""Copies from global to shared memory that land later, and the waits for them."""

from __future__ import annotations

from workbench.ir.graph import Op, Value
from workbench.layouts.shared_access import AccessPlan
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.global_memory import accesses, hints_of, masked_values, vector_steps
from workbench.passes.lowering.memory.shared import buffer_of
from workbench.passes.lowering.memory.wave_copies import copy_by_waves
from workbench.passes.plans.async_copies import copy_plan
from workbench.passes.plans.registers import register_type


def copy_tensor(cx: Lowering, op: Op, pointer: Value, view: Value, offsets: Value | None = None) -> None:
    """Each copy moves a run of registers that is contiguous in global memory and in shared memory."""
    cx[op.result] = []
    if copy_by_waves(cx, op, pointer, view, offsets):
        return
    layout, buffer, mask = cx.layout(offsets or pointer), buffer_of(cx, view), op.optional_operand("mask")
    in_global, why = vector_steps(cx, pointer, mask, offsets)
    steps = buffer.adjacent(layout, in_global)
    steps = steps if steps == in_global[: len(steps)] else []
    if len(steps) < len(in_global):
        why = "the shared layout keeps no longer runs together"
    size, count = buffer.size << len(steps), len(layout.distinct) >> len(steps)
    cx.explain(
        "async-copy", f"A copy moves {size} bytes, because {why}.", f"{count} x {size} bytes", accesses=count
    )

    other = masked_values(cx, op.optional_operand("other"), layout, register_type(view.type))
    destinations = buffer.addresses(layout, AccessPlan(steps, layout.thread))
    with cx.b.when(cx.owns(layout)):
        for source, (registers, shared) in zip(
            accesses(cx, pointer, mask, offsets, steps), destinations, strict=True
        ):
            values = [other[register] for register in registers]
            cx.target.copy_async(cx.b, shared, source.address, values, source.mask, hints_of(op))
    cx.target.after_copying(cx)
    if cx.counts_loads:
        cx.target.stand_in_for_loads(cx.b, max(1, copy_plan(op).instructions))


@lowers("ttg.async_copy_global_to_local")
def async_copy(cx: Lowering, op: Op) -> None:
    copy_tensor(cx, op, *op.operands[:2])


@lowers("ttg.async_commit_group")
def commit(cx: Lowering, op: Op) -> None:
    """The copies started since the last commit become one group, unless waits count single loads."""
    if not cx.counts_loads:
        cx.target.commit_copies(cx.b)
    cx[op.result] = []


@lowers("ttg.async_wait")
def wait(cx: Lowering, op: Op) -> None:
    pending = 0 if cx.counts_loads else op.attr("num")
    cx.explain("wait", f"All but the newest {pending} commit groups must have landed.", f"{pending} groups")
    cx.target.wait_for_groups(cx.b, pending)
    cx[op.result] = []
