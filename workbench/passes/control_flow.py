"""How values travel through loops, branches and calls, and what is known of a loop before it runs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.ir.ops import ops_where
from workbench.ir.types import ScalarType, element_of
from workbench.walks import reachable

#: The ops that hand values on unchanged, other than calls and returns.
FORWARDING_OPS = ops_where(lambda row: row.forwards)
_INTEGER = re.compile(r"(?:dense<)?(-?\d+|true|false)>?(?: : .*)?")
_ZEROS = re.compile(r"dense<0(\.0*(e\+0+)?)?>")


class Flow(NamedTuple):
    """Operand `position` of `op`, which is `source`, becomes `target`; `carried` if in the next iteration."""

    op: Op
    position: int
    source: Value
    target: Value
    carried: bool = False


def flows_of(op: Op) -> list[Flow]:
    """Where the operands of a loop, a branch, a terminator or a wait go. Any other op has no flows."""
    operands = op.operands
    return [
        Flow(op, position, operands[position], target, carried)
        for first, targets, carried in (_receivers(op) if op.name in FORWARDING_OPS else ())
        for position, target in zip(range(first, len(operands)), targets, strict=False)
    ]


def _receivers(op: Op) -> Iterator[tuple[int, Sequence[Value], bool]]:
    """Each run of operands: its first position, the values that receive it, and whether it loops back."""
    parent = op.block.parent
    match op.name, parent.name:
        case "scf.for", _:
            yield 3, op.body.arguments[1:], False
            yield 3, op.results, False  # when the loop runs no iteration
        case "scf.while", _:
            yield 0, op.body.arguments, False
        case "scf.condition", _:
            yield 1, parent.regions[1][0].arguments, False
            yield 1, parent.results, False
        case "scf.yield", "scf.for":
            yield 0, parent.body.arguments[1:], True
            yield 0, parent.results, False
        case "scf.yield", "scf.while":
            yield 0, parent.body.arguments, True
        case (("scf.yield" | "ttg.warp_yield"), _):
            yield 0, parent.results, False
        case (("cf.br" | "cf.cond_br"), _):
            first = int(op.name == "cf.cond_br")
            for block in op.successors:
                yield first, block.arguments, False
                first += len(block.arguments)
        case (("ttg.warp_specialize" | "ttg.warp_specialize.partitions"), _):
            # The captures are operands of the outer op in older releases, and of the inner one in newer.
            partitions = op.regions[1][0].terminator if op.name == "ttg.warp_specialize" else op
            for region in partitions.regions:
                yield 0, region[0].arguments, False
        case _:
            yield 0, op.results, False


def flows(ops: Iterable[Op]) -> list[Flow]:
    """Every flow among these ops, such as `function.walk()`."""
    return [flow for op in ops if op.name in FORWARDING_OPS for flow in flows_of(op)]


def flows_with_calls(ops: Sequence[Op]) -> list[Flow]:
    """The same, and those into and out of the functions among them."""
    return flows(ops) + [flow for call in callees(ops).items() for flow in _call_flows(*call)]


def sources_by_target(among: Iterable[Flow]) -> defaultdict[Value, list[Value]]:
    found = defaultdict(list)
    for flow in among:
        found[flow.target].append(flow.source)
    return found


def _call_flows(call: Op, function: Op) -> list[Flow]:
    """From a call's operands to the function's arguments, and from each of its returns to the results."""
    if not function.regions[0]:
        return []
    returns = [block.terminator for block in function.regions[0] if block.terminator.name == "tt.return"]
    pairs = [(call, function.body.arguments), *((op, call.results) for op in returns)]
    return [
        Flow(op, position, source, target)
        for op, targets in pairs
        for position, (source, target) in enumerate(zip(op.operands, targets, strict=False))
    ]


def callee_of(call: Op, functions: Mapping[str, Op]) -> Op | None:
    """The function that a `tt.call` names, among functions by their `sym_name`."""
    return functions.get(call.attrs.get("callee", "").removeprefix("@").strip('"'))


def function_of(op: Op) -> Op:
    """The function that is or holds it."""
    return next(each for each in (op, *op.ancestors()) if each.name == "tt.func")


def functions_by_name(ops: Iterable[Op]) -> dict[str, Op]:
    return {op.attr("sym_name"): op for op in ops if op.name == "tt.func"}


def callees(ops: Sequence[Op], functions: Mapping[str, Op] | None = None) -> dict[Op, Op]:
    """The function that each call among the ops names: one of `functions`, by default those among the ops."""
    functions = functions_by_name(ops) if functions is None else functions
    return {op: callee for op in ops if op.name == "tt.call" and (callee := callee_of(op, functions))}


def functions_run_by(kernel: Op) -> list[Op]:
    """Itself, and all that it calls, directly or not."""
    named = functions_by_name(kernel.block.ops)
    return list(reachable([kernel], lambda function: callees(function.walk(), named).values()))


class Expansion(NamedTuple):
    """A function with each callee in the place of its call: its ops, and how deep regions and calls nest."""

    ops: int
    depth: int


def expansion(kernel: Op, functions: Mapping[str, Op]) -> Expansion:
    """Each function is measured once, after those that it calls."""
    found: dict[Op, Expansion] = {}
    unfinished, pending = set[Op](), [kernel]
    while pending:
        function = pending[-1]
        if function in found:
            pending.pop()
            continue
        ops = function.walk()
        calls = callees(ops, functions)
        if function not in unfinished:
            unfinished.add(function)
            for call, callee in calls.items():
                if callee in unfinished:
                    raise call.error("is recursive, which a kernel may not be")
                pending.append(callee)
            continue
        depths: dict[Op | None, int] = {function.parent: 0}
        for op in ops:
            depths[op] = depths[op.parent] + (found[calls[op]].depth if op in calls else bool(op.regions))
        called = sum(found[callee].ops for callee in calls.values())
        found[function] = Expansion(len(ops) + called, max(depths.values()))
        unfinished.remove(function)
    return found[kernel]


def wrap(number: int, bits: int) -> int:
    """An integer as this many bits hold it: signed, but for one bit, which is 0 or 1."""
    half = 1 << (bits - 1)
    return number & 1 if bits == 1 else (number + half) % (2 * half) - half


def constant_of(value: Value) -> int | None:
    """The integer of an `arith.constant`, or of every element of one."""
    op, element = value.defining_op, element_of(value.type)
    if op is None or op.name != "arith.constant" or not isinstance(element, ScalarType) or element.is_float:
        return None
    match = _INTEGER.fullmatch(op.attrs.get("value", ""))
    if match is None:
        return None
    return wrap(int({"true": "1", "false": "0"}.get(match[1], match[1])), element.bits)


def trip_count(loop: Op) -> int | None:
    """How often an `scf.for` runs, if its bounds and its step are constants."""
    lower, upper, step = map(constant_of, loop.operands[:3])
    if lower is None or upper is None or step is None or step <= 0:
        return None
    if "unsignedCmp" in loop.attrs and min(lower, upper) < 0:
        return None
    return max(0, -((lower - upper) // step))


def first_user(value: Value, users: Iterable[Op]) -> Op:
    """The first op in the value's own block that holds one of these: before it, work is outside any loop."""
    block = value.block
    first = block.terminator
    for op in users:
        outer = next((each for each in (op, *op.ancestors()) if each.parent and each.block is block), first)
        if outer.is_before(first):
            first = outer
    return first


def is_zero(value: Value) -> bool:
    """Whether it is a constant tensor of zeros, of any type."""
    op = value.defining_op
    return bool(op and op.name == "arith.constant" and _ZEROS.match(op.attrs["value"]))
