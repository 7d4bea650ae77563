"""The math library: its error bounds against mpmath, and its special values against C's, through NumPy."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from mpmath import mp

import workbench as wb
from tests.machines import BOTH, GPU_ONLY, Cpu
from tests.numerics.elementwise import (
    FLOATS,
    NAMES,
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
from tests.numerics.references import REFERENCES, arguments, errors
from workbench.passes.lowering.arithmetic.maths.rules import FUNCTIONS

WIDE = pytest.mark.parametrize("element", ["f32", "f64"])
INF, NAN = math.inf, math.nan
IN_NUMPY = {name: getattr(np, name) for name in REFERENCES if hasattr(np, name)} | {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10**x,
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
}
#: Pairs of an argument and its exact result, for the functions that NumPy lacks.
SPECIAL = {
    "erf": [(0.0, 0.0), (-0.0, -0.0), (INF, 1), (-INF, -1), (1e30, 1)],
    "erfc": [(0, 1), (INF, 0), (-INF, 2), (1e30, 0), (-1e30, 2)],
    "erfcx": [(INF, 0), (-INF, INF), (-1e30, INF)],
    "normcdf": [(0, 0.5), (INF, 1), (-INF, 0)],
    "erfinv": [(0.0, 0.0), (-0.0, -0.0), (1, INF), (-1, -INF), (1.5, NAN), (-INF, NAN)],
    "erfcinv": [(0, INF), (1, 0), (2, -INF), (-1, NAN), (3, NAN)],
    "normcdfinv": [(0, -INF), (0.5, 0), (1, INF), (2, NAN)],
    "lgamma": [(1, 0), (2, 0), (0, INF), (-0.0, INF), (-3, INF), (INF, INF), (-INF, INF), (-1e30, INF)],
    "tgamma": [
        (0.0, INF),
        (-0.0, -INF),
        (-3, NAN),
        (INF, INF),
        (-INF, NAN),
        (1e30, INF),
        (-1000.5, -0.0),
        (-1001.5, 0.0),
    ]
    + [(n + 1, math.factorial(n)) for n in range(11)],
    "sinpi": [(0.0, 0.0), (-0.0, -0.0), (1, 0.0), (-3, -0.0), (1e30, 0.0), (1.5, -1), (INF, NAN)],
    "cospi": [(0, 1), (0.5, 0.0), (-1.5, 0.0), (2**23 + 1, -1), (1e30, 1), (INF, NAN)],
    "rcbrt": [(0.0, INF), (-0.0, -INF), (-INF, -0.0), (8, 0.5)],
}


def call(machine, name, *inputs):
    """Through ocml's name, for which no GPU's approximate instruction stands in."""
    types = [NAMES[array.dtype] for array in inputs]
    return apply(machine, [extern(f"__ocml_{name}_{types[0]}", types, types[0])], *inputs)[0]


def test_every_approximate_function_is_tested_and_has_its_bound_in_the_docs():
    bounds = {name: function.ulps for name, function in FUNCTIONS.items() if function.ulps}
    assert set(bounds) == set(REFERENCES)
    page = (Path(__file__).parents[2] / "docs/math.md").read_text()
    rows = re.findall(r"^\| ([\d.]+) \| (.*) \|$", page, re.MULTILINE)
    assert {name: float(ulps) for ulps, names in rows for name in re.findall(r"`(\w+)`", names)} == bounds


@BOTH
@WIDE
@pytest.mark.parametrize("name", REFERENCES)
def test_error_bounds(machine, rng, name, element):
    function = FUNCTIONS[name]
    inputs = arguments(rng, name, function.takes, element, 150 if "inv" in name else 1500)
    error = errors(name, call(machine, name, *inputs), *inputs)
    assert error.max() <= function.ulps, [each[error.argmax()] for each in inputs]


@BOTH
@WIDE
def test_angles_next_to_a_multiple_of_half_pi(machine, element):
    # The last of each is the float that comes closest of all.
    closest = {"f32": 16367173 * 2.0**72, "f64": 6381956970095103 * 2.0**797}[element]
    multiples = [
        *range(1, 300),
        161,
        20862,
        29327,
        204551,
        9206271,
        147373367,
        683565275,
        *(3**n for n in range(40)),
    ]
    with mp.workprec(200):
        x = np.array([*(float(n * mp.pi / 2) for n in multiples), closest], FLOATS[element])
    names = ("sin", "cos", "tan")
    results = apply(machine, [uniform(f"math.{name}", element) for name in names], x)
    for name, result in zip(names, results, strict=True):
        assert errors(name, result, x).max() <= FUNCTIONS[name].ulps


@BOTH
@WIDE
@pytest.mark.parametrize("name", IN_NUMPY)
def test_zeros_infinities_and_nans_are_as_in_c(machine, name, element):
    inputs = combinations(*[edge_cases(element)] * len(FUNCTIONS[name].takes))
    result = call(machine, name, *inputs)
    expected = IN_NUMPY[name](*(each.astype(np.longdouble) for each in inputs)).astype(result.dtype)
    special = ~np.isfinite(expected) | (expected == 0) | (np.abs(expected) == 1)
    close = np.abs(result - expected) <= 4 * np.abs(np.spacing(np.nextafter(expected, 0)))
    assert_same(np.where(close & ~special, expected, result), expected, *inputs)


@BOTH
@WIDE
@pytest.mark.parametrize("name", SPECIAL)
def test_special_values(machine, name, element):
    x, expected = np.array([*SPECIAL[name], (NAN, NAN)], FLOATS[element]).T.copy()
    assert_same(call(machine, name, x), expected, x)


@BOTH
@WIDE
def test_lgamma_of_negative_numbers(machine, rng, element):
    x = -rng.uniform(0, 12, 1000).astype(FLOATS[element])
    with mp.workprec(110):
        true = np.array([float(mp.log(abs(mp.gamma(float(each))))) for each in x])
    assert np.all(
        np.abs(call(machine, "lgamma", x) - true) <= 4 * np.finfo(x.dtype).eps * np.maximum(1, np.abs(true))
    )


@BOTH
@WIDE
def test_whole_powers_are_exact_where_they_can_be(machine, element):
    x, n = combinations(
        np.array([*range(-10, 11), -0.0, INF, -INF, NAN], FLOATS[element]), np.arange(8, dtype=np.int32)
    )
    ops = [
        extern("__nv_powi", [element, "i32"], element),
        (extern("__nv_pow", [element] * 2, element)[0].replace("%x1", "%x2"), element),
    ]
    for result in apply(machine, ops, x, n, n.astype(x.dtype)):
        assert_same(result, np.power(x.astype(np.float64), n), x, n)


def test_ops_that_only_mlir_reads():
    x, n = np.float32([2, -3, INF, NAN]), np.int8([-2, 3, -1, 0])
    ops = [(f"math.{name} %x0 : {of('f32')}", "i1") for name in ("isnan", "isinf", "isfinite")]
    ops.append((f"math.fpowi %x0, %x1 : {of('f32')}, {of('i8')}", "f32"))
    expected = np.isnan(x), np.isinf(x), np.isfinite(x), np.float32([0.25, -27, 0, 1])
    for result, wanted in zip(apply(Cpu(), ops, x, n), expected, strict=True):
        assert_same(result, wanted, x)


def c_remainder(x, y):
    return math.remainder(x, y) if math.isfinite(x) and y else NAN


def c_ilogb(x):
    return np.where(np.isinf(x), 2**31 - 1, np.where(np.isnan(x) | (x == 0), -(2**31), np.frexp(x)[1] - 1))


def c_round(x):
    return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


@BOTH
@WIDE
def test_exact_functions_of_floats(machine, rng, element):
    halves = (np.arange(-40, 40) / 2).astype(FLOATS[element])
    edges = np.concatenate([edge_cases(element), halves, np.nextafter(halves, 0)])
    x, y = (np.concatenate([each, any_bits(rng, element, 5000)]) for each in combinations(edges, edges))
    n = rng.choice([*range(-2200, 2200), *range(-300, 300), *[-(2**31), 2**31 - 1] * 50], len(x)).astype(
        np.int32
    )
    cases = {
        "floor": np.floor(x),
        "ceil": np.ceil(x),
        "trunc": np.trunc(x),
        "nearbyint": np.rint(x),
        "round": c_round(x),
        "sqrt": np.sqrt(x),
        "fabs": np.abs(x),
        "saturate": np.clip(np.nan_to_num(x), 0, 1) + 0.0,
        "logb": np.where(np.isfinite(x) & (x != 0), c_ilogb(x), np.log(np.abs(x))),
        "ilogb": c_ilogb(x),
        "isnan": np.isnan(x),
        "isinf": np.isinf(x),
        "isfinite": np.isfinite(x),
        "signbit": np.signbit(x),
        "fdim": np.where(x <= y, 0, x - y),
        "nextafter": np.where(x == y, y, np.nextafter(x, y)),
        "fmod": np.fmod(x, y),
        "remainder": np.array([c_remainder(*pair) for pair in zip(x.tolist(), y.tolist(), strict=True)]),
    }
    ops = [
        extern(
            f"__ocml_{name}_{element}",
            [element] * len(FUNCTIONS.get(name, FUNCTIONS["rint"]).takes),
            element if expected.dtype.kind == "f" else "i32",
        )
        for name, expected in cases.items()
    ]
    ops.append((extern("__nv_ldexp", [element, "i32"], element)[0].replace("%x1", "%x2"), element))
    cases["ldexp"] = np.ldexp(x, n)
    for (name, expected), result in zip(cases.items(), apply(machine, ops, x, y, n), strict=True):
        assert_same(result, expected, x, y, n, what=name)


@BOTH
def test_functions_of_integers(machine, rng):
    edges = np.array([0, 1, -1, 2, -2, 3, 255, -(2**31), 2**31 - 1], np.int32)
    inputs = [np.concatenate([each, any_bits(rng, "i32", 500)]) for each in combinations(edges, edges, edges)]

    def u(x):
        return x % 2**32

    def low24(x):
        return (x + 2**23) % 2**24 - 2**23

    cases = {
        "abs": lambda x: abs(x),
        "clz": lambda x: 32 - u(x).bit_length(),
        "ffs": lambda x: (x & -x).bit_length(),
        "popc": lambda x: u(x).bit_count(),
        "brev": lambda x: int(f"{u(x):032b}"[::-1], 2),
        "mulhi": lambda x, y: x * y >> 32,
        "umulhi": lambda x, y: u(x) * u(y) >> 32,
        "mul24": lambda x, y: low24(x) * low24(y),
        "umul24": lambda x, y: (x % 2**24) * (y % 2**24),
        "hadd": lambda x, y: x + y >> 1,
        "uhadd": lambda x, y: u(x) + u(y) >> 1,
        "rhadd": lambda x, y: x + y + 1 >> 1,
        "urhadd": lambda x, y: u(x) + u(y) + 1 >> 1,
        "sad": lambda x, y, z: abs(x - y) + z,
        "usad": lambda x, y, z: abs(u(x) - u(y)) + z,
        "byte_perm": lambda x, y, s: sum(
            ((u(y) << 32 | u(x)) >> 8 * (s >> 4 * at & 7) & 255) << 8 * at for at in range(4)
        ),
    }
    ops = [extern(f"__nv_{name}", ["i32"] * f.__code__.co_argcount, "i32") for name, f in cases.items()]
    ops.append(uniform("math.ipowi", "i32", 2))
    cases["ipowi"] = lambda x, n: pow(x, abs(n), 2**32) if n >= 0 or abs(x) == 1 else 0
    for (name, f), result in zip(cases.items(), apply(machine, ops, *inputs), strict=True):
        rows = zip(*(each.tolist() for each in inputs[: f.__code__.co_argcount]), strict=True)
        assert_same(result.view(np.uint32), np.array([u(f(*row)) for row in rows]), *inputs, what=name)


@BOTH
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_narrow_floats_are_computed_in_f32(machine, element):
    x, names = every(element), ("log", "sin", "tanh", "exp", "sqrt")
    results = apply(machine, [uniform(f"math.{name}", element) for name in names], x)
    for name, result in zip(names, results, strict=True):
        expected = getattr(np, name)(x.astype(np.float64)).astype(x.dtype)
        neighbours = np.abs(result.view(np.int16).astype(int) - expected.view(np.int16)) == 1
        assert neighbours.mean() < 0.001
        assert_same(np.where(neighbours, expected, result), expected, x, what=name)


@GPU_ONLY
def test_nvidias_approximate_instructions_keep_their_bounds(machine, rng):
    x = rng.uniform(-80, 80, 2000).astype(np.float32)
    exp, exp2, root, reciprocal = apply(
        machine, [uniform(f"math.{name}", "f32") for name in ("exp", "exp2", "sqrt", "rsqrt")], x
    )
    assert np.all(errors("exp", exp, x) <= 3 + 1.2 * np.abs(x))
    assert errors("exp2", exp2, x).max() <= 2.5
    assert errors("rsqrt", reciprocal[x > 0], x[x > 0]).max() <= 2.5
    np.testing.assert_allclose(root, np.sqrt(x), rtol=2**-22)


@BOTH
@pytest.mark.parametrize("name", ["erf", "tanh"])
def test_activations_that_nvidia_builds_on_its_instructions(machine, rng, name):
    x = np.append(*arguments(rng, name, "f", "f32", 20_000), np.float32([INF, -INF, -0.0, NAN]))
    (result,) = apply(machine, [extern(f"__nv_{name}f", ["f32"], "f32")], x)
    assert errors(name, result[:-4], x[:-4]).max() <= 2.5
    assert_same(result[-4:], np.float32([1, -1, -0.0, NAN]))


@BOTH
def test_fast_calls(machine, rng):
    x, y = rng.uniform(0.1, 1.4, (2, 500)).astype(np.float32)
    cases = {
        "sinf": np.sin(x),
        "cosf": np.cos(x),
        "tanf": np.tan(x),
        "logf": np.log(x),
        "log2f": np.log2(x),
        "log10f": np.log10(x),
        "expf": np.exp(x),
        "exp10f": 10**x,
        "powf": x**y,
        "fdividef": x / y,
    }
    ops = [
        extern(f"__nv_fast_{name}", ["f32"] * (1 + (name in ("powf", "fdividef"))), "f32") for name in cases
    ]
    for expected, result in zip(cases.values(), apply(machine, ops, x, y), strict=True):
        np.testing.assert_allclose(result, expected, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("symbol", "operands", "result", "message"),
    [
        ("__nv_jnf", ["f32"], "f32", "__nv_jnf, which is not in the math library"),
        ("system", ["i32"], "i32", "system, which is not in the math library"),
        ("__nv_dadd_rz", ["f64", "f64"], "f64", "__nv_dadd_rz, which is not in the math library"),
        ("__nv_powf", ["f32"], "f32", r"with \(f32\), but it takes \(float, float\)"),
        ("__nv_powf", ["f32", "f64"], "f32", r"with \(f32, f64\)"),
        ("__nv_sinf", ["i32"], "f32", r"with \(i32\), but it takes \(float\)"),
        ("__nv_sinf", ["f32"], "i32", "does not give i32"),
    ],
)
def test_a_call_that_cannot_be_made_is_named(symbol, operands, result, message):
    with pytest.raises(wb.Error, match=message):
        Cpu().compile(kernel_text(operands, [extern(symbol, operands, result)]))
