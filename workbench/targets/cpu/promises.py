"""Checks what only the IR says, for a launch of other code that was compiled from it.

PTX has no trace of `tl.assume`, of hints, of a gather's bounds, of a ring's stages or of a loop's step. So
the ops that compute those are run first, alone. If one is wrong, the whole IR is run to see if that matters.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

from workbench.emulator.coroutine import coroutine
from workbench.emulator.faults import BrokenPromise
from workbench.emulator.launch import Launcher
from workbench.emulator.machine.state import Taint
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.ir.types import TOKEN, MemDescType, ShapedType, TensorDescType
from workbench.passes import control_flow
from workbench.passes.axis.hints import hints_in
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule
from workbench.passes.lowering.entry import written_through
from workbench.passes.plans.registers import register_type
from workbench.passes.plans.widths import Axes, axes_without_promises
from workbench.targets.cpu import value_checks
from workbench.targets.cpu.processor import Cpu
from workbench.targets.cpu.thread import LoweredThread
from workbench.targets.kernel import compile_for
from workbench.walks import reachable

#: How many of an op's first operands say which way it goes.
_DECIDING = {"scf.for": 3, "scf.if": 1, "scf.condition": 1, "cf.cond_br": 1}
_RING = "ttg.memdesc_index"


class Slice:
    """The ops that are `checked`, and all that is `needed` to give them their operands."""

    def __init__(self, graph: Graph) -> None:
        ops = graph.ops()
        self._sources = control_flow.sources_by_target(control_flow.flows_with_calls(ops))
        self._calls = control_flow.callees(ops)
        operands = {op: values for op in ops if (values := _promised_of(op))}
        hinted = [value for value in hints_in(graph) if value.defining_op]
        self.checked, self.is_empty = set(operands), not (operands or hinted)
        starts: list[Op | Value] = [*hinted, *(op.block.parent for op in operands)]
        starts += [value for values in operands.values() for value in values]
        self.needed = set(reachable(starts, self._inputs))
        self.needed |= {op for op in operands if op.regions}
        computing = [op for op in ops if op in self.needed and not _is_control(op)]
        loads = [op for op in computing if op.name == "tt.load" and not op.attr("isVolatile")]
        #: Whether it gives the same values without the rest of the kernel.
        self.stands_alone = all(map(_only_computes, set(computing) - set(loads))) and not (
            loads and self.needed & written_through(graph, ops) & {*graph.functions[0].body.arguments}
        )

    def _inputs(self, node: Op | Value) -> Iterable[Op | Value]:
        if isinstance(node, Value):
            return [*self._sources[node], node.defining_op or node.block.parent]
        around = [] if node.parent is None else [node.parent]
        if not _is_control(node):
            return [*around, *node.operands, *(op for op in node.walk() if op is not node)]
        ends = [block.ops[-1] for region in node.regions for block in region if block.ops]
        calls = [call for call, callee in self._calls.items() if callee is node]
        return [
            *around,
            *calls,
            *(value for op in (node, *ends) for value in op.operands[: _DECIDING.get(op.name, 0)]),
        ]


def _promised_of(op: Op) -> Sequence[Value]:
    if op.name == _RING:
        return [] if _is_constant(op.operands[1]) else op.operands[1:2]
    if op.name == "scf.for":
        return [] if _is_constant(op.operands[2]) else op.operands[:3]
    if op.name == "llvm.intr.assume":
        return op.operands
    return [value for value in op.operands[1:] if op.name in value_checks.BEFORE]


def _is_constant(value: Value) -> bool:
    """The verifiers have seen to those."""
    return value.defining_op is not None and value.defining_op.name == "arith.constant"


def _is_control(op: Op) -> bool:
    row = row_of(op)
    return bool(op.regions and not row.combiner) or op.name == "tt.call" or row.terminator


def _only_computes(op: Op) -> bool:
    row = row_of(op)
    return (row.pure or row.combiner or op.attr("pure") is True) and not row.dot


class _WaryThread(LoweredThread):
    """It stops at any doubt, whether or not the launch has checks."""

    def check(self, is_wrong: Reg, message: str, number: Reg | int = 0) -> None:
        if is_wrong.const != 0:
            with self.when(is_wrong):
                self.complain(message)

    def tainted_where(
        self, conditions: Sequence[Reg], values: Sequence[Reg], kind: Taint, message: str
    ) -> list[Reg]:
        if kind in (Taint.FALSE_RUN, Taint.FALSE_MULTIPLE):
            self.check(reduce(self.or_, conditions), message)
        return list(values)


class _Sliced(Cpu):
    """An op outside the slice gives zeros, which nothing inside it reads."""

    thread_type = _WaryThread

    def axes(self, graph: Graph) -> Axes:
        self._slice = Slice(graph)
        return axes_without_promises(graph)

    def apply(self, cx: Lowering, op: Op, rule: Rule) -> None:
        if op in self._slice.needed or row_of(op).barrier:
            super().apply(cx, op, rule)
            return
        if op in self._slice.checked and op.name == _RING:
            ring = op.operands[0].type
            assert isinstance(ring, ShapedType)
            coroutine(cx.b).check(cx.b.compare("uge", cx.scalar(op.operands[1]), ring.shape[0]), "")
        elif op in self._slice.checked:
            value_checks.BEFORE[op.name](cx, op)
        cx.bind(op.results, [_zeros_for(cx, result) for result in op.results])


def _zeros_for(cx: Lowering, value: Value) -> list[Reg]:
    if value.type is TOKEN or isinstance(value.type, MemDescType):
        return [cx.b.i32(0)] * 2 * (value.type is not TOKEN)
    if isinstance(value.type, TensorDescType):
        return [cx.b.const(0, "i64")]
    return [cx.b.const(0, register_type(value.type))] * cx.layout(value).count


class Promises:
    def __init__(self, module: Module) -> None:
        self._module, found = module, Slice(module.graph)
        self._has_none = found.is_empty
        if not (found.is_empty or found.stands_alone):
            self._whole = self._compile(Cpu)
        self._slice = self._compile(_Sliced) if found.stands_alone and not found.is_empty else None

    def _compile(self, target: type[Cpu]) -> Launcher:
        launcher = compile_for(self._module, target(self._module.graph)).executable
        assert isinstance(launcher, Launcher)
        return launcher

    @cached_property
    def _whole(self) -> Launcher:
        return self._compile(Cpu)

    def check(self, grid: Any, arguments: Sequence[Any], **options: Any) -> None:
        """It leaves the arrays as they are. Any other fault is for the real launch to find."""
        if self._has_none or (
            self._slice and not self._slice.rehearse(grid, arguments, **options | {"races": False})
        ):
            return
        if isinstance(
            error := self._whole.rehearse(grid, arguments, **options | {"races": True}), BrokenPromise
        ):
            raise error
