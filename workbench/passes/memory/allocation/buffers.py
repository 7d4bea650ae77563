"""The buffers of a function: their sizes, lifetimes and offsets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.types import bit_width
from workbench.layouts.allocator import Allocator
from workbench.passes.control_flow import callees, functions_by_name
from workbench.passes.memory.allocation.liveness import is_allocation, lifetimes, post_order
from workbench.passes.memory.allocation.sizes import (
    RESERVED,
    SCRATCH,
    SCRATCH_ALIGNMENT,
    Size,
    allocation_size,
    scratch_under,
    tritons_scratch,
)

OFFSET = "allocation.offset"
#: From 3.9, Triton also writes the size of each op's scratch.
SIZE = "allocation.size"
TOTAL = "ttg.shared"

Kind = Literal["allocation", "scratch", "call"]
#: Triton fills up the extra warps of a `ttg.warp_specialize` to whole groups.
_WARPS_IN_A_GROUP = 4
_KINDS = ("allocation", "scratch", "call")


class Partition(NamedTuple):
    """One of the regions of a `ttg.warp_specialize` that run side by side: the op's id, and the region's."""

    group: int
    region: int


@dataclass(eq=False)
class Buffer:
    """Bytes that `op` needs from time `start` up to `end`. Time counts ops in post-order."""

    op: Op
    kind: Kind
    size: int
    alignment: int
    start: int
    end: int
    partition: Partition | None = None
    last: Value | None = None
    """For an allocation, the alias that is needed longest."""
    offset: int = 0

    @property
    def top(self) -> int:
        return self.offset + self.size

    @property
    def name(self) -> str:
        """Such as `%a (ttg.local_alloc, line 7)`."""
        line = f", line {self.op.place.line}" if self.op.place else ""
        return f"{self.op.result!r} ({self.op.name}{line})" if self.op.results else f"{self.op.name}{line}"

    def aligned(self, offset: int) -> int:
        return -(-offset // self.alignment) * self.alignment


class Frame:
    """The shared memory of one function. A call takes its callee's whole frame as one buffer."""

    def __init__(self, function: Op, callees: Mapping[Op, Frame], allocator: Allocator) -> None:
        self.function = function
        self.allocator = allocator
        self.ops = post_order(function)
        """The ops by time."""
        own = (sum(op.attr("partitionNumWarps", ())) for op in self.ops if op.name == "ttg.warp_specialize")
        self.extra_warps: int = max([0, *own, *(callee.extra_warps for callee in callees.values())])
        """The most that run partitions, here or in a callee. They wait for work while the kernel runs."""
        self.sizes = dict(_sizes(function, callees, allocator, self.extra_warps))
        """What each op that might need memory does need, in program order; 0 bytes too."""
        self.buffers = sorted(self._buffers(), key=lambda buffer: _KINDS.index(buffer.kind))
        self.is_tritons: bool = not any(
            _is_ours(op, size, allocator) for op, size in self.sizes.items()
        ) and all(callee.is_tritons for callee in callees.values())
        """Whether Triton has the same buffers, and so the same total."""

    @property
    def total(self) -> int:
        return total_of(self.buffers)

    def _buffers(self) -> Iterator[Buffer]:
        if not self.sizes:
            return
        times = {op: time for time, op in enumerate(self.ops)}
        lives = lifetimes(self.ops, times)
        partitions = partitions_of(self.ops)
        for op, (size, _, alignment) in self.sizes.items():
            if is_allocation(op):
                start, end, last = lives[op.result]
                yield Buffer(op, "allocation", size, alignment, start, end, partitions.get(op), last)
            elif size:
                kind: Kind = "call" if op.name == "tt.call" else "scratch"
                start = 0 if op is self.function else times[op]
                yield Buffer(op, kind, size, alignment, start, times[op] + 1, partitions.get(op))


def _is_ours(op: Op, size: Size, allocator: Allocator) -> bool:
    """Triton has nothing that we reserve, gives an `i1` one bit, and aligns a call like any scratch."""
    if is_allocation(op):
        holds_bins = any(user.name.startswith("workbench.") for user in op.result.users)
        return holds_bins or bit_width(op.result.type) < 8
    if op.name == "tt.call":
        return size.alignment > SCRATCH_ALIGNMENT
    return RESERVED in op.attrs and op.attr(RESERVED) != tritons_scratch(op, allocator).bytes


