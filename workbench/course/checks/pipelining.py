"""Lesson 7: pipelining a Blackwell MMA."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, call, expect
from workbench.course.experiments import edit

_EXAMPLE = "matmul_sm100_unpipelined"
_ARGUMENTS = {"a": "!tt.ptr<f16>", "b": "!tt.ptr<f16>", "c": "!tt.ptr<f16>", "n": "i32", "k": "i32"}


def latency(answer: Any) -> str:
    right = wb.example(_EXAMPLE).run("assign-latencies=num-stages=5").steps[0].facts["latency"]
    expect(
        answer,
        right,
        "the loads are in stage 0, and the multiplication is in the last. How far apart are they?",
    )
    return "Each further stage hides more of the wait for memory, and costs a buffer for each load."


def schedule(function: Any) -> str:
    for trips, lag, advice in (
        (2, 1, "Trip i is loaded at moment i."),
        (4, 2, "Trip i is multiplied at moment i + latency."),
        (3, 0, "With a latency of 0, a trip is loaded and multiplied at the same moment."),
        (1, 3, "A short loop has moments at which nothing starts."),
    ):
        got = [tuple(pair) for pair in call(function, trips, lag)]
        right = list(zip([*range(trips), *[None] * lag], [*[None] * lag, *range(trips)], strict=True))
        expect(got, right, f"schedule({trips}, {lag}) should be {right}, not {got}. {advice}")
    return "The moments with no multiplication are the prologue, which Triton puts before the loop."


def promised(answer: Any) -> str:
    names = set(answer)
    if not names <= _ARGUMENTS.keys():
        raise Wrong(f"choose among {list(_ARGUMENTS)}.")
    load = _load_of_b(names)
    if not load.facts["latency"]:
        raise Wrong(f"the load is not pipelined. What goes into its addresses, on line 13? {load.why}")
    for name in sorted(names):
        if _load_of_b(names - {name}).facts["latency"]:
            raise Wrong(f"the load is pipelined, but it does not need the promise on {name}.")
    return "So a matrix with rows of an odd length can cost a kernel its pipelining."


def _load_of_b(names: set[str]) -> wb.Step:
    module = wb.example(_EXAMPLE)
    for name in _ARGUMENTS.keys() - names:
        argument = f"%{name}: {_ARGUMENTS[name]}"
        module = edit(module, f"{argument} {{tt.divisibility = 16 : i32}}", argument)
    return [step for step in module.run("assign-latencies").steps if step.rule == "load"][1]
