"""Lesson 5: encoding propagation."""

from __future__ import annotations

from typing import Any

import workbench as wb
from workbench.course.exercise import Wrong, call, expect


def holders(answer: Any) -> str:
    right = wb.example("gluon").run("resolve-auto-encodings").module.layout("%row").copies
    slips = {
        1: "a slice has copies: every thread that holds part of a row needs that row's number.",
        4: "4 lanes stand one under another, in different rows. How many stand side by side?",
        32: "a row has 32 elements, but each of its threads holds 4 of them.",
    }
    expect(answer, right, "how many threads share one row of the tile?", slips)
    return "Thanks to those copies, expand_dims and broadcast move no data."


def propagate(function: Any) -> str:
    wide, both = {"wide"}, {"wide", "narrow"}
    for seeds, pairs, right, advice in (
        ({"a": "wide"}, "ab", dict.fromkeys("ab", wide), "A seed keeps its encoding, and passes it on."),
        ({"b": "wide"}, "ab", dict.fromkeys("ab", wide), "A link works in both directions."),
        ({"a": "wide"}, "de cd bc ab", dict.fromkeys("abcde", wide), "Go on until nothing changes."),
        ({"a": "wide"}, "ab bc ca de", dict.fromkeys("abc", wide), "Only links carry an encoding."),
        (
            {"a": "wide", "d": "narrow"},
            "ab bc cd",
            dict.fromkeys("abcd", both),
            "When a value's set grows, its neighbours have to hear of it again.",
        ),
    ):
        links = [tuple(pair) for pair in pairs.split()]
        facts = call(function, seeds, links)
        for value in "abcde":
            got, wanted = facts.get(value) or "nothing", right.get(value, "nothing")
            case = f"with the seeds {seeds} and the links {links}"
            expect(got, wanted, f"{case}, {value!r} should get {wanted}, not {got}. {advice}")
    return "Change the facts and the rule, and this same loop is any other dataflow analysis."


def settle(text: Any) -> str:
    module = wb.parse(text)
    try:
        resolved = module.run("resolve-auto-encodings").module
    except wb.Error as error:
        raise Wrong(f"{error.cause}. One value cannot have two layouts, but two values can.") from None
    results = resolved.graph.ops("tt.return")[0].operands
    if [resolved.layout(value).held_by(0)[:2] for value in results] != [[(0,), (1,)], [(0,), (128,)]]:
        raise Wrong(
            "the function must still give one tensor in #wide and one in #narrow, as they were defined."
        )
    for value in results:
        op = value.defining_op
        while op and op.name == "ttg.convert_layout":
            op = op.operands[0].defining_op
        if op is None or (op.name, op.attr("start"), op.attr("end")) != ("tt.make_range", 0, 512):
            raise Wrong(f"{value} should still be the range from 0 to 512.")
    if resolved.graph.ops("ttg.convert_layout"):
        return "The conversion moves data between warps. Can you also do it without one?"
    return "Each thread works out its own numbers twice, and no data moves."
