"""The CPU as a target: a module is lowered as for its GPU, with checks beside its ops, for the emulator."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from workbench.emulator import faults, tensor_core
from workbench.emulator.coroutine import Coroutine, coroutine
from workbench.emulator.launch import Launcher
from workbench.emulator.machine import taint
from workbench.emulator.machine.state import Wait
from workbench.emulator.plan import Care, Plan
from workbench.emulator.primitives import Emulated
from workbench.emulator.run import Build, to_llvm
from workbench.hardware import GPUS, Gpu, gpu_for, known_gpu
from workbench.hardware.matrices import MatrixInstruction
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.layouts import AmdMfma, AmdWmma, Blocked, NvidiaMma
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, Rule
from workbench.passes.lowering.entry import entry_point
from workbench.passes.lowering.lower_to_llvm import emit
from workbench.passes.memory.triton_progress import (
    awaits_tritons_fences,
    barriers_in_tritons_lowering,
    has_tritons_barriers,
)
from workbench.passes.plans.widths import Axes, axes_of, axes_without_promises
from workbench.signature import Signature
from workbench.targets.cpu import accesses, value_checks
from workbench.targets.cpu.metering import Metered, MeteredThread
from workbench.targets.cpu.thread import LoweredThread, lowered_thread
from workbench.targets.cuda import partitions
from workbench.targets.cuda.rules import rules_for


class Cpu(Emulated):
    thread_type = LoweredThread

    def __init__(
        self, graph: Graph, races: bool = True, strict_division: bool = False, care: Care = Care.USUAL
    ) -> None:
        super().__init__(_gpu_of(graph), Plan(bool(races), care, path=graph.path))
        tables = [rules_for(gpu) for gpu in (*_nvidia_gpus(graph), self.gpu)]
        self.rules = dict(ChainMap(accesses.RULES, *tables))
        self.loads_matrices, self.stores_matrices = not self.gpu.is_amd, self.gpu.has_stmatrix
        self.has_tensor_maps, self.strict_division = self.gpu.has_async_proxy, strict_division
        self.is_short_of_registers = not self.gpu.is_amd
        self._graph, self._as_triton = graph, has_tritons_barriers(graph)

    def passes_to_leave_out(self, graph: Graph) -> set[str]:
        self.plan.doubts = faults.doubts_about(graph)
        left_out = set() if awaits_tritons_fences(graph) else {"insert-proxy-fences"}
        if self._as_triton:
            left_out |= {"keep-histogram-bins", "allocate-shared-memory", "insert-barriers"}
        return left_out

    def axes(self, graph: Graph) -> Axes:
        axes, ops = (axes_without_promises if self.plan.is_careful else axes_of)(graph), graph.ops()
        self._graph = graph
        self.plan.has_atomics = any(row_of(op).atomic or op.attr("isVolatile") for op in ops)
        self.plan.is_guarded = bool(axes.guarded)
        self.plan.may_overflow = any(op.name in value_checks.MAY_OVERFLOW for op in ops)
        self.plan.makes_pointers = any(map(accesses.makes_pointers, ops))
        return axes

    def apply(self, cx: Lowering, op: Op, rule: Rule) -> None:
        before, after = barriers_in_tritons_lowering(op, cx.num_warps) if self._as_triton else (False, False)
        if before:
            self.barrier(cx.b)
        with (
            accesses.writing_together(cx, op)
            if row_of(op).store and row_of(op).writes_global
            else nullcontext()
        ):
            for step in (value_checks.BEFORE.get(op.name), rule, value_checks.AFTER.get(op.name)):
                if step:
                    step(cx, op)
        if after:
            self.barrier(cx.b)
        if op.results and (hint := cx.axes.hints.get(op.results[0])):
            value_checks.check_hint(cx, op.result, hint)

    def abandon(self, b: Builder, message: str) -> None:
        """The careful build takes nothing for granted."""
        coroutine(b).ask(taint.abandon, coroutine(b).site)

    def enter(self, cx: Lowering) -> None:
        lowered_thread(cx.b).cx = cx

    def run_kernel(self, cx: Lowering, body: Callable[[], object]) -> None:
        partitions.run_kernel(cx, body)

    def barrier(self, b: Builder) -> None:
        if self.named_barrier:
            partitions.barrier(b, self.named_barrier)
        else:
            super().barrier(b)

    def before_repeating(self, b: Builder) -> None:
        b = lowered_thread(b)
        b.leave_if_halted()
        if self.plan.has_atomics and b.cx.op.name != "scf.for" and b.is_uniform:
            b.wait(Wait.AGAIN)

    def matrix_instructions(self, op: Op) -> Sequence[MatrixInstruction]:
        """Those of the GPU that the result's layout was made for."""
        match getattr(op.result.type, "encoding", None):
            case Blocked():
                return tensor_core.multiply_adds(op)
            case AmdMfma(version=version):
                gpus = [gpu for gpu in GPUS.values() if gpu.mfma_version == version]
            case AmdWmma(version=version):
                gpus = [gpu for gpu in GPUS.values() if gpu.wmma_version == version]
            case encoding:
                gpus = [gpu for gpu in GPUS.values() if not gpu.is_amd and isinstance(encoding, NvidiaMma)]
        return gpus[-1].matrix_instructions if gpus else ()

    def divide(self, b: Builder, name: str, dividend: Reg, divisor: Reg) -> Reg:
        if self.strict_division and isinstance(b, Coroutine) and not divisor.const:
            with b.when(b.compare("eq", divisor, 0)):
                b.complain("divides by zero")
        return super().divide(b, name, dividend, divisor)

    def finish(self, llvm: str, signature: Signature) -> Launcher:
        options = {"strict_division": self.strict_division}
        return Launcher(
            Build(llvm, signature, self.plan), partial(_rebuild, self._graph, signature, self.fuses, options)
        )

    def build(self, graph: Graph, signature: Signature) -> Build:
        """Lower a module that is ready for it, with no steps to show."""
        lines = emit(graph, entry_point(graph, signature.name), self, [])
        return Build(to_llvm(lines, graph.file), signature, self.plan)


class _CountingCpu(Cpu, Metered):
    thread_type = MeteredThread

    def apply(self, cx: Lowering, op: Op, rule: Rule) -> None:
        self.meter_op(cx.b, op)
        super().apply(cx, op, rule)


def _rebuild(graph: Graph, signature: Signature, fuses: bool, options: dict[str, Any], care: Care) -> Build:
    target = (_CountingCpu if care == Care.COUNTING else Cpu)(graph, care=care, **options)
    target.fuses = fuses
    return target.build(graph, signature)


def _nvidia_gpus(graph: Graph) -> list[Gpu]:
    return [gpu for gpu in GPUS.values() if not gpu.is_amd and graph.warp_size == gpu.warp_size]


def _gpu_of(graph: Graph) -> Gpu:
    """The module's own. If that lacks some of its ops, as when it names none, the first that has them all."""
    own = known_gpu(graph.target) or gpu_for(None, graph.warp_size)
    needed = {op.name for op in graph.ops() if op.name.startswith("ttng.")}
    return max([own, *_nvidia_gpus(graph)], key=lambda gpu: len(needed & rules_for(gpu).keys()))
