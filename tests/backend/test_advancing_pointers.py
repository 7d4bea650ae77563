"""Loops that advance a tensor of many pointers, which NVIDIA's code carries as one address."""

import re

import numpy as np
import pytest

import workbench as wb
from tests.machines import BOTH

SIZE, MIDDLE = 2048, 2**15
LAYOUT = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
NUMBERS, POINTERS = f"tensor<{SIZE}xi32, {LAYOUT}>", f"tensor<{SIZE}x!tt.ptr<i32>, {LAYOUT}>"
#: What each step is in a turn, given the kernel's `stride`.
STEPS = {
    "constant": lambda turn, stride: 7,
    "strides": lambda turn, stride: stride,
    "turns": lambda turn, stride: turn,
    "numbers": lambda turn, stride: np.arange(SIZE),
}


def walk(step):
    """Sums what the pointers pass: before and after each step, and once more after the loop."""
    return f"""
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} {{
  tt.func public @walk(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %stride: i32, %count: i32) {{
    %0 = arith.constant 0 : i32
    %1 = arith.constant 1 : i32
    %half = arith.constant {MIDDLE} : i32
    %constant = arith.constant dense<7> : {NUMBERS}
    %numbers = tt.make_range {{start = 0 : i32, end = {SIZE} : i32}} : {NUMBERS}
    %strides = tt.splat %stride : i32 -> {NUMBERS}
    %offsets = arith.muli %numbers, %strides : {NUMBERS}
    %middle = tt.addptr %x, %half : !tt.ptr<i32>, i32
    %middles = tt.splat %middle : !tt.ptr<i32> -> {POINTERS}
    %first = tt.addptr %middles, %offsets : {POINTERS}, {NUMBERS}
    %sum, %last = scf.for %turn = %0 to %count step %1 iter_args(%so_far = %numbers, %at = %first)
        -> ({NUMBERS}, {POINTERS}) : i32 {{
      %turns = tt.splat %turn : i32 -> {NUMBERS}
      %next = tt.addptr %at, %{step} : {POINTERS}, {NUMBERS}
      %before = tt.load %at : {POINTERS}
      %after = tt.load %next : {POINTERS}
      %both = arith.xori %before, %after : {NUMBERS}
      %more = arith.addi %so_far, %both : {NUMBERS}
      scf.yield %more, %next : {NUMBERS}, {POINTERS}
    }}
    %final = tt.load %last : {POINTERS}
    %total = arith.addi %sum, %final : {NUMBERS}
    %outs = tt.splat %out : !tt.ptr<i32> -> {POINTERS}
    %to = tt.addptr %outs, %numbers : {POINTERS}, {NUMBERS}
    tt.store %to, %total : {POINTERS}
    tt.return
  }}
}}"""


@BOTH
@pytest.mark.parametrize("step", STEPS)
def test_the_pointers_arrive_where_numpys_indices_do(machine, step):
    kernel = machine.compile(walk(step))
    x, out = np.random.default_rng(0).integers(0, 2**20, 2 * MIDDLE, np.int32), np.zeros(SIZE, np.int32)
    for stride, count in (3, 5), (-5, 4), (2, 0):
        at, expected = MIDDLE + stride * np.arange(SIZE), np.arange(SIZE)
        for turn in range(count):
            before, at = at, at + STEPS[step](turn, stride)
            expected += x[before] ^ x[at]
        machine.launch(kernel, 1, x, out, stride, count)
        np.testing.assert_array_equal(out, expected + x[at])


@pytest.mark.parametrize(
    ("step", "carried"), [("constant", 1), ("strides", 1), ("turns", 1), ("numbers", 16)]
)
def test_one_address_is_carried_if_all_take_the_same_step(step, carried):
    """Both the loop's top and the block after it receive them."""
    assert len(re.findall("phi i64", wb.compile(wb.parse(walk(step))).llvm)) == 2 * carried
