"""Loads that go straight to shared memory, and the waits that count them."""

import os
import random
import re
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from tests import needs
from tests.backend.random_ir import Kernel, random_array, random_encoding, tensor
from tests.hip.chips import CHIPS
from workbench.passes.lowering.target import Target

DIRECT_LOAD = re.compile(r"global_load_lds|(?:buffer|global)_load\w+ .* lds")
THREE_STAGES = replace(CASES["matmul"].variant("matmul_three_stages"), num_stages=3)


def waits(asm):
    return [int(count) for count in re.findall(r"s_waitcnt.*vmcnt\((\d+)\)", asm)]


def loop_of(asm):
    """From the first label that a later branch goes back to, up to that branch."""
    return re.search(r"^(\.LBB\w+):.*?s_cbranch\w+ \1$", asm, re.M | re.S)[0]


def three_stages(release):
    needs.triton_wheel(release)
    return wb.parse(ir_text(THREE_STAGES, release, "gfx950"))


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_our_count_survives_llvm(release):
    kernel = wb.compile(three_stages(release))
    (wait,) = [op for op in kernel.module.graph.ops("amdg.async_wait") if op.parent.name == "scf.for"]
    loop = loop_of(kernel.asm)
    # Each of two tiles of 8 KiB takes two loads of 16 bytes from 256 lanes, and one stage stays in flight.
    assert waits(loop) == [wait.attr("num_inst")] == [4]
    assert len(DIRECT_LOAD.findall(loop)) == 4
    assert len(re.findall("s_cbranch", loop)) == 1, "a load under a branch might not be issued"


def test_the_cpu_catches_that_count_raised_by_one():
    counted = three_stages("3.9").run("update-async-wait-count").module
    launch = THREE_STAGES.launch()
    wb.compile(counted, "cpu")[launch.grid](*launch.args, races=True)
    launch.check()
    raised = wb.parse(str(counted).replace("num_inst = 4", "num_inst = 5"))
    with pytest.raises(wb.Error, match="landed"):
        wb.compile(raised, "cpu")[launch.grid](*launch.args)


class Copies:
    """Two masked copies of one shape. The first is waited for and read while the second is in flight."""

    def __init__(self, shape, element, encoding, shared, other, chip="gfx950", warps=4, as_buffer=False):
        kernel = Kernel(warps, lanes=64)
        op, type_ = kernel.op, tensor(shape, element, encoding)
        view = f"!ttg.memdesc<{shape[0]}x{shape[1]}x{element}, {shared}, #ttg.shared_memory, mutable>"
        integers, numbers = tensor(shape, "i32", encoding), kernel.row_major(shape, encoding)
        self.limit = shape[0] * shape[1] * 3 // 4 // 16 * 16
        limit = op(f"arith.constant dense<{self.limit}> : {integers}")
        mask = op(f"arith.cmpi slt, {numbers}, {limit} : {integers}")
        if other == "loaded":
            filler = kernel.load(shape, element, encoding)
        else:
            kernel.pointers(shape, element, encoding)
            filler = op(f"arith.constant dense<{other}{'.0' * (element[0] == 'f')}> : {type_}")
        views, tokens = [op(f"ttg.local_alloc : () -> {view}") for _ in range(2)], []
        for number, destination in enumerate(views, 1):
            pointers, pointers_type = kernel.pointers(shape, element, encoding)
            if as_buffer:
                copy = f"amdgpu.buffer_load_to_local %arg{number}[{numbers}] mask = {mask}"
                copy += f" other = {filler} into "
                copy += (
                    f"{destination} : <{element}>[{integers}] {type_} -> {view.removeprefix('!ttg.memdesc')}"
                )
            else:
                copy = f"ttg.async_copy_global_to_local {pointers}, {destination} mask {mask} other {filler}"
                copy += f" : {pointers_type} -> {view}"
            tokens.append(op(f"ttg.async_commit_group tokens {op(copy)}"))
        for token, source in zip(tokens, views, strict=True):
            op(f"ttg.async_wait {token} {{num = {int(token == tokens[0])} : i32}}")
            kernel.store(op(f"ttg.local_load {source} : {view} -> {type_}"), shape, element, encoding)
        self.module = wb.parse(str(kernel)).run(f"update-async-wait-count=arch={chip}").module
        self.count = self.module.graph.ops("amdg.async_wait")[0].attr("num_inst")
        self.shape, self.element, self.other = shape, element, other

    def check_on_cpu(self):
        filler, *sources = (random_array(seed, self.shape, self.element) for seed in range(3))
        results = [np.zeros_like(filler) for _ in sources]
        wb.compile(self.module, "cpu")[1](filler, *sources, *results, races=True)
        kept = np.arange(filler.size).reshape(self.shape) < self.limit
        for source, result in zip(sources, results, strict=True):
            expected = np.where(kept, source, filler if self.other == "loaded" else self.other)
            np.testing.assert_array_equal(result, expected)


