"""Gives an MMA's accumulator one slot for each stage, so that one slot can be read while the next is written.

It mirrors `multibufferTensorMemory` in Triton's LowerLoops.

The slot changes only where the accumulator is wholly overwritten, so no value has to move between slots.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

from workbench.hardware.tensor_memory import COLUMNS, LANES
from workbench.ir.graph import Block, Graph, Op, Value
from workbench.ir.types import I1, I32, TENSOR_MEMORY, TOKEN, MemDescType, bit_width, memdesc
from workbench.layouts import TensorMemory, shape_per_cta
from workbench.passes.control_flow import constant_of
from workbench.passes.inserting import Site
from workbench.passes.pipelining.assign_latencies import (
    alignments,
    decide,
    loop_refusal,
    sentence,
    stages_of,
    synchronous_dot,
)
from workbench.passes.pipelining.load_latencies import MMAS, judge_loads
from workbench.passes.pipelining.mma_analysis import LoopAnalysis, MmaVerdict
from workbench.passes.registry import compiler_pass
from workbench.passes.rewriting import add_branch_result, add_carried, with_else
from workbench.passes.step import Step
from workbench.walks import reachable

_ACCESSES = ("ttng.tmem_load", "ttng.tmem_store", *MMAS)


@compiler_pass
def multibuffer_accumulator(graph: Graph, num_stages: int = 3) -> Iterator[Step]:
    """A loop's `tt.num_stages` overrides `num_stages`."""
    loops = {mma.block.parent: None for mma in graph.ops(*MMAS) if mma.block.parent.name == "scf.for"}
    if not loops:
        yield Step("no-mma", "No MMAv5 op stands directly in a loop.", decision="nothing to do")
        return
    infos, memory = alignments(graph), _TensorMemoryUse(graph)
    plans: dict[Op, tuple[Op, int]] = {}
    for loop in loops:  # All are judged first, as a rewrite hides what the analysis looks for.
        stages = stages_of(loop, num_stages)
        analysis = LoopAnalysis(loop, judge_loads(loop, stages, infos))
        barred = loop_refusal(loop, stages) or synchronous_dot(loop)
        for accumulator, mmas in analysis.mmas.items():
            allocation = accumulator.defining_op
            if allocation in plans:
                continue
            verdicts = (analysis.judge(mma) for mma in mmas)
            objection = (
                barred.why if barred else next(filter(None, (_against(v, loop) for v in verdicts)), "")
            )
            if allocation and not objection:
                resets = [mma for mma in mmas if analysis.flag_resets(mma)]
                overwrite = [*analysis.writes[accumulator], *resets][0]
                objection = _cannot_index(allocation, overwrite) or memory.reserve(allocation, stages)
                if not objection:
                    plans[allocation] = overwrite, stages
                    continue
            yield Step("decline", sentence(objection), mmas, [accumulator], "left as it is")
    for allocation, (overwrite, stages) in plans.items():
        yield from _rewrite(allocation, overwrite, stages)


def double_buffer(mma: Op) -> Generator[Step, None, bool]:
    """For the pipeliner, which has judged the MMA already. It returns whether there are two slots now."""
    accumulator = mma.operand("d")
    allocation = accumulator.defining_op
    if not allocation or allocation.name != "ttng.tmem_alloc":
        return False
    if objection := _cannot_index(allocation, mma) or _TensorMemoryUse(mma.graph).reserve(allocation, 2):
        yield Step("decline", sentence(objection), [mma], [accumulator], "one slot")
        return False
    yield from _rewrite(allocation, mma, 2)
    return True


