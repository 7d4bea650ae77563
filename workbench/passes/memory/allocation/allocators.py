"""Which of Triton's allocators a module follows, and what its ops then need."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from workbench.ir.graph import Graph, Op
from workbench.layouts import RELEASES
from workbench.layouts.allocator import Allocator, usual_allocator
from workbench.layouts.conversion import Conversion
from workbench.passes.memory.allocation import sizes
from workbench.passes.memory.allocation.buffers import (
    OFFSET,
    SIZE,
    TOTAL,
    Buffer,
    Frame,
    bytes_of,
    frames_of,
    modules_of,
    total_of,
)
from workbench.passes.memory.allocation.offsets import place_like_triton
from workbench.passes.step import Step

#: On a module that does not say it otherwise, the allocator whose sizes its offsets are for: `3.9 cuda:90`.
FOLLOWED = "workbench.allocator"

_inferred: WeakKeyDictionary[Graph, dict[int, Allocator | None]] = WeakKeyDictionary()


def allocator_of(op: Op) -> Allocator:
    """The allocator that placed the buffers of an op's module, or else the one that would."""
    module = next(each for each in (op, *op.ancestors()) if each.name == "builtin.module")
    return _followed(module) or likely_allocators(module)[0]


def likely_allocators(module: Op, target: str = "") -> list[Allocator]:
    """One for each release that the module may be from, the one to follow first."""
    graph = module.graph
    lanes = module.attr("ttg.threads-per-warp") or (graph.warp_size if module is graph.root else 32)
    first = usual_allocator(target if ":" in target else module.attr("ttg.target"), lanes)
    releases = graph.syntax.candidates if graph.syntax else RELEASES
    found = [Allocator(release, first.target) for release in reversed(releases)]
    if len(found) == 1:
        return found
    if earlier := _followed(module) or _behind_offsets(module, found):
        first = Allocator(earlier.release, first.target)
    elif first.gpu.is_amd and first not in found:
        first = found[-1]
    return list(dict.fromkeys([first, *found]))


def follow(module: Op, allocator: Allocator) -> None:
    """Let later passes find the same sizes, where the module's release and `ttg.target` do not say it."""
    is_stated = likely_allocators(module) == [allocator] and allocator.target == module.attr("ttg.target")
    module.set_attr(FOLLOWED, None if is_stated else " ".join(allocator))


def _followed(module: Op) -> Allocator | None:
    if FOLLOWED not in module.attrs:
        return None
    release, _, target = str(module.attr(FOLLOWED)).partition(" ")
    if release not in RELEASES:
        raise module.error(f"has a {FOLLOWED} that is not a release and a GPU, as in '3.9 cuda:90'")
    return Allocator(release, target)


def _behind_offsets(module: Op, candidates: list[Allocator]) -> Allocator | None:
    """The allocator that gives the module the offsets that it has, if it has any.

    Of several, the one with the smallest buffers: Triton's barriers cover no more than Triton's own bytes.
    """
    if TOTAL not in module.attrs:
        return None
    known = _inferred.setdefault(module.graph, {})
    if module.id not in known:
        given = {op: op.attr(OFFSET) for op in module.walk() if OFFSET in op.attrs}
        matches = {}
        for allocator in candidates:
            buffers = trial_buffers(module, allocator)
            if {each.op: each.offset for each in buffers} == given and total_of(buffers) == module.attr(
                TOTAL
            ):
                matches[allocator] = bytes_of(buffers)
        known[module.id] = min(matches, key=matches.__getitem__, default=None)
    return known[module.id]


def trial_buffers(module: Op, allocator: Allocator) -> list[Buffer]:
    """A module's buffers where an allocator would place them. The module stays as it is."""
    buffers = []
    for frame in frames_of(module, allocator):
        deque(place_like_triton(frame.buffers), maxlen=0)
        buffers += frame.buffers
    return buffers


def placed_frames(graph: Graph) -> list[Frame]:
    """The frames of a module on which `allocate-shared-memory` has run, with the offsets that it has."""
    frames = []
    for module in modules_of(graph):
        for frame in frames_of(module, allocator_of(module)):
            for buffer in frame.buffers:
                if OFFSET not in buffer.op.attrs:
                    raise buffer.op.error(
                        "needs shared memory but has no offset: run allocate-shared-memory first"
                    )
                buffer.offset = buffer.op.attr(OFFSET)
            frames.append(frame)
    return frames


def placed_buffers(graph: Graph) -> dict[Op, Buffer]:
    """The buffer of each op that has one. Offsets count from the start of its function's frame."""
    return {buffer.op: buffer for frame in placed_frames(graph) for buffer in frame.buffers}


def conversion_of(op: Op) -> Conversion:
    """What a `ttg.convert_layout` has to do."""
    return sizes.conversion_under(op, allocator_of(op))


def scratch_of(op: Op) -> sizes.Size:
    """The scratch that an op has, or will get."""
    if SIZE in op.attrs:
        return sizes.Size(op.attr(SIZE), "Triton wrote it on the op.")
    return sizes.scratch_under(op, allocator_of(op))


def reserve(op: Op, needed: int, target: str) -> Iterator[Step]:
    """See that an op gets this much scratch, whichever of the module's releases ends up being followed."""
    op.set_attr(sizes.RESERVED, None)
    usual = [sizes.tritons_scratch(op, each).bytes for each in likely_allocators(op.graph.root, target)]
    if needed > min(usual):
        op.set_attr(sizes.RESERVED, max(needed, usual[0]))
        why = f"This lowering needs more than the {min(usual):,} bytes that Triton may give it."
        yield Step("reserve", why, [op], decision=f"{op.attr(sizes.RESERVED):,} bytes")
