"""Descriptors, tensor memory, partitions and dots of every shape, from real IR, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from tests.cpu.compiling import own

RELEASES = pytest.mark.parametrize("release", ["3.5", "3.9"])
TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "u32": np.uint32,
}


def small(*shape, dtype=np.float16, seed=0):
    """Whole numbers, so that sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def scaled(seed, group, fp4=True):
    """A factor of 128 x 768: its stored values, its scales in blocks, and what they stand for."""
    rng = np.random.default_rng(seed)
    codes, powers = (
        rng.integers(16, size=(128, 768), dtype=np.uint8),
        rng.integers(-2, 3, (128, 768 // group)),
    )
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float)
    scales = (127 + powers).astype(np.uint8) if group == 32 else (2.0**powers).astype("float8_e4m3fn")
    stored = codes[:, ::2] | codes[:, 1::2] << 4 if fp4 else values.astype("float8_e4m3fn")
    blocks = scales.reshape(4, 32, -1, 4).transpose(2, 1, 0, 3).copy()
    return stored, blocks, values * np.repeat(2.0**powers, group, 1)


def has(kernel, name):
    return bool(kernel.module.graph.ops(name))


@RELEASES
@pytest.mark.parametrize("form", ["ttir", "sm90"])
@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_what_lies_outside_the_tensor_is_padding(release, form, padding):
    kernel = own("shifted_copy", "x,out=*fp32:16 rows,columns,top,left=i32", release, form, PADDING=padding)
    x, out = small(20, 48, dtype=np.float32), np.zeros((32, 64), np.float32)
    padded = np.pad(x[:, :41], 100, constant_values=np.nan if padding == "nan" else 0)
    for top, left in (0, 0), (-5, -8), (7, 36), (-40, 0), (3, 60):
        kernel[1](x, out, 20, 41, top, left)
        np.testing.assert_array_equal(out, padded[100 + top :, 100 + left :][:32, :64])


@RELEASES
@pytest.mark.parametrize("form", ["ttir", "sm90"])
def test_blocks_of_three_dimensions(release, form):
    x = small(5, 20, 32)
    out = np.zeros_like(x)
    own("swap_planes", "x,out=*fp16:16 planes=i32", release, form)[1](x, out, 5)
    np.testing.assert_array_equal(out, x[::-1] + 1)


@pytest.mark.parametrize("form", ["ttir", "sm90"])
@pytest.mark.parametrize(
    ("kind", "element"), [("add", "fp32"), ("add", "bf16"), ("add", "fp16"), ("max", "i32"), ("max", "u32")]
)
def test_reducing_stores(form, kind, element):
    x = small(3, 16, 32, dtype=TYPES[element])
    out = np.zeros_like(x[0, :12])
    own("combine_tiles", f"x,out=*{element}:16", "3.9", form, KIND=kind)[3](x, out)
    expected = x.sum(0) if kind == "add" else np.maximum(x.max(0), 0)
    np.testing.assert_array_equal(out.astype(np.float64), expected[:12].astype(np.float64))


@RELEASES
@pytest.mark.parametrize("form", ["ttir", "sm100"])
def test_gather_and_scatter(release, form):
    x, out = small(50, 40), np.full((50, 40), 9, np.float16)
    taken, given = (np.random.default_rng(seed).permutation(56)[:32].astype(np.int32) for seed in (0, 1))
    own("move_rows", "x,out=*fp16:16 taken,given=*i32:16", release, form)[2](x, out, taken, given)
    expected = np.full((56, 40), 9, np.float16)
    expected[given] = np.pad(x, ((0, 6), (0, 0)))[taken]
    np.testing.assert_array_equal(out, expected[:50])


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.9"])
@pytest.mark.parametrize(
    ("form", "rows", "columns", "specialize"),
    [
        ("sm90", 128, 128, False),
        ("sm100", 128, 128, False),
        ("sm100", 128, 256, True),
        ("sm100", 256, 128, False),
        ("sm100", 64, 128, False),
    ],
)
def test_persistent_matmul_that_stores_halves(release, form, rows, columns, specialize):
    signature = "a,b,c=*fp16:16 m,n,k=i32:16"
    kernel = own("persistent_in_halves", signature, release, form, BM=rows, BN=columns, SPECIALIZE=specialize)
    a, b, c = small(400, 208), small(272, 208), np.zeros((400, 272), np.float16)
    kernel[2](a, b, c, 400, 272, 208)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.T.astype(np.float32))
    assert has(kernel, "ttg.warp_specialize") == specialize


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.9"])
def test_attention_in_partitions(release):
    kernel = own("specialised_attention", "q,k,v,out=*fp16:16 length=i32:16", release, "sm100")
    q, k, v, out = np.random.default_rng(0).normal(size=(4, 320, 64)).astype(np.float16)
    kernel[3](q, k, v, out, 320)
    shares = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) / 8)
    np.testing.assert_allclose(out, shares @ v / shares.sum(1, keepdims=True), atol=2e-3)
    assert has(kernel, "ttg.warp_specialize")


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.9"])
@pytest.mark.parametrize(("scale", "group"), [("u8", 32), ("fp8e4nv", 16)])
def test_fp4_with_scales_in_blocks(release, scale, group):
    signature = f"a=*u8:16 a_scales=*{scale}:16 b=*u8:16 b_scales=*{scale}:16 c=*fp32:16 steps=i32"
    kernel = own("fp4_in_blocks", signature, release, "sm100", GROUP=group)
    *a, left = scaled(0, group)
    *b, right = scaled(1, group)
    c = np.zeros((128, 128), np.float32)
    kernel[1](*a, *b, c, 3)
    np.testing.assert_array_equal(c, left @ right.T)
    assert has(kernel, "ttng.tc_gen5_mma_scaled")


