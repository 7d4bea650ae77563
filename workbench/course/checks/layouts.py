"""Lesson 2: layouts as linear maps."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, attribute, call, expect
from workbench.layouts.gf2 import combine


def element(answer: Any) -> str:
    row, column = wb.example("transpose").layout("%tile_41").held_by(lane=5, warp=3)[6]
    slips = {
        (column, row): "give the row first.",
        (row & 8, column): "the warp's two bits pick bases too.",
    }
    hint = "6 is 0b110, so it picks the second and third of the register bases. Do the same for 5 and 3."
    expect(tuple(answer), (row, column), hint, slips)
    return "Six bits are set, so six bases make up the element."


def apply(function: Any) -> str:
    lanes = wb.example("transpose").layout("%tile_41").bases["lane"]
    overlapping = [[0, 1], [0, 2], [1, 1], [3, 2]]
    for bases, advice in (
        (lanes, "Bit 0 of the number picks the first basis, bit 1 the second, and so on."),
        (overlapping, "These bases share bits, so XOR is not the same as + or |."),
    ):
        for number in range(2 ** len(bases)):
            got = tuple(call(function, bases, number))
            right = tuple(combine(steps, number) for steps in zip(*bases, strict=True))
            expect(got, right, f"apply({bases}, {number}) should be {right}, not {got}. {advice}")
    return "The compiler emits just this, as instructions, for a thread to find its own elements."


def coalesced(fields: Any) -> str:
    layout = wb.layout(attribute("blocked", fields), (64, 64))
    if (layout.sizes["lane"], layout.sizes["warp"]) != (32, 4):
        raise Wrong("the numbers of threadsPerWarp must multiply to 32, and those of warpsPerCTA to 4.")
    if layout.copies > 1:
        raise Wrong(f"the pattern is larger than the tile, so each element is loaded {layout.copies} times.")
    if layout.held_by(0)[:8] != [(0, column) for column in range(8)]:
        raise Wrong("thread 0 should start with columns 0 to 7 of row 0. Look at sizePerThread and order.")
    read = [row * 64 + column for lane in range(32) for row, column in layout.held_by(lane)[:8]]
    if sorted(read) != list(range(256)):
        raise Wrong(
            "a warp's first load leaves gaps. How many lanes of 8 elements does it take to fill a row?"
        )
    if read != sorted(read):
        raise Wrong(f"lane 1 starts at {layout.held_by(1)[0]}, not beside lane 0. Look at order.")
    return "Triton chose this same encoding for the 32 x 64 tiles of its matmul."
