"""Inline PTX means on the CPU what it does on a GPU."""

import ml_dtypes
import numpy as np

from tests.machines import BOTH, Cpu
from tests.numerics.elementwise import apply, assert_same
from tests.numerics.test_debugging_ops import assembly


def permuted(x, y, selector):
    eight = np.stack([x, y], 1).view(np.int8)
    choices = selector[:, None] >> np.arange(0, 16, 4) & 15
    picked = np.take_along_axis(eight, choices & 7, 1)
    return np.where(choices & 8, picked >> 7, picked).view(np.uint32).ravel()


@BOTH
def test_bits(machine):
    x, y, z = np.random.default_rng(0).integers(0, 2**32, (3, 512), np.uint32)
    both, by = y.astype(np.uint64) << 32 | x, z & 63
    shift = "{ .reg .b32 by; and.b32 by, $3, 0b111111; // more than the width\\0A %s $0, $1, by; }"
    cases = {
        "prmt.b32 $0, $1, $2, $3;": permuted(x, y, z),
        "lop3.b32 $0, $1, $2, $3, 0xca;": x & y | ~x & z,
        "shf.l.wrap.b32 $0, $1, $2, $3;": both << (z & 31) >> 32,
        "shf.r.wrap.b32 $0, $1, $2, $3;": both >> (z & 31),
        "mad.lo.s32 $0, $1, $2, -3;": x * y - 3,
        "min.u32 $0, $1, $2;": np.minimum(x, y),
        "max.s32 $0, $1, $2;": np.maximum(x.view(np.int32), y.view(np.int32)),
        "bfe.u32 $0, $1, 28, 8;": x >> 28,
        shift % "shl.b32": x.astype(np.uint64) << by,
        shift % "shr.u32": x.astype(np.uint64) >> by,
        shift % "shr.s32": x.view(np.int32).astype(np.int64) >> by,
        "{ .reg .b16 a, b; mov.b32 {a, b}, $1; mov.b32 $0, {b, a}; }": x << 16 | x >> 16,
        "{ .reg .b8 t<4>; mov.b32 {t0, t1, t2, t3}, $1; cvt.s32.s8 $0, t1; }": (x >> 8).astype(np.int8),
    }
    ops = [assembly(text, "=r,r,r,r", ["i32"] * 3, "i32") for text in cases]
    results = apply(machine, ops, *(each.view(np.int32) for each in (x, y, z)))
    for (text, expected), result in zip(cases.items(), results, strict=True):
        np.testing.assert_array_equal(result, expected.astype(np.int32), text)


@BOTH
def test_floats(machine):
    x, y = np.random.default_rng(0).standard_normal((2, 512), np.float32)
    x[:4] = 1 + 2**-11, -1 - 2**-11, np.inf, 1e-40
    pair = "{ .reg .b32 p; .reg .b16 low, high; %s mov.b32 {low, high}, p; cvt.f32.%s $0, high; }"
    half, brain, quarter = (
        x.astype(each) for each in (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2)
    )
    narrow = "{ .reg .b16 q; cvt.rn.satfinite.e5m2x2.f32 q, $1, $2; cvt.rn.f16x2.e5m2x2 p, q; }"
    exact = {
        "cvt.rna.tf32.f32 $0, $1;": (x.view(np.int32) + 0x1000 & ~0x1FFF).view(np.float32),
        "fma.rn.f32 $0, $1, 0f40000000, $2;": 2 * x + y,
        "add.ftz.f32 $0, $1, 0.0;": np.where(abs(x) < 1e-38, 0, x),
        pair % ("cvt.rn.f16x2.f32 p, $1, $2; mul.rn.f16x2 p, p, p;", "f16"): half * half,
        pair % ("cvt.rn.bf16x2.f32 p, $1, $2; abs.bf16x2 p, p;", "bf16"): abs(brain),
        pair % (narrow, "f16"): np.minimum(quarter.astype(np.float32), 57344),
    }
    close = {"tanh.approx.f32 $0, $2;": np.tanh(y), "ex2.approx.ftz.f32 $0, $2;": np.exp2(y)}
    results = apply(machine, [assembly(text, "=f,f,f", ["f32"] * 2, "f32") for text in exact | close], x, y)
    for (text, expected), result in zip(exact.items(), results, strict=False):
        assert_same(result, expected, x, y, what=text)
    np.testing.assert_allclose(results[len(exact) :], list(close.values()), rtol=1e-3)


def test_blackwells_pairs_of_fp4_and_f32():
    x, y = 3 * np.random.default_rng(0).standard_normal((2, 512), np.float32)
    through_fp4 = (
        "{ .reg .b8 q; .reg .b32 p; .reg .b16 low, high; cvt.rn.satfinite.e2m1x2.f32 q, $1, $2; "
        "cvt.rn.f16x2.e2m1x2 p, q; mov.b32 {low, high}, p; cvt.f32.f16 $0, %s; }"
    )
    squares = "{ .reg .b64 p; .reg .b32 low; mov.b64 p, {$1, $2}; mul.f32x2 p, p, p; mov.b64 {low, $0}, p; }"
    texts = through_fp4 % "high", through_fp4 % "low", squares
    results = apply(Cpu(), [assembly(text, "=f,f,f", ["f32"] * 2, "f32") for text in texts], x, y)
    rounded = [np.clip(each, -6, 6).astype(ml_dtypes.float4_e2m1fn) for each in (x, y)]
    for result, expected in zip(results, [*rounded, y * y], strict=True):
        assert_same(result, expected, x, y)
