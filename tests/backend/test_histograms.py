"""Histograms: the known faults, the choice of algorithm, and bins that stay in shared memory."""

import re

import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.machines import BOTH

ALGORITHMS = pytest.mark.parametrize("algorithm", ["ballots", "atomics"])


@ALGORITHMS
@pytest.mark.parametrize(
    ("case", "values"),
    [
        ("hist_range", np.array([1] * 250 + [8, 63, 64, 67, -1, -62], np.int32)),
        ("hist_replicated_registers", np.array([3, 5], np.int32)),
        ("hist_i8", np.arange(256).astype(np.int8) % 11 - 1),
        ("hist_i64", np.arange(256) % 8 + 2**32 * (np.arange(256) % 3 == 0)),
    ],
)
def test_faults_of_the_original(case, values, algorithm):
    kernel = wb.compile(wb.load(needs.CASES / "faults" / f"{case}.mlir"), "cpu", histogram=algorithm)
    counts = np.zeros(8, np.int32)
    kernel[1](values, counts.ctypes.data + 4 * np.arange(8), reachable=[counts], races=True)
    np.testing.assert_array_equal(counts, np.bincount(values[(values >= 0) & (values < 8)], minlength=8))


@BOTH
@ALGORITHMS
def test_replicated_values_count_once(machine, algorithm):
    rng = np.random.default_rng(0)
    points, centres = (rng.integers(-9, 9, (rows, 16)).astype(np.float32) for rows in (32, 16))
    counts = np.zeros(16, np.int32)
    text = (needs.CASES / "reports" / "histogram_of_replicated_values.mlir").read_text()
    machine.run(text, 1, points, centres, counts, histogram=algorithm)
    np.testing.assert_array_equal(counts, np.bincount((points @ centres.T).argmin(1), minlength=16))


def test_the_ballots_are_in_the_code_for_both_widths_of_warp():
    ptx = wb.compile(wb.example("histogram"), "cuda:90", histogram="ballots").asm
    assert "vote.sync.ballot.b32" in ptx and "popc.b32" in ptx
    assert "llvm.ctpop.i64" in wb.compile(wb.example("histogram_gfx942"), histogram="ballots").llvm


LOOP = """
#x = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!x = tensor<512xELEMENT, #x>
!b = tensor<BINSxi32, #b>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @count(%x: !x, %first: !b, %out: !tt.ptr<i32>, %trips: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %total = scf.for %i = %zero to %trips step %one iter_args(%sum = %first) -> (!b) : i32 {
      %h = tt.histogram %x : !x -> !b
      BODY
      scf.yield %next : !b
    }
    %bins = tt.make_range {start = 0 : i32, end = BINS : i32} : !b
    %base = tt.splat %out : !tt.ptr<i32> -> tensor<BINSx!tt.ptr<i32>, #b>
    %at = tt.addptr %base, %bins : tensor<BINSx!tt.ptr<i32>, #b>, !b
    tt.store %at, %total : tensor<BINSx!tt.ptr<i32>, #b>
    tt.return
  }
}"""
SUM = "%next = arith.addi %sum, %h : !b"


def loop(body=SUM, element="i8", bins=64):
    return LOOP.replace("BODY", body).replace("ELEMENT", element).replace("BINS", str(bins))


@pytest.mark.parametrize("trips", [0, 3])
@pytest.mark.parametrize(
    ("body", "kept", "step"),
    [
        (SUM, 1, lambda total, h: total + h),
        (
            "%g = tt.histogram %x : !x -> !b  %both = arith.addi %g, %h : !b  %next = arith.addi %both, "
            "%sum : !b",
            2,
            lambda total, h: total + 2 * h,
        ),
        ("%twice = arith.addi %h, %h : !b  %next = arith.addi %twice, %sum : !b", 0, lambda t, h: t + 2 * h),
        (
            "%twice = arith.addi %sum, %sum : !b  %next = arith.addi %twice, %h : !b",
            0,
            lambda t, h: 2 * t + h,
        ),
        ("%next = arith.addi %first, %h : !b", 0, lambda total, h: np.arange(64) + h),
        ("%next = arith.maxsi %sum, %h : !b", 0, np.maximum),
    ],
)
def test_bins_are_kept_only_where_the_loop_just_sums(body, kept, step, trips):
    kernel = wb.compile(wb.parse(loop(body)), "cpu")
    assert sum(each.rule == "keep-bins" for each in kernel.trace.steps) == kept
    x, out = np.random.default_rng(0).integers(64, size=512, dtype=np.int8), np.zeros(64, np.int32)
    expected = np.arange(64, dtype=np.int32)
    kernel[1](x, expected.copy(), out, trips, races=True)
    for _ in range(trips):
        expected = step(expected, np.bincount(x, minlength=64))
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("element", "bins", "copies"), [("i8", 256, 32), ("i32", 256, 1), ("i32", 32, 32), ("i16", 4096, 1)]
)
def test_copies_of_the_bins_are_allocated(element, bins, copies):
    kernel = wb.compile(wb.parse(loop(element=element, bins=bins)), "cuda:90")
    assert kernel.signature.shared_bytes == 4 * bins * copies
    body = re.search(r"(\$L__BB\w+):.*?red\.shared.*?bra\s+\1", kernel.asm, re.DOTALL)[0]
    assert "bar.sync" not in body[body.index("red.shared") :]


def test_the_allocator_is_told_of_larger_scratch():
    text = loop("%next = arith.maxsi %sum, %h : !b", bins=4)
    trace = wb.parse(text).run("choose-lowerings", "allocate-shared-memory")
    assert trace.module.graph.root.attr("ttg.shared") == 4 * 32 * 4
    with pytest.raises(wb.Error, match="auto, ballots, atomics"):
        wb.compile(wb.parse(text), "cpu", histogram="fast")