def _against(verdict: MmaVerdict, loop: Op) -> str:
    if not verdict.hoisted:
        return verdict.hoisted.why
    if not verdict.needs_multibuffer:
        return "nothing reads the accumulator in the loop, so one buffer is enough"
    if not verdict.can_multibuffer:
        return f"{verdict.can_multibuffer.why}, so there is no point at which the slot could change"
    if "tt.disallow_acc_multi_buffer" in loop.attrs:
        return "the loop has tt.disallow_acc_multi_buffer"
    decision = decide(verdict, loop)
    return "" if decision.latency else f"the MMA cannot run ahead of its users: {decision.why}"


def _cannot_index(allocation: Op, overwrite: Op) -> str:
    for user in allocation.result.users:
        if user.name not in _ACCESSES:
            return f"{user.name} keeps hold of the accumulator, and would not follow a change of slot"
        if all(op.block is not allocation.block for op in (user, *user.ancestors()) if op.parent):
            return "the accumulator is used in another basic block"
    for op in _around(overwrite, allocation.block)[:-1]:
        if op.name not in ("scf.for", "scf.if"):
            return f"the slot would have to be carried through {op.name}"
    return ""


class _TensorMemoryUse:
    """The columns that are in use at each op. An allocation lasts to the end of what holds its last user."""

    def __init__(self, graph: Graph) -> None:
        ops = graph.root.walk()
        self.start = {op: position for position, op in enumerate(ops)}
        self.end = {graph.root: len(ops)}
        for op in ops[1:]:
            self.end[op] = self.start[op.next] if op.next else self.end[op.block.parent]
        self.used = [0] * len(ops)
        for op in ops:
            if op.name == "ttng.tmem_alloc":
                self._add(self._lifetime(op), _columns(op))

    def reserve(self, allocation: Op, slots: int) -> str:
        """Make room for the further slots, or say why there is none."""
        each, lifetime = _columns(allocation), self._lifetime(allocation)
        others = max(self.used[lifetime]) - each
        if slots * each + others > COLUMNS:
            beside = f", and other allocations take {others}" if others else ""
            return f"{slots} slots of {each} columns take {slots * each}{beside}; tensor memory has {COLUMNS}"
        self._add(lifetime, (slots - 1) * each)
        return ""

    def _add(self, lifetime: slice, columns: int) -> None:
        self.used[lifetime] = [used + columns for used in self.used[lifetime]]

    def _lifetime(self, allocation: Op) -> slice:
        """From the first user, since Triton's front end allocates early, to the last."""

        def views_of(buffer: Value) -> list[Value]:
            results = (result for user in buffer.users for result in user.results)
            return [result for result in results if getattr(result.type, "space", "") == TENSOR_MEMORY]

        views = reachable([allocation.result], views_of)
        users = [_around(user, allocation.block)[0] for view in views for user in view.users]
        if allocation.operands or not users:
            users.append(allocation)
        return slice(min(self.start[user] for user in users), max(self.end[user] for user in users))


