"""What lowering knows of values, and what it tests at run time so that an access can be wide.

In `(pid * BLOCK + arange) % n` the product may overflow, and the remainders of negative numbers are not
consecutive. No analysis can rule that out, yet a matmul needs wide loads. So a load takes its width from the
likely facts, and each op at which those part from the proven ones tests its operand.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeGuard

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import reads, row_of, writes
from workbench.ir.types import PointerType, TensorType, element_of
from workbench.passes.axis.assumptions import LIKELY, PROVEN, SIGN_EXTENSIONS, SIGNED_DIVISIONS
from workbench.passes.axis.hints import Hint
from workbench.passes.axis_info import AxisInfos, read_hints, solve
from workbench.passes.control_flow import flows_with_calls, sources_by_target
from workbench.walks import reachable


class Axes(NamedTuple):
    #: For arithmetic.
    proven: AxisInfos
    #: For the widths of accesses. They hold if each of the `guarded` ops passes its test.
    likely: AxisInfos
    guarded: frozenset[Op]
    hints: Mapping[Value, Hint]
    takes_promises: bool = True


def axes_of(graph: Graph) -> Axes:
    hints = read_hints(graph)
    likely = solve(graph, LIKELY, hints)
    # Only a division or a hint can make an aligned run out of an unproven one.
    risks = (*hints, *(op.result for op in graph.ops(*SIGNED_DIVISIONS)))
    if not any(isinstance(value.type, TensorType) for value in risks):
        return Axes(likely, likely, frozenset(), hints)
    proven = solve(graph, PROVEN, hints)
    return Axes(proven, likely, frozenset(_ops_to_guard(graph, proven, likely)), hints)


def axes_without_promises(graph: Graph) -> Axes:
    """What holds even if hints are false. A launch has checked those on the kernel's arguments."""
    hints = read_hints(graph)
    proven = solve(graph, PROVEN, {value: hint for value, hint in hints.items() if not value.defining_op})
    return Axes(proven, proven, frozenset(), hints, takes_promises=False)


def _ops_to_guard(graph: Graph, proven: AxisInfos, likely: AxisInfos) -> Iterator[Op]:
    """Walk back from each access that is wider than proven, for as long as the two analyses differ."""
    ops = graph.ops()
    sources = sources_by_target(flows_with_calls(ops))

    def differs(value: Value | None) -> TypeGuard[Value]:
        return value is not None and proven[value][:3] != likely[value][:3]

    def inputs(value: Value) -> Iterator[Value]:
        op = value.defining_op
        return filter(differs, (*sources[value], *(op.operands if op and not op.regions else ())))

    starts = (value for op in ops if _is_widened(op, proven, likely) for value in addressing(op))
    for value in reachable(filter(differs, starts), inputs):
        if (op := value.defining_op) and _takes_for_granted(op, proven, likely):
            yield op


def addressing(op: Op) -> tuple[Value, Value | None, Value | None] | tuple[()]:
    """The pointer, the mask and the offsets of an op that accesses global memory."""
    pointers = [each for each in (*reads(op), *writes(op)) if isinstance(element_of(each.type), PointerType)]
    if not pointers or row_of(op).atomic:  # An atomic takes one element at a time.
        return ()
    named = {slot.name for slot in row_of(op).operands}
    mask, offsets = (op.optional_operand(name) if name in named else None for name in ("mask", "offsets"))
    return pointers[0], mask, offsets


def _is_widened(op: Op, proven: AxisInfos, likely: AxisInfos) -> bool:
    if not (operands := addressing(op)):
        return False
    pointer, mask, offsets = operands
    return any(
        likely.vector_width(pointer, dim, mask, offsets)[0]
        > proven.vector_width(pointer, dim, mask, offsets)[0]
        for dim in range(len(proven[offsets or pointer].contiguity))
    )


def _takes_for_granted(op: Op, proven: AxisInfos, likely: AxisInfos) -> bool:
    if op.name in SIGNED_DIVISIONS:
        return likely[op.operands[0]].non_negative and not proven[op.operands[0]].non_negative
    if op.name in SIGN_EXTENSIONS and not proven[op.operands[-1]].non_negative:
        extended = likely[op.operands[-1]]
        return any(
            run > divisor for run, divisor in zip(extended.contiguity, extended.divisibility, strict=True)
        )
    return False
