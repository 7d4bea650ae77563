"""`ttg.warp_specialize`: partitions of every size, several ops, captures and registers."""

import re

import numpy as np
import pytest

import workbench as wb
from support.ptxas import assemble
from tests import needs, oracle
from tests.machines import BOTH
from workbench.hardware import GPUS
from workbench.passes.plans.partitions import registers_of, spans_of, workers_of

#: What the ops capture: an argument, a constant, and computed values of each width.
CAPTURES = {
    "x": "!tt.ptr<i32>",
    "row": "!tt.ptr<i32>",
    "odd": "i1",
    "byte": "i8",
    "turn": "i32",
    "one": "i32",
}
OPERANDS, TYPES = ", ".join(f"%{name}" for name in CAPTURES), ", ".join(CAPTURES.values())


def row_sum(slot, warps, suffix):
    """row[slot] = the sum of 512 of x, and of the captured numbers. The sum takes barriers between warps."""
    layout = (
        f"#ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [{warps}], order = [0]}}>"
    )
    numbers, pointers = f"tensor<512xi32, {layout}>", f"tensor<512x!tt.ptr<i32>, {layout}>"
    return f"""
      %at = tt.make_range {{start = {512 * slot} : i32, end = {512 * slot + 512} : i32}} : {numbers}
      %base = tt.splat %x{suffix} : !tt.ptr<i32> -> {pointers}
      %from = tt.addptr %base, %at : {pointers}, {numbers}
      %values = tt.load %from : {pointers}
      %sum = "tt.reduce"(%values) <{{axis = 0 : i32}}> ({{
      ^bb0(%a: i32, %b: i32):
        %both = arith.addi %a, %b : i32
        tt.reduce.return %both : i32
      }}) : ({numbers}) -> i32
      %wide = arith.extsi %byte{suffix} : i8 to i32
      %chosen = arith.select %odd{suffix}, %wide, %one{suffix} : i32
      %extra = arith.addi %chosen, %turn{suffix} : i32
      %total = arith.addi %sum, %extra : i32
      %slot = arith.constant {slot} : i32
      %to = tt.addptr %row{suffix}, %slot : !tt.ptr<i32>, i32
      tt.store %to, %total : !tt.ptr<i32>"""


def specialize(default, partitions, registers, first):
    arguments = ", ".join(f"%{name}_: {type_}" for name, type_ in CAPTURES.items())
    regions = "".join(
        f"\npartition{at}({arguments}) num_warps({warps}) {{"
        f"{row_sum(first + 1 + at, warps, '_')}\n ttg.warp_return }}"
        for at, warps in enumerate(partitions)
    )
    asked = f"attributes {{requestedRegisters = array<i32: {str(registers)[1:-1]}>}}" if registers else ""
    return f"""
    ttg.warp_specialize({OPERANDS}) {asked}
    default {{{row_sum(first, default, "")}
      ttg.warp_yield
    }}{regions} : ({TYPES}) -> ()"""


def in_a_loop(default, *ops, in_callee=False):
    """Each of `ops` is its partitions' warps and their registers. Each turn fills a row of 16 sums."""
    firsts = np.cumsum([0, *(1 + len(partitions) for partitions, _ in ops)])
    code = "".join(specialize(default, *op, first) for op, first in zip(ops, firsts, strict=False))
    callee = ""
    if in_callee:
        arguments = ", ".join(f"%{name}: {type_}" for name, type_ in CAPTURES.items())
        callee = f"tt.func private @split({arguments}) {{{code}\n tt.return }}"
        code = f"tt.call @split({OPERANDS}) : ({TYPES}) -> ()"
    return f"""
module attributes {{"ttg.num-warps" = {default} : i32, ttg.target = "cuda:90"}} {{
  {callee}
  tt.func public @sums(%x: !tt.ptr<i32>, %out: !tt.ptr<i32>, %turns: i32) {{
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %width = arith.constant 16 : i32
    scf.for %turn = %zero to %turns step %one : i32 {{
      %start = arith.muli %turn, %width : i32
      %row = tt.addptr %out, %start : !tt.ptr<i32>, i32
      %odd = arith.trunci %turn : i32 to i1
      %byte = arith.trunci %start : i32 to i8
      {code}
    }}
    tt.return
  }}
}}"""


PROGRAMS = {
    "one warp": (4, ([1], None)),
    "every size": (4, ([1, 4, 2, 8], None)),
    "registers": (4, ([1, 4, 2, 4], [24, 168, 40, 80])),
    "several ops": (4, ([2], [48]), ([4, 4, 1], [152, 152, 32]), ([], None), ([8], None)),
    "eight default warps": (8, ([2, 2, 2], [32, 56, 40])),
    "two default warps": (2, ([4, 1], [64, 32])),
    "no partition": (4, ([], None)),
}


def check_sums(machine, kernel, ops):
    x, count = (
        np.random.default_rng(0).integers(-99, 99, (16, 512), np.int32),
        sum(1 + len(op[0]) for op in ops),
    )
    for turns in 0, 11:
        out, turn = np.zeros((12, 16), np.int32), np.arange(turns)[:, None]
        expected = out.copy()
        expected[:turns, :count] = (
            x.sum(1)[:count] + turn + np.where(turn % 2, (16 * turn).astype(np.int8), 1)
        )
        machine.launch(kernel, 1, x, out, turns)
        np.testing.assert_array_equal(out, expected)


@BOTH
@pytest.mark.parametrize("name", PROGRAMS)
def test_partitions_in_a_loop(machine, name):
    check_sums(machine, machine.compile(in_a_loop(*PROGRAMS[name])), PROGRAMS[name][1:])


