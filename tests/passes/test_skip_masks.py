"""A mask that is skipped would have hidden nothing, even where its sums wrap."""

import operator
import random

import numpy as np
import pytest

import workbench as wb
from tests.passes.test_pipeline import steps

TILE, PLACES, MASK = (f"tensor<16x16x{element}>" for element in ("f32", "i32", "i1"))
POINTERS = "tensor<16x16x!tt.ptr<f32>>"
ROWS, COLUMNS = np.indices((16, 16), np.int32)
COMPARISONS = {"slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge}
TOP = 2**31 - 1
NUMBERS = [0, 1, 14, 15, 16, 17, 31, 40, -1, -15, -16, TOP, TOP - 14, TOP - 15, TOP - 40, -TOP - 1, -TOP + 6]


def kernel(masks):
    """Each mask is a comparison and the terms of its two sides. The kernel stores 16 where all hold."""
    lines = []
    for at, (comparison, *sides) in enumerate(masks):
        for side, (first, *terms) in zip("lr", sides, strict=True):
            lines.append(f"%{side}{at}_0 = arith.addi %{first}, %none : {PLACES}")
            lines += (
                f"%{side}{at}_{n + 1} = arith.addi %{side}{at}_{n}, %{term} : {PLACES}"
                for n, term in enumerate(terms)
            )
        left, right = (f"%{side}{at}_{len(terms) - 1}" for side, terms in zip("lr", sides, strict=True))
        lines.append(f"%mask{at} = arith.cmpi {comparison}, {left}, {right} : {PLACES}")
    body = "\n".join(lines)
    return f"""tt.func public @masked(%out: !tt.ptr<f32>, %first: i32, %second: i32) {{
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %none = arith.constant dense<0> : {PLACES}
      %back = arith.constant dense<-7> : {PLACES}
      %width = arith.constant dense<16> : {PLACES}
      %ones = arith.constant dense<1.0> : {TILE}
      %zeros = arith.constant dense<0.0> : {TILE}
      %range = tt.make_range {{start = 0 : i32, end = 16 : i32}} : tensor<16xi32>
      %down = tt.expand_dims %range {{axis = 1 : i32}} : tensor<16xi32> -> tensor<16x1xi32>
      %across = tt.expand_dims %range {{axis = 0 : i32}} : tensor<16xi32> -> tensor<1x16xi32>
      %row = tt.broadcast %down : tensor<16x1xi32> -> {PLACES}
      %column = tt.broadcast %across : tensor<1x16xi32> -> {PLACES}
      %x = tt.splat %first : i32 -> {PLACES}
      %y = tt.splat %second : i32 -> {PLACES}
      %seen = scf.for %i = %c0 to %c1 step %c1 iter_args(%before = %zeros) -> ({TILE}) : i32 {{
        %scores = tt.dot %ones, %ones, %zeros : {TILE} * {TILE} -> {TILE}
        {body}
        %both = arith.andi %mask0, %mask{len(masks) - 1} : {MASK}
        %shown = arith.select %both, %scores, %zeros : {MASK}, {TILE}
        scf.yield %shown : {TILE}
      }}
      %starts = arith.muli %row, %width : {PLACES}
      %places = arith.addi %starts, %column : {PLACES}
      %outs = tt.splat %out : !tt.ptr<f32> -> {POINTERS}
      %to = tt.addptr %outs, %places : {POINTERS}, {PLACES}
      tt.store %to, %seen : {POINTERS}
      tt.return
    }}"""


@pytest.mark.parametrize("seed", range(10))
def test_random_masks_give_numpys_answer(seed):
    rng = random.Random(seed)

    def side(scalar):
        return [scalar, *rng.sample(["row", "column", "back"], rng.randint(0, 2))]

    masks = [(rng.choice(list(COMPARISONS)), side("x"), side("y")) for _ in range(1 + seed % 2)]
    compiled = wb.compile(wb.parse(kernel(masks)), "cpu")
    assert len(steps(compiled.trace, "skip-mask")) == 1
    out = np.zeros((16, 16), np.float32)
    for x in NUMBERS:
        for y in NUMBERS:
            compiled[1](out, x, y)
            terms = {"x": x, "y": y, "back": -7, "row": ROWS, "column": COLUMNS}
            seen = np.ones((16, 16), bool)
            for comparison, *sides in masks:
                sums = (sum((terms[term] for term in each), 0 * ROWS) for each in sides)
                seen &= COMPARISONS[comparison](*sums)
            np.testing.assert_array_equal(out, 16 * seen, f"{masks} at {x}, {y}")


def test_the_mask_is_computed_only_under_the_branch():
    graph = wb.parse(kernel([("slt", ["x", "column"], ["y"])])).run("skip-masks").module.graph
    (branch,) = graph.ops("scf.if")
    on_tensors = [op for op in graph.ops("arith.cmpi", "arith.select") if "tensor" in str(op.result.type)]
    assert len(on_tensors) == 2 and all(op.block is branch.regions[1][0] for op in on_tensors)


@pytest.mark.parametrize(
    ("old", "new"), [("cmpi slt", "cmpi ult"), ("%l0_1 = arith.addi", "%l0_1 = arith.muli")]
)
def test_other_masks_stay(old, new):
    trace = wb.parse(kernel([("slt", ["x", "column"], ["y"])]).replace(old, new)).run("skip-masks")
    assert [step.rule for step in trace.steps] == ["no-mask"]