def blocked(run, lanes, warps):
    sizes = f"sizePerThread = [1, {run}], threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
    return f"#ttg.blocked<{{{sizes}, order = [1, 0]}}>"


def swizzled(vec, per_phase, max_phase, order=(1, 0)):
    phases = f"vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}"
    return f"#ttg.swizzled_shared<{{{phases}, order = {list(order)}}}>"


@pytest.mark.parametrize("as_buffer", [False, True])
@pytest.mark.parametrize(
    ("chip", "run", "shared", "other", "loads"),
    [
        ("gfx950", 8, swizzled(8, 1, 8), 0, 2),
        ("gfx950", 8, "#ttg.padded_shared<[512:+16] {order = [1, 0]}>", 7, 2),
        ("gfx942", 8, swizzled(8, 1, 8), 0, 8),
        ("gfx90a", 2, swizzled(4, 2, 4), -3, 8),
    ],
)
def test_swizzled_padded_and_masked_tiles_load_directly(
    chip, run, shared, other, loads, as_buffer, monkeypatch
):
    encoding = blocked(run, [run, 64 // run], [4, 1])
    copies = Copies((64, 64), "f16", encoding, shared, other, chip, as_buffer=as_buffer)
    asm = wb.compile(copies.module, f"hip:{chip}").asm
    assert len(DIRECT_LOAD.findall(asm)) == 2 * loads
    assert "s_cbranch" not in asm
    assert waits(asm)[0] == copies.count == 16 // run
    monkeypatch.setattr(Target, "wave_copy_sizes", CHIPS[chip].direct_load_sizes)
    copies.check_on_cpu()


def test_a_copy_through_registers_leaves_nothing_for_a_count_to_miss():
    copies = Copies((64, 64), "f16", blocked(8, [8, 8], [4, 1]), swizzled(8, 1, 8), "loaded")
    asm = wb.compile(copies.module, "hip:gfx950").asm
    assert not DIRECT_LOAD.search(asm)
    assert 0 in waits(asm[asm.rindex("global_load") : asm.index("s_barrier")])
    copies.check_on_cpu()


def test_a_count_stops_at_what_the_counter_holds():
    copies = Copies((256, 32), "i32", blocked(1, [2, 32], [1, 1]), swizzled(1, 1, 1), 0, warps=1)
    assert copies.count > 63
    steps = wb.compile(copies.module, "hip:gfx950").trace.passes[-1].steps
    assert [step.decision for step in steps if step.rule == "wait"] == ["vmcnt(63)", "vmcnt(0)"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_LAYOUTS", 24))))
def test_random_layouts_issue_every_counted_load_and_land_right(seed, monkeypatch):
    rng = random.Random(seed)
    shape, warps = (rng.choice([4, 16, 32]), rng.choice([16, 32, 64, 128])), rng.choice([1, 2, 4])
    across = rng.choice([4, 8, 16, 64])
    rows = blocked(rng.choice([1, 2, 4, 8, 16]), [64 // across, across], rng.choice([[warps, 1], [1, warps]]))
    encoding = rows if rng.random() < 0.7 else random_encoding(rng, shape, warps, 64)
    order = (1, 0) if rng.random() < 0.9 else (0, 1)
    pad = f"{2 ** rng.randint(5, 9)}:+{2 ** rng.randint(0, 4)}"
    swizzle = swizzled(2 ** rng.randint(0, 4), 2 ** rng.randint(0, 2), 2 ** rng.randint(0, 3), order)
    shared = rng.choice([swizzle, swizzle, f"#ttg.padded_shared<[{pad}] {{order = {list(order)}}}>"])
    element, chip = rng.choice(["i8", "f16", "f32", "i64"]), rng.choice(["gfx942", "gfx950"])
    copies = Copies(shape, element, encoding, shared, rng.choice([0, 0, 5]), chip, warps, rng.random() < 0.5)
    loads = len(DIRECT_LOAD.findall(wb.compile(copies.module, f"hip:{chip}").asm))
    assert loads == 0 or loads >= 2 * copies.count
    monkeypatch.setattr(Target, "wave_copy_sizes", CHIPS[chip].direct_load_sizes)
    copies.check_on_cpu()