@BOTH
def test_partitions_in_a_callee(machine):
    program = PROGRAMS["registers"]
    check_sums(machine, machine.compile(in_a_loop(*program, in_callee=True)), program[1:])


@BOTH
def test_ampere_has_partitions_but_no_setmaxnreg(machine):
    program = PROGRAMS["several ops"]
    check_sums(machine, machine.compile(in_a_loop(*program), target="cuda:80"), program[1:])


@pytest.mark.parametrize("target", ["cuda:90", "cuda:100", "cuda:120"])
@pytest.mark.parametrize("name", ["registers", "several ops", "eight default warps"])
def test_ptxas_follows_setmaxnreg(name, target):
    ptx = wb.compile(wb.parse(in_a_loop(*PROGRAMS[name])), target).asm
    report = assemble(ptx)
    assert "setmaxnreg" in ptx and not report.complaints and not report.spilled
    assert report.registers == int(re.search(r"\.maxnreg (\d+)", ptx)[1])


@pytest.mark.parametrize("release", needs.RELEASES[1:])
@pytest.mark.parametrize("name", ["registers", "eight default warps"])
def test_warps_and_registers_are_those_that_triton_gives(name, release):
    text = in_a_loop(*PROGRAMS[name])
    (answer,) = oracle.run_passes([text], ["passes.ttgpuir.add_allocate_warp_groups"], release)
    theirs = wb.parse(answer.text, release=release).graph
    (done,) = theirs.ops("ttg.warp_specialize")
    for graph in wb.parse(text).graph, theirs:
        workers = workers_of(graph.functions[0])
        registers, spans = registers_of(workers, GPUS["cuda:90"]), spans_of(workers.ops[0], workers)
        default, *counts = registers.inside[workers.ops[0]]
        assert (workers.end, registers.at_launch, default) == (
            theirs.root.attr("ttg.total-num-warps"),
            theirs.root.attr("ttg.maxnreg"),
            done.attr("actualRegisters")[0],
        )
        for span, count in zip(spans, counts, strict=True):
            for each in span.partitions:
                assert each.first == done.attr("warpGroupStartIds")[each.number]
                assert count == done.attr("actualRegisters")[1 + each.number]


def test_only_computed_values_travel():
    kernel = wb.compile(wb.parse(in_a_loop(*PROGRAMS["one warp"])))
    (step,) = (step for step in kernel.trace.steps if step.rule == "partitions")
    assert "4 captured registers" in step.why and step.decision == "partition 0 at warp 4"


def test_a_partition_cannot_be_split_again():
    inner = "ttg.warp_specialize() default { ttg.warp_yield } : () -> ()\n ttg.warp_return"
    with pytest.raises(wb.Error, match=r"'ttg\.warp_specialize' .*inside"):
        wb.compile(wb.parse(in_a_loop(*PROGRAMS["one warp"]).replace("ttg.warp_return", inner)))


HANDOVER = """
#four = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#two = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [2, 1], order = [1, 0]}>
#word = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!mbarrier = !ttg.memdesc<1xi64, #word, #ttg.shared_memory, mutable>
!tiles = !tt.tensordesc<tensor<8x32xf32>>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @hand_over(%x: !tt.ptr<f32>, %rows: i32) {
    %0 = arith.constant 0 : i32
    %8 = arith.constant 8 : i32
    %16 = arith.constant 16 : i32
    %32 = arith.constant 32 : i32
    %unit = arith.constant 1 : i64
    %stride = arith.constant 32 : i64
    %height = arith.muli %rows, %8 : i32
    %first = tt.addptr %x, %32 : !tt.ptr<f32>, i32
    %tiles = tt.make_tensor_descriptor %first, [%height, %32], [%stride, %unit] : <f32>, <tensor<8x32xf32>>
    %done = ttg.local_alloc : () -> !mbarrier
    ttng.init_barrier %done, 1 : !mbarrier
    ttg.warp_specialize(%tiles, %done, %0, %8)
    default {
      ttng.wait_barrier %done, %0 : !mbarrier
      %tile = tt.descriptor_load %tiles[%8, %0] : !tiles -> tensor<8x32xf32, #four>
      tt.descriptor_store %tiles[%16, %0], %tile : !tiles, tensor<8x32xf32, #four>
      ttg.warp_yield
    }
    partition0(%same: !tiles, %ready: !mbarrier, %top: i32, %next: i32) num_warps(2) {
      %tile = tt.descriptor_load %same[%top, %top] : !tiles -> tensor<8x32xf32, #two>
      tt.descriptor_store %same[%next, %top], %tile : !tiles, tensor<8x32xf32, #two>
      ttng.arrive_barrier %ready, 1 : !mbarrier
      ttg.warp_return
    } : (!tiles, !mbarrier, i32, i32) -> ()
    tt.return
  }
}"""


@BOTH
def test_a_partition_hands_global_memory_over_by_a_descriptor_that_is_no_map(machine):
    x = np.arange(25 * 32, dtype=np.float32).reshape(25, 32)
    expected = np.vstack([x[:1], *[x[1:9]] * 3])
    machine.run(HANDOVER, 1, x, 3)
    np.testing.assert_array_equal(x, expected)


def test_all_warps_finish_with_global_memory_before_one_arrives():
    ptx = wb.compile(wb.parse(HANDOVER)).asm
    before = re.findall(r"st\.global|bar\.sync \d+, \d+", ptx.partition("mbarrier.arrive")[0])
    assert before[-2:] == ["st.global", "bar.sync 2, 64"]
