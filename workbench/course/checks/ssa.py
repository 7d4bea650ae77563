"""Lesson 1: SSA and def-chains."""

from __future__ import annotations

from typing import Any

import numpy as np

import workbench as wb
from workbench.course.exercise import Wrong, call, expect
from workbench.ir.graph import Value


def users(answer: Any) -> str:
    right = len(wb.example("add").graph.ops("arith.addi")[0].result.users)
    slips = {3: "the three addresses use it, and so does something else. What is the mask made from?"}
    expect(answer, right, "count the lines that have %index_3 among their operands, or click it.", slips)
    return "One index serves the mask and all three addresses."


def depends_on(function: Any) -> str:
    for op in wb.example("add").graph.ops("arith.muli", "tt.addptr", "tt.load", "arith.addf"):
        value = op.result
        found, right = set(call(function, value)), _chain(value)
        if not all(isinstance(each, Value) for each in found):
            raise Wrong("the set should hold the values themselves, not their ops or their names.")
        if value in found:
            raise Wrong(f"leave out the value itself: {value} does not depend on {value}.")
        if missing := right - found:
            lost = min(missing, key=lambda each: each.id)
            advice = "An argument counts too" if lost.defining_op is None else "Follow every operand back"
            raise Wrong(f"{value} also depends on {lost}. {advice}, however far away it is.")
        if extra := found - right:
            raise Wrong(f"{value} does not depend on {extra.pop()}. Start each call with an empty set.")
    return "This set is called a backward slice. Whatever is outside it cannot be to blame."


def subtract(module: Any) -> str:
    x, y = np.arange(16, dtype=np.float32), np.full(16, 100, np.float32)
    out = np.zeros_like(x)
    wb.compile(module, "cpu")[1](x, y, out, x.size)
    if np.array_equal(out, x - y):
        raise Wrong(
            "that is x - y. Follow each operand's def-chain to see which argument it was loaded from."
        )
    if not np.array_equal(out, y - x):
        raise Wrong(f"for x = 1 and y = 100 your kernel gives {out[1]}. Change the line with arith.addf.")
    return "Your kernel was compiled and run, and it gives y - x."


def _chain(value: Value) -> set[Value]:
    operands = value.defining_op.operands if value.defining_op else ()
    return set(operands).union(*map(_chain, operands))
