"""Overlaps the arithmetic between two dots, such as attention's softmax, with the second of them.

After `pipeline`, an iteration multiplies, waits, computes, and multiplies again: the tensor cores idle in
between. So the second dot, with all else that needs its sums, is put off until the next iteration, where it
starts right after the first. This is FlashAttention-3's pipelining within a warp group.

    before:  S = Q K[i];  wait;                    P = softmax(S);  O = O a + P V[i]
    after:   S = Q K[i];  O = O a + P V[i - 1];    wait for S;      P = softmax(S);  wait for O
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from workbench.hardware import gpu_for
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import is_pure, row_of, signals, writes
from workbench.ir.types import TensorType, bit_width
from workbench.passes.inserting import Site
from workbench.passes.pipelining.async_dots import WAIT, WGMMA, buffers_of, overwrites_operand, wait_for
from workbench.passes.pipelining.lookahead import first_exists, has_next, used_by
from workbench.passes.plans.partitions import registers_at
from workbench.passes.plans.registers import thread_layout_of
from workbench.passes.registry import compiler_pass
from workbench.passes.rewriting import ValueMap, add_carried, clone
from workbench.passes.step import Step

#: What a thread needs beside the three tiles: addresses, counters and the state of each row.
_OTHER_REGISTERS = 64


class Pair(NamedTuple):
    """Two dots, and the wait after the first, at which the second's `sums` of the last iteration arrive."""

    first: Op
    wait: Op
    second: Op
    sums: Value


@compiler_pass
def skew_dots(graph: Graph) -> Iterator[Step]:
    """Run it after `pipeline`."""
    pairs = {loop: pair for loop in graph.ops("scf.for") if (pair := pair_in(loop))}
    if not pairs:
        yield Step(
            "no-pair", "No loop has an awaited wgmma and then one that runs on.", decision="nothing to do"
        )
    for loop, pair in pairs.items():
        late = _late_ops(loop, pair)
        if obstacle := _obstacle(loop, pair, late):
            yield Step("decline", f"It cannot be put off: {obstacle}.", [pair.second], decision="stays")
        else:
            yield from _skew(loop, pair, late)


def pair_in(loop: Op) -> Pair | None:
    ops = [op for op in loop.body.ops if op.name in (WGMMA, WAIT)]
    if [op.name for op in ops] != [WGMMA, WAIT, WGMMA] or not (
        ops[0].attr("isAsync") and ops[2].attr("isAsync")
    ):
        return None
    first, wait, second = ops
    uses = second.result.uses
    if len(uses) != 1 or uses[0].op is not loop.body.terminator or wait.attr("pendings"):
        return None
    sums = loop.body.arguments[1 + uses[0].position]
    return Pair(first, wait, second, sums) if sums.users == [wait] and first.result in wait.operands else None


def _late_ops(loop: Op, pair: Pair) -> list[Op]:
    """Those that need the sums, and the views and broadcasts for them, whose sources are cheaper to carry."""
    values, late = {pair.wait.results[pair.wait.operands.index(pair.sums)]}, set[Op]()
    ops = loop.body.ops[:-1]
    for op in ops:
        if not values.isdisjoint(used_by(op)):
            late.add(op)
            values.update(op.results)
    for op in reversed(ops):
        users = {user for result in op.results for user in result.users}
        if (row_of(op).view or op.name in ("tt.broadcast", "tt.splat")) and users and users <= late:
            late.add(op)
    return [op for op in ops if op in late]


def _obstacle(loop: Op, pair: Pair, late: list[Op]) -> str:
    others = [op for op in late if op is not pair.second]
    if pair.second not in late or any(not is_pure(op) or pair.second.is_before(op) for op in others):
        return "something else in the iteration needs its sums"
    if any(loop.body.terminator in result.users for op in others for result in op.results):
        return "another carried value depends on its sums"
    if not loop.next or loop.next.name != WAIT or loop.next.operands != (loop.results[pair.sums.index - 1],):
        return "its last wait does not follow the loop"
    between = [op for op in loop.body.ops if pair.wait.is_before(op) and op.is_before(pair.second)]
    changes = (
        signals(inner) or (inner.name != "tt.store" and writes(inner))
        for op in between
        for inner in op.walk()
    )
    if overwrites_operand(loop, pair.second) or any(changes):
        return "its operand in shared memory may be overwritten by then"
    tiles = [pair.first.result, pair.second.result, pair.second.operands[0]]
    needed = _OTHER_REGISTERS + sum(_registers(value) for value in tiles)
    function = next(op for op in loop.ancestors() if op.name == "tt.func")
    if needed > (limit := registers_at([loop], function, gpu_for(loop.graph.target))):
        return f"a thread would need about {needed} registers for both dots at once, and has {limit}"
    return ""


