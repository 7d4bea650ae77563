"""Runs the second of two chained dots one iteration late, straight after the next iteration's first.

In attention a softmax lies between the two, and the tensor cores would idle through it. Now a group of warps
starts both dots together and computes its softmax meanwhile, and the other group's dots follow its own.
"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import bit_width
from workbench.passes.inserting import Site
from workbench.passes.pipelining.async_dots import WAIT, buffers_of, wait_for
from workbench.passes.pipelining.chained_dots import Chain
from workbench.passes.pipelining.channels import Channel
from workbench.passes.pipelining.lookahead import first_exists, has_next, next_of
from workbench.passes.plans.turns import TAKES_TURNS
from workbench.passes.rewriting import ValueMap, add_carried, clone
from workbench.passes.step import Step

_PACKING = ("ttg.convert_layout", "arith.truncf", "tt.fp_to_fp")


def run_second_late(chain: Chain, channel: Channel) -> Iterator[Step]:
    """The channel is the second dot's alone, and both dots are still synchronous."""
    (first, second), loop = chain, channel.loop
    late = _with_cheap_operands(loop, {*chain.gathering, *channel.acquiring, *channel.releasing})
    _delay(loop, late, chain)
    for op in reversed(late):
        op.move_after(first)
    why = (
        "It now finishes the iteration before, so it needs nothing of this one's first dot. "
        "The first iteration stands before the loop, and the last of these dots after it."
    )
    yield Step("late-dot", why, [second, first], second.results, "one iteration late")

    for dot in chain:
        dot.set_attr("isAsync", True)
    wait_for(Site(second.next or loop), [first.result, *buffers_of(first)], 1)
    why = "The warps wait only for the first dot, and work on its result while this one runs."
    yield Step("overlap", why, [second, _wait_at_end(second, channel)], second.results, "awaited at the end")

    loop.set_attr(TAKES_TURNS, True)
    why = "One group starts its dots, and then the other. So each has the tensor cores as the other computes."
    yield Step("turns", why, [loop], decision="the groups take turns")


def _with_cheap_operands(loop: Op, ops: set[Op]) -> list[Op]:
    """Add those that compute nothing, as their results could take more registers than their operands."""
    for op in reversed(loop.body.ops):
        is_free = row_of(op).view or row_of(op).rearranges or op.name in ("tt.splat", "arith.constant")
        if is_free and all(ops.issuperset(result.users) for result in op.results):
            ops.add(op)
    return [op for op in loop.body.ops if op in ops]


def _delay(loop: Op, late: list[Op], chain: Chain) -> None:
    """Make these ops use the values of the iteration before. A loop with no iteration is skipped."""
    sums = chain.sums
    branch, end = Site(loop).branch(first_exists(loop), loop.operands[3:])
    for old, new in zip(loop.results, branch.results, strict=True):
        old.replace_all_uses_with(new)
    loop.move_before(end.op)
    end.op.set_operands(loop.results)
    start = _peel(loop, [op for op in loop.body.ops[:-1] if op not in late], sums)
    last = {sums: loop.results[sums.index - 1]}
    for value in dict.fromkeys(value for op in late for value in op.operands):
        if value.block is loop.body and value is not sums and value.defining_op not in late:
            carried = add_carried(loop, start[value], value.name)
            for op in late:
                op.set_operands([carried.argument if each is value else each for each in op.operands])
            carried.set_next(value)
            last[carried.argument] = carried.result
    for op in late:
        clone(op, last, before=end.op)
    end.op.set_operand(sums.index - 1, last[chain.second.result])


def _peel(loop: Op, ops: list[Op], sums: Value) -> ValueMap:
    """Put these ops of the first iteration before the loop, which then starts with the second."""
    site, (index, *carried), (lower, upper, step) = Site(loop), loop.body.arguments, loop.operands[:3]
    start = dict(zip(loop.body.arguments, [lower, *loop.operands[3:]], strict=True))
    for op in ops:
        clone(op, start, before=loop)
    starts = [start[sums] if each is sums else start.get(next_of(each), next_of(each)) for each in carried]
    # The upper bound moves down, as the lower one could overflow, and would hide what divides the index.
    more, sooner = has_next(site, loop, lower), site.arith("upper", "subi", upper, step)
    loop.set_operands([lower, site.arith("upper", "select", more, sooner, lower), step, *starts])
    shifted = Site(loop.body.ops[0]).arith(index.name, "addi", index, step)
    index.replace_all_uses_with(shifted, except_in=shifted.defining_op)
    return start | {shifted: lower}


def _wait_at_end(dot: Op, channel: Channel) -> Op:
    """The dot reads its left operand's registers until then, so the next is packed only after the wait."""
    end, source, packing = dot.block.terminator, next_of(dot.operands[0]), list[Op]()
    while (op := source.defining_op) and op.name in _PACKING and len(source.uses) == 1:
        if op.block is not dot.block or bit_width(op.operands[0].type) > 32:
            break
        packing, source = [op, *packing], op.operands[0]
    # ptxas lifts a wait to the top of its basic block. Asking the mbarrier again starts a new block.
    clone(channel.acquiring[0], before=end)
    values = [dot.result, *[source] * bool(packing), *buffers_of(dot)]
    wait = Site(end).create(WAIT, values, *(value.type for value in values), pendings=0)
    dot.result.replace_all_uses_with(wait.results[0], except_in=wait)
    if packing:
        packing[0].set_operand(0, wait.results[1])
    for op in (*channel.releasing, *packing):
        op.move_before(end)
    return wait
