"""`wb.compile`: the passes that a kernel needs, then LLVM, then something to launch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from workbench import codegen
from workbench.arguments import as_list
from workbench.display import Shown
from workbench.errors import Error, Place
from workbench.files import refuse_to_overwrite
from workbench.ir.graph import Value
from workbench.ir.module import Module
from workbench.ir.syntax.upstream import to_llvm_ir
from workbench.passes.cleanup.combine_select_and_if import branch_for
from workbench.passes.decompose.lower_mma import mmas_to_lower
from workbench.passes.decompose.rewrite_descriptors import DESCRIPTOR_OPS
from workbench.passes.layout.fit_tensor_memory import misfits
from workbench.passes.lowering.code import Line
from workbench.passes.lowering.entry import entry_point, signature_of
from workbench.passes.lowering.target import Target
from workbench.passes.memory.allocation import check_fits, would_fit
from workbench.passes.memory.choose_lowerings import ops_with_a_choice
from workbench.passes.memory.insert_proxy_fences import ENGINES
from workbench.passes.registry import PassLike, find_pass
from workbench.passes.trace import Trace
from workbench.targets import find_target, origins
from workbench.targets.middle_end import MiddleEnd


class Kernel(Shown):
    """A compiled kernel. Launch it as `kernel[grid](*arguments)`."""

    #: How often it has been launched.
    launches = 0

    def __init__(self, trace: Trace, target: Target, name: str) -> None:
        #: How it was lowered: every pass, with its steps.
        self.trace = trace
        self.target, self.gpu, self.fuses = target.name, target.gpu, target.fuses
        #: The module that `lower-to-llvm` was given.
        self.module = trace.passes[-1].before
        graph = self.module.graph
        self.signature = signature_of(graph, entry_point(graph, name), target.has_tensor_maps)
        self.llvm = to_llvm_ir(trace.module.mlir)
        self._machine = target
        self.executable = target.finish(self.llvm, self.signature)

    @cached_property
    def asm(self) -> str:
        """PTX, AMDGCN or the host's assembly."""
        return self.executable.asm

    def lines(self, language: str = "asm") -> list[Line]:
        """Each line of the `llvm` or `asm` code, with the id of the op of `module` that it is for, or 0."""
        if language not in ("llvm", "asm"):
            raise Error(f"a kernel's lines are 'llvm' or 'asm', not '{language}'")
        llvm, emitted = origins.with_line_tables(self.trace.module), self._machine.emitted
        if language == "llvm":
            return origins.llvm_lines(llvm, emitted)
        return origins.assembly_lines(self._machine.assembly(llvm), emitted)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*arguments: Any, profile: bool = False, **options: Any) -> Any:
            if profile:
                from workbench.diagnose.emulation import emulation_of

                return emulation_of(self).launch(grid, arguments, profile=True, **options)
            self.launches += 1
            return self.executable.launch(grid, arguments, **options)

        return launch

    def __call__(self, *arguments: Any, **options: Any) -> None:
        raise self.signature.error("it needs a grid, as in kernel[4, 2](x, out, n)")

    def watch(
        self, value: str | int | Value, program: int | tuple[int, ...] = 0, visit: int = 0
    ) -> np.ndarray:
        """What a value of `module` was in the last launch on the CPU, as an array [warp, lane, register].

        Give its name, such as "%acc", or its id. In a loop, `visit` counts the times that it was computed.
        """
        from workbench.targets.cpu import watching

        return watching.watch(self, value, program, visit)

    def working(self, program: int | tuple[int, ...] = 0) -> dict[str, list[np.ndarray]]:
        """The same for what lowering shows of its working, such as ballots: by name and visit."""
        from workbench.targets.cpu import watching

        return watching.working(self, program)

    def save(self, path: str | os.PathLike[str]) -> None:
        """For NVIDIA, write a file that `workbench.runtime.load` runs without MLIR; for AMD, an object."""
        refuse_to_overwrite(path, [self.trace.start.path])
        self.executable.save(path)

    def __repr__(self) -> str:
        return f"<Kernel {self.signature.name} for {self.target}>"


