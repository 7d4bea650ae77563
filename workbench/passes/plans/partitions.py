"""Which warps run each partition of a `ttg.warp_specialize`, and how many registers each gets.

It mirrors Triton's AllocateWarpGroups. The default warps come first, and the workers follow in whole groups.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.hardware import Gpu
from workbench.hardware.wgmma import WARP_GROUP
from workbench.ir.graph import Op, Value
from workbench.ir.types import MemDescType, TensorDescType, bit_width
from workbench.passes.control_flow import functions_run_by

SPECIALIZE = "ttg.warp_specialize"
#: `setmaxnreg` takes a multiple of 8 from 24 to 256.
FEWEST_REGISTERS, _MOST_REGISTERS, _REGISTER_STEP = 24, 256, 8


class Workers(NamedTuple):
    """The warps that a kernel has beside the default ones: enough for the largest of its `ops`."""

    ops: list[Op]
    first: int
    warps: int

    @property
    def end(self) -> int:
        return self.first + self.warps


def workers_of(kernel: Op) -> Workers:
    graph = kernel.graph
    ops = graph.ops(SPECIALIZE)
    if ops:
        ops = [op for each in functions_run_by(kernel) for op in each.walk() if op.name == SPECIALIZE]
    count = _whole_groups(max((sum(op.attr("partitionNumWarps")) for op in ops), default=0))
    return Workers(ops, _whole_groups(graph.num_warps) if count else graph.num_warps, count)


def _whole_groups(warps: int) -> int:
    return warps + -warps % WARP_GROUP


class Partition(NamedTuple):
    number: int
    first: int
    warps: int


class Span(NamedTuple):
    """Warp groups that set their registers together: one partition, or a group with any that are smaller."""

    first: int
    warps: int
    partitions: list[Partition]


def spans_of(op: Op, workers: Workers) -> list[Span]:
    """They cover all workers. Sizes are powers of two, so with the largest first no group is straddled."""
    counts = op.attr("partitionNumWarps")
    if any(count < 1 or count.bit_count() != 1 for count in counts):
        raise op.error("needs a power of two of warps for each partition")
    spans, first = list[Span](), workers.first
    for number in sorted(range(len(counts)), key=lambda number: -counts[number]):
        if first % WARP_GROUP == 0:
            spans.append(Span(first, max(WARP_GROUP, counts[number]), []))
        spans[-1].partitions.append(Partition(number, first, counts[number]))
        first += counts[number]
    idle = _whole_groups(first)
    return spans + [Span(idle, workers.end - idle, [])] * (idle < workers.end)


class Registers(NamedTuple):
    """Of a thread: at the launch; of the default warps while workers wait; and inside each op."""

    at_launch: int
    between: int
    #: Those of the default warps, and then those of each span.
    inside: dict[Op, list[int]]


def registers_of(workers: Workers, gpu: Gpu) -> Registers | None:
    """None if all warps keep what they are launched with. The default warps get what the workers leave."""
    if not workers.warps or not gpu.has_setmaxnreg:
        return None
    graph = workers.ops[0].graph
    even = _rounded_down(gpu.registers // (workers.end * gpu.warp_size))
    at_launch = min(even, _rounded_down(graph.root.attr("ttg.maxnreg", even)))
    if graph.num_warps % WARP_GROUP or at_launch < FEWEST_REGISTERS:
        return None

    def left_over(taken: int) -> int:
        return _rounded_down((at_launch * workers.end - taken) // workers.first)

    inside, is_uneven = {}, False
    for op in workers.ops:
        spans = spans_of(op, workers)
        inside[op] = [at_launch] * (1 + len(spans))
        if (asked := _requests(op)) is not None:
            counts = [_enough_for([asked[each.number] for each in span.partitions]) for span in spans]
            default = left_over(sum(count * span.warps for count, span in zip(counts, spans, strict=True)))
            if default >= FEWEST_REGISTERS:
                inside[op], is_uneven = [default, *counts], True
    return Registers(at_launch, left_over(FEWEST_REGISTERS * workers.warps), inside) if is_uneven else None


def registers_at(nest: Sequence[Op], kernel: Op, gpu: Gpu) -> int:
    """The most that an instruction can count on, in an op or in the last of a nest of calls.

    ptxas holds it to what the kernel is launched with, even where its warps have taken more.
    """
    workers = workers_of(kernel)
    if (registers := registers_of(workers, gpu)) is None:
        even = gpu.registers // (workers.end * gpu.warp_size)
        return _rounded_down(min(even, kernel.graph.root.attr("ttg.maxnreg", even)))
    for op in (each for call in nest for each in (call, *call.ancestors()) if each.parent):
        holder = op.block.parent
        if holder.name == SPECIALIZE and op.block in holder.regions[0]:
            return min(registers.at_launch, registers.inside[holder][0])
        if holder.name == f"{SPECIALIZE}.partitions":
            number, outer = holder.blocks.index(op.block), holder.block.parent
            for span, count in zip(spans_of(outer, workers), registers.inside[outer][1:], strict=True):
                if any(each.number == number for each in span.partitions):
                    return min(registers.at_launch, count)
    return registers.at_launch


def _requests(op: Op) -> Sequence[int] | None:
    """Triton's own pass writes `actualRegisters`, which start with those of the default warps."""
    asked = op.attr("actualRegisters")[1:] if "actualRegisters" in op.attrs else op.attr("requestedRegisters")
    if asked is not None and len(asked) != len(op.attr("partitionNumWarps")):
        raise op.error("needs a count of registers for each partition")
    return asked


def _rounded_down(registers: int) -> int:
    return min(_MOST_REGISTERS, registers - registers % _REGISTER_STEP)


def _enough_for(requests: Sequence[int]) -> int:
    return _rounded_down(max([FEWEST_REGISTERS, *requests]) + _REGISTER_STEP - 1)


def captures_of(op: Op) -> Sequence[Value]:
    return op.operands or op.regions[1][0].terminator.operands


def spelt_out_capture_bytes(op: Op) -> int:
    """What the captures take where a descriptor is its address, shape, strides and flags, and not a map."""

    def size(value: Value) -> int:
        if isinstance(value.type, TensorDescType):
            return 12 * (value.type.block.rank + 1)
        return 8 if isinstance(value.type, MemDescType) else -(-bit_width(value.type) // 8)

    return sum(map(size, captures_of(op)))
