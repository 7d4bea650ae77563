"""Conversions between all float types, and to and from integers."""

import numpy as np
import pytest

import workbench as wb
from tests.machines import BOTH, Cpu
from tests.numerics.elementwise import (
    DTYPES,
    FLOATS,
    any_bits,
    apply,
    assert_same,
    edge_cases,
    every,
    kernel_text,
    of,
)
from tests.numerics.rounding import rounded, sizes_of, to_odd

NARROW = [element for element in FLOATS if element not in ("f32", "f64")]
MODES = {
    "rtne": "to_nearest_even",
    "rtz": "toward_zero",
    "up": "upward",
    "down": "downward",
    "away": "to_nearest_away",
}


def size_of(element):
    return np.dtype(DTYPES[element]).itemsize


def fp_to_fp(source, destination, mode="rtne"):
    rounding = f", rounding = {mode}" if size_of(destination) <= size_of(source) else ""
    return f"tt.fp_to_fp %x0{rounding} : {of(source)} -> {of(destination)}", destination


def cast(name, source, destination, mode=""):
    return f"arith.{name} %x0 {mode} : {of(source)} to {of(destination)}", destination


def hard_cases(rng, source, destination):
    """Each number of the destination, each tie between two, and the source's numbers next to those."""
    if source in NARROW:
        return every(source)
    if destination == "f32":
        sizes = np.abs(any_bits(rng, "f32", 20_000))
        above = np.nextafter(sizes, np.float32(np.inf)).astype(np.float64)
    else:
        sizes = sizes_of(destination)
        above = np.append(sizes[1:], 2 * sizes[-1] - sizes[-2])
    marks = np.concatenate([sizes, (sizes + above) / 2]).astype(FLOATS[source])
    near = np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf)])
    return np.concatenate([near, -near, edge_cases(source), any_bits(rng, source, 20_000)])


@pytest.mark.parametrize("element", NARROW)
def test_the_reference_rounds_as_ml_dtypes_does(rng, element):
    x = hard_cases(rng, "f32", element)
    if size_of(element) == 1:
        x = np.clip(x, -np.float32(sizes_of(element)[-1]), np.float32(sizes_of(element)[-1]))
    assert_same(rounded(x.astype(np.float64), element), x.astype(FLOATS[element]), x)


@BOTH
@pytest.mark.parametrize("source", NARROW)
def test_every_narrow_float_to_every_type(machine, source):
    x, others = every(source), [element for element in FLOATS if element != source]
    results = apply(machine, [fp_to_fp(source, element) for element in others], x)
    for element, result in zip(others, results, strict=True):
        assert_same(result, rounded(x.astype(np.float64), element), x, what=element)


@BOTH
@pytest.mark.parametrize(
    ("source", "destination"),
    [(wide, to) for wide in ("f64", "f32", "f16", "bf16") for to in FLOATS if size_of(to) < size_of(wide)],
)
def test_narrowing_rounds_once_in_every_mode(machine, rng, source, destination):
    x = hard_cases(rng, source, destination)
    ops = [cast("truncf", source, destination, mode) for mode in MODES.values()]
    ops += [fp_to_fp(source, destination, mode) for mode in ("rtne", "rtz")]
    for mode, result in zip([*MODES, "rtne", "rtz"], apply(machine, ops, x), strict=True):
        assert_same(result, rounded(x.astype(np.float64), destination, mode), x, what=mode)


@BOTH
@pytest.mark.parametrize("source", ["i1", "i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("name", ["sitofp", "uitofp"])
def test_integers_round_once(machine, rng, source, name):
    width = 1 if source == "i1" else 8 * size_of(source)
    ties = [
        (tie << shift) + off
        for tie in (9, 17, 257, 259, 2049, 2**24 + 1)
        for shift in range(64)
        for off in (-1, 0, 1)
    ]
    numbers = [*ties, *(-tie for tie in ties), *range(256), *map(int, any_bits(rng, "i64", 500))]
    unsigned = [number % 2**width for number in numbers]
    meant = [n - (n >> width - 1 << width) for n in unsigned] if name == "sitofp" else unsigned
    x = np.array(unsigned, np.uint64).astype(DTYPES[source])
    results = apply(machine, [cast(name, source, element) for element in FLOATS], x)
    for element, result in zip(FLOATS, results, strict=True):
        wide = np.array([float(n) if element == "f64" else to_odd(n) for n in meant])
        assert_same(result, rounded(wide, element), x, what=element)


@BOTH
@pytest.mark.parametrize("source", ["f8E4M3FN", "f16", "bf16", "f32", "f64"])
def test_floats_become_integers_towards_zero_and_saturate(machine, rng, source):
    limits = np.array([2.0**power for power in (7, 8, 15, 16, 31, 32, 63, 64)])
    sizes = np.concatenate([limits, np.nextafter(limits, 0), np.exp2(rng.uniform(-2, 66, 1000))])
    x = np.concatenate([np.concatenate([sizes, -sizes]).astype(FLOATS[source]), edge_cases(source)])
    whole = [int(each) for each in np.nan_to_num(x.astype(np.float64))]
    cases = [(name, bits) for name in ("fptosi", "fptoui") for bits in (8, 16, 32, 64)]
    results = apply(machine, [cast(name, source, f"i{bits}") for name, bits in cases], x)
    for (name, bits), result in zip(cases, results, strict=True):
        low = -(2 ** (max(bits, 32) - 1)) if name == "fptosi" or bits < 32 else 0
        expected = [min(max(n, low), low + 2 ** max(bits, 32) - 1) % 2**bits for n in whole]
        assert_same(result, np.array(expected, np.uint64).astype(result.dtype), x, what=f"{name} {bits}")


def test_a_machine_with_no_f16_instructions_gets_none(monkeypatch):
    x = every("f16")
    ops = [cast("extf", "f16", "f32"), (f"arith.mulf %x0, %x0 : {of('f16')}", "f16")]
    module = wb.parse(kernel_text(["f16"], ops))
    monkeypatch.setattr("workbench.emulator.linking.has_halves", lambda: False)
    assert not any(word in wb.compile(module, "cpu").llvm for word in ("fpext", "fptrunc", "fmul half"))
    wide, square = apply(Cpu(), ops, x)
    assert_same(wide, x.astype(np.float32), x)
    assert_same(square, x * x, x)


def test_an_unknown_float_type_is_named():
    ops = [
        (f"tt.bitcast %x0 : {of('i8')} -> {of('f8E3M4')}", "f8E3M4"),
        (f"arith.extf %y0 : {of('f8E3M4')} to {of('f32')}", "f32"),
    ]
    with pytest.raises(wb.Error, match="f8E3M4"):
        wb.compile(wb.parse(kernel_text(["i8"], ops)), "cpu")
