"""Lets a loop's `wgmma` run on into the next iteration, and places the waits for it."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of, writes
from workbench.ir.types import MemDescType
from workbench.passes.control_flow import first_user
from workbench.passes.inserting import Site
from workbench.passes.step import Step

WGMMA, WAIT = "ttng.warp_group_dot", "ttng.warp_group_dot_wait"


def overlap_dots(loop: Op, after: Site) -> Iterator[Step]:
    """By the end of an iteration, the dots of the one before are done, so their slots can be refilled."""
    dots = [op for op in loop.body.ops if op.name == WGMMA]
    if any(dot.attr("isAsync") for dot in dots):
        return
    awaited: list[Op] = []
    running: dict[Op, Value] = {}
    for dot in dots:
        if obstacle := _obstacle(loop, dot, awaited):
            awaited.append(dot)
            yield Step("wait-for-dot", f"It is awaited at once: {obstacle}.", [dot], decision="synchronous")
        else:
            running[dot] = loop.body.arguments[1 + dot.result.uses[0].position]
    for dot in [dot for dot in running if awaited and dot.is_before(awaited[-1])]:
        del running[dot]
        why = "It is awaited at once: the wait for a later dot of this iteration would end it in any case."
        yield Step("wait-for-dot", why, [dot], decision="synchronous")
    if not running:
        return
    for dot in running:
        dot.set_attr("isAsync", True)
    if awaited:
        first = awaited[0]
        first.set_attr("isAsync", True)
        wait = wait_for(Site(first.next or first), [first.result, *running.values(), *buffers_of(first)], 0)
        why = f"Only the next iteration needs its sums, and that waits for {first.result} first in any case."
    else:
        results = [dot.result for dot in running]
        wait = wait_for(Site(dots[-1].next or dots[-1]), results, len(running))
        why = "Only the same dot needs its sums in the next iteration, and tensor cores work in order."
    wait_for(after, [loop.results[carried.index - 1] for carried in running.values()], 0)
    for dot in running:
        yield Step("async-dot", why, [dot, wait], dot.results, "runs on into the next iteration")


def _obstacle(loop: Op, dot: Op, awaited: list[Op]) -> str:
    uses = dot.result.uses
    if len(uses) != 1 or uses[0].op is not loop.body.terminator:
        return "this iteration uses its result"
    if overwrites_operand(loop, dot):
        return "the next iteration overwrites an operand in shared memory"
    carried = loop.body.arguments[1 + uses[0].position]
    if awaited:
        if not awaited[0].is_before(first_user(carried, carried.users)):
            return "the next iteration needs its sums before it waits for any dot"
        left = dot.operands[0]
        if left not in buffers_of(dot) and any(map(_keeps_registers, awaited)):
            # Seen with 12.9 and 13.0; 13.4 is right.
            return "ptxas could give its left operand the registers that another dot keeps for the whole loop"
        if left not in buffers_of(dot) and loop.contains(left) and not _follows(left, awaited[0]):
            return "the next iteration overwrites its registers before it waits for any dot"
    elif carried.uses != [(dot, 2)]:
        return "the next iteration needs its sums before it waits for any dot"
    elif len(buffers_of(dot)) < 2:
        return "the next iteration overwrites the registers of its left operand"
    return ""


def _keeps_registers(dot: Op) -> bool:
    left = dot.operands[0]
    return left not in buffers_of(dot) and not dot.block.parent.contains(left)


def overwrites_operand(loop: Op, dot: Op) -> bool:
    """Whether an operand is neither in a ring nor the same for the whole loop."""
    buffers = map(_whole, buffers_of(dot))
    return any(
        loop.contains(each) or any(loop.contains(op) and each in writes(op) for op in each.users)
        for each in buffers
    )


def _follows(value: Value, op: Op) -> bool:
    return value.defining_op is not None and op.is_before(value.defining_op)


def buffers_of(dot: Op) -> list[Value]:
    return [value for value in dot.operands[:2] if isinstance(value.type, MemDescType)]


def _whole(view: Value) -> Value:
    while view.defining_op and row_of(view.defining_op).view:
        view = view.defining_op.operands[0]
    return view


def wait_for(site: Site, values: list[Value], pending: int) -> Op:
    """It hands the sums on, so that nothing can use them sooner, and keeps the buffers allocated."""
    wait = site.create(WAIT, values, *(value.type for value in values), pendings=pending)
    for value, result in zip(values, wait.results, strict=True):
        if not isinstance(value.type, MemDescType):
            value.replace_all_uses_with(result, except_in=wait)
    return wait