def total_of(buffers: Iterable[Buffer]) -> int:
    return max((buffer.top for buffer in buffers), default=0)


def modules_of(graph: Graph) -> list[Op]:
    """The root and the modules inside it: a text with several sections has one for each."""
    modules = [graph.root]
    for module in modules:
        modules += (op for op in module.body.ops if op.name == "builtin.module")
    return modules


def frames_of(module: Op, allocator: Allocator) -> Iterator[Frame]:
    """A frame for each function, callees first. Give each its offsets before asking for the next."""
    functions = functions_by_name(module.body.ops)
    bodies = {function: function.walk() for function in functions.values()}
    calls = {function: callees(ops, functions) for function, ops in bodies.items()}
    try:
        order = list(
            TopologicalSorter({caller: each.values() for caller, each in calls.items()}).static_order()
        )
    except CycleError as cycle:
        raise cycle.args[1][0].error(
            "calls itself, directly or not, so its shared memory has no bound"
        ) from None
    frames: dict[Op, Frame] = {}
    for function in order:
        inner = {call: frames[callee] for call, callee in calls[function].items()}
        frames[function] = Frame(function, inner, allocator)
        yield frames[function]


def live_at_peak(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The buffers that can be live together and take the most bytes. No placement needs less."""
    candidates = [_fullest_moment(buffers)]
    groups: dict[int, dict[int, list[Buffer]]] = {}
    for buffer in buffers:
        if buffer.partition:
            groups.setdefault(buffer.partition.group, {}).setdefault(buffer.partition.region, []).append(
                buffer
            )
    for group, regions in groups.items():
        # Each partition may be at its own peak, on top of what is live around them all.
        inside = [buffer for each in regions.values() for buffer in _fullest_moment(each)]
        outside = [each for each in buffers if not each.partition or each.partition.group != group]
        candidates.append(_live_at(outside, inside[0].start) + inside)
    return max(candidates, key=bytes_of)


def bytes_of(buffers: Iterable[Buffer]) -> int:
    return sum(buffer.size for buffer in buffers)


def _fullest_moment(buffers: Sequence[Buffer]) -> list[Buffer]:
    changes = [change for each in buffers for change in ((each.start, each.size), (each.end, -each.size))]
    live = most = moment = 0
    for time, change in sorted(changes):
        live += change
        if live > most:
            most, moment = live, time
    return _live_at(buffers, moment)


def _live_at(buffers: Iterable[Buffer], time: int) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.start <= time < buffer.end]


def _sizes(
    function: Op, callees: Mapping[Op, Frame], allocator: Allocator, warps: int
) -> Iterator[tuple[Op, Size]]:
    ops = function.walk()
    if warps:
        warps += -warps % _WARPS_IN_A_GROUP
        yield function, Size(warps, f"One byte tells each of {warps} extra warps which partition to run.", 4)
    for op in ops:
        try:
            if op.name in SCRATCH or RESERVED in op.attrs:
                yield op, scratch_under(op, allocator)
            elif is_allocation(op):
                yield op, allocation_size(op)
            elif callee := callees.get(op):
                alignment = max([SCRATCH_ALIGNMENT, *(buffer.alignment for buffer in callee.buffers)])
                yield (
                    op,
                    Size(callee.total, f"All that @{callee.function.attr('sym_name')} needs.", alignment),
                )
        except Error as error:
            if error.place:
                raise
            raise op.error(f"cannot be given shared memory: {error.cause}") from None


def partitions_of(ops: Sequence[Op]) -> dict[Op, Partition]:
    """The partition that each op runs in, if any."""
    partitions: dict[Op, Partition] = {}
    for group in reversed(ops):
        if group.name == "ttg.warp_specialize":
            for region in (group.regions[0], *group.regions[1][0].terminator.regions):
                inside = (op for block in region for outer in block.ops for op in outer.walk())
                partitions |= dict.fromkeys(inside, Partition(group.id, region[0].id))
    return partitions