def _registers(value: Value) -> int:
    if not isinstance(value.type, TensorType):
        return 0
    return len(thread_layout_of(value.type).distinct) * bit_width(value.type) // 32


def _skew(loop: Op, pair: Pair, late: list[Op]) -> Iterator[Step]:
    first, wait, second, sums = pair
    last_wait, position = loop.next, sums.index - 1
    assert last_wait
    last_wait.replace_with(*last_wait.operands)
    wait.replace_with(*wait.operands)
    inputs = [value for op in late for value in used_by(op) if value.block is loop.body and value is not sums]
    inputs = [value for value in dict.fromkeys(inputs) if value.defining_op not in late]
    resume = second.next
    assert resume

    end, handed = _peel(loop, pair, late, inputs)
    why = "The first iteration has no earlier one to finish, so it stands before the loop, without these ops."
    yield Step("peel", why, late, decision="first iteration peeled")

    carried = [add_carried(loop, start, value.name) for value, start in zip(inputs, handed, strict=True)]
    finished = {sums: loop.results[position]} | {
        value: each.result for value, each in zip(inputs, carried, strict=True)
    }
    for op in late:
        last = clone(op, finished, before=end.op)
    last.set_attr("isAsync", False)
    end.op.set_operand(position, last.result)
    yield Step("finish", "The last iteration's turn comes after the loop.", [last], decision="copied")

    earlier, site = (
        {value: each.argument for value, each in zip(inputs, carried, strict=True)},
        Site(first.next or first),
    )
    for op in late:
        op.move_before(site.op)
        for inner in op.walk():
            inner.set_operands([earlier.get(value, value) for value in inner.operands])
    for value, each in zip(inputs, carried, strict=True):
        each.set_next(value)
    wait_for(site, [first.result, *buffers_of(first)], 1)
    _await_second(second, Site(resume))
    why = (
        "It now starts right after the next iteration's first dot, and runs while that one's result is used."
    )
    yield Step("skew", why, [second, first], inputs, "one iteration later")


def _peel(loop: Op, pair: Pair, late: list[Op], inputs: list[Value]) -> tuple[Site, list[Value]]:
    """Put the loop, with its first iteration before it, under a branch. It gives the end of that."""
    lower, upper, step, *starts = loop.operands
    branch, end = Site(loop).branch(first_exists(loop), starts)
    for old, new in zip(loop.results, branch.results, strict=True):
        old.replace_all_uses_with(new)
    mapping: ValueMap = dict(zip(loop.body.arguments, [lower, *starts], strict=True))
    *ops, back_edge = loop.body.ops
    for op in ops:
        if op not in late:
            copy = clone(op, mapping, before=end.op)
            if op is pair.first:
                copy.set_attr("isAsync", False)
    mapping[pair.second.result] = mapping[pair.sums]
    second = end.arith(
        "second", "select", has_next(end, loop, lower), end.arith("second", "addi", lower, step), upper
    )
    loop.move_before(end.op)
    loop.set_operands([second, upper, step, *(mapping.get(value, value) for value in back_edge.operands)])
    end.op.set_operands(loop.results)
    return end, [mapping[value] for value in inputs]


def _await_second(second: Op, site: Site) -> None:
    """The next left operand takes the registers of this one, so its last casts come after the wait."""
    left, casts = second.operands[0], list[Op]()
    held = [left] if isinstance(left.type, TensorType) else []
    source = second.block.terminator.operands[left.index - 1] if held and left.owner is second.block else None
    while source and (op := source.defining_op) and op.name in ("ttg.convert_layout", "arith.truncf"):
        if len(source.users) > 1 or op.block is not second.block:
            break
        casts.insert(0, op)
        source = op.operands[0]
    wait = wait_for(site, [second.result, *buffers_of(second)], 0)
    for op in casts:
        op.move_before(site.op)
    if casts:
        # Handing the arithmetic's result through the wait keeps LLVM from moving that work below it.
        wait.set_operands([*wait.operands, casts[0].operands[0]])
        casts[0].set_operand(0, wait.add_result(wait.operands[-1].type))
