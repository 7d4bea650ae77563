"""Blackwell's code, against Triton's own instructions, ptxas, and NumPy on the CPU."""

import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from support.kernels.ir import CACHE
from support.kernels.launches import DTYPES
from support.kernels.ptx import cache_folders, compiled
from support.ptxas import assemble
from tests import needs, oracle
from tests.backend.tcgen05_listing import listing
from workbench.dumps.jobs import Job
from workbench.passes.memory.allocation.tensor_columns import tensor_columns_of

HERE = Path(__file__).parent
TYPES = DTYPES | {"i16": np.int16, "fp8e4nv": ml_dtypes.float8_e4m3fn, "fp8e5": ml_dtypes.float8_e5m2}


def job(file, function, pointers, constants="", values=(), warps=4):
    """`pointers` reads `x,out=fp32 steps=i32!`, where a `!` marks a number."""
    groups = (group.split("=") for group in pointers.split())
    kinds = {name: kind for names, kind in groups for name in names.split(",")}
    signature = {name: f"{kind[:-1]}:16" if "!" in kind else f"*{kind}:16" for name, kind in kinds.items()}
    constants = dict(zip(constants.split(), values, strict=True))
    path = str((HERE / f"{file}_kernels.py").resolve())
    return Job(path, function, signature, constants, "cuda:100", {"num_warps": warps})


def jobs(function, pointers, constants, rows, file="tcgen05"):
    """A row has the types for `pointers`, then the constants, then the number of warps."""
    count = pointers.count("{}")
    return {
        "-".join(map(str, [function, *row])): job(
            file, function, pointers.format(*row[:count]), constants, row[count:-1], row[-1]
        )
        for row in rows
    }