def _columns(allocation: Op) -> int:
    """A column is 32 bits of each of 128 rows. One block of 64 rows takes whole columns none the less."""
    type_ = allocation.result.type
    assert isinstance(type_, MemDescType)
    *copies, rows, width = shape_per_cta(type_.encoding, type_.shape)
    bits = bit_width(type_)
    if isinstance(type_.encoding, TensorMemory):
        bits = 32 if type_.encoding.unpacked else bits * (type_.encoding.col_stride or 1)
        if rows < LANES and width <= type_.encoding.block_n:
            rows = LANES
    return max(1, math.prod(copies) * rows * width * bits // (32 * LANES))


def _around(op: Op, block: Block) -> list[Op]:
    """The op and those that hold it, from the outermost in `block` inwards."""
    nest = [op]
    while nest[-1].block is not block and nest[-1].block.parent.parent:
        nest.append(nest[-1].block.parent)
    return nest[::-1]


def _rewrite(old: Op, overwrite: Op, stages: int) -> Iterator[Step]:
    graph, single = old.graph, old.result.type
    assert isinstance(single, MemDescType)
    all_slots = memdesc((stages, *single.shape), single.element, single.encoding, single.space, mutable=True)
    zero = _constant(0, before=old)
    new = graph.create("ttng.tmem_alloc", (), [all_slots, TOKEN], before=old, result_name=old.result.name)

    def view(slot: Value, before: Op) -> Value:
        return Site(before).slot(new.result, slot, "acc")

    token = new.results[1]
    if old.operands:
        true = graph.create("arith.constant", (), [I1], {"value": True}, before=old, result_name="true")
        operands = [view(zero, old), token, old.operands[0], true.result]
        token = graph.create("ttng.tmem_store", operands, [TOKEN], before=old).result
    for old_token in old.results[1:]:
        old_token.replace_all_uses_with(token)
    why = f"The accumulator is read in the loop, so each of the {stages} stages gets a slot of its own."
    yield Step("allocate", why, [new, old], [new.result], f"{stages} slots", columns=_columns(new))

    slots = _Slots(_around(overwrite, old.block), zero, stages)
    why = "Here the whole accumulator may be overwritten. When it is, the next slot takes over."
    yield Step("advance", why, [overwrite], [slots.after[overwrite.block]], "next slot")

    for user in old.result.users:
        slot = slots.at(user)
        indexed = view(slot, user)
        user.set_operands([indexed if value is old.result else value for value in user.operands])
        yield Step(
            "index", f"At this op the accumulator is in slot {slot}.", [user], [indexed], f"slot {slot}"
        )
    step = Step("erase", "The single buffer has no users left.", [old], decision="erased")
    old.erase()
    yield step


class _Slots:
    """Carries the slot's number into and out of the loops and branches that hold the overwriting op."""

    def __init__(self, nest: list[Op], zero: Value, stages: int) -> None:
        #: In each block of the nest: the op in which the slot may change, and the slot before and after it.
        self.pivot: dict[Block, Op] = {}
        self.before: dict[Block, Value] = {}
        self.after: dict[Block, Value] = {}
        nest = [with_else(op) if op.name == "scf.if" else op for op in nest]
        slot, carried = zero, {}
        for op in nest:
            self.pivot[op.block], self.before[op.block] = op, slot
            if op.name == "scf.for":
                carried[op] = add_carried(op, slot, "slot")
                slot = carried[op].argument
        slot = self.after[nest[-1].block] = _advanced(slot, nest[-1], stages)
        for op in reversed(nest[:-1]):
            if op in carried:
                carried[op].set_next(slot)
                slot = carried[op].result
            else:
                if_true, if_false = (self.after.get(block, self.before[op.block]) for block in op.blocks)
                slot = add_branch_result(op, if_true, if_false, "slot")
            self.after[op.block] = slot

    def at(self, user: Op) -> Value:
        op = user
        while op.block not in self.pivot:
            op = op.block.parent
        pivot = self.pivot[op.block]
        changed = user is pivot or pivot.is_before(op)
        return (self.after if changed else self.before)[op.block]


def _advanced(slot: Value, overwrite: Op, stages: int) -> Value:
    """The next slot if the op is enabled and does not add to the accumulator, or else the same slot."""

    def emit(name: str, *operands: Value) -> Value:
        return overwrite.graph.create(name, operands, [I32], before=overwrite, result_name="slot").result

    following = emit("arith.addi", slot, _constant(1, before=overwrite))
    chosen = emit("arith.remui", following, _constant(stages, before=overwrite))
    if overwrite.name in MMAS and constant_of(adds := overwrite.operand("useD")) != 0:
        chosen = emit("arith.select", adds, slot, chosen)
    if constant_of(enabled := overwrite.operand("pred")) != 1:
        chosen = emit("arith.select", enabled, chosen, slot)
    return chosen


def _constant(number: int, before: Op) -> Value:
    attrs, name = {"value": number}, f"c{number}_i32"
    return before.graph.create("arith.constant", (), [I32], attrs, before=before, result_name=name).result
