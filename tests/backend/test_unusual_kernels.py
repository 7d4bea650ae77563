"""Kernels that use what the kernel set does not, as Triton's wheels compile them."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.machines import BOTH, Cpu
from workbench.dumps.jobs import Job, run_jobs
from workbench.passes.memory.shared_accesses import is_barrier

SOURCE = str(Path(__file__).with_name("unusual_kernels.py"))


def ir_of(function, release, target="cuda:90", stage="ttgir", **signature):
    """A function that gives the text, since a GPU's machine need not have the wheels."""

    def text():
        job = Job(SOURCE, function, signature, {}, target, small_buffers=target.startswith("hip"))
        (outcome,) = run_jobs([job], needs.triton_wheel(release))
        assert outcome.error is None, outcome.error
        return outcome.stages[stage]

    return text


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@BOTH
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_tf32x3_is_nearly_as_precise_as_f32(machine, rng, release):
    a, b, out = rng.standard_normal((3, 32, 32), np.float32)
    text = ir_of("precise_product", release, "cuda:80", a="*fp32:16", b="*fp32:16", out="*fp32:16")
    machine.run(text, 1, a, b, out)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b, atol=5e-5)


@BOTH
@pytest.mark.parametrize("shift", [0, 2])
def test_block_pointers_pass_through_loops_branches_and_calls(machine, rng, shift):
    x, sums, last = (rng.random(shape, np.float32) for shape in ((19, 12), (8, 14), (8, 16)))
    signature = {"x": "*fp32:16", "sums": "*fp32", "last": "*fp32", "rows": "i32", "shift": "i32"}
    machine.run(ir_of("block_pointers", "3.5", stage="source", **signature), 1, x, sums, last, 19, shift)
    padded = np.pad(x, ((0, 5), (shift, 4 - shift)), constant_values=np.nan)
    np.testing.assert_array_equal(sums, np.nan_to_num(padded[:8] + padded[8:16])[:, :14])
    np.testing.assert_array_equal(last, padded[16:])


@BOTH
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_a_descriptor_that_triton_spelt_out_takes_an_array(machine, rng, release):
    x, out = rng.random((11, 12), np.float32), np.ones((13, 16), np.float32)
    described = "tensordesc<fp32[8, 16]>"
    machine.run(ir_of("double_described", release, "cuda:80", x=described, out=described), 2, x, out)
    np.testing.assert_array_equal(out, np.pad(2 * x, ((0, 2), (0, 4))))


def test_buffer_atomics_hand_the_old_value_to_every_owner(rng):
    counters, flags = rng.integers(0, 3, (2, 16), np.int32)
    expected, out = counters[:, None] + flags, np.zeros((16, 16), np.int32)
    text = ir_of("take_tickets", "3.9", "hip:gfx942", counters="*i32:16", flags="*i32:16", out="*i32:16")()
    assert "buffer_atomic_rmw" in text and "buffer_atomic_cas" in text
    assert wb.compile(wb.parse(text)).executable.object_code
    Cpu().run(text, 1, counters, flags, out)
    np.testing.assert_array_equal(out, expected)


@BOTH
def test_a_poll_waits_for_another_program(machine):
    x, flag, out = (np.zeros(size, np.int32) for size in (64, 1, 64))
    machine.run(ir_of("hand_over", "3.9", x="*i32", flag="*i32", out="*i32"), 2, x, flag, out)
    np.testing.assert_array_equal(out, np.arange(64)[::-1])


@BOTH
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_atomics_scattered_over_shared_memory(machine, rng, dtype):
    keys, values = rng.integers(0, 8, 256, np.int32), rng.integers(-999, 999, 256, dtype)
    out, expected = np.zeros((2, 8), dtype)
    np.maximum.at(expected, keys[:200], values[:200])
    np.add.at(expected, keys, values)
    pointer = f"*i{8 * values.itemsize}"
    machine.run(
        ir_of("extremes_by_key", "3.9", keys="*i32", values=pointer, out=pointer), 1, keys, values, out
    )
    np.testing.assert_array_equal(out, expected)


@BOTH
def test_assembly_for_a_whole_thread(machine):
    x = np.arange(256, dtype=np.int32)
    machine.run(ir_of("swap_pairs", "3.9", x="*i32:16", bias="i32"), 1, x, 5)
    np.testing.assert_array_equal(x, (np.arange(256) ^ 1) + 5)


@BOTH
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_dependent_launch(machine, release):
    x = np.zeros(1, np.int32)
    machine.run(ir_of("after_the_last_launch", release, x="*i32"), 3, x)
    assert x[0] == 3


@BOTH
def test_async_copies_arrive_at_an_mbarrier(machine, rng):
    x = rng.random((5, 128), np.float32)
    expected = x[:, ::-1].copy()
    machine.run(ir_of("reverse_rows", "3.9", x="*fp32:16", rows="i32"), 1, x, 5)
    np.testing.assert_array_equal(x, expected)


@BOTH
def test_block_pointers_that_are_selected_or_go_round_a_while(machine):
    block = "!tt.ptr<tensor<8xi32>>"
    text = f"""tt.func public @last_block(%x: !tt.ptr<i32>, %size: i64, %blocks: i32, %moves: i1) {{
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c8 = arith.constant 8 : i32
      %stride = arith.constant 1 : i64
      %unset = ub.poison : {block}
      %first = tt.make_tensor_ptr %x, [%size], [%stride], [%c0] {{order = array<i32: 0>}} : {block}
      %end:2 = scf.while (%p = %first, %i = %c0) : ({block}, i32) -> (i32, {block}) {{
        %more = arith.cmpi slt, %i, %blocks : i32
        scf.condition(%more) %i, %p : i32, {block}
      }} do {{
      ^bb0(%j: i32, %q: {block}):
        %next = tt.advance %q, [%c8] : {block}
        %k = arith.addi %j, %c1 : i32
        scf.yield %next, %k : {block}, i32
      }}
      %chosen = arith.select %moves, %end#1, %unset : {block}
      %values = tt.load %chosen {{boundaryCheck = array<i32: 0>}} : {block}
      tt.store %first, %values : {block}
      tt.return
    }}"""
    x = np.arange(20, dtype=np.int32)
    machine.run(text, 1, x, 20, 2, True)
    assert x[:8].tolist() == [16, 17, 18, 19, 0, 0, 0, 0]


def test_every_thread_adds_its_copies_to_the_phase_before_one_arrives():
    kernel = wb.compile(wb.parse(ir_of("reverse_rows", "3.9", x="*fp32:16", rows="i32")()))
    (adding,) = kernel.module.graph.ops("ttng.async_copy_mbarrier_arrive")
    assert is_barrier(adding.next) and adding.next.next.name == "ttng.arrive_barrier"
