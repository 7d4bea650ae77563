"""TMA and tensor maps, against NumPy, Triton's metadata and Triton's own TMALowering."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from support.gpu import has_gpu
from support.kernels import CASES, ir_text
from support.kernels.hopper import GLUON_RELEASES, HOPPER
from support.kernels.ir import CACHE, job_for
from support.kernels.launches import DTYPES
from support.kernels.ptx import compiled
from support.ptxas import assemble
from tests import needs, oracle
from tests.machines import BOTH, GPU_ONLY
from workbench.dumps.jobs import Job, run_jobs
from workbench.dumps.loading import read_log
from workbench.hardware.tensor_maps import SWIZZLES
from workbench.ir.types import TensorDescType
from workbench.passes.decompose.rewrite_descriptors import DESCRIPTOR_OPS
from workbench.passes.plans.tensor_maps import tensor_map_shape
from workbench.runtime import driver

TYPES = DTYPES | {"fp64": np.float64, "i16": np.int16, "u32": np.uint32, "i64": np.int64, "u64": np.uint64}
BLOCKS = [
    ("fp32", (512,)),
    ("u8", (32,)),
    ("fp16", (8, 16)),
    ("bf16", (16, 32)),
    ("i16", (512, 128)),
    ("i8", (4, 512)),
    ("i32", (2, 1024)),
    ("fp64", (32, 32)),
    ("i64", (2, 8, 32)),
    ("u32", (2, 1, 4, 64)),
    ("u64", (2, 2, 2, 8, 32)),
]
REDUCTIONS = [
    ("add", "fp32"),
    ("add", "bf16"),
    ("add", "u64"),
    ("min", "i32"),
    ("max", "u32"),
    ("add", "fp16"),
    ("xor", "i32"),
]
ROWS = [(8, 32), (32, 128), (64, 16)]


def tiles(element, block):
    return f"tensordesc<{element}{list(block)}>"


def job(function, signature, target="cuda:90", **constants):
    return Job(str(Path(__file__).with_name("tma_kernels.py")), function, signature, constants, target)


def label(*parts):
    return "-".join(re.findall(r"\w+", str(parts)))


def both(element, block):
    return dict.fromkeys(("source", "result"), tiles(element, block))


JOBS = {
    **{label(*each): job("move_block", both(*each), RANK=len(each[1])) for each in BLOCKS},
    **{label(kind, each): job("combine", both(each, (16, 32)), KIND=kind) for kind, each in REDUCTIONS},
    **{
        label(rows, width): job(
            "move_rows",
            both("fp16", (1, width)) | dict.fromkeys(("taken", "given"), "*i32:16"),
            "cuda:100",
            ROWS=rows,
        )
        for rows, width in ROWS
    },
    "planes": job("move_planes", {"x": "*fp32:16", "out": "*fp32:16", "planes": "i32"}, PADDING="nan"),
    "fp4": job(
        "padded_product",
        {
            "a": tiles("fp8e4nv", (128, 256)),
            "b": tiles("u8", (128, 128)),
            "scales": "*u8:16",
            "c": "*fp32:16",
            "left": "i32",
        },
        "cuda:100",
    ),
}


@cache
def folders(release):
    return compiled(release, CACHE / release / "tma", JOBS)


def stage(name, release, suffix="ttgir"):
    return next(folders(release)[name].glob(f"*.{suffix}")).read_text("utf-8")


def small(shape, element, seed=0):
    """Whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(TYPES[element])


@pytest.mark.parametrize("release", needs.RELEASES)
def test_a_descriptors_type_gives_the_map_that_tritons_metadata_has(release):
    assert JOBS.keys() - folders(release).keys() <= ({"planes"} if release == "3.4" else set())
    for name in folders(release):
        (kernel,) = wb.parse(stage(name, release), release=release).graph.functions
        types = [value.type for value in kernel.body.arguments if isinstance(value.type, TensorDescType)]
        recorded = json.loads(stage(name, release, "json"))["tensordesc_meta"] or []
        assert [tensor_map_shape(each) for each in types] == [
            (tuple(each["block_size"]), SWIZZLES[each["swizzle"]], each["elem_type"]) for each in recorded
        ], name


