"""The steps of `allocate-shared-memory` as a map: each buffer's offset, size and life."""

from __future__ import annotations

from collections import defaultdict

from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.ir.paths import file_name
from workbench.passes.memory.allocation import allocator_of
from workbench.passes.memory.allocation.allocators import follow
from workbench.passes.memory.allocation.buffers import OFFSET, SIZE, TOTAL
from workbench.passes.registry import find_pass
from workbench.passes.step import Step
from workbench.passes.trace import PassRecord
from workbench.widgets.questions import Json

ALLOCATE = "allocate-shared-memory"
TICKS = 8


def unrecorded_map(graph: Graph, allocated: Graph | None = None, target: str = "") -> Json:
    """For IR with no steps to tell: the offsets that it has, or else those that it would get.

    `allocated` is a later state of the same kernel, whose offsets tell which release to follow.
    """
    has_offsets = TOTAL in graph.root.attrs and any(OFFSET in op.attrs for op in graph.ops())
    if allocated and not has_offsets:
        graph = graph.copy()
        follow(graph.root, allocator_of(allocated.root))
    record = Module(graph).run(find_pass(ALLOCATE).with_options(target=target)).passes[0]
    return memory_map(record, as_given=has_offsets) | {"supposed": not has_offsets}


def overflows(record: PassRecord) -> bool:
    """Whether this is an allocation that needs more than its GPU has."""
    frames = (step.facts for step in record.steps if step.rule == "function-total")
    return record.name == ALLOCATE and any(0 < (frame["limit"] or 0) < frame["total"] for frame in frames)


def memory_map(record: PassRecord, as_given: bool = False) -> Json:
    """A map for each function that has buffers, the largest first. `as_given` keeps the input's numbers."""
    placed_at = {
        step.ops[0].id: at
        for at, step in reversed(list(enumerate(record.steps, 1)))
        if "offset" in step.facts
    }
    buffers: dict[str, list[Step]] = defaultdict(list)
    for step in record.steps:
        if step.rule == "buffer":
            buffers[step.facts["function"]].append(step)
    # A caller is placed after its callees, and goes before one that needs as much.
    frames = [step.facts for step in reversed(record.steps) if step.rule == "function-total"]
    return {
        "functions": [
            _function_map(frame, buffers[frame["function"]], placed_at, record.before.graph, as_given)
            for frame in sorted(frames, key=lambda frame: -frame["total"])
            if frame["function"] in buffers
        ]
    }


def _function_map(
    frame: Json, steps: list[Step], placed_at: dict[int, int], graph: Graph, as_given: bool
) -> Json:
    """A call's buffer stands for all that its callee needs."""
    lines: dict[int, int] = {}
    for step in steps:
        start, end = step.facts["lifetime"]
        for time, op in zip((start, end - 1), step.facts["live_ops"], strict=True):
            # An op with regions has its time after its body, and its line before it.
            if (place := graph.op(op).place) and not graph.op(op).regions:
                lines[time] = place.line
    length = max(step.facts["lifetime"][1] for step in steps) + 1
    ticks: list[tuple[int, int]] = []
    for time, line in sorted(lines.items()):
        if not ticks or time - ticks[-1][0] >= length / (2 * TICKS):
            ticks.append((time, line))
    buffers = [_buffer(step) | {"step": placed_at[step.ops[0].id]} for step in steps]
    peak = [buffer for buffer in buffers if buffer["op"] in frame["live_at_peak"]]
    if as_given:
        for buffer in buffers:
            op = graph.op(buffer["op"])
            buffer |= {"offset": op.attr(OFFSET, buffer["offset"]), "bytes": op.attr(SIZE, buffer["bytes"])}
    total, limit = max(buffer["offset"] + buffer["bytes"] for buffer in buffers), frame["limit"]
    packing = f"{frame['peak_live']:,} live at the peak; packed tightly, {frame['tight_total']:,}"
    whose = f"Sizes follow {frame['allocator']}"
    if frame["triton_total"] is None:
        whose += ", but some buffers differ from Triton's"
    fits = limit is None or total <= limit
    verdict = "" if limit is None else f" of {limit:,}" if fits else f", {total - limit:,} over the limit"
    return {
        "name": frame["function"],
        "buffers": buffers,
        "total": total,
        "limit": limit,
        "fits": fits,
        "summary": f"{'✓' if fits else '✕'} {total:,} bytes{verdict}",
        "note": f"{whose}. {packing}.",
        "peak": {
            "ops": [buffer["op"] for buffer in peak],
            "bytes": frame["peak_live"],
            "time": max((buffer["start"] for buffer in peak), default=0),
        },
        "length": length,
        "lines": ticks,
    }


def _buffer(step: Step) -> Json:
    facts, op = step.facts, step.ops[0]
    start, end = facts["lifetime"]
    return {
        "op": op.id,
        "name": str((step.values or step.ops)[0]),
        "kind": op.name.partition(".")[2],
        "source": file_name(facts["source"]) if facts["source"] else "",
        "bytes": facts["bytes"],
        "offset": facts["offset"],
        "start": start,
        "end": end,
        "schemes": [
            {"name": name, "bytes": facts[f"{name}_bytes"]}
            for name in ("swizzled", "padded")
            if f"{name}_bytes" in facts
        ],
    }
