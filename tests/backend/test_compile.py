"""`wb.compile` and `workbench compile`: the way from IR to an answer, and what bad input is told."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from tests import needs
from tests.machines import BOTH
from workbench import codegen
from workbench.passes.trace import Replay

TARGETS = ["cpu", "cuda:80", "cuda:90", "cuda:120"]


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "workbench", *map(str, words)], capture_output=True, text=True
    )


def test_the_stepped_passes_give_llvm_dialect_with_a_reason_for_every_op():
    module = wb.example("gluon")
    before = str(module)
    trace = module.run("resolve-auto-encodings", "allocate-shared-memory", "lower-to-llvm")
    assert str(module) == before
    assert "llvm.func" in str(trace.module) and "tt." not in str(trace.module)
    assert trace.module.mlir.operation.verify()
    record = trace.passes[-1]
    assert all(step.why and step.pass_line.file.endswith(".py") for step in record.steps)
    replay = Replay(record)
    lowered = replay.seek(len(record.steps)).lowered
    assert all("ld.global" in lowered[op.id] for op in record.before.graph.ops("tt.load"))
    assert not replay.seek(0).lowered


def test_the_gluon_example_sums_columns():
    x, out = np.random.default_rng(0).integers(-9, 9, (80, 96)).astype(np.float32), np.zeros(96, np.float32)
    wb.compile(wb.example("gluon"), "cpu")[3](x, out, 80, 96)
    np.testing.assert_array_equal(out, x.sum(0))


@pytest.mark.parametrize(("aligned", "loads"), [(True, "ld.global.v4.b32"), (False, "ld.global.b32")])
def test_loads_are_as_wide_as_the_alignment_allows(aligned, loads):
    text = wb.example_path("add").read_text()
    kernel = wb.compile(
        wb.parse(text if aligned else text.replace("tt.divisibility = 16", "tt.divisibility = 4"))
    )
    assert kernel.asm.count(loads) == kernel.asm.count("ld.global") == (4 if aligned else 16)
    assert {step.facts["vector"] for step in kernel.trace.steps if step.rule == "vectorise"} == {
        4 if aligned else 1
    }


@pytest.mark.parametrize(
    ("example", "instructions"),
    [("matmul_sm80", ["mma.sync", "ldmatrix", "cp.async"]), ("matmul_sm90", ["wgmma.mma_async", "cp.async"])],
)
def test_ptxas_takes_the_matrix_instructions_as_they_are(example, instructions, tmp_path):
    kernel = wb.compile(wb.example(example))
    assert all(name in kernel.asm for name in instructions)
    kernel.save(tmp_path / "kernel.ptx")
    ptxas = needs.triton_wheel("3.9") / "triton/backends/nvidia/bin/ptxas"
    report = subprocess.run(
        [ptxas, "-v", "-arch=sm_90a", "kernel.ptx"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (
        report.returncode == 0
        and "serialized" not in report.stderr
        and " 0 bytes spill stores" in report.stderr
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("language", ["llvm", "asm"])
def test_lines_name_their_ops(target, language):
    kernel = wb.compile(wb.example("add"), target)
    (add,) = kernel.module.graph.ops("arith.addf")
    assert any("add" in line.text for line in kernel.lines(language) if line.op == add.id)


@pytest.mark.parametrize("target", ["tpu", "cuda", "cuda:70", "cuda:999", "hip:gfx000", "cpu:z80"])
def test_unknown_targets(target):
    with pytest.raises(wb.Error, match=target.split(":")[-1]) as caught:
        wb.compile(wb.example("add"), target)
    assert caught.value.file and caught.value.line


@pytest.mark.parametrize("target", TARGETS)
def test_an_op_with_no_lowering_is_named_with_the_steps_before_it(target):
    text = (
        'tt.func public @f() {\n  %0 = tt.get_program_id x : i32\n  "my.op"(%0) : (i32) -> ()\n  tt.return\n}'
    )
    with pytest.raises(wb.Error, match=r"k\.mlir:3:3: 'my\.op' has no lowering") as caught:
        wb.compile(wb.parse(text, file="k.mlir"), target)
    assert caught.value.trace.steps[-1].ops[0].name == "tt.get_program_id"


def test_too_much_shared_memory_is_refused_only_for_that_gpu():
    module = wb.load(needs.CASES / "reports" / "shared_memory_overflow.mlir")
    with pytest.raises(wb.Error, match=r"131,072 bytes.*65,536") as caught:
        wb.compile(module)
    assert "over-limit" in {step.rule for step in caught.value.trace.steps}
    assert wb.compile(module, "hip:gfx950").signature.shared_bytes == 131072


def test_several_kernels_and_recursion():
    text = """
    tt.func public @one() { tt.return }
    tt.func public @two() { tt.call @again() : () -> ()  tt.return }
    tt.func private @again() { tt.call @again() : () -> ()  tt.return }"""
    with pytest.raises(wb.Error, match="2 kernels"):
        wb.compile(wb.parse(text), "cpu")
    with pytest.raises(wb.Error, match=r"recursi|calls itself"):
        wb.compile(wb.parse(text), "cpu", kernel="two")


def test_deep_nests_compile_and_run():
    depth = 400
    text = "tt.func public @deep(%p: !tt.ptr<i32>, %c: i1, %x: i32) {\n" + "scf.if %c {\n" * depth
    text += "tt.store %p, %x : !tt.ptr<i32>\n" + "}\n" * depth + "tt.return\n}"
    out = np.zeros(1, np.int32)
    wb.compile(wb.parse(text), "cpu")[1](out, True, 7)
    assert out[0] == 7


def test_a_loop_whose_counter_would_overflow_ends():
    text = """tt.func public @f(%p: !tt.ptr<i32>, %from: i32, %to: i32, %step: i32) {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %n = scf.for %i = %from to %to step %step iter_args(%trips = %zero) -> (i32) : i32 {
        %more = arith.addi %trips, %one : i32
        scf.yield %more : i32
      }
      tt.store %p, %n : !tt.ptr<i32>
      tt.return
    }"""
    kernel, out = wb.compile(wb.parse(text), "cpu"), np.zeros(1, np.int32)
    for bounds in [(0, 2**31 - 1, 2**30), (-(2**31), 2**31 - 1, 2**29), (5, 5, 1), (-3, 10, 4)]:
        kernel[1](out, *bounds)
        assert out[0] == len(range(*bounds))


def test_a_crash_in_llvm_is_an_error_and_the_next_compilation_works():
    unselectable = """declare float @llvm.sin.f32(float)
    define float @f(float %x) { %y = call float @llvm.sin.f32(float %x)  ret float %y }"""
    machine = codegen.TargetMachine("nvptx64-nvidia-cuda", "sm_80")
    with pytest.raises(wb.Error, match="LLVM could not generate code"):
        codegen.assembly(unselectable, machine)
    assert ".func" in codegen.assembly("define void @f() { ret void }", machine)


def test_the_command(tmp_path):
    add = wb.example_path("add")
    assert command("compile", add, "--target", "cuda:90", "-o", tmp_path / "add.ptx").returncode == 0
    assert (tmp_path / "add.ptx").read_text() == wb.compile(wb.example("add"), "cuda:90").asm
    assert "define ptx_kernel void @add" in command("compile", add, "--emit", "llvm").stdout


def test_the_command_takes_warps_and_stages():
    words = "--target", "cuda:90", "--num-warps", "8", "--num-stages", "5"
    printed = command("compile", wb.example_path("matmul_ttir"), *words).stdout
    assert ".reqntid 256" in printed and "cp.async.wait_group 3" in " ".join(printed.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "cuda:1"], "unknown target"),
        (["-p", "nonsense"], "unknown pass"),
        (["--kernel", "x"], "no function"),
        (["--num-warps", "0"], "a whole number from 1 up"),
        (["--num-stages", "2"], "is for TTIR"),
    ],
)
def test_the_command_prints_the_cause_and_exits_1(words, message):
    result = command("compile", wb.example_path("add"), *words)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and "Traceback" not in result.stderr


def test_the_table_of_ops_by_target_is_current():
    docs = Path(__file__).parents[2] / "docs"
    assert runpy.run_path(str(docs / "ops_table.py"))["page"]() == (docs / "ops.md").read_text("utf-8")


FLAGS = """tt.func public @f(%flag: !tt.ptr<i32>, %x: !tt.ptr<f16>, %out: !tt.ptr<f16>) {
  tt.grid_dependency_wait
  %n = tt.atomic_load acquire, gpu, %flag : (!tt.ptr<i32>) -> i32
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %ns = tt.splat %n : i32 -> tensor<64xi32>
  %inside = arith.cmpi slt, %i, %ns : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<f16> -> tensor<64x!tt.ptr<f16>>
  %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<f16>>, tensor<64xi32>
  %outs = tt.splat %out : !tt.ptr<f16> -> tensor<64x!tt.ptr<f16>>
  %to = tt.addptr %outs, %i : tensor<64x!tt.ptr<f16>>, tensor<64xi32>
  %v = tt.atomic_load relaxed, sys, %from, %inside
    : (tensor<64x!tt.ptr<f16>>, tensor<64xi1>) -> tensor<64xf16>
  tt.atomic_store release, gpu, %to, %v, %inside : tensor<64x!tt.ptr<f16>>
  tt.return
}"""


@BOTH
def test_atomic_loads_and_stores(machine):
    x, out = np.arange(40, dtype=np.float16), np.zeros(64, np.float16)
    machine.run(FLAGS, 1, np.array([40], np.int32), x, out)
    np.testing.assert_array_equal(out, np.pad(x, (0, 24)))


@pytest.mark.parametrize("name", ["add", "histogram", "gluon", "softmax", "transpose"])
def test_ir_for_nvidia_is_laid_out_anew_for_amd(name):
    kernel = wb.compile(wb.example(name), "hip:gfx942")
    assert kernel.signature.warp_size == 64 and "s_endpgm" in kernel.asm


@pytest.mark.parametrize("name", ["histogram", "transpose", "argmax", "scan", "sort", "collatz", "gather"])
def test_laying_out_anew_keeps_the_answer(name):
    needs.triton_wheel("3.9")
    module = (
        wb.parse(ir_text(name, "3.9", "sm90")).run("drop-layouts", "assign-layouts=target=hip:gfx942").module
    )
    run = CASES[name].launch()
    wb.compile(module, "cpu")[run.grid](*run.args, races=True)
    run.check()


def test_a_pipelined_kernel_is_tied_to_its_warps():
    with pytest.raises(wb.Error, match=r"'ttg.local_alloc' is tied to layouts for warps of 32 lanes"):
        wb.compile(wb.example("matmul_sm80"), "hip:gfx942")
