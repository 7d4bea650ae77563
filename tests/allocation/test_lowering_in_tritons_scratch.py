"""Our lowerings give the right values in the scratch that each release gives an op, at Triton's offsets."""

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_texts
from tests import needs, oracle
from tests.allocation import programs
from tests.backend import test_random_layouts as drawn
from tests.backend.random_ir import Kernel, random_array, sliced, tensor
from tests.layouts.asking import case_count
from tests.machines import Cpu
from workbench.layouts import Blocked
from workbench.passes.memory.allocation import OFFSET, RESERVED


class InRelease(Cpu):
    def __init__(self, release):
        self.release = release

    def compile(self, text, target=None, **options):
        self.kernel = wb.compile(wb.parse(text, release=self.release), "cpu", **options)
        return self.kernel

    def decision(self, rule):
        return next(step.decision for step in self.kernel.trace.steps if step.rule == rule)

    def has_scratch(self, name):
        return OFFSET in self.kernel.module.graph.ops(name)[0].attrs


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.8"])  # Without a release, those tests follow 3.9.
@pytest.mark.parametrize("seed", range(100, 100 + case_count(3)))
def test_random_layouts(release, seed):
    machine = InRelease(release)
    drawn.test_conversion_keeps_every_element(machine, seed, padded=False)
    drawn.test_reduction_of_two_operands(machine, seed)
    drawn.test_atomic_acts_once_and_gives_every_owner_the_old_value(machine, seed)
    drawn.test_scan_that_does_not_commute(machine, seed)
    [scan] = machine.kernel.module.graph.ops("tt.scan")
    assert RESERVED not in scan.attrs or "#ttg.blocked" not in str(scan.results[0].type)


def linear(register, lane, warp):
    bases = ([[step] for step in each] for each in (register, lane, warp))
    return "#ttg.linear<{{register = {}, lane = {}, warp = {}, block = []}}>".format(*bases)


def convert(machine, old, new, warps, attributes=""):
    kernel, shape = Kernel(warps), [256]
    types = f"{tensor(shape, 'i32', old)} -> {tensor(shape, 'i32', new)}"
    value = kernel.op(f"ttg.convert_layout {kernel.load(shape, 'i32', old)} {attributes} : {types}")
    kernel.store(value, shape, "i32", new)
    x, out = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    machine.run(str(kernel), 1, x, out)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(("release", "kind"), [("3.8", "shared"), ("3.9", "warp")])
def test_warps_that_hold_copies_take_their_own_parts(release, kind):
    machine = InRelease(release)
    convert(
        machine, linear([1, 2, 4], [8, 16, 32, 64, 128], [0]), linear([1, 2], [8, 16, 4, 64, 128], [32]), 2
    )
    assert machine.decision("convert-layout") == kind


def test_shuffles_that_are_asked_for():
    machine, old, new = InRelease("3.9"), [1, 2, 4, 8, 16, 32, 64, 128], [8, 16, 4, 1, 2, 32, 64, 128]
    convert(machine, linear(old[:3], old[3:], []), linear(new[:3], new[3:], []), 1, "{force_warp_shuffle}")
    assert not machine.has_scratch("ttg.convert_layout")


def test_rounds_that_fix_a_bit_of_the_readers_thread():
    machine = InRelease("3.9")
    old, new = linear([1, 2], [4, 8, 16, 32, 64], [128]), linear([64, 128], [1, 4, 8, 16, 32], [2])
    convert(machine, old, new, 2, f"{{{RESERVED} = 256 : i32}}")
    assert machine.decision("rounds") == "4 rounds"


def test_a_reduction_in_less_scratch_than_its_warps_results():
    machine, kernel, shape = InRelease("3.9"), Kernel(4), [128, 256]
    encoding = Blocked((1, 1), (32, 1), (4, 1), (0, 1)).spell("3.9")
    rows = sliced(encoding, 0)
    total = kernel.op(
        f""""tt.reduce"({kernel.load(shape, "i32", encoding)}) <{{axis = 0 : i32}}> ({{
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          tt.reduce.return %sum : i32
        }}) : ({tensor(shape, "i32", encoding)}) -> {tensor([256], "i32", rows)}"""
    )
    kernel.store(total, [256], "i32", rows)
    x, out = random_array(0, shape, "i32"), np.zeros(256, np.int32)
    machine.run(str(kernel), 1, x, out)
    np.testing.assert_array_equal(out, x.sum(0))
    assert machine.kernel.signature.shared_bytes < 4 * out.nbytes


def test_a_histogram_without_scratch():
    machine, kernel = InRelease("3.9"), Kernel(1)
    values, bins = linear([32, 64], [1, 2, 4, 8, 16], []), linear([], [0, 0, 1, 0, 0], [])
    types = f"{tensor([128], 'i32', values)} -> {tensor([2], 'i32', bins)}"
    kernel.store(kernel.op(f"tt.histogram {kernel.load([128], 'i32', values)} : {types}"), [2], "i32", bins)
    x, counts = np.arange(128, dtype=np.int32) ** 2 % 3, np.zeros(2, np.int32)
    machine.run(str(kernel), 1, x, counts)
    np.testing.assert_array_equal(counts, np.bincount(x))
    assert not machine.has_scratch("tt.histogram")


@pytest.mark.parametrize("release", ["3.4", "3.9"])
def test_an_atomic_hands_its_result_on_within_a_warp(release):
    machine, kernel, encoding = InRelease(release), Kernel(1), linear([], [0, 1, 0, 2, 4], [])
    type_, (pointers, pointer_type) = tensor([8], "i32", encoding), kernel.pointers([8], "i32", encoding)
    amounts = kernel.op(f"arith.constant dense<1> : {type_}")
    old = kernel.op(
        f"tt.atomic_rmw add, relaxed, gpu, {pointers}, {amounts} : ({pointer_type}, {type_}) -> {type_}"
    )
    x = np.arange(10, 18, dtype=np.int32)
    kernel.store(old, [8], "i32", encoding)
    machine.run(str(kernel), 1, x.copy(), np.zeros_like(x))
    [atomic] = machine.kernel.module.graph.ops("tt.atomic_rmw")
    lanes = np.arange(32)
    held = machine.kernel.watch(atomic.result).reshape(32)
    np.testing.assert_array_equal(held, x[lanes >> 1 & 1 | lanes >> 2 & 6])
    assert not machine.has_scratch("tt.atomic_rmw")


@pytest.mark.parametrize("release", needs.RELEASES)
def test_kernels_at_tritons_offsets(release):
    """The text does not say its release, so the sizes must be told from the offsets."""
    names = list(CASES) if case_count(0) else ["transpose", "column_max", "matmul"]
    texts = ir_texts(release, "sm90", "ttgir", names)
    passes = programs.tritons_passes(release, "cuda:90")
    for name, answer in zip(texts, oracle.run_passes(texts.values(), passes, release), strict=True):
        skipped = ["keep-histogram-bins", "choose-lowerings", "allocate-shared-memory"]
        kernel, launch = wb.compile(wb.parse(answer.text), "cpu", skip=skipped), CASES[name].launch()
        kernel[launch.grid](*launch.args)
        launch.check()
        assert kernel.signature.shared_bytes == programs.allocation_of(answer.text)[1]