ROUND_TRIPS = jobs(
    "round_trip",
    "x,out={}",
    "M N BM BN STRIDE IN OUT",
    [
        *(("fp32", 128, 64, 128, 64, 1, shape, "32x32b", 4) for shape in ("16x64b", "16x128b", "16x256b")),
        *(("fp16", 128, 64, 128, 64, 2, "32x32b", shape, 4) for shape in ("16x64b", "16x128b", "16x256b")),
        ("fp32", 128, 256, 128, 256, 1, "32x32b", "16x256b", 4),
        ("fp32", 256, 64, 128, 32, 1, "32x32b", "16x256b", 8),
        ("i32", 128, 128, 128, 128, 1, "16x128b", "32x32b", 16),
        ("fp32", 128, 1, 128, 1, 1, "32x32b", "32x32b", 8),
        ("fp32", 64, 64, 64, 64, 1, "32x32b", "16x256b", 4),
        ("fp32", 64, 1, 64, 1, 1, "32x32b", "32x32b", 4),
        ("fp32", 64, 128, 64, 32, 1, "16x64b", "32x32b", 8),
        ("fp32", 128, 32, 64, 32, 1, "32x32b", "16x128b", 4),
        ("fp16", 64, 64, 64, 64, 2, "32x32b", "16x256b", 4),
        ("bf16", 128, 64, 128, 64, 1, "16x256b", "32x32b", 4),
        ("fp16", 128, 1, 128, 1, 2, "32x32b", "32x32b", 4),
        ("i8", 128, 64, 128, 64, 1, "32x32b", "16x128b", 8),
        ("i8", 128, 16, 128, 16, 4, "32x32b", "32x32b", 4),
    ],
)
PARTS = jobs(
    "last_part",
    "x,out={}",
    "M N BM BN START WIDTH",
    [
        ("fp32", 128, 64, 128, 64, 24, 32, 4),
        ("fp16", 256, 64, 128, 64, 32, 16, 4),
        ("fp32", 64, 128, 64, 64, 96, 32, 4),
    ],
)
COPIES = jobs(
    "copy",
    "x,out={}",
    "M N BN SWIZZLE",
    [
        ("fp32", 128, 64, 64, 128, 4),
        ("fp32", 256, 64, 32, 64, 8),
        ("i32", 128, 16, 16, 32, 4),
    ],
)
PRODUCTS = jobs(
    "product",
    "a,b={} c={}",
    "M N K BM BN SWIZZLE LEFT RIGHT",
    [
        *(
            ("fp16", "fp32", 128, 128, 128, 128, 128, swizzle, way, way, 4)
            for swizzle in (32, 64, 128)
            for way in ("k", "mn")
        ),
        ("fp16", "fp32", 64, 8, 16, 64, 8, 0, "tmem", "mn", 4),
        ("bf16", "fp32", 256, 128, 64, 128, 64, 64, "mn", "k", 8),
        ("bf16", "fp32", 64, 128, 32, 64, 32, 32, "k", "mn", 4),
        ("fp16", "fp16", 128, 256, 64, 128, 256, 128, "k", "mn", 4),
        ("fp32", "fp32", 128, 16, 64, 128, 16, 128, "k", "k", 4),
        ("fp8e4nv", "fp32", 128, 128, 64, 128, 128, 64, "mn", "mn", 4),
        ("fp8e5", "fp16", 64, 64, 128, 64, 64, 32, "k", "mn", 4),
        ("i8", "i32", 128, 128, 128, 128, 128, 128, "mn", "k", 4),
        ("u8", "i32", 128, 32, 64, 128, 32, 32, "k", "mn", 4),
        ("fp16", "fp32", 256, 64, 64, 128, 64, 128, "tmem", "mn", 4),
        ("bf16", "fp32", 64, 64, 64, 64, 64, 64, "tmem", "k", 4),
        ("fp8e4nv", "fp32", 128, 64, 128, 128, 64, 64, "tmem", "k", 4),
        ("fp32", "fp32", 128, 64, 32, 128, 64, 64, "tmem", "k", 4),
    ],
)
EXTREMES = jobs("extremes", "x,out=fp32", "M LOWEST NAN", [(128, False, False, 4), (256, True, True, 8)])
PAIRS = jobs("pairs", "x,out={}", "", [("fp32", 4), ("fp16", 4), ("bf16", 4)])
HASTY = jobs("hasty_product", "x=fp16 out=fp32", "", [(4,)])
SIDE_BY_SIDE = jobs("side_by_side", "x,out=fp32", "", [(4,)])
SCALED = jobs(
    "scaled",
    "a={} b={} a_scales,b_scales={} c=fp32",
    "M N K LEFT RIGHT BLOCK ALONG_K",
    [
        ("fp8e4nv", "fp8e5", "u8", 128, 256, 256, "e4m3", "e5m2", 32, True, 4),
        ("fp8e5", "fp8e4nv", "u8", 256, 64, 256, "e5m2", "e4m3", 32, True, 8),
        ("fp8e4nv", "fp8e4nv", "u8", 128, 32, 64, "e4m3", "e4m3", 32, True, 4),
        ("u8", "fp8e4nv", "u8", 128, 128, 128, "e2m1", "e4m3", 32, True, 4),
        ("fp8e5", "u8", "u8", 128, 128, 256, "e5m2", "e2m1", 32, True, 4),
        ("u8", "u8", "u8", 256, 128, 256, "e2m1", "e2m1", 32, True, 4),
        ("u8", "u8", "fp8e4nv", 128, 256, 128, "e2m1", "e2m1", 16, True, 4),
        ("u8", "u8", "u8", 128, 128, 128, "e2m1", "e2m1", 32, False, 4),
    ],
    "scaled",
)
#: Its scales fill half of each cell, which each release stores in another way.
HALF_CELLS = next(name for name, each in SCALED.items() if each.constants["K"] == 64)
#: Those of the CPU's tests, which run them.
PIPELINES = {
    **jobs(
        "persistent_in_halves",
        "a,b,c=fp16 m,n,k=i32!",
        "BM BN SPECIALIZE",
        [(128, 256, True, 4), (256, 128, False, 4), (64, 128, False, 4)],
        "../cpu/triton",
    ),
    **jobs("specialised_attention", "q,k,v,out=fp16 length=i32!", "", [(4,)], "../cpu/triton"),
    **jobs(
        "fp4_in_blocks", "a,b,a_scales,b_scales=u8 c=fp32 steps=i32!", "GROUP", [(32, 4)], "../cpu/triton"
    ),
    **jobs(
        "mixed_by_descriptors",
        "a=fp8e4nv b,a_scales,b_scales=u8 c=fp32 steps=i32!",
        "",
        [(4,)],
        "../cpu/triton",
    ),
}
STEALING = jobs("steal_work", "visits=i32", "", [(4,)], "../cpu/gluon")
BORROWING = jobs("square_twice", "x=fp16 out,peaks=fp32", "", [(4,)], "../cpu/gluon")
#: A B200 cannot reduce as it loads, so Triton compiles these only for a B300.
REDUCING = {name: replace(each, target="cuda:103") for name, each in (EXTREMES | BORROWING).items()}
GLUON = ROUND_TRIPS | PARTS | COPIES | PRODUCTS | HASTY | PAIRS | SIDE_BY_SIDE | STEALING | REDUCING
OF_THE_SET = [name for name in CASES if re.match("matmul(?!_f32)|attention|scaled_dot", name)]
STRAIGHT = [
    *((name, "3.9") for name in ROUND_TRIPS | PARTS | COPIES | PRODUCTS),
    *((name, release) for name in SCALED for release in ("3.6", "3.9")),
    *((name, "3.4") for name, each in SCALED.items() if each.constants["ALONG_K"]),
]
LOOPING = [(name, release) for name in (*OF_THE_SET, *PIPELINES) for release in needs.RELEASES]


