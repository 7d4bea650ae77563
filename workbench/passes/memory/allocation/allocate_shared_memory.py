"""Gives every buffer in shared memory an offset, and the module its total.

It mirrors Triton's AllocateSharedMemory. On AMD, shared memory is called LDS.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workbench.errors import Error
from workbench.hardware import known_gpu
from workbench.ir.graph import Graph, Op
from workbench.layouts.conversion import Conversion
from workbench.passes.memory.allocation.allocators import follow, likely_allocators
from workbench.passes.memory.allocation.buffers import (
    OFFSET,
    SIZE,
    TOTAL,
    Buffer,
    Frame,
    bytes_of,
    frames_of,
    live_at_peak,
    modules_of,
)
from workbench.passes.memory.allocation.derivation import derivation
from workbench.passes.memory.allocation.limits import Overflow, shared_memory_limit
from workbench.passes.memory.allocation.offsets import place_like_triton
from workbench.passes.memory.allocation.sizes import conversion_under
from workbench.passes.memory.allocation.tight import pack_tightly
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

_GUESSED = "The text fits several releases, and sizes follow this one. `release=` names another."


@compiler_pass
def allocate_shared_memory(
    graph: Graph, pack: str = "triton", target: str = "", arch: str = ""
) -> Iterator[Step]:
    """Size each buffer, find when it is live, and place it so that no two live buffers overlap.

    `pack=triton` gives the offsets that Triton does, and `pack=tight` searches for better ones.
    `target`, or `arch` as in `gfx942`, replaces the module's `ttg.target` as the GPU to allocate for.
    """
    target = str(known_gpu(target or arch) or target or arch)
    if pack not in ("triton", "tight"):
        raise Error(f"option 'pack' of 'allocate-shared-memory' is triton or tight, not '{pack}'")
    if target not in ("", "cpu") and shared_memory_limit(target) is None:
        raise Error(
            f"the shared memory of '{target}' is not known: name a target such as cuda:90 or hip:gfx942"
        )

    # A text with several sections has several modules, and each gets its own total.
    frames: dict[Op, list[Frame]] = {graph.root: []}
    for module in modules_of(graph):
        if not any(op.name == "tt.func" for op in module.body.ops):
            continue
        allocator, *others = likely_allocators(module, target)
        follow(module, allocator)
        why = _GUESSED if others else "Sizes follow Triton's own pass for the module's release and GPU."
        yield Step("allocator", why, [module], decision=str(allocator), **allocator._asdict())
        for frame in frames_of(module, allocator):
            yield from _explain_sizes(frame)
            yield from _explain_lifetimes(frame)
            yield from _place(frame, pack, shared_memory_limit(target or module.attr("ttg.target")))
            for each in frame.function.ancestors():
                frames.setdefault(each, []).append(frame)
    for module, inside in frames.items():
        yield from _set_total(module, inside, target or module.attr("ttg.target"))


def _set_total(module: Op, frames: list[Frame], target: str) -> Iterator[Step]:
    largest = max(frames, key=lambda frame: frame.total, default=None)
    total, limit = largest.total if largest else 0, shared_memory_limit(target)
    module.set_attr(TOTAL, total)
    why = "The highest end of any buffer." if total else "No op needs shared memory."
    yield Step("total", why, [module], decision=f"{TOTAL} = {total:,}", total=total, limit=limit)
    if largest and limit is not None and total > limit:
        yield _over_limit(Overflow(largest, target, limit))


def _explain_sizes(frame: Frame) -> Iterator[Step]:
    for op, size in frame.sizes.items():
        if op.name == "ttg.convert_layout":
            cost = conversion_under(op, frame.allocator)
            decision = "needs shared memory" if cost.needs_shared_memory else "needs no shared memory"
            yield Step(
                "conversion", cost.why, [op], op.results, decision, kind=cost.kind, **_both_schemes(cost)
            )
            if cost.needs_shared_memory:
                for reason in derivation(cost):
                    yield Step(reason.rule, reason.why, [op], op.results, reason.decision, **reason.facts)
            elif not size.bytes:
                continue
        yield Step("size", size.why, [op], op.results, f"{size.bytes:,} bytes", bytes=size.bytes)


def _explain_lifetimes(frame: Frame) -> Iterator[Step]:
    """Scratch lives for its op alone; an allocation takes a step to explain."""
    for buffer in frame.buffers:
        if buffer.last is None:
            continue
        final = frame.ops[buffer.end - 1]
        alias = "" if buffer.last is buffer.op.result else f" as {buffer.last!r}"
        if final is buffer.op:
            why = "Nothing uses it."
        else:
            where = "inside" if final.regions and buffer.last not in final.operands else "by"
            line = f" on line {final.place.line}" if final.place else ""
            why = f"It is last needed{alias} {where} {final.name}{line}."
        if frame.ops[buffer.start] is not buffer.op:
            why += " A loop carries it round, so it is live before its own op too."
        values = dict.fromkeys((buffer.op.result, buffer.last))
        decision = f"live from time {buffer.start} to {buffer.end}"
        yield Step("lifetime", why, [buffer.op, final], values, decision, lifetime=(buffer.start, buffer.end))


def _place(frame: Frame, pack: str, limit: int | None) -> Iterator[Step]:
    buffers = frame.buffers
    placed = {buffer.op for buffer in buffers}
    for op in frame.ops:
        if SIZE in op.attrs:
            op.set_attr(SIZE, frame.sizes[op].bytes if op in placed else None)
        if OFFSET in op.attrs and op not in placed:
            op.set_attr(OFFSET, None)
            yield Step(
                "stale-offset",
                "It has an offset from an earlier run, but no buffer.",
                [op],
                decision="drop it",
            )
    if not buffers:
        return

    yield from place_like_triton(buffers)
    live = live_at_peak(buffers)
    peak, usual_total = bytes_of(live), frame.total
    tight = pack_tightly(buffers, peak)
    tight_total = max(offset + buffer.size for buffer, offset in tight.items())
    if pack == "tight":
        for buffer, offset in tight.items():
            if offset != buffer.offset:
                why = f"This is the lowest offset that is free for its whole life; it was {buffer.offset:,}."
                buffer.offset = offset
                yield Step("tighten", why, [buffer.op], decision=f"move to {offset:,}", offset=offset)

    totals: dict[str, Any] = {
        "triton_total": usual_total if frame.is_tritons else None,
        "tight_total": tight_total,
        "peak_live": peak,
        "limit": limit,
    }
    for buffer in buffers:
        buffer.op.set_attr(OFFSET, buffer.offset)
        why = f"It takes bytes {buffer.offset:,} to {buffer.top:,}, from time {buffer.start} to {buffer.end}."
        decision = f"{OFFSET} = {buffer.offset:,}"
        yield Step("buffer", why, [buffer.op], buffer.op.results, decision, **_row(buffer, frame), **totals)
    subject = frame.allocator if frame.is_tritons else "With buffers that differ from Triton's, the placement"
    yield Step(
        "function-total",
        f"{subject} takes {usual_total:,} bytes, and tight packing {tight_total:,}. "
        f"At most {peak:,} are live at once.",
        [frame.function],
        decision=f"{frame.total:,} bytes",
        function=frame.function.attr("sym_name"),
        allocator=str(frame.allocator),
        total=frame.total,
        live_at_peak=tuple(buffer.op.id for buffer in live),
        **totals,
    )


def _row(buffer: Buffer, frame: Frame) -> dict[str, Any]:
    """What the table and the memory map show of a buffer."""
    op, source = buffer.op, buffer.op.source
    first, last = frame.ops[buffer.start], frame.ops[buffer.end - 1]
    return {
        "function": frame.function.attr("sym_name"),
        "source": f"{source.file}:{source.line}" if source else None,
        "kind": buffer.kind,
        "bytes": buffer.size,
        "offset": buffer.offset,
        "alignment": buffer.alignment,
        "lifetime": (buffer.start, buffer.end),
        "live_ops": (first.id, last.id),
        **(_both_schemes(conversion_under(op, frame.allocator)) if op.name == "ttg.convert_layout" else {}),
    }


def _both_schemes(cost: Conversion) -> dict[str, Any]:
    swizzled = cost.swizzled.bytes if cost.needs_shared_memory else 0
    return {"swizzled_bytes": swizzled, "padded_bytes": cost.scratch_bytes(padded=True)}


def _over_limit(overflow: Overflow) -> Step:
    sentences = [overflow.cause, *overflow.listing(), *overflow.advice]
    return Step(
        "over-limit",
        " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences),
        [buffer.op for buffer in overflow.live],
        decision=f"{overflow.excess:,} bytes too many",
        total=overflow.frame.total,
        limit=overflow.limit,
        excess=overflow.excess,
        advice=overflow.advice,
    )
