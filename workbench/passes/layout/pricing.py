"""The costs of a module's own ops and values, each counted as often as its loops run it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from workbench.ir.graph import Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import bit_width
from workbench.layouts import Encoding
from workbench.layouts.allocator import Allocator
from workbench.passes.axis_info import AxisInfos
from workbench.passes.layout import costs
from workbench.passes.layout.anchors import Coalesced, Program, coalesced
from workbench.passes.layout.costs import Cost
from workbench.passes.layout.groups import moved_by
from workbench.passes.layout.links import tensor_of
from workbench.passes.memory.allocation import allocator_of
from workbench.passes.plans.async_copies import ASYNC_COPY_BITS
from workbench.walks import reachable


class Prices:
    def __init__(self, ops: Sequence[Op], infos: AxisInfos, program: Program) -> None:
        self.ops, self.infos, self.program = ops, infos, program
        self.runs = costs.Runs()
        #: What is best for each memory op alone.
        self.coalesced: dict[Op, Coalesced] = {
            op: coalesced(op, tensor_of(moved), infos, program) for op in ops if (moved := moved_by(op))
        }

    def access(self, op: Op, encoding: Encoding) -> Cost:
        return costs.access_cost(self.coalesced[op].addresses, encoding).times(self.runs[op.block])

    def conversion(self, value: Value, old: Encoding, new: Encoding) -> Cost:
        """It stands in the value's own block. A load that is pipelined is in shared memory in any case."""
        if old == new or value.defining_op in self.copied:
            return Cost()
        return costs.conversion_cost(tensor_of(value), old, new, self._allocator).times(
            self.runs[value.block]
        )

    def reading(self, value: Value, encoding: Encoding) -> Cost:
        """From shared memory, where it lies as in global memory if it was loaded."""
        tensor, source = tensor_of(value), value.defining_op and self.coalesced.get(value.defining_op)
        order = source.encoding.order if source else tuple(range(tensor.rank))[::-1]
        return costs.reading_cost(tensor, encoding, order, self.program.gpu).times(self.runs[value.block])

    def computing(self, value: Value, encoding: Encoding) -> Iterator[Cost]:
        """The work of the op that gives the value, and of those that reduce or scan it."""
        tensor, op = tensor_of(value), value.defining_op
        if op and row_of(op).elementwise:
            yield costs.arithmetic_cost(tensor, encoding, costs.op_cycles(op)).times(self.runs[op.block])
        for user in value.users:
            if user.name in ("tt.reduce", "tt.scan"):
                each = costs.combining_cost(tensor, encoding, user.attr("axis"), user.name == "tt.scan")
                yield each.times(self.runs[user.block])

    @cached_property
    def copied(self) -> set[Op]:
        """The loads that the pipeliner is expected to make async copies: those on the way to a loop's dot."""

        def inputs(op: Op) -> list[Op]:
            used = op.operands[:2] if row_of(op).dot else op.operands
            return [each.defining_op for each in used if each.defining_op and each.block is op.block]

        if self.program.gpu.is_amd:
            return set()
        dots = [op for op in self.ops if row_of(op).dot and op.block.parent.name == "scf.for"]
        return {
            op
            for op in reachable(dots, inputs)
            if (own := self.coalesced.get(op))
            and row_of(op).load
            and own.vector * bit_width(op.result.type) >= ASYNC_COPY_BITS
        }

    @cached_property
    def _allocator(self) -> Allocator:
        return allocator_of(self.ops[0].graph.root)