@cache
def folders(release):
    needs.triton_wheel(release)
    own = SCALED | PIPELINES | (GLUON if release == "3.9" else {})
    return compiled(release, CACHE / release / "tcgen05", own) | cache_folders(release, "sm100")


def stage(name, release, suffix):
    return next(folders(release)[name].glob(f"*.{suffix}")).read_text("utf-8")


def module_of(name, release="3.9"):
    return wb.parse(stage(name, release, "ttgir"), release=release)


@cache
def ours(name, release="3.9"):
    return wb.compile(module_of(name, release), "cuda:100").asm


# Against Triton and ptxas


def tritons(name, release, thread=0):
    """Up to 3.5, Triton leaves out the bit that the manual fixes at 1."""
    return listing(stage(name, release, "ptx"), thread, (release < "3.6") << 46)


@pytest.mark.parametrize(("name", "release"), [pair for pair in STRAIGHT if pair[0] != HALF_CELLS])
def test_instructions_and_operands_are_tritons(name, release):
    threads = 32 * module_of(name, release).graph.num_warps
    for thread in 0, 32, threads - 1:
        found = listing(ours(name, release), thread)
        assert len(found) > 2
        assert sorted(found) == sorted(tritons(name, release, thread))


def without_starts(instructions):
    """What does not depend on the stage of a pipeline: all but the addresses."""

    def constant(name, operands):
        if "mma" in name:
            return [each[1] for each in operands if isinstance(each, tuple)], operands[3]
        return operands[1][1] if "cp" in name else operands[1:]

    return sorted({(name, str(constant(name, operands))) for name, operands in instructions})


@pytest.mark.parametrize(("name", "release"), LOOPING)
def test_pipelines_have_tritons_shapes_and_descriptors(name, release):
    found = without_starts(listing(ours(name, release)))
    assert found == without_starts(tritons(name, release))
    assert bool(found) == ("tc_gen5_mma" in stage(name, release, "ttgir"))


@pytest.mark.parametrize(
    ("name", "release"), dict.fromkeys([*STRAIGHT, *LOOPING, *((name, "3.9") for name in GLUON)])
)
def test_ptxas_has_no_complaint_and_spills_only_where_triton_does(name, release):
    report = assemble(ours(name, release))
    assert not report.complaints
    assert not report.spilled or assemble(stage(name, release, "ptx")).spilled


@pytest.mark.parametrize("release", needs.RELEASES)
def test_the_rest_of_the_kernel_set_compiles(release):
    for name in cache_folders(release, "sm100").keys() - set(OF_THE_SET):
        assert ".target sm_100a" in ours(name, release)


@pytest.mark.parametrize("target", ["cuda:103", "cuda:110"])
def test_later_gpus_assemble(target):
    for name in "matmul_warp_specialized", *list(SCALED)[-3:], *STEALING, *PAIRS:
        assert not assemble(wb.compile(module_of(name), target).asm).complaints


@pytest.mark.parametrize("release", ["3.4", "3.9"])
def test_columns_are_those_that_triton_gives(release):
    texts = [text for name in folders(release) if "tmem_alloc" in (text := stage(name, release, "ttgir"))]
    passes = ["passes.convert.add_scf_to_cf", "nvidia.passes.ttnvgpuir.add_allocate_tensor_memory"]
    for text, answer in zip(texts, oracle.run_passes(texts, passes, release), strict=True):
        theirs = wb.parse(answer.text, release=release).graph
        plan = tensor_columns_of(wb.parse(text, release=release).graph.functions[0])
        assert plan.columns == theirs.root.attr("ttg.tensor_memory_size")
        assert list(plan.addresses.values()) == [
            op.attr("tensor_memory_row_offset") << 16 | op.attr("tensor_memory_col_offset")
            for op in theirs.ops("ttng.tmem_alloc")
        ]


# On the CPU


def small(job, argument, *shape, seed=0):
    """Whole numbers, so that sums are exact in any order."""
    element = job.signature[argument][1:-3]
    return np.random.default_rng(seed).integers(0 if element == "u8" else -3, 4, shape).astype(TYPES[element])


@pytest.fixture(params=["Triton's PTX", "our PTX", "our lowering"])
def run(request):
    """Triton's code shows that the emulator is right, and the emulator then that ours is."""

    def launch(name, *arguments, release="3.9"):
        if request.param == "our lowering":
            kernel = wb.compile(module_of(name, release), "cpu")
        elif request.param == "our PTX":
            kernel = wb.emulate(wb.compile(module_of(name, release), "cuda:100"))
        else:
            kernel = wb.emulate(folders(release)[name])
        kernel[1](*arguments, races=True)

    return launch


