"""Lesson 12: a fast matmul, pass by pass."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import workbench as wb
from workbench.course.exercise import Wrong, call, expect, pair
from workbench.course.experiments import with_tile

_WARPS, _REGISTERS, _SIDES = 8, 128, (64, 128, 256, 512)


def fitting(answer: Any) -> str:
    layouts = f"assign-layouts=target=cuda:90,num-warps={_WARPS},async-mma=true"
    module = with_tile("matmul_ttir", BM=128, BN=256, BK=64)
    steps = module.run(layouts, "assign-latencies=num-stages=10", "pipeline").steps
    right = next(step.facts["slots"] for step in steps if step.rule == "ring")
    slips = {
        right + 1: "round down: a stage that does not quite fit is no use.",
        2 * right + 1: "a number takes 2 bytes.",
    }
    expect(answer, right, "a stage holds a tile of a and a tile of b. How many bytes is that?", slips)
    return "So a larger tile leaves room for fewer stages, and the two have to be tuned together."


def ring(function: Any) -> str:
    for trips, slots, advice in (
        (3, 2, "Iteration i is in slot i % slots."),
        (7, 3, "A trip refills the slot that the trip before it read, for the iteration slots - 1 ahead."),
        (6, 4, "The last slots - 1 trips have nothing left to copy."),
        (2, 5, "The prologue has copied all that so short a loop needs."),
    ):
        got = [pair(each, "(read, refilled)") for each in call(function, trips, slots)]
        read = [trip % slots for trip in range(trips)]
        right = list(zip(read, read[slots - 1 :] + [None] * trips, strict=False))
        expect(got, right, f"ring({trips}, {slots}) should be {right}, not {got}. {advice}")
    return "The pipelined loop carries these two numbers from trip to trip, as %slot and %previous."


def thriftiest(answer: Any) -> str:
    rows, columns = pair(answer, "(BM, BN)")
    if rows not in _SIDES or columns not in _SIDES:
        raise Wrong(f"choose each size among {_SIDES}.")
    if (registers := _registers(rows, columns)) > _REGISTERS:
        raise Wrong(f"the sums would take {registers} registers in each of the {32 * _WARPS} threads.")
    allowed = [(m, n) for m in _SIDES for n in _SIDES if _registers(m, n) <= _REGISTERS]
    own, fewest = _sectors(rows, columns), _sectors(*min(allowed, key=lambda tile: 1 / tile[0] + 1 / tile[1]))
    if own > fewest:
        advice = "Use all the registers." if registers < _REGISTERS else "Which shape has the least BM + BN?"
        raise Wrong(f"that loads {own:,} sectors, and another tile loads {fewest:,}. {advice}")
    return f"That loads {own:,} sectors, where a tile of 64 x 64 loads {_sectors(64, 64):,}."


def _registers(rows: int, columns: int) -> int:
    return rows * columns // (32 * _WARPS)


@cache
def _sectors(rows: int, columns: int) -> int:
    """What the loads take, in a product that is one trip deep."""
    side, depth = max(_SIDES), 64
    module = with_tile("matmul_ttir", BM=rows, BN=columns, BK=depth)
    a, b, c = (np.ones(shape, np.float16) for shape in ((side, depth), (depth, side), (side, side)))
    launch = wb.compile(module, "cpu", num_warps=_WARPS, num_stages=1)[side // rows, side // columns]
    return int(launch(a, b, c, side, depth, profile=True).totals.global_load_sectors)
