"""Decides how each load that has a latency gets ahead of its users, or why it cannot."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.hardware import Gpu
from workbench.ir.graph import Op, Value
from workbench.ir.ops import is_pure, row_of
from workbench.ir.types import (
    MemDescType,
    PointerType,
    TensorDescType,
    TensorType,
    bit_width,
    element_of,
    memdesc,
)
from workbench.layouts import Encoding
from workbench.layouts.layout import Layout
from workbench.layouts.suggestion import suggest_shared_layout
from workbench.passes.control_flow import flows, function_of, sources_by_target
from workbench.passes.decompose.rewrite_descriptors import DescriptorSite, is_tensor_map
from workbench.passes.memory.staging import shares_buffer
from workbench.passes.pipelining.load_latencies import LOADS
from workbench.passes.pipelining.lookahead import Slice, can_run_early
from workbench.passes.plans.async_copies import ASYNC_COPY_BITS, plan_between
from workbench.passes.plans.registers import thread_layout_of
from workbench.walks import reachable

_SPARE_REGISTERS = 32


class Fetch(NamedTuple):
    """A load goes to a ring of buffers like `buffer`; without one, to registers; or it stays where it is."""

    load: Op
    why: str
    buffer: MemDescType | None = None
    stays: bool = False


def schedule(loop: Op, gpu: Gpu) -> list[Fetch]:
    loads = [
        op
        for op in loop.body.ops
        if op.name in LOADS and (op.attr("tt.latency", 0) > 0 or _is_small_operand(op))
    ]
    behind = {load: Slice.behind(loop, load.operands).ops for load in loads}
    fetches = []
    for load in loads:
        if obstacle := _obstacle(loop, load, behind[load]):
            fetches.append(Fetch(load, obstacle, stays=True))
        elif any(load in ops for ops in behind.values()):
            fetches.append(Fetch(load, "it gives the address of another load"))
        elif not load.attr("tt.latency"):
            fetches.append(Fetch(load, "though it cannot be an async copy, it takes few registers"))
        else:
            fetches.append(_destination(load, gpu))
    return fetches


def _is_small_operand(load: Op) -> bool:
    """Whether it is only stored for the tensor cores, and a thread can hold it during their work."""
    loaded, users = load.result.type, [user.name for user in load.result.users]
    if load.name != "tt.load" or users != ["ttg.local_alloc"]:
        return False
    return len(thread_layout_of(loaded).distinct) * bit_width(loaded) <= _SPARE_REGISTERS * 32


def _obstacle(loop: Op, load: Op, behind: list[Op]) -> str:
    if load.name not in ("tt.load", "tt.descriptor_load"):
        return "it gathers rows"
    if load in behind:
        return "its address depends on what it loaded in an earlier iteration"
    return against_moving(loop, [load], behind, promised="tt.num_stages" in loop.attrs)


def against_moving(loop: Op, loads: Sequence[Op], behind: Sequence[Op], *, promised: bool) -> str:
    """Why loads and the ops behind them must keep their place. `promised`: arguments do not overlap."""
    if late := next((op for op in behind if not can_run_early(op)), None):
        return f"its address depends on a {late.name}, which cannot run early"
    early = [op for each in (*loads, *behind) for op in each.walk() if op.name in LOADS]
    if any(op.attr("isVolatile") for op in early):
        return "a volatile load must stay where it is"
    for op in loop.walk()[1:]:
        row = row_of(op)
        if row.barrier or row.atomic or op.attr("isVolatile") or not row.known or _is_opaque(op):
            return f"the loop has a {op.name}, which may order it after another thread's store"
        if row.writes_global and not promised:
            return f"it may read what the {op.name} writes (tt.num_stages promises that no arguments overlap)"
        if row.writes_global and any(may_overlap(op.operands[0], each.operands[0]) for each in early):
            return f"it may read what the loop's {op.name} wrote in an earlier iteration"
    return ""


def _is_opaque(op: Op) -> bool:
    return op.name == "tt.call" or ("pure" in row_of(op).attributes and not is_pure(op))


def may_overlap(first: Value, second: Value) -> bool:
    """False if the two addresses come from different arguments of a kernel."""
    function = function_of(first.block.parent)
    passed = sources_by_target(flows(function.walk()))

    def sources(value: Value) -> list[Value]:
        op = value.defining_op
        if value in passed or op is None or not is_pure(op):
            return passed.get(value, [])
        return [
            each for each in op.operands if isinstance(element_of(each.type), PointerType | TensorDescType)
        ]

    ours, theirs = (
        {each for each in reachable([value], sources) if not sources(each)} for value in (first, second)
    )
    is_kernel = function.attr("sym_visibility", "public") == "public"
    return not is_kernel or bool(ours & theirs) or not ours | theirs <= set(function.body.arguments)


def _destination(load: Op, gpu: Gpu) -> Fetch:
    loaded = load.result.type
    if load.name == "tt.descriptor_load":
        if not (is_tensor_map(load.operand("desc")) and gpu.has_async_proxy):
            return Fetch(load, "its descriptor is no tensor map")
        return Fetch(load, "TMA copies it", DescriptorSite(load).buffer_for(loaded, mutable=True))
    if not isinstance(loaded, TensorType) or isinstance(loaded.element, PointerType):
        return Fetch(load, "it is not a tensor of numbers")
    if gpu.is_amd and max(gpu.direct_load_sizes, default=0) < 16:
        return Fetch(load, f"{gpu} has no wide loads into shared memory")
    buffer = memdesc(loaded.shape, loaded.element, _encoding_for(load.result, gpu), mutable=True)
    if plan_between(loaded, buffer).vector * bit_width(loaded) < ASYNC_COPY_BITS:
        return Fetch(load, "too few of a thread's elements are adjacent in shared memory for a copy")
    return Fetch(load, "an async copy takes it past the registers", buffer)


def _encoding_for(loaded: Value, gpu: Gpu) -> Encoding | None:
    """That in which a matrix instruction wants it, or else the best for those who will load it."""
    for user in loaded.users:
        made = user.results[0].type if user.results else None
        if isinstance(made, MemDescType) and shares_buffer(user, made.encoding):
            return made.encoding
    readers = (user.result if user.name == "ttg.convert_layout" else loaded for user in loaded.users)
    return _fewest_conflicts(
        loaded.type, tuple(dict.fromkeys(each.type for each in readers)) or (loaded.type,), gpu.name
    )


@lru_cache(maxsize=256)
def _fewest_conflicts(writer: TensorType, readers: tuple[TensorType, ...], target: str) -> Encoding:
    first, *others = (Layout(each.encoding, each.shape) for each in (writer, *readers) if each.encoding)
    return suggest_shared_layout(first, others, str(writer.element), target, release="3.5").layout.encoding
