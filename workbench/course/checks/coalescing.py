"""Lesson 11: coalescing with the profiler."""

from __future__ import annotations

from typing import Any

import numpy as np

import workbench as wb
from workbench.course.exercise import Wrong, call, expect, pair
from workbench.course.experiments import edit, with_tile

_PIXELS = 1024


def red(answer: Any) -> str:
    slips = {
        4: "that is the ideal. But green and blue lie between the reds, and memory delivers whole sectors.",
        32: "lanes that touch the same sector share it, and the reds are only 12 bytes apart.",
        384: "that is the bytes. How many sectors do they make?",
    }
    expect(answer, 12, "lane i reads at address 12 * i. Which sectors do those addresses lie in?", slips)
    return (
        "Two thirds of what arrives is green and blue. Load all three, or keep each colour in its own array."
    )


def count_sectors(function: Any) -> str:
    for addresses, size, right, advice in (
        (range(0, 128, 4), 4, (4, 4), "Eight of these lanes share a sector."),
        (range(0, 512, 16), 16, (16, 16), "Each lane wants `size` bytes."),
        (range(0, 32768, 1024), 4, (32, 4), "The sectors between those that are touched cost nothing."),
        (range(28, 156, 4), 4, (5, 4), "A sector starts at a multiple of 32, wherever the lanes start."),
        ([64], 1, (1, 1), "The ideal is rounded up to whole sectors."),
        ([0, 16] * 16, 16, (1, 1), "A byte that several lanes want counts once."),
        ([0, 64, 4, 68], 4, (2, 1), "Lanes share a sector even if they are not neighbours."),
        (range(31, 64), 1, (2, 2), "Byte 31 is in sector 0, and 33 bytes do not fit in one."),
    ):
        got = pair(call(function, [*addresses], size), "(sectors, ideal)")
        expect(got, right, f"for {addresses} and size {size} the answer is {right}, not {got}. {advice}")
    return "The profiler does this for every request of every warp, and adds up the counts by line."


def narrowest(answer: Any) -> str:
    rows, columns = pair(answer, "(ROWS, COLUMNS)")
    if rows * columns != _PIXELS:
        raise Wrong(f"a tile has {_PIXELS:,} pixels, and yours has {rows * columns:,}.")
    if waste := _waste(columns):
        raise Wrong(f"the load takes {waste}. How many bytes has a row of your tile?")
    if not _waste(columns // 2):
        raise Wrong("that wastes nothing, but so does a narrower tile.")
    return "A row of the tile fills one sector. So the smaller the numbers, the wider a tile has to be."


def _waste(columns: int) -> str:
    """What the load takes beyond the ideal, in words."""
    module = with_tile("brighten_ttir", ROWS=_PIXELS // columns, COLUMNS=columns)
    picture = np.ones((_PIXELS, _PIXELS), np.float16)
    launch = wb.compile(edit(module, "f32", "f16"), "cpu")[1, 1]
    totals = launch(picture, picture.copy(), *picture.shape, profile=True).totals
    counts = (
        (totals[f"global_load_{unit}"], unit, totals[f"ideal_global_load_{unit}"])
        for unit in ("requests", "sectors")
    )
    return ", and ".join(f"{own} {unit} where {ideal} would do" for own, unit, ideal in counts if own > ideal)
