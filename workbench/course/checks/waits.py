"""Lesson 6: async copies and wait counts."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, call, expect
from workbench.course.experiments import try_on_cpu


def deeper(answer: Any) -> str:
    slips = {
        3: "the wait counts groups, not trips, and a trip has three groups.",
        11: "this trip needs all three of its tiles, not only the first.",
        12: "that is the whole queue, so it waits for nothing.",
    }
    expect(answer, 9, "draw the queue. How many groups are newer than the last one of this trip?", slips)
    return "The three later trips may stay in flight, with three groups each."


def paired(count: Any) -> str:
    if not isinstance(count, int) or count < 0:
        raise Wrong("a count is a whole number, 0 or more.")
    outcome = try_on_cpu(_with_one_commit_a_pair(count))
    if not outcome:
        raise Wrong(f"that is too high. How many groups are in the queue now?\n{outcome}")
    if try_on_cpu(_with_one_commit_a_pair(count + 1)):
        raise Wrong("that is safe, but it also waits for tiles that this trip does not need.")
    return f"{outcome} With a count of {count + 1}, the CPU stops the kernel."


def wait_count(function: Any) -> str:
    usual = [("a0", 2), ("b0", 1), ("a1", 2), ("b1", 1)]
    cheapest = "The path with the fewest instructions after the needed copy decides, however long it is."
    for paths, needed, right, advice in (
        ([usual], {"b1"}, 0, "A needed copy does not count: it has to land."),
        ([usual], {"b0"}, 3, "Add up the instructions of the copies that come later."),
        ([usual], {"a0", "b0"}, 3, "Of the needed copies, the newest decides."),
        ([usual, usual[:3]], {"b0"}, 2, "The count has to be safe on every path."),
        ([usual[:2], usual], {"a0"}, 1, "The count has to be safe on every path."),
        ([[("a0", 2), ("b0", 4)], [("a0", 2), ("b0", 1), ("b1", 1)]], {"a0"}, 2, cheapest),
        ([[("a0", 9), ("b0", 1)], [("a0", 1), ("b0", 2)]], {"a0"}, 1, cheapest),
        ([usual[2:], usual[:2]], {"b0", "a1"}, 0, "A path may have only some of the needed copies."),
    ):
        got = call(function, paths, needed)
        expect(
            got, right, f"to wait for {sorted(needed)} on {paths}, the count is {right}, not {got}. {advice}"
        )
    return "The rest of update-async-wait-count is about finding those paths through loops and branches."


def _with_one_commit_a_pair(count: int) -> wb.Module:
    graph = wb.example("matmul_sm80").graph.copy()
    commits = graph.ops("ttg.async_commit_group")
    for first, second in zip(commits[::2], commits[1::2], strict=True):
        second.set_operands([*first.operands, *second.operands])
        first.replace_with(second.result)
    graph.ops("ttg.async_wait")[0].set_attr("num", count)
    return wb.Module(graph)
