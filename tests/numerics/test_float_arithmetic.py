"""Arithmetic in every float type, against NumPy's in float64 or exact fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest

import workbench as wb
from tests.machines import BOTH
from tests.numerics.elementwise import (
    FLOATS,
    any_bits,
    apply,
    assert_same,
    combinations,
    edge_cases,
    every,
    extern,
    kernel_text,
    of,
    uniform,
)
from tests.numerics.rounding import rounded, to_odd

EVERY_TYPE = pytest.mark.parametrize("element", FLOATS)


def operands(rng, element, count=2, size=10_000):
    if element.startswith("f8") and count == 2:
        return combinations(every(element), every(element))
    return [
        np.concatenate([edges, any_bits(rng, element, size), rng.normal(size=size).astype(FLOATS[element])])
        for edges in combinations(*[edge_cases(element)] * count)
    ]


def widened(*arrays):
    return [array.astype(np.float64) for array in arrays]


@BOTH
@EVERY_TYPE
def test_operations_are_correctly_rounded(machine, rng, element):
    x, y = operands(rng, element)
    cases = {
        "arith.addf": np.add,
        "arith.subf": np.subtract,
        "arith.mulf": np.multiply,
        "tt.precise_divf": np.divide,
        "arith.remf": np.fmod,
    }
    ops = [*(uniform(name, element, 2) for name in cases), uniform("tt.precise_sqrt", element)]
    *results, root = apply(machine, ops, x, y)
    for (name, function), result in zip(cases.items(), results, strict=True):
        assert_same(result, rounded(function(*widened(x, y)), element), x, y, what=name)
    assert_same(root, rounded(np.sqrt(*widened(x)), element), x)


@BOTH
@EVERY_TYPE
def test_division_is_within_two_ulps_in_f32_and_correct_elsewhere(machine, rng, element):
    x, y = operands(rng, element)
    (result,) = apply(machine, [uniform("arith.divf", element, 2)], x, y)
    expected = rounded(np.divide(*widened(x, y)), element)
    if element == "f32" and machine.name == "gpu":
        result = np.where(np.abs(result - expected) <= 2 * np.abs(np.spacing(expected)), expected, result)
    assert_same(result, expected, x, y)


@BOTH
@EVERY_TYPE
def test_signs_extremes_and_clamps(machine, rng, element):
    x, y, z = operands(rng, element, 3)
    a, b, c = widened(x, y, z)
    clamp = f"tt.clampf %x0, %x1, %x2, propagateNan = {{}} : {of(element)}"
    cases = {
        uniform("arith.negf", element): -a,
        uniform("math.absf", element): np.abs(a),
        uniform("math.copysign", element, 2): np.copysign(a, b),
        uniform("arith.maximumf", element, 2): np.where(
            a == b, np.where(np.signbit(a), b, a), np.maximum(a, b)
        ),
        uniform("arith.minimumf", element, 2): np.where(
            a == b, np.where(np.signbit(a), a, b), np.minimum(a, b)
        ),
    }
    # Which zero these give is left open, as is what a signalling NaN does.
    a, b, c = (np.where(np.isnan(each), np.nan, each) for each in (a, b, c))
    x, y, z = (each.astype(FLOATS[element]) for each in (a, b, c))
    loose = {
        uniform("arith.maxnumf", element, 2): np.fmax(a, b),
        uniform("arith.minnumf", element, 2): np.fmin(a, b),
        (clamp.format("none"), element): np.fmin(np.fmax(a, b), c),
        (clamp.format("all"), element): np.minimum(np.maximum(a, b), c),
    }
    for (op, expected), result in zip(
        (cases | loose).items(), apply(machine, [*cases, *loose], x, y, z), strict=True
    ):
        known = ~np.isnan(b) if "copysign" in op[0] else slice(None)
        if op in loose:
            result, expected = result.astype(np.float64) + 0.0, expected + 0.0
        assert_same(result[known], expected.astype(FLOATS[element])[known], x[known], y[known], what=op[0])


@BOTH
@EVERY_TYPE
def test_comparisons(machine, rng, element):
    x, y = operands(rng, element)
    a, b = widened(x, y)
    unordered = np.isnan(a) | np.isnan(b)
    cases = {
        "ord": ~unordered,
        "uno": unordered,
        "true": np.ones_like(unordered),
        "false": np.zeros_like(unordered),
    }
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)(a, b)
        cases |= {f"o{name}": holds & ~unordered, f"u{name}": holds | unordered}
    results = apply(machine, [(f"arith.cmpf {name}, %x0, %x1 : {of(element)}", "i1") for name in cases], x, y)
    for (name, expected), result in zip(cases.items(), results, strict=True):
        assert_same(result, expected, x, y, what=name)


def exactly(function, *arrays, to_float=to_odd):
    """Where an operand is not finite, or the result is not or is zero, float64 gives the answer."""
    plain = function(*widened(*arrays))
    rows = zip(plain, *widened(*arrays), strict=True)
    return np.array(
        [
            to_float(function(*map(Fraction, row)))
            if result and np.isfinite([result, *row]).all()
            else result
            for result, *row in rows
        ]
    )


@BOTH
@pytest.mark.parametrize("element", ["f32", "f16", "bf16", "f8E5M2"])
def test_fma_rounds_once(machine, rng, element):
    x, y, z = (each[::3] for each in operands(rng, element, 3))
    (result,) = apply(machine, [uniform("math.fma", element, 3)], x, y, z)
    assert_same(result, rounded(exactly(lambda a, b, c: a * b + c, x, y, z), element), x, y, z)


@BOTH
@pytest.mark.parametrize(("suffix", "mode"), {"rn": "rtne", "rz": "rtz", "ru": "up", "rd": "down"}.items())
def test_calls_that_name_their_rounding(machine, rng, suffix, mode):
    x, y, z = (each[::7] for each in operands(rng, "f32", 3, 3000))
    cases = {
        "fadd": (2, lambda a, b: a + b),
        "fsub": (2, lambda a, b: a - b),
        "fmul": (2, lambda a, b: a * b),
        "fdiv": (2, lambda a, b: a / b),
        "frcp": (1, lambda a: 1 / a),
        "fmaf": (3, lambda a, b, c: a * b + c),
    }
    ops = [extern(f"__nv_{name}_{suffix}", ["f32"] * count, "f32") for name, (count, _) in cases.items()]
    ops += [
        extern(f"__nv_fsqrt_{suffix}", ["f32"], "f32"),
        extern(f"__nv_float2int_{suffix}", ["f32"], "i32"),
    ]
    ops.append((f"tt.bitcast %x1 : {of('f32')} -> {of('i32')}", "i32"))
    ops.append(
        (extern(f"__nv_int2float_{suffix}", ["i32"], "f32")[0].replace("%x0", f"%y{len(ops) - 1}"), "f32")
    )
    *results, root, whole, integer, real = apply(machine, ops, x, y, z)
    for (name, (count, function)), result in zip(cases.items(), results, strict=True):
        expected = exactly(function, *(x, y, z)[:count])
        if mode == "down" and name in ("fadd", "fsub", "fmaf"):
            # A zero sum is -0 unless both terms are +0: the mirror image of the other modes.
            mirrored = -function(*widened(*((-x, y, -z) if count == 3 else (-x, -y))))
            expected = np.where(expected == 0, mirrored, expected)
        assert_same(result, rounded(expected, "f32", mode), x, y, z, what=name)
    assert_same(root, rounded(np.sqrt(*widened(x)), "f32", mode), x)
    to_whole = {"rtne": np.rint, "rtz": np.trunc, "up": np.ceil, "down": np.floor}[mode]
    assert_same(whole, np.clip(to_whole(np.nan_to_num(*widened(x))), -(2**31), 2**31 - 1), x)
    assert_same(real, rounded(integer.astype(np.float64), "f32", mode), integer)


@BOTH
@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_a_product_is_fused_into_a_sum(machine, rng, element):
    x, y, z = rng.normal(size=(3, 1000)).astype(FLOATS[element])
    sums = ("addf %x2, %y0", "subf %y0, %x2", "subf %x2, %y0", "subf %y0, %y0")
    ops = [uniform("arith.mulf", element, 2), *((f"arith.{text} : {of(element)}", element) for text in sums)]
    _, *results = apply(machine, ops, x, y, z)
    product, term = widened(np.multiply(*widened(x, y)), z)
    expected = (term + product, product - term, term - product, np.zeros(1000))
    for result, wide in zip(results, expected, strict=True):
        assert_same(result, rounded(wide, element), x, y, z)


def test_nvidia_gets_the_instructions_that_make_softmax_fast():
    ops = [uniform("math.exp", "f32"), uniform("math.exp2", "f32"), uniform("arith.divf", "f32", 2)]
    ops += [uniform("arith.maximumf", "f32", 2), (f"arith.truncf %x0 : {of('f32')} to {of('bf16')}", "bf16")]
    ptx = wb.compile(wb.parse(kernel_text(["f32", "f32"], ops)), "cuda:80").asm
    for instruction in ("ex2.approx.f32", "ex2.approx.ftz.f32", "div.full.f32", "max.NaN.f32"):
        assert ptx.count(instruction) == 4
    assert ptx.count("cvt.rn.bf16x2.f32") == 2
    assert "call" not in ptx
