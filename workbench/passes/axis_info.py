"""Alignment, contiguity and constancy of every value, from which loads and stores get their width.

It mirrors Triton's AxisInfo. The rules of single ops are in `axis.rules`.
 Here they run to a fixed point: a value that several others flow
into (a loop's argument, a branch's result, a callee's parameter) starts as the first to arrive, and weakens.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import TensorType, tensor
from workbench.passes import control_flow, dataflow
from workbench.passes.axis.assumptions import AS_TRITON, PROVEN, Assumptions
from workbench.passes.axis.hints import Hint, hints_in
from workbench.passes.axis.rules import (
    AxisInfo,
    either,
    elementwise,
    largest_of,
    offset_by,
    step_of,
    uniform,
    unknown,
    unwrapped,
)

__all__ = ["AxisInfo", "AxisInfos", "VectorWidth", "analyse", "read_hints", "solve"]


class VectorWidth(NamedTuple):
    """How many elements one access may move, and a sentence that says what allows no more."""

    elements: int
    why: str


class AxisInfos(dict[Value, AxisInfo]):
    """The result of the analysis. Any value may be looked up: of some, nothing is known."""

    def __missing__(self, value: Value) -> AxisInfo:
        return unknown(value.type)

    def addresses(self, pointer: Value, offsets: Value | None = None) -> AxisInfo:
        """What is known of pointers, or of one pointer and the tensor of offsets of a buffer op."""
        if offsets is None or not isinstance(offsets.type, TensorType):
            return self[pointer]
        base = uniform(tensor(offsets.type.shape, pointer.type), self[pointer].divisibility[0])
        return offset_by(base, unwrapped(self[offsets], offsets.type), step_of(pointer.type))

    def vector_width(
        self, pointer: Value, dim: int, mask: Value | None = None, offsets: Value | None = None
    ) -> VectorWidth:
        """The longest runs along `dim` that are adjacent in memory, aligned to their size and masked alike.

        The layout and the hardware's widest access limit it further; that is left to the caller.
        """
        info, size = self.addresses(pointer, offsets), step_of(pointer.type)
        run, alignment = info.contiguity[dim], info.divisibility[dim]
        if run == 1:
            return VectorWidth(1, f"the addresses are not known to be consecutive along dimension {dim}")
        width = VectorWidth(run, f"the addresses are consecutive in runs of {run} along dimension {dim}")
        if alignment < run * size:
            why = f"the addresses are only known to be aligned to {max(alignment, size)} bytes"
            if alignment <= size:
                why += " (no alignment is known: the pointer, a stride or an offset lacks tt.divisibility)"
            width = VectorWidth(max(1, alignment // size), why)
        if mask is not None and isinstance(mask.type, TensorType):
            same = self[mask].constancy[dim]
            if same < width.elements:
                how = f"every {same} elements" if same > 1 else "from one element to the next"
                return VectorWidth(same, f"the mask may change {how}")
        return width


def analyse(graph: Graph, *, assume_non_negative: bool = False) -> AxisInfos:
    """What is proven of each value, if the hints are true.

    With `assume_non_negative` it is Triton's view instead: no dividend is negative, and no run wraps round.
    """
    if assume_non_negative:
        return solve(graph, AS_TRITON, hints_in(graph))
    return solve(graph, PROVEN, read_hints(graph))


def read_hints(graph: Graph) -> dict[Value, Hint]:
    """`tl.multiple_of` speaks of the first element of each run that Triton sees, so those runs are added."""
    hints = hints_in(graph)
    if not any(hint.needs_runs and isinstance(value.type, TensorType) for value, hint in hints.items()):
        return hints
    seen = solve(graph, AS_TRITON, hints)
    return {value: hint._replace(runs=seen[value].contiguity) for value, hint in hints.items()}


def solve(graph: Graph, assumptions: Assumptions, hints: Mapping[Value, Hint]) -> AxisInfos:
    return _Solver(graph, assumptions, hints).solve()


class _Solver:
    def __init__(self, graph: Graph, assumptions: Assumptions, hints: Mapping[Value, Hint]) -> None:
        self.assumptions, self.hints = assumptions, hints
        self.ops = graph.ops()
        #: The ops whose operands have changed in this update.
        self.stale: list[Op] = []
        self.infos = AxisInfos()
        self.targets: dict[Value, list[Value]] = defaultdict(list)
        self.merges: set[Value] = set()
        self.assumed: set[Value] = set()
        self.answers: dict[Hashable, AxisInfo] = {}
        self._connect()

    def _connect(self) -> None:
        for op in self.ops:
            if op.name == "llvm.intr.assume":
                self._assume(op)
        for flow in control_flow.flows_with_calls(self.ops):
            self.targets[flow.source].append(flow.target)
            self.merges.add(flow.target)

    def _assume(self, op: Op) -> None:
        """`tl.assume(x >= 0)` holds of x itself if every execution that defines x reaches it."""
        test = op.operands[0].defining_op
        if test is None or test.name != "arith.cmpi" or test.attr("predicate") not in (4, 5):  # sgt, sge
            return
        value, bound = test.operands[0], control_flow.constant_of(test.operands[1])
        if bound is not None and bound >= 0 and value.block is op.block:
            self.assumed.add(value)

    def solve(self) -> AxisInfos:
        dataflow.solve(self.ops, self._update)
        return self.infos

    def _update(self, op: Op) -> list[Op]:
        self.stale = []
        if op.regions:
            self._enter(op)
        if op.results and op.results[0] not in self.merges:
            self._evaluate(op)
        return self.stale

    def _evaluate(self, op: Op) -> None:
        name = op.name
        rule = self.assumptions.rules.get(name) or (
            elementwise if name.startswith(("arith.", "math.")) else None
        )
        if rule is None:
            for result in op.results:
                self._set(result, unknown(result.type))
            return
        operands = [self.infos.get(value) for value in op.operands]
        if None in operands:
            return  # Not reached yet: the operand's arrival brings the op back.
        # Kernels repeat themselves, and a rule looks at no more than this.
        case = (name, op.results[0].type, *op.attrs.items(), *[each.type for each in op.operands], *operands)
        info = self.answers.get(case) or self.answers.setdefault(case, rule(op, *operands))
        for result in op.results:
            self._set(result, info)

    def _enter(self, op: Op) -> None:
        """Start the block arguments that come from outside the IR, and a loop's counter."""
        if op.name == "scf.for":
            lower, step = self.infos.get(op.operands[0]), self.infos.get(op.operands[2])
            if lower and step:
                counter = op.body.arguments[0]
                divisor = min(lower.divisibility[0], step.divisibility[0])
                rises_from_zero = lower.non_negative and not op.attr("unsignedCmp")
                maximum = self._largest(counter) if rises_from_zero else None
                self._set(counter, uniform(counter.type, divisor, None, maximum))
            return
        launched = op.attr("sym_visibility") == "public"
        for block in op.blocks:
            jumps = block.terminator.successors if block.ops else ()
            if jumps and not row_of(block.terminator).forwards:
                for argument in (argument for successor in jumps for argument in successor.arguments):
                    self._set(argument, unknown(argument.type))
            for argument in block.arguments:
                if argument not in self.merges or (launched and block is op.body):
                    self._set(argument, unknown(argument.type))

    def _largest(self, value: Value) -> int:
        return min(largest_of(value.type), self.assumptions.largest_index)

    def _set(self, first: Value, first_info: AxisInfo) -> None:
        arrivals = [(first, first_info)]
        while arrivals:
            value, info = arrivals.pop()
            if value in self.hints:
                info = self.hints[value].applied(info, value.type)
            if value in self.assumed and not info.non_negative:
                info = info._replace(maximum=self._largest(value))
            old = self.infos.get(value)
            if old is not None and value in self.merges:
                info = either(old, info, step_of(value.type))
                # A maximum that rose by one step in each round would take billions of rounds to settle.
                if info.maximum is not None and old.maximum is not None and info.maximum > old.maximum:
                    info = info._replace(maximum=max(old.maximum, self._largest(value)))
            if info == old:
                continue
            self.infos[value] = info
            self.stale += value.users
            if value in self.targets:
                arrivals += [(target, info) for target in self.targets[value]]
