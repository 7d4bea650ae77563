"""Programs at the limits, or with awkward names and types: they compile, or the error is at their line."""

import random
import re
import subprocess

import numpy as np
import pytest

import workbench as wb
from tests import needs

TARGETS = ["cpu", "cuda:90", "hip:gfx942"]


def call_tree(depth, fan):
    """Each function calls the one before it `fan` times, and the first adds 1."""
    text = "tt.func private @f0(%v: i32) -> i32 {\n%c = arith.constant 1 : i32\n"
    text += "%s = arith.addi %v, %c : i32\ntt.return %s : i32\n}\n"
    for level in range(1, depth + 1):
        calls = "".join(f"%v{at + 1} = tt.call @f{level - 1}(%v{at}) : (i32) -> i32\n" for at in range(fan))
        text += f"tt.func private @f{level}(%v0: i32) -> i32 {{\n{calls}tt.return %v{fan} : i32\n}}\n"
    text += f"tt.func @k(%p: !tt.ptr<i32>, %v: i32) {{\n%r = tt.call @f{depth}(%v) : (i32) -> i32\n"
    return text + "tt.store %p, %r : !tt.ptr<i32>\ntt.return\n}"


@pytest.mark.parametrize(("depth", "fan"), [(2000, 1), (8, 2)])
def test_calls_nest_deep(depth, fan):
    out = np.zeros(1, np.int32)
    wb.compile(wb.parse(call_tree(depth, fan)), "cpu")[1](out, 40)
    assert out[0] == 40 + fan**depth


@pytest.mark.parametrize("target", TARGETS)
def test_a_call_tree_that_doubles_is_refused_before_it_is_lowered(target):
    text = call_tree(30, 2)
    with pytest.raises(wb.Error, match="repeats over 250,000 ops") as refusal:
        wb.compile(wb.parse(text), target)
    assert "@k(" in text.splitlines()[refusal.value.line - 1]
    assert not refusal.value.trace.passes[-1].steps


def test_a_chain_past_the_limit_and_recursion_are_refused(monkeypatch):
    monkeypatch.setattr("workbench.passes.lowering.lower_to_llvm.DEEPEST_NEST", 50)
    wb.compile(wb.parse(call_tree(48, 1)), "cuda:90")
    with pytest.raises(wb.Error, match="nested 51 deep"):
        wb.compile(wb.parse(call_tree(49, 1)), "cuda:90")
    with pytest.raises(wb.Error, match=r"<string>:7:\d+: 'tt.call' is recursive"):
        wb.parse(call_tree(3, 1).replace("call @f0", "call @f2")).run("lower-to-llvm=target=cuda:90")


def named(name):
    return wb.parse(f"""tt.func @"{name}"(%p: !tt.ptr<f32>, %c: i1) {{
      %v = tt.load %p : !tt.ptr<f32>
      %w = math.sin %v : f32
      tt.print " v: " {{hex = false, isSigned = array<i32: 0>}} : %w : f32
      tt.assert %c, "no" : i1
      tt.return
    }}""")


@pytest.mark.parametrize("target", TARGETS[1:])
def test_a_kernel_may_have_the_name_of_anything_that_we_declare(target, tmp_path):
    ptxas = needs.triton_wheel("3.9") / "triton/backends/nvidia/bin/ptxas"
    declared = set(re.findall(r"@(?!llvm\.)(\w+)", wb.compile(named("plain"), target).llvm)) - {"plain"}
    assert len(declared) > 3
    reserved = ["WARP_SZ", "A7", "function_name", "inlined_at", "_nvvm_reflect"] * target.startswith("cuda")
    # A name that starts with an underscore is given another.
    for name in sorted({*declared, *(name.removeprefix("_") for name in declared), *reserved}):
        kernel = wb.compile(named(name), target)
        kernel.save(tmp_path / "kernel.ptx")
        if target.startswith("cuda"):
            assert f".entry {kernel.executable.symbol}(" in kernel.asm
            subprocess.run([ptxas, "-O0", "-arch=sm_90a", "kernel.ptx"], cwd=tmp_path, check=True)
        else:
            assert kernel.asm.count(".amdhsa_kernel ") == 1


def test_a_view_larger_than_its_allocation_is_refused_at_its_line():
    file = needs.CASES / "wrong" / "index_error.mlir"
    with pytest.raises(wb.Error, match="larger than its allocation") as refusal:
        wb.compile(wb.load(file), "cpu")
    assert "3x128x32" in file.read_text().splitlines()[refusal.value.line - 1]


@pytest.mark.parametrize("example", ["matmul_sm90", "matmul_sm100", "matmul_gfx950"])
def test_a_wrong_buffer_type_is_an_error_in_the_ir(example):
    text, rng, refused = wb.example_path(example).read_text(), random.Random(example), 0
    types = sorted(set(re.findall(r"<\d\w+, #(?:shared|tmem)\w*, [^<>]*>", text)))
    for type_ in types * 4:
        part = rng.choice(list(re.finditer(r"(?<=[<x ])\d+(?=[x>])|#(?:shared|tmem)\d*", type_)))
        choices = re.findall(r"#(?:shared|tmem)\d*", text) if "#" in part[0] else ["0", "1", "3", "16", "256"]
        wrong = type_[: part.start()] + rng.choice(choices) + type_[part.end() :]
        try:
            wb.compile(wb.parse(text.replace(type_, wrong), file="k.mlir"), "cpu")
        except wb.Error as error:
            assert (error.file, bool(error.line), error.__cause__) == ("k.mlir", True, None), wrong
            refused += 1
    assert refused
