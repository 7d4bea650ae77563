"""What to say when a kernel needs more shared memory than its GPU has: Triton's OutOfResources."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from workbench.errors import Error, Note
from workbench.hardware import GPUS, find_gpu, known_gpu
from workbench.ir.graph import Graph
from workbench.ir.types import MemDescType
from workbench.layouts import buffer_shape
from workbench.layouts.allocator import Allocator
from workbench.layouts.meaning import shape_text
from workbench.passes.memory.allocation.allocators import likely_allocators, placed_frames, trial_buffers
from workbench.passes.memory.allocation.buffers import TOTAL, Buffer, Frame, bytes_of, live_at_peak, total_of
from workbench.passes.memory.allocation.sizes import conversion_under, counted, uses_padding
from workbench.passes.memory.allocation.tight import pack_tightly

_BUFFERS_NAMED = 20
_IN_TRITON = "Triton reports this as OutOfResources"


def shared_memory_limit(target: str | None) -> int | None:
    """The bytes that a block may use on `cuda:90`, `hip:gfx942`... None for the CPU or an unknown GPU."""
    gpu = known_gpu(target)
    return gpu.shared_bytes if gpu else None


def would_fit(graph: Graph, target: str, allocator: Allocator | None = None) -> bool:
    """Whether `allocate-shared-memory` would stay within the limit of a target, by default the module's."""
    limit = shared_memory_limit(target or graph.root.attr("ttg.target"))
    if limit is None:
        return True
    return total_of(trial_buffers(graph.root, allocator or likely_allocators(graph.root, target)[0])) <= limit


def check_fits(graph: Graph, target: str) -> None:
    """Raise if a module whose shared memory has been allocated needs more than the target has."""
    limit = shared_memory_limit(target)
    if limit is not None and graph.root.attr(TOTAL, 0) > limit:
        raise Overflow(max(placed_frames(graph), key=lambda frame: frame.total), target, limit).error()


class Overflow:
    """By how much a frame is over the limit, what is live at its peak, and what would fit."""

    def __init__(self, frame: Frame, target: str, limit: int) -> None:
        self.frame = frame
        self.limit = limit
        self.excess = frame.total - limit
        self.live = sorted(live_at_peak(frame.buffers), key=lambda buffer: -buffer.size)
        memory = "shared memory (LDS)" if find_gpu(target).is_amd else "shared memory"
        self.cause = (
            f"@{frame.function.attr('sym_name')} needs {frame.total:,} bytes of {memory}, "
            f"{self.excess:,} more than the {limit:,} of {target}"
        )
        self.advice = tuple(self._advice(target.partition(":")[0]))

    def error(self) -> Error:
        notes = [Note(text, buffer.op.place) for buffer, text in zip(self.live, self.listing(), strict=False)]
        return Error(self.cause, self.live[0].op.place, [*notes, *map(Note, (*self.advice, _IN_TRITON))])

    def listing(self) -> list[str]:
        """A line for each buffer that is live at the peak, the largest first."""
        lines = [f"live at the peak: {_described(buffer)}" for buffer in self.live[:_BUFFERS_NAMED]]
        if rest := self.live[_BUFFERS_NAMED:]:
            lines.append(f"and {len(rest):,} smaller buffers, {bytes_of(rest):,} bytes in all")
        return lines

    def _advice(self, vendor: str) -> Iterator[str]:
        buffers, peak = self.frame.buffers, bytes_of(self.live)
        if peak <= self.limit:
            tight = max(offset + buffer.size for buffer, offset in pack_tightly(buffers, peak).items())
            if tight <= self.limit:
                yield f"it would fit with pack=tight, in {tight:,} bytes: only {peak:,} are ever live at once"
        # Where the peak itself fits, gaps between buffers are to blame, so their bytes must go too.
        excess = self.excess if peak <= self.limit else peak - self.limit
        yield from _smaller_buffers(self.live, excess, self.frame.allocator)
        roomier = [
            name
            for name, gpu in GPUS.items()
            if name.startswith(vendor) and (gpu.shared_bytes or 0) >= self.frame.total
        ]
        if roomier:
            yield f"it would fit as it is on {', '.join(roomier)}"


def _described(buffer: Buffer) -> str:
    source = f", from {buffer.op.source}" if buffer.op.source else ""
    return f"{buffer.name}, {buffer.size:,} bytes{source}"


def _smaller_buffers(live: Sequence[Buffer], excess: int, allocator: Allocator) -> Iterator[str]:
    """Changes that each take at least `excess` bytes off the peak."""
    staged = {buffer: stages for buffer in live if (stages := _stages(buffer)) > 1}
    if staged:
        saved = sum(buffer.size // stages for buffer, stages in staged.items())
        fewer = -(-excess // max(1, saved))
        if fewer < min(staged.values()):
            yield (
                f"the peak would fit with {counted(fewer, 'stage')} fewer (num_stages): "
                f"each takes {saved:,} bytes"
            )

    largest = live[0]
    if largest.op.name == "ttg.convert_layout" and allocator.pads_on_request:
        padded = not uses_padding(largest.op, allocator)
        other = conversion_under(largest.op, allocator).scratch_bytes(padded)
        if other <= largest.size - excess:
            yield (
                f"the peak would fit with the {'padded' if padded else 'swizzled'} scheme for "
                f"{largest.name}: {other:,} bytes"
            )
    if largest.size > excess:
        yield f"the peak would fit if {largest.name} took at most {largest.size - excess:,} bytes"
    peak = bytes_of(live)
    factor = 1 << (-(-peak // max(1, peak - excess)) - 1).bit_length()
    shape = getattr(largest.op.result.type, "shape", None) if largest.op.results else None
    example = f" than {shape_text(shape)}" if shape else ""
    yield f"the peak would fit with blocks {factor} times smaller{example}, if every buffer shrinks with them"


def _stages(buffer: Buffer) -> int:
    """How many copies of one tile a pipelined buffer holds."""
    if buffer.kind != "allocation":
        return 1
    type_ = cast(MemDescType, buffer.op.result.type)
    return (
        type_.shape[0] if type_.encoding and buffer_shape(type_.encoding, type_.shape) != type_.shape else 1
    )
