"""Microscaling: fp4, scaled dots and AMD's scaled upcasts, against ml_dtypes."""

from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.machines import BOTH, Cpu
from tests.numerics.elementwise import BLOCK, FLOATS, NAMES, assert_same, kernel_text, of
from workbench.dumps.jobs import Job, run_jobs

ELEMENTS = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "bf16": "bf16", "fp16": "f16"}
BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [8, 8], warpsPerCTA = [2, 2], order = [1, 0]}>"
)
MFMA = "#ttg.amd_mfma<{{version = 4, warpsPerCTA = [2, 2], instrShape = {}, isTransposed = true}}>"


def dot_operand(index, parent, width):
    return f"#ttg.dot_op<{{opIdx = {index}, parent = {parent}, kWidth = {width}}}>"


class Text:
    """A kernel on whole matrices. With a target it has layouts, for warps of 64 lanes."""

    def __init__(self, target=None):
        self.target, self.lines, self.parameters, self.arrays = target, [], [], []

    def type(self, shape, element, encoding=BLOCKED):
        return f"tensor<{'x'.join(map(str, shape))}x{element}{f', {encoding}' * bool(self.target)}>"

    def _pointers(self, name, array):
        pointer, shape = f"!tt.ptr<{NAMES[array.dtype]}>", array.shape
        self.parameters.append(f"%{name}_array: {pointer}")
        self.arrays.append(array)
        pointers, integers = self.type(shape, pointer), self.type(shape, "i32")
        offsets = np.arange(array.size).reshape(shape).tolist()
        self.lines += [
            f"%{name}_offsets = arith.constant dense<{offsets}> : {integers}",
            f"%{name}_base = tt.splat %{name}_array : {pointer} -> {pointers}",
            f"%{name}_at = tt.addptr %{name}_base, %{name}_offsets : {pointers}, {integers}",
        ]
        return pointers

    def load(self, name, array, encoding=BLOCKED):
        """Gives the type of %name."""
        loaded, wanted = (self.type(array.shape, NAMES[array.dtype], each) for each in (BLOCKED, encoding))
        pointers = self._pointers(name, array)
        self.lines.append(f"%{name}{'_raw' * (loaded != wanted)} = tt.load %{name}_at : {pointers}")
        if loaded != wanted:
            self.lines.append(f"%{name} = ttg.convert_layout %{name}_raw : {loaded} -> {wanted}")
        return wanted

    def run(self, machine, op, shape, element, encoding=BLOCKED):
        """`op` lacks its result's type."""
        out, result, stored = (
            np.zeros(shape, FLOATS[element]),
            self.type(shape, element, encoding),
            self.type(shape, element),
        )
        pointers = self._pointers("out", out)
        self.lines.append(f"%out{'_raw' * (result != stored)} = {op} -> {result}")
        if result != stored:
            self.lines.append(f"%out = ttg.convert_layout %out_raw : {result} -> {stored}")
        settings = (
            f'"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 64 : i32, ttg.target = "{self.target}"'
        )
        head = f"module attributes {{{settings * bool(self.target)}}} {{\n"
        head += f"tt.func public @scaled({', '.join(self.parameters)}) {{"
        self.text = "\n".join(
            [head, *self.lines, f"tt.store %out_at, %out : {pointers}", "tt.return", "}", "}"]
        )
        machine.run(self.text, (1,), *self.arrays)
        return out


def matrix(rng, format_, shape, packed_axis):
    """As it is stored, and as float64."""
    if format_ != "e2m1":
        stored = rng.normal(size=shape).astype(FLOATS[ELEMENTS[format_]])
        return stored, stored.astype(np.float64)
    codes = rng.integers(16, size=shape, dtype=np.uint8)
    low, high = (codes.take(range(first, shape[packed_axis], 2), packed_axis) for first in (0, 1))
    return np.ascontiguousarray(low | high << 4).view(np.int8), codes.view(ml_dtypes.float4_e2m1fn).astype(
        np.float64
    )