@pytest.mark.parametrize("name", ROUND_TRIPS | PARTS | COPIES)
def test_what_goes_into_tensor_memory_comes_out(run, name):
    sizes = GLUON[name].constants
    x = small(GLUON[name], "x", sizes["M"], sizes["N"])
    expected = x[:, sizes.get("START", 0) :][:, : sizes.get("WIDTH")]
    out = np.zeros(expected.shape, x.dtype)
    run(name, x, out)
    assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(run, name):
    each = PRODUCTS[name]
    m, n, k = (each.constants[side] for side in "MNK")
    a, b, c = small(each, "a", m, k), small(each, "b", k, n, seed=1), small(each, "c", m, n, seed=2)
    expected = c + a.astype(float) @ b.astype(float)
    run(name, a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_a_product_that_gluon_does_not_wait_for_is_a_race(run):
    ((name, each),) = HASTY.items()
    with pytest.raises(wb.Error, match=r"reads tensor memory .* in a race"):
        run(name, small(each, "x", 128, 128), np.zeros((128, 128), np.float32))


def test_warp_groups_may_store_to_one_cell_only_if_they_agree(tmp_path):
    """Where a layout has copies, Triton has every group store its own."""
    name = next(
        name
        for name, each in ROUND_TRIPS.items()
        if (each.constants["N"], each.options["num_warps"]) == (1, 8)
    )
    folder = shutil.copytree(folders("3.9")[name], tmp_path / "kernel")
    text, count = re.subn(
        r"(\S+ tcgen05\.st\S+ .*\{(%r\d+)\})", r"mov.u32 \2, %tid.x; \1", stage(name, "3.9", "ptx")
    )
    assert count == 1
    next(folder.glob("*.ptx")).write_text(text, "utf-8")
    with pytest.raises(wb.Error, match=r"writes tensor memory .* in a race"):
        wb.emulate(folder)[1](*np.zeros((2, 128), np.float32), races=True)


def scaled_factor(each, side, lines, format_, seed):
    """Its stored values, its scales, and what they stand for."""
    rng, depth, block = np.random.default_rng(seed), each.constants["K"], each.constants["BLOCK"]
    codes, powers = (
        rng.integers(16, size=(lines, depth), dtype=np.uint8),
        rng.integers(-2, 3, (lines, depth // block)),
    )
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float)
    if format_ != "e2m1":
        stored = values.astype(TYPES[each.signature[side][1:-3]])
    else:
        stored = (
            codes[:, ::2] | codes[:, 1::2] << 4
            if each.constants["ALONG_K"]
            else codes[::2] | codes[1::2] << 4
        )
    scales = (127 + powers).astype(np.uint8) if block == 32 else (2.0**powers).astype(ml_dtypes.float8_e4m3fn)
    return stored, scales, values * np.repeat(2.0**powers, block, 1)


@pytest.mark.parametrize(("name", "release"), [pair for pair in STRAIGHT if pair[0] in SCALED])
def test_scaled_products(run, name, release):
    each, sizes = SCALED[name], SCALED[name].constants
    *a, left = scaled_factor(each, "a", sizes["M"], sizes["LEFT"], 0)
    *b, right = scaled_factor(each, "b", sizes["N"], sizes["RIGHT"], 1)
    c = np.zeros((sizes["M"], sizes["N"]), np.float32)
    run(name, *a, *b, c, release=release)
    np.testing.assert_array_equal(c, left @ right.T)


@pytest.mark.parametrize("name", EXTREMES)
def test_a_load_that_reduces(run, name):
    sizes = EXTREMES[name].constants
    x, out = (
        np.random.default_rng(0).normal(size=(sizes["M"], 32)).astype(np.float32),
        np.zeros(sizes["M"], np.float32),
    )
    x[5, 7] = np.nan
    run(name, x, out)
    np.testing.assert_array_equal(out, x.min(1) if sizes["LOWEST"] else np.nanmax(abs(x), 1))


@pytest.mark.parametrize("name", PAIRS)
def test_arithmetic_on_pairs(run, name):
    x = small(PAIRS[name], "x", 3, 512)
    out, (a, b, c) = np.zeros((6, 512), x.dtype), x.astype(float)
    run(name, x, out)
    expected = [a + b, a - b, a * b, a * b + c, np.minimum(a, b), np.maximum(a, b)][
        : 4 if "fp32" in name else 6
    ]
    np.testing.assert_array_equal(out[: len(expected)].astype(float), expected)
    assert len(re.findall(r"\b(?:add|sub|mul|fma|min|max)\S*x2 ", ours(name))) == 2 * len(expected)


def test_partitions_get_columns_of_their_own(run):
    ((name, each),) = SIDE_BY_SIDE.items()
    x = small(each, "x", 3, 128, 64)
    out = np.zeros_like(x)
    run(name, x, out)
    np.testing.assert_array_equal(out, x)
