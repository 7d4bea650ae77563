"""Lesson 9: writing a pass."""

from __future__ import annotations

from typing import Any

import numpy as np

import workbench as wb
from workbench.course.exercise import Unanswered, Wrong, expect, is_blank

_KERNEL = """
tt.func public @sums(%out: !tt.ptr<i32>, %counter: !tt.ptr<i32>, %x: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %zero_on_the_right = arith.addi %x, %zero : i32
  %plus_one = arith.addi %zero_on_the_right, %one : i32
  %zero_on_the_left = arith.addi %zero, %plus_one : i32
  %doubled = arith.addi %zero_on_the_left, %zero_on_the_left : i32
  %pair = tt.splat %doubled : i32 -> tensor<1x2xi32>
  %first, %second = tt.split %pair : tensor<1x2xi32> -> tensor<1xi32>
  %place = tt.splat %out : !tt.ptr<i32> -> tensor<1x!tt.ptr<i32>>
  %used_only_by_dead_code = arith.muli %x, %x : i32
  %unused = arith.subi %used_only_by_dead_code, %one : i32
  %old = tt.atomic_rmw add, relaxed, gpu, %counter, %one : (!tt.ptr<i32>, i32) -> i32
  tt.store %place, %first : tensor<1x!tt.ptr<i32>>
  tt.return
}
"""


def bias(answer: Any) -> str:
    for number in range(-1, -33, -1):
        got, right = (number + answer) >> 3, -(-number // 8)
        expect(got, right, f"{number} / 8 should give {right}, but ({number} + {answer}) >> 3 is {got}.")
    return "A division by 2**k needs a bias of 2**k - 1."


def drop_zeros(own_pass: Any) -> str:
    left = _values_left_by(own_pass, "An operand is a value, never a number: constant_of gives its number.")
    for name in ("zero_on_the_right", "zero_on_the_left"):
        if name in left:
            raise Wrong(f"%{name} is still there. Look at both operands, and use op.replace_with.{_KERNEL}")
    return "Both additions of zero are gone, and the kernel still gives the same result."


def sweep(own_pass: Any) -> str:
    left = _values_left_by(own_pass, "Ask each result for its users, and call op.erase().")
    if "unused" in left:
        raise Wrong(f"%unused is still there, though it is pure and has no users.{_KERNEL}")
    if "used_only_by_dead_code" in left:
        raise Wrong(f"erasing one op has left another without users. In which order should you go?{_KERNEL}")
    return "The dead chain is gone, and the atomic addition stays, though nothing uses its result."


def _values_left_by(own_pass: Any, advice: str) -> set[str]:
    """The names of the values after the pass, provided that the kernel still does what it did."""
    trace = wb.parse(_KERNEL, file="test kernel").run(own_pass)
    if not trace.passes[0].changed:
        if is_blank(getattr(own_pass, "function", None), given=3):
            raise Unanswered
        raise Wrong(f"your pass changed nothing in this kernel. {advice}{_KERNEL}")
    out, counter = np.zeros(1, np.int32), np.zeros(1, np.int32)
    wb.compile(trace.module, "cpu")[1](out, counter, 20)
    if counter[0] != 1:
        raise Wrong(f"the atomic addition is lost. Its result is unused, but it has an effect.{_KERNEL}")
    if out[0] != 42:
        raise Wrong(f"for x = 20 this kernel stores 42, but after your pass it stores {out[0]}.{_KERNEL}")
    return {value.name for op in trace.module.graph.ops() for value in op.results}