@BOTH
@pytest.mark.parametrize("release", ["3.4", "3.9"])
@pytest.mark.parametrize(("element", "block"), BLOCKS, ids=label)
def test_a_block_in_boxes(machine, element, block, release):
    *outer, width = block
    x = small((*(max(1, side - 1) for side in outer), width + 16), element)
    out = np.zeros((*(side + 1 for side in outer), width + 16), x.dtype)
    expected = out.copy()
    expected[tuple(map(slice, block))] = 1
    expected[(*map(slice, x.shape[:-1]), slice(16, width))] += x[..., : width - 16]
    machine.run(lambda: stage(label(element, block), release), 1, x, out)
    np.testing.assert_array_equal(out, expected)


def check_planes(machine, kernel):
    x, out = small((5, 20, 64), "fp32"), np.zeros((5, 20, 64), np.float32)
    machine.launch(kernel, (2, 2), x, out, 5)
    np.testing.assert_array_equal(out, np.where(np.arange(64) % 16 < 12, x[::-1] + 1, np.nan))


@BOTH
@pytest.mark.parametrize("release", needs.RELEASES[1:])
def test_maps_that_each_program_makes(machine, release):
    check_planes(machine, machine.compile(lambda: stage("planes", release)))


@BOTH
@pytest.mark.parametrize(("kind", "element"), REDUCTIONS)
def test_reducing_stores(machine, kind, element):
    x, out = small((48, 32), element), small((12, 32), element, seed=1)
    operation = {"add": np.add, "min": np.minimum, "max": np.maximum, "xor": np.bitwise_xor}[kind]
    expected = operation.reduce([out, *x.reshape(3, 16, 32)[:, :12]], dtype=x.dtype)
    machine.run(lambda: stage(label(kind, element), "3.9"), 3, x, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("release", ["3.4", "3.9"])
@pytest.mark.parametrize(("rows", "width"), ROWS)
def test_gather_and_scatter_take_tritons_instructions(rows, width, release):
    name = label(rows, width)
    module = wb.parse(stage(name, release), release=release)
    ours = wb.compile(module, "cuda:100").asm
    assert not assemble(ours).complaints
    for instruction in "gather4", "scatter4":
        assert ours.count(instruction) == stage(name, release, "ptx").count(instruction) > 0
    with pytest.raises(wb.Error, match=r"'ttng\.async_tma_gather' has no lowering for the target cuda:90"):
        wb.compile(module, "cuda:90")

    x, out = small((70, width + 16), "fp16"), np.zeros((70, width), np.float16)
    taken, given = (np.random.default_rng(seed).permutation(70)[:rows].astype(np.int32) for seed in (0, 1))
    wb.compile(module, "cpu")[1](x, out, taken, given)
    np.testing.assert_array_equal(out[given], x[taken, 16:])


@pytest.mark.parametrize("target", ["cuda:103", "cuda:110", "cuda:120"])
def test_later_gpus_assemble(target):
    assert not assemble(wb.compile(wb.parse(stage("planes", "3.9")), target).asm).complaints


@BOTH
@pytest.mark.parametrize(
    ("name", "release"),
    [
        (name, release)
        for name in HOPPER
        for release in (GLUON_RELEASES if "gluon" in name else needs.RELEASES)
    ],
)
def test_hoppers_kernels(machine, name, release):
    case = HOPPER[name]
    run = case.launch()
    machine.run(lambda: ir_text(case, release, "sm90"), run.grid, *run.args)
    run.check()


# Descriptor ops that Triton has not yet rewritten


@cache
def before_tma_lowering(name, release):
    chosen = JOBS[name] if name in JOBS else job_for((CASES | HOPPER)[name], "sm90")
    (outcome,) = run_jobs(
        [replace(chosen, environment={"MLIR_ENABLE_DUMP": "1"})], needs.triton_wheel(release)
    )
    (record,) = read_log(outcome.log.encode(), "log", release).named("triton-nvidia-tma-lowering")
    return record.before.text()


@BOTH
@pytest.mark.parametrize("release", ["3.5", "3.9"])
@pytest.mark.parametrize("name", ["matmul_descriptor", "tma_attention_host", "specialised_persistent"])
def test_a_snapshot_with_both_kinds_of_op(machine, name, release):
    run = (CASES | HOPPER)[name].launch()
    machine.run(lambda: before_tma_lowering(name, release), run.grid, *run.args)
    run.check()


@BOTH
def test_the_pass_on_a_module_with_no_tma_op(machine):
    check_planes(
        machine, machine.compile(lambda: before_tma_lowering("planes", "3.9"), passes=["rewrite-descriptors"])
    )


def doubles(op):
    """For a copy, whether one of its coordinates is a product, as padded fp4 needs up to release 3.6."""
    return "async_tma" in op.name and any(
        each.defining_op and each.defining_op.name == "arith.muli" for each in op.operands
    )


def effects(module):
    """NVIDIA's ops in order, with the attributes that say what they do."""
    return [
        (
            op.name,
            {key: op.attr(key) for key in ("size", "kind", "elem_type", "swizzle_mode", "fill_mode")},
            doubles(op),
        )
        for op in module.graph.ops()
        if op.name.startswith("ttng.") or op.name == "ttg.global_scratch_alloc"
    ]


@pytest.mark.parametrize("release", ["3.5", "3.6", "3.9"])
@pytest.mark.parametrize("name", ["planes", "add-bf16", "32-128", "fp4"])
def test_the_pass_rewrites_as_triton_does(name, release):
    text = before_tma_lowering(name, release)
    trace = wb.parse(text, release=release).run("rewrite-descriptors")
    assert not trace.module.graph.ops(*DESCRIPTOR_OPS) and all(step.why for step in trace.steps)
    (theirs,) = oracle.run_passes([text], ["nvidia.passes.ttnvgpuir.add_tma_lowering"], release)
    assert effects(trace.module) == effects(wb.parse(theirs.text, release=release))
    (reread,) = oracle.reprint([str(trace.module)], release)
    assert reread.text, reread.message


def test_a_module_with_no_tma_op_keeps_its_masked_accesses():
    module = wb.parse(stage("planes", "3.9", "ttir"))
    assert "cp.async.bulk" in wb.compile(module, "cuda:90").asm
    kernel = wb.compile(module, "cuda:90", skip=["lay-out-descriptors"])
    assert "cp.async.bulk" not in kernel.asm and '"version": 1' in kernel.asm


# By hand

HALVES = """
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>
#other = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>
#word = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!half = !ttg.memdesc<16x64xf32, #other, #ttg.shared_memory, mutable, 32x64>
!whole = !ttg.memdesc<32x64xf32, #other, #ttg.shared_memory, mutable>
!mbarrier = !ttg.memdesc<1xi64, #word, #ttg.shared_memory, mutable>
!halves = !tt.tensordesc<tensor<16x64xf32, #shared>>
!wholes = !tt.tensordesc<tensor<32x64xf32, #shared>>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @swap_halves(%x: !halves, %out: !wholes) {
    %0 = arith.constant 0 : i32
    %16 = arith.constant 16 : i32
    %true = arith.constant true
    %buffer = ttg.local_alloc : () -> !whole
    %full = ttg.local_alloc : () -> !mbarrier
    %top = ttg.memdesc_subslice %buffer[0, 0] : !whole -> !half
    %bottom = ttg.memdesc_subslice %buffer[16, 0] : !whole -> !half
    ttng.init_barrier %full, 1 : !mbarrier
    ttng.fence_mbarrier_init_release_cluster
    ttng.cluster_arrive {relaxed = true}
    ttng.cluster_wait
    ttng.barrier_expect %full, 8192, %true : !mbarrier
    ttng.async_tma_copy_global_to_local %x[%16, %0] %top, %full, %true : !halves, !mbarrier -> !half
    ttng.async_tma_copy_global_to_local %x[%0, %0] %bottom, %full, %true : !halves, !mbarrier -> !half
    ttng.wait_barrier %full, %0, %true : !mbarrier
    ttng.async_tma_copy_local_to_global %out[%0, %0] %buffer : !wholes, !whole
    ttng.async_tma_store_wait {pendings = 0 : i32}
    tt.return
  }
}"""


@BOTH
def test_copies_into_slices_of_a_buffer(machine):
    x, out = small((32, 64), "fp32"), np.zeros((32, 64), np.float32)
    machine.run(HALVES, 1, x, out)
    np.testing.assert_array_equal(out, np.roll(x, 16, 0))


@pytest.mark.parametrize(
    ("old", "new", "target", "cause"),
    [
        ("", "", "cuda:80", "has no lowering for the target cuda:80"),
        (
            "#other = #ttg.nvmma_shared<{swizzlingByteWidth = 128",
            "#other = #ttg.nvmma_shared<{swizzlingByteWidth = 64",
            "cuda:90",
            "not laid out as TMA writes boxes of 16x32",
        ),
        ("transposed = false", "transposed = true", "cuda:90", "no tensor map has the layout"),
        ("%x[%16, %0]", "%x[%16]", "cuda:90", "a start on each axis"),
        ("copy_local_to_global %out", "reduce max, %out", "cuda:90", "cannot max values of f32"),
        ('"ttg.num-warps"', '"ttg.num-ctas" = 2 : i32, "ttg.num-warps"', "cuda:90", "CTAs"),
    ],
)
def test_what_tma_cannot_do_is_named(old, new, target, cause):
    with pytest.raises(wb.Error, match=cause) as caught:
        wb.compile(wb.parse(HALVES.replace(old, new), file="halves.ttgir"), target)
    assert caught.value.file == "halves.ttgir" and caught.value.line


def test_im2col_is_refused_by_name():
    text = HALVES.replace("%x[%16, %0]", "%x[%16, %0] offsets = [%o]").replace(
        "%true =", "%o = arith.constant 0 : i16\n%true ="
    )
    with pytest.raises(wb.Error, match="im2col"):
        wb.compile(wb.parse(text))


def padded_fp4(release):
    text = (
        HALVES.replace("f32", "i8")
        .replace("Width = 32", "Width = 8, fp4Padded = true")
        .replace("x64", "x128")
    )
    text = re.sub(r".*cluster.*\n", "", text).replace("%x[%16, %0]", "%x[%16, %column]")
    return wb.parse(text.replace("%true =", "%column = arith.constant 1024 : i32\n%true ="), release=release)


@pytest.mark.parametrize(("release", "first"), [("3.6", 1024), ("3.7", 2048)])
def test_padded_fp4_has_its_column_in_values(release, first):
    ptx = wb.compile(padded_fp4(release), "cuda:100").asm
    constants = dict(re.findall(r"mov\.b32\s+(%r\d+), (\d+);", ptx))
    copies = re.findall(r"shared::cta\.global\S+ \[\S+(?: \+ (\d+))?\], \[\S+, \{(%r\d+)", ptx)
    assert [(int(offset or 0), int(constants[column])) for offset, column in copies[:2]] == [
        (0, first),
        (32 * 128, first + 128),
    ]
    assert not assemble(ptx).complaints
    with pytest.raises(wb.Error, match="b4x16_p64, which cuda:90 does not have"):
        wb.compile(padded_fp4(release), "cuda:90")


def test_a_copy_over_what_threads_have_read_is_fenced():
    read = "%seen = ttg.local_load %buffer : !whole -> tensor<32x64xf32, #rows>\n ttng.barrier_expect"
    assert "fence.proxy.async" not in wb.compile(wb.parse(HALVES)).asm
    kernel = wb.compile(wb.parse(HALVES.replace("ttng.barrier_expect", read)))
    (step,) = (step for step in kernel.trace.steps if step.pass_name == "insert-proxy-fences")
    assert re.match("ttng.async_tma_copy_global_to_local .* overwrites .* ttg.local_load", step.why)


def test_each_call_has_scratch_of_its_own():
    text = """
    tt.func private @some() -> !tt.ptr<i8> {
      %0 = ttg.global_scratch_alloc {alignment = 128 : i32, nbytes = 130 : i32} : !tt.ptr<i8>
      tt.return %0 : !tt.ptr<i8>
    }
    tt.func public @twice() {
      %0 = tt.call @some() : () -> !tt.ptr<i8>
      %1 = tt.call @some() : () -> !tt.ptr<i8>
      tt.return
    }"""
    assert wb.compile(wb.parse(text), "cuda:90").signature.scratch_bytes == 2 * 256


@GPU_ONLY
def test_scratch_in_a_cuda_graph_and_on_several_streams(machine):
    kernel = machine.compile(lambda: stage("planes", "3.9"))
    if not has_gpu():
        pytest.skip("compiled, but there is no NVIDIA GPU with torch to run it")
    import torch

    x, outs = torch.randn(8, 5, 20, 64, device="cuda"), torch.zeros(8, 5, 20, 64, device="cuda")
    graph, streams = torch.cuda.CUDAGraph(), [torch.cuda.Stream() for _ in range(4)]
    driver._pool.cache_clear()  # so that the first launch of all is the captured one
    with torch.cuda.graph(graph):
        for at in range(4):
            kernel[2, 2](x[at], outs[at], 5)
    for _ in range(3):
        x.normal_()
        torch.cuda.synchronize()
        graph.replay()
        for at, stream in enumerate(streams, 4):
            with torch.cuda.stream(stream):
                kernel[2, 2](x[at], outs[at], 5)
        torch.cuda.synchronize()
        assert torch.equal(outs[..., :12], x.flip(1)[..., :12] + 1)
