"""Lesson 4: shared memory allocation."""

from __future__ import annotations

import itertools
import random
from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, call, expect
from workbench.course.experiments import try_on_cpu
from workbench.passes.memory.allocation.buffers import OFFSET, TOTAL

#: Size, start and end.
Buffer = tuple[int, int, int]


def tiles(answer: Any) -> str:
    slips = {
        4: "the scratch is not live together with the tiles, so it needs no room of its own.",
        2: "the buffers in the IR hold two tiles each. Count the bytes of one tile of a and one of b.",
    }
    hint = "a tile of a is 128 x 32 and a tile of b is 32 x 64, at 2 bytes a number."
    expect(answer, 65_536 // (2 * (128 * 32 + 32 * 64)), hint, slips)
    return "Five pairs take 61,440 bytes."


def peak(function: Any) -> str:
    for buffers in _puzzles():
        right = max(sum(size for size, start, end in buffers if start <= now < end) for now in range(20))
        got = call(function, buffers)
        advice = "Add up only buffers that are live at one time. A buffer is no longer live at its end."
        expect(got, right, f"the peak of {buffers} is {right}, not {got}. {advice}")
    return "No allocator can do with less."


def place(function: Any) -> str:
    for buffers in _puzzles():
        _offsets(function, buffers)

    trace = wb.example("matmul_sm80").run("allocate-shared-memory")
    steps = [step for step in trace.steps if step.rule == "buffer"]
    buffers = [(step.facts["bytes"], *step.facts["lifetime"]) for step in steps]
    offsets = _offsets(function, buffers)
    total = max(offset + size for offset, (size, _, _) in zip(offsets, buffers, strict=True))
    if total > trace.module.graph.root.attr(TOTAL):
        raise Wrong(
            f"the matmul takes {total:,} bytes. Let buffers that are never live together share bytes."
        )

    graph = trace.module.graph.copy()
    for step, offset in zip(steps, offsets, strict=True):
        graph.op(step.ops[0].id).set_attr(OFFSET, offset)
    outcome = try_on_cpu(wb.Module(graph), skip=["allocate-shared-memory"])
    if not outcome:
        raise Wrong(f"with the offsets {offsets}, the matmul fails. {outcome}")
    return f"The matmul ran with your offsets, {offsets}. {outcome}"


def _offsets(function: Any, buffers: list[Buffer]) -> list[int]:
    """The reader's offsets, if they are a packing."""
    offsets = list(call(function, buffers))
    if len(offsets) != len(buffers) or min(offsets) < 0:
        raise Wrong(f"give an offset of 0 or more for each of {buffers}, not {offsets}.")
    for (low, one), (other_low, other) in itertools.combinations(zip(offsets, buffers, strict=True), 2):
        together = one[1] < other[2] and other[1] < one[2]
        if together and low < other_low + other[0] and other_low < low + one[0]:
            raise Wrong(
                f"among {buffers}, you put {one} at {low} and {other} at {other_low}. "
                "They are live together, and their bytes overlap."
            )
    return offsets


def _puzzles() -> list[list[Buffer]]:
    """Small ones first, so that a hint is easy to follow."""
    chance = random.Random(0)
    puzzles = [[(16, 0, 4), (32, 2, 6)], [(16, 0, 4), (32, 4, 6)], [(16, 0, 9), (32, 1, 3), (48, 5, 7)]]
    for count in sorted([3, 4, 5, 6] * 10):
        puzzles.append([(16 * chance.randint(1, 6), *_lifetime(chance)) for _ in range(count)])
    return puzzles


def _lifetime(chance: random.Random) -> tuple[int, int]:
    start = chance.randrange(10)
    return start, start + chance.randint(1, 8)