def compile(
    module: Module,
    target: str | None = None,
    *,
    passes: Iterable[PassLike] = (),
    skip: Iterable[str] = (),
    kernel: str = "",
    histogram: str = "auto",
    pack: str = "triton",
    enable_fp_fusion: bool | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
    **options: Any,
) -> Kernel:
    """Compile for `cpu`, `cuda:90`, `hip:gfx942`...; by default for the module's `ttg.target`.

    `passes` run once every tensor has its layout; `skip` names passes of ours to leave out. `kernel` picks a
    function where there are several. `histogram` and `pack` go to `choose-lowerings` and
    `allocate-shared-memory`, and other options to the target. `enable_fp_fusion` and, for TTIR, `num_warps`
    and `num_stages` are Triton's options, by default as a capture or a cache folder had them.
    """
    if not isinstance(module, Module):
        raise Error(
            f"wb.compile takes a module, as wb.load or trace.module gives, not {type(module).__name__}"
        )
    machine = find_target(target, module.graph, **options)
    return compile_for(
        module, machine, passes, skip, kernel, histogram, pack, enable_fp_fusion, num_warps, num_stages
    )


def compile_for(
    module: Module,
    machine: Target,
    passes: Iterable[PassLike] = (),
    skip: Iterable[str] = (),
    kernel: str = "",
    histogram: str = "auto",
    pack: str = "triton",
    enable_fp_fusion: bool | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
) -> Kernel:
    recorded = module.graph.syntax.options if module.graph.syntax else {}
    machine.fuses = bool(
        recorded.get("enable_fp_fusion", True) if enable_fp_fusion is None else enable_fp_fusion
    )
    entry_point(module.graph, kernel)
    codegen.start(machine.llvm_options)
    left_out = {find_pass(name).name for name in as_list(skip)}
    if "lower-to-llvm" in left_out:
        raise Error("lower-to-llvm cannot be skipped: it makes the code")
    middle = MiddleEnd(module.graph, machine, num_warps, num_stages)
    mending = machine.passes_to_leave_out(module.graph)
    left_out |= set() if middle.is_ours else mending
    trace = Trace(module, [])

    def run(wanted: PassLike, **settings: Any) -> None:
        chosen = find_pass(wanted).with_options(**settings)
        if chosen.name not in left_out:
            trace.passes += trace.module.run(chosen).passes

    try:
        for each in middle.giving_layouts():
            run(each)
        for each in as_list(passes):
            trace.passes += trace.module.run(each).passes
        for each in middle.optimising(trace):
            run(each)
        graph = trace.module.graph
        if machine.has_tensor_maps and graph.ops(*DESCRIPTOR_OPS) and middle.uses_tma(graph):
            run("rewrite-descriptors")
        if any(map(branch_for, graph.ops("arith.select"))) and graph.ops("tt.dot", "ttng.warp_group_dot"):
            run("combine-select-and-if")
        if mmas_to_lower(trace.module.graph):
            run("lower-mma")
        if misfits(trace.module.graph):
            run("fit-tensor-memory")
        machine.adapt_to(trace.module.graph)
        for name in machine.passes:
            run(name)
        if trace.module.graph.ops("tt.histogram"):
            run("keep-histogram-bins", histogram=histogram, target=machine.gpu.name)
        if ops_with_a_choice(trace.module.graph) or not would_fit(trace.module.graph, machine.name):
            run("choose-lowerings", histogram=histogram, target=machine.gpu.name)
        run(
            "allocate-shared-memory",
            pack=pack,
            target=machine.name if machine.name == machine.gpu.name else "",
        )
        check_fits(trace.module.graph, machine.name)
        if trace.module.graph.ops(*ENGINES):
            run("insert-proxy-fences")
        run("insert-barriers")
        run("lower-to-llvm", target=machine, kernel=kernel)
        return Kernel(trace, machine, kernel)
    except Error as error:
        trace.passes += error.trace.passes if error.trace else []
        error.trace, error.place = trace, error.place or Place(module.graph.file)
        raise
