"""Lesson 10: finding a race."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, call, expect
from workbench.course.experiments import try_on_cpu

_BARRIER = ("barrier", None)


def racing(answer: Any) -> str:
    if not isinstance(answer, set | list | tuple):
        raise Wrong("give the addresses as a set, such as {1, 2}.")
    for address, why in (
        (0, "address 0 is read by both warps, but two reads cannot disturb each other."),
        (4, "the barrier lies between the write to address 4 and its read."),
        (12, "only one warp touches address 12, and a thread does its own work in order."),
    ):
        if address in answer:
            raise Wrong(why)
    slips = {frozenset({8}): "two writes race too.", frozenset({16}): "look before the barrier too."}
    expect(frozenset(answer), {8, 16}, "compare the warps on each side of the barrier in turn.", slips)
    return "Address 8 is read and written before the barrier, and address 16 is written twice after it."


def mend(name: Any) -> str:
    graph = wb.compile(wb.example("matmul_sm80"), "cpu").module.graph.copy()
    graph.ops("gpu.barrier")[1].erase()
    body = list(graph.ops("scf.for")[0].body.ops)
    chosen = next((op for op in body if op.name == name), None)
    if chosen is None:
        raise Wrong('give the name of an op in the loop, in quotes, such as "ttg.async_wait".')
    graph.create("gpu.barrier", before=chosen)
    outcome = try_on_cpu(wb.Module(graph), skip=["allocate-shared-memory", "insert-barriers"])
    if not outcome:
        raise Wrong(f"the barrier must lie after both reads, and before the first copy.\n{outcome}")
    return f"{outcome} Any place between the last read and the first copy will do."


def find_races(function: Any) -> str:
    read, write = ("read", 0), ("write", 0)
    for warps, right, advice in (
        ([[write], [read]], {0}, "Nothing orders these two."),
        ([[read], [write]], {0}, "It does not matter which warp writes."),
        ([[write], [write]], {0}, "Two writes race too."),
        ([[read], [read]], set(), "Two reads do not race."),
        ([[write, read], []], set(), "A warp does not race with itself."),
        ([[write], [("write", 4)]], set(), "The addresses differ."),
        ([[write, _BARRIER], [_BARRIER, read]], set(), "The barrier lies between them."),
        ([[_BARRIER, write], [_BARRIER, read]], {0}, "A barrier before both does not order them."),
        ([[_BARRIER, write, _BARRIER], [_BARRIER, _BARRIER, read]], set(), "Count each warp's barriers."),
        ([[write, _BARRIER, _BARRIER], [_BARRIER, _BARRIER, read]], set(), "Two barriers do as well as one."),
        ([[read], [], [write]], {0}, "Any two warps can race."),
        ([[write, ("read", 4)], [("write", 4), read]], {0, 4}, "Give every address that has a race."),
    ):
        got = call(function, warps)
        if not isinstance(got, set):
            raise Wrong(f"return a set of addresses, not {got!r}.")
        expect(got, right, f"for {warps} the answer is {right}, not {got}. {advice}")
    return "The CPU does much the same, with a count for each warp, since not all warps pass every barrier."