@pytest.mark.parametrize("form", ["ttir", "sm80", "sm90", "sm100"])
@pytest.mark.parametrize(
    ("factor", "total", "sizes", "warps", "precision"),
    [
        ("fp16", "fp16", (128, 64, 32), 4, None),
        ("fp16", "fp32", (64, 16, 16), 4, None),
        ("bf16", "fp32", (64, 256, 32), 8, None),
        ("i8", "i32", (128, 32, 64), 4, None),
        ("fp32", "fp32", (64, 64, 32), 4, "ieee"),
        ("fp64", "fp64", (32, 64, 32), 2, "ieee"),
    ],
)
def test_one_dot(form, factor, total, sizes, warps, precision):
    m, n, k = sizes
    signature = f"a,b=*{factor}:16 c=*{total}:16"
    kernel = own("one_dot", signature, "3.9", form, warps, M=m, N=n, K=k, PRECISION=precision)
    a, b = small(m, k, dtype=TYPES[factor]), small(k, n, dtype=TYPES[factor], seed=1)
    c = small(m, n, dtype=TYPES[total], seed=2)
    expected = c + a.astype(float) @ b.astype(float)
    kernel[1](a, b, c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("form", ["ttir", "sm80", "gfx942"])
@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_batched_dot(form, precision):
    a, b, c = small(3, 8, 32, 32, dtype=np.float32)
    own("batched_dot", "a,b,c=*fp32:16", "3.9", form, PRECISION=precision)[1](a, b, c)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.6", "3.7", "3.8", "3.9"])
def test_fp8_by_padded_fp4_through_descriptors(release):
    signature = "a=*fp8e4nv:16 a_scales,b,b_scales=*u8:16 c=*fp32:16 steps=i32"
    kernel = own("mixed_by_descriptors", signature, release, "sm100")
    *a, left = scaled(0, 32, fp4=False)
    *b, right = scaled(1, 32)
    c = np.zeros((128, 128), np.float32)
    kernel[1](*a, *b, c, 3)
    np.testing.assert_array_equal(c, left @ right.T)
    assert has(kernel, "ttng.tmem_copy")


def test_an_operand_that_borrows_an_accumulators_columns():
    x, out, peaks = small(128, 128), np.zeros((128, 128), np.float32), np.zeros(128, np.float32)
    own("gluon.square_twice", "x=*fp16:16 out,peaks=*fp32:16", form="sm100")[1](x, out, peaks)
    np.testing.assert_array_equal(out, np.linalg.matrix_power(x.astype(float), 3))
    np.testing.assert_array_equal(peaks, abs(out).max(1))


def test_a_copy_into_tensor_memory_and_a_slice_of_it():
    x, out = small(256, 64, dtype=np.float32), np.zeros((256, 32), np.float32)
    own("gluon.through_tensor_memory", "x,out=*fp32:16", form="sm100")[1](x, out)
    np.testing.assert_array_equal(out, 2 * x[:, 32:])


def test_partitions_that_hand_a_buffer_over_and_are_started_twice():
    x, out = small(2, 5, 128, dtype=np.int32), np.zeros((2, 128), np.int32)
    own("gluon.hand_over", "x,out=*i32:16 count=i32", form="sm90")[1](x, out, 5)
    np.testing.assert_array_equal(out, x.sum(1))


def test_programs_that_try_to_steal_work_do_each_tile_once():
    visits = np.zeros(8, np.int32)
    own("gluon.steal_work", "visits=*i32:16", form="sm100")[8](visits)
    assert visits.tolist() == [1] * 8