def scales(rng, shape, kind="e8m0", spread=4):
    if kind == "e4m3":
        return matrix(rng, kind, shape, 0)
    stored = rng.integers(127 - spread, min(256, 128 + spread + 1), size=shape, dtype=np.uint8)
    return stored.view(np.int8), stored.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)


def check_dot(
    machine,
    rng,
    left,
    right,
    scaled="ab",
    *,
    k_packed=True,
    kind="e8m0",
    target=None,
    result=BLOCKED,
    batch=(),
):
    m, n, k, group = 64, 32, 128, 32 if kind == "e8m0" else 16
    text, operands, types, values = Text(target), [], [], []
    for index, (side, format_, shape) in enumerate((("a", left, (m, k)), ("b", right, (k, n)))):
        stored, value = matrix(rng, format_, (*batch, *shape), -1 if k_packed == (side == "a") else -2)
        types.append(
            text.load(side, stored, BLOCKED if result == BLOCKED else dot_operand(index, result, 16))
        )
        operands.append(f"%{side}")
        if side in scaled:
            stored, scale = scales(rng, (*batch, shape[index], k // group), kind)
            types[-1] += f", {text.load(f'{side}_scale', stored)}"
            operands[-1] += f" scale %{side}_scale"
            scale = scale.repeat(group, -1)
            value = value * (scale.swapaxes(-1, -2) if index else scale)
        values.append(value)
    total = rng.normal(size=(*batch, m, n)).astype(np.float32)
    text.load("c", total, result)
    packing = "" if k_packed else ", lhs_k_pack = false, rhs_k_pack = false"
    op = f"tt.dot_scaled {', '.join(operands)}, %c lhs = {left} rhs = {right}"
    op += f" {{fastMath = false{packing}}} : {' * '.join(types)}"
    out = text.run(machine, op, total.shape, "f32", result)
    assert np.all(
        np.abs(out - (values[0] @ values[1] + total)) <= 1e-5 * (np.abs(values[0]) @ np.abs(values[1]) + 1)
    )
    return text.text


@BOTH
@pytest.mark.parametrize(
    ("left", "right", "scaled", "options"),
    [
        ("e2m1", "e2m1", "ab", {}),
        ("e2m1", "e2m1", "ab", {"kind": "e4m3"}),
        ("e2m1", "e2m1", "ab", {"k_packed": False}),
        ("e4m3", "e2m1", "ab", {}),
        ("e4m3", "e2m1", "ab", {"batch": (2,)}),
        ("e5m2", "e4m3", "", {}),
        ("e2m1", "bf16", "a", {}),
        ("fp16", "e4m3", "b", {}),
    ],
)
def test_scaled_dots_without_layouts(machine, rng, left, right, scaled, options):
    check_dot(machine, rng, left, right, scaled, **options)


@pytest.mark.parametrize(
    "result", [BLOCKED, MFMA.format([32, 32, 64]), MFMA.format([16, 16, 128])], ids=["blocked", "32", "16"]
)
@pytest.mark.parametrize(("left", "right"), [("e2m1", "e2m1"), ("e4m3", "e2m1"), ("e5m2", "e5m2")])
def test_scaled_dots_in_amds_layouts(rng, left, right, result):
    text = check_dot(Cpu(), rng, left, right, target="hip:gfx950", result=result)
    assert "v_mfma" in wb.compile(wb.parse(text)).asm


@pytest.mark.parametrize("element", ["bf16", "f16"])
@pytest.mark.parametrize(
    ("format_", "axis", "group"), [("e2m1", 0, 1), ("e2m1", 1, 32), ("e4m3", 1, 1), ("e5m2", 1, 1)]
)
def test_upcasts_with_every_scale(rng, format_, axis, group, element):
    text, (stored, values) = Text("hip:gfx950"), matrix(rng, format_, (64, 64), axis)
    stored_scales, factors = scales(rng, (64, 64 // group), spread=127)
    types = f"{text.load('x', stored)}, {text.load('scale', stored_scales)}"
    kind, attributes = ("fp4", f"{{axis = {axis} : i32}}") if format_ == "e2m1" else ("fp8", "")
    out = text.run(
        Cpu(), f"amdg.scaled_upcast_{kind} %x scale %scale {attributes} : {types}", (64, 64), element
    )
    assert_same(out.ravel(), (values * factors.repeat(group, 1)).astype(out.dtype).ravel())


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("format_", ["e2m1", "e4m3"])
def test_upcast_mxfp(rng, format_, index):
    parent, shape = MFMA.format([32, 32]), (128, 64) if index else (64, 128)
    text, (stored, values) = Text("hip:gfx942"), matrix(rng, format_, shape, 1 - index)
    stored_scales, factors = scales(rng, (64, 4))
    source = text.load("x", stored, dot_operand(index, parent, 4 if format_ == "e2m1" else 8))
    op = f"amdgpu.upcast_mxfp %x, %scale fp_type = {format_} {{fastMath = false}} : {source}, "
    op += text.load("scale", stored_scales)
    out = text.run(Cpu(), op, shape, "bf16", dot_operand(index, parent, 8))
    factors = factors.repeat(32, 1)
    assert_same(out.ravel(), (values * (factors.T if index else factors)).ravel())


def test_scales_that_do_not_fit_are_refused(rng):
    text = Text("hip:gfx950")
    (x, _), (scale, _) = matrix(rng, "e4m3", (64, 64), 1), scales(rng, (32, 2))
    types = f"{text.load('x', x)}, {text.load('scale', scale)}"
    with pytest.raises(wb.Error, match="cannot spread 32x2 scales over 64x64 values"):
        text.run(Cpu(), f"amdg.scaled_upcast_fp8 %x scale %scale : {types}", (64, 64), "bf16")


PAIRS = [("e2m1", "bf16"), ("e5m2", "e2m1")]
SIDE = 128


@cache
def compiled_by_triton(release, target):
    pointers = {"e2m1": "*u8:16", "bf16": "*bf16:16", "e5m2": "*fp8e5:16"}
    jobs = [
        Job(
            str(Path(__file__).with_name("scaled_kernel.py")),
            "product",
            {"a": pointers[a], "a_scales": "*u8:16", "b": pointers[b], "b_scales": "*u8:16", "c": "*fp32:16"},
            {"A": a, "B": b, "SIDE": SIDE},
            target,
        )
        for a, b in PAIRS
    ]
    return dict(zip(PAIRS, run_jobs(jobs, needs.triton_wheel(release)), strict=True))


@pytest.mark.parametrize("formats", PAIRS, ids="-".join)
@pytest.mark.parametrize(
    "target", ["cuda:80", "cuda:90", "cuda:100", "hip:gfx942", "hip:gfx950", "hip:gfx1100"]
)
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_what_triton_makes_of_fp4_products(rng, release, target, formats):
    outcome = compiled_by_triton(release, target)[formats]
    assert outcome.error is None
    arrays, values = [], []
    for index, format_ in enumerate(formats):
        (stored, value), (codes, scale) = (
            matrix(rng, format_, (SIDE, SIDE), 1 - index),
            scales(rng, (SIDE, 4)),
        )
        scale = np.ones((SIDE, SIDE)) if format_ == "bf16" else scale.repeat(32, 1)
        arrays += [stored, codes]
        values.append(value * (scale.T if index else scale))
    out = np.zeros((SIDE, SIDE), np.float32)
    Cpu().run(outcome.stages["ttgir"], (1,), *arrays, out)
    assert np.all(np.abs(out - values[0] @ values[1]) <= 1e-5 * (np.abs(values[0]) @ np.abs(values[1])))


def test_ir_that_release_0_1_decomposed_still_compiles():
    """It reads scales as E8M0, which Triton does not accept."""
    scales = of("f8E8M0FNU")
    ops = [
        (f"tt.bitcast %x0 : {of('i8')} -> {scales}\n%wide = tt.fp_to_fp %y0 : {scales} -> {of('f32')}", "f32")
    ]
    codes, out = np.arange(BLOCK).astype(np.uint8), np.zeros(BLOCK, np.float32)
    Cpu().run(kernel_text(["i8"], ops).replace("%y0_at, %y0", "%y0_at, %wide"), 1, codes, out)
    np.testing.assert_array_equal(out, codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32))
