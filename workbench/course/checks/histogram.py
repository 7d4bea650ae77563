"""Lesson 8: one histogram, three machines."""

from __future__ import annotations

import random
from collections.abc import Iterable
from typing import Any

import workbench as wb
from workbench.course.exercise import call, expect


def held(answer: Any) -> str:
    slips = {
        (2, 7, 1, 4): "lane 0 is the rightmost bit of a ballot.",
        (1, 4, 7, 2): "the first ballot is on the lowest bit, which is worth 1.",
    }
    hint = "take the rightmost bit of each ballot. Those are lane 0's bits, worth 1, 2 and 4."
    expect(tuple(answer), (4, 1, 7, 2), hint, slips)
    return "Three ballots tell every lane the values of all the others."


def count(function: Any) -> str:
    chance = random.Random(0)
    for lanes, bits, share, advice in (
        (8, 2, 1, "Keep a ballot where the bin has a 1, and invert it where the bin has a 0."),
        (8, 2, 0.5, "Lanes that are not among the voters must not count."),
        (64, 3, 0.9, "Assume nothing about the number of lanes, or of ballots."),
    ):
        values = [chance.randrange(2**bits) for _ in range(lanes)]
        counted = [chance.random() < share for _ in values]
        ballots, voters = (
            [_ballot(value >> bit & 1 for value in values) for bit in range(bits)],
            _ballot(counted),
        )
        for bin_ in range(2**bits):
            got = call(function, ballots, voters, bin_)
            right = sum(value == bin_ and counts for value, counts in zip(values, counted, strict=True))
            asked = f"count([{', '.join(map(bin, ballots))}], {bin(voters)}, {bin_})"
            expect(got, right, f"{asked} should be {right}, not {got}. {advice}")
    return "That is the heart of the lowering, for 32 lanes and for 64."


def cost(answer: Any) -> str:
    module = wb.parse(
        str(wb.example("histogram")).replace("<64x", "<1024x").replace("end = 64", "end = 1024")
    )
    ptx = wb.compile(module, "cuda:90", histogram="ballots").asm
    hint = "a thread still has 4 values. How many bits does a bin's number have now?"
    slips = {40: "each value also takes a ballot on whether it counts."}
    expect(answer["ballots"], ptx.count("vote.sync.ballot"), hint, slips)
    hint = "the ballots are right. A lane takes a popcount for each of its bins, for each of its 4 values."
    expect(answer["popcounts"], ptx.count("popc."), hint)
    return "The check compiled that kernel, and counted the same in its PTX."


def _ballot(votes: Iterable[int]) -> int:
    return sum(vote << lane for lane, vote in enumerate(votes))
