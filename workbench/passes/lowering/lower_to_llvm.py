"""Lower a kernel to MLIR's LLVM dialect, one op at a time, by the rules in this package.

It does the work of Triton's ConvertTritonGPUToLLVM.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from workbench.errors import Error
from workbench.ir import edits
from workbench.ir.checks import check_runnable
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.passes.control_flow import expansion, functions_by_name
from workbench.passes.lowering import debugging  # noqa: F401 (it adds its rules)
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Line, Program, Reg, code_by_op
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.control import lower_region
from workbench.passes.lowering.entry import entry_point, receive, signature_of
from workbench.passes.lowering.target import Target
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

#: The modules that hold rules. Importing one adds its rules to the table.
FAMILIES = {
    "arithmetic": "constants float_arithmetic floats inline_assembly integers maths.rules",
    "memory": "amd async_copies atomics data_mover descriptors global_memory shared",
    "tensors": "conversions gather histogram matrix reduce scan shapes",
}
for family, names in FAMILIES.items():
    for name in names.split():
        importlib.import_module(f"{__package__}.{family}.{name}")

#: A callee is emitted at each call, so a few functions can stand for any number of ops.
MOST_REPEATED_OPS, DEEPEST_NEST = 250_000, 10_000
_FRAMES_FOR_A_LEVEL = 12


@compiler_pass
def lower_to_llvm(graph: Graph, target: Any = "", kernel: str = "") -> Generator[Step, None, Module]:
    """Emit the code of one thread for `target`, which defaults to the module's `ttg.target`."""
    from workbench.targets import find_target

    machine = target if isinstance(target, Target) else find_target(target, graph)
    steps: list[Step] = []
    try:
        lines = machine.emitted = emit(graph, entry_point(graph, kernel), machine, steps)
    except Error as error:
        error.place = error.place or graph.root.place
        yield from steps
        raise
    # Code is shown once all is lowered, since only then is it known which instructions are needed.
    code = code_by_op(lines)
    last_about = {step.ops[0].id: step for step in steps}
    for step in steps:
        op = step.ops[0].id
        if last_about[op] is step:
            graph.edit(edits.Lower(op, code.get(op, "")))
        yield step
    return Module.from_llvm_dialect("\n".join([line.text for line in lines]), f"{graph.file} (lowered)")


def emit(graph: Graph, function: Op, target: Target, steps: list[Step]) -> list[Line]:
    if graph.num_ctas != 1:
        raise graph.root.error(f"has {graph.num_ctas} CTAs to a program, and only one can be lowered")
    if graph.warp_size not in target.warp_sizes:
        raise graph.root.error(
            f"is laid out for warps of {graph.warp_size} lanes, which {target.name} does not have"
        )
    check_runnable(graph)
    depth, signature = (
        _depth_with_calls(graph, function),
        signature_of(graph, function, target.has_tensor_maps),
    )
    if signature.threads > (most := target.threads_per_block):
        raise function.error(f"has {signature.threads:,} threads, and a block has at most {most:,}")

    def body(b: Builder, arguments: list[Reg]) -> None:
        cx = Lowering(graph, target, b, target.axes(graph), steps, signature.threads)
        cx.kernel, cx.arguments = function, arguments
        target.run_kernel(cx, lambda: run(cx))

    def run(cx: Lowering) -> None:
        remaining = iter(cx.arguments)
        for value, parameter in zip(function.body.arguments, signature.parameters, strict=True):
            cx[value] = receive(cx, value, parameter, [next(remaining) for _ in parameter.received])
        lower_region(cx, function.regions[0])

    program = Program()
    with _room_to_recurse(depth):
        target.define_kernel(program, signature, body)
    return program.lines()


def _depth_with_calls(graph: Graph, kernel: Op) -> int:
    ops, depth = expansion(kernel, functions_by_name(graph.root.body.ops))
    if ops > MOST_REPEATED_OPS + len(graph.ops()):
        raise kernel.error(
            f"repeats over {MOST_REPEATED_OPS:,} ops, the limit, as each callee is emitted at each call"
        )
    if depth > DEEPEST_NEST:
        raise kernel.error(f"has calls and regions nested {depth:,} deep; the limit is {DEEPEST_NEST:,}")
    return depth


@contextmanager
def _room_to_recurse(depth: int) -> Iterator[None]:
    """Rules recurse into regions and calls, which may nest deeper than Python's usual limit allows."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_FOR_A_LEVEL * depth)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
