"""From TTIR to pipelined TTGIR: the choice of instructions, the rings, and what is declined."""

import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES, ir_text, ir_texts
from support.kernels.hopper import HOPPER
from tests import machines, needs, oracle
from tests.passes.random_loops import ALIGNED, Loop, Operand

#: The lower bound, the upper one and the step: many trips, none twice, one, two and three.
BOUNDS = [(0, 7, 1), (2, 2, 1), (5, 1, 1), (1, 2, 1), (1, 6, 3), (0, 3, 1)]
TARGETS = ["cuda:90", "cuda:100", "cuda:90", "hip:gfx950", "cuda:90", "cuda:80", "cuda:100", "hip:gfx942"]
SEEDS = [*range(24), 81]
TMA = Operand(by_descriptor=True)
ATTENTION = Loop(Operand("invariant"), Operand(transposed=True), Operand(), rescaled=True)
SPECIALISED = Loop(TMA, replace(TMA, route="carried"), nested=True, specialised=True)


def middle(source, target="cuda:90", warps=4, stages=3, release=None):
    """The passes that `wb.compile` runs on TTIR, up to the pipeliner."""
    module = wb.parse(getattr(source, "text", source), release=release)
    maps = ["lay-out-descriptors"] * (target in ("cuda:90", "cuda:100"))
    layouts = f"assign-layouts=target={target},num-warps={warps},async-mma=true"
    return module.run(layouts, *maps, f"assign-latencies=num-stages={stages}", "pipeline")


def steps(trace, rule):
    return [step for step in trace.steps if step.rule == rule]


def check(loop, module):
    kernel = wb.compile(module, "cpu")
    for bounds in BOUNDS:
        loop.check(kernel[1], *bounds)


def random_trace(seed, release=None):
    loop, rng = Loop.random(seed), random.Random(-seed)
    warps = 8 if loop.specialised else rng.choice([4, 8])
    return loop, middle(loop, TARGETS[seed % len(TARGETS)], warps, rng.randint(2, 5), release)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops_give_numpys_answer_before_and_after_the_pipeliner(seed):
    loop, trace = random_trace(seed)
    check(loop, trace.passes[0].after)
    check(loop, trace.module)


def test_the_random_loops_reach_every_kind_of_rewrite():
    rules = {step.rule for seed in SEEDS for step in random_trace(seed)[1].steps}
    assert rules >= {"decline", "prefetch", "prologue", "producer", "async-dot", "async-mma", "early-mma"}


@pytest.mark.parametrize("release", needs.RELEASES)
def test_triton_accepts_what_each_pass_makes_of_random_loops(release):
    needs.triton_wheel(release)
    traces = [random_trace(seed, release)[1] for seed in SEEDS]
    texts = [str(record.after) for trace in traces for record in trace.passes if record.changed]
    assert [answer.message for answer in oracle.reprint(texts, release) if answer.text is None] == []


@pytest.mark.parametrize("release", needs.RELEASES)
def test_triton_accepts_its_own_matrix_kernels_once_they_are_pipelined(release):
    needs.triton_wheel(release)
    names = ["matmul_tf32", "matmul_int8", "matmul_descriptor", "attention", "scaled_dot"]
    sources = [wb.parse(text, release=release) for text in ir_texts(release, "sm90", "ttir", names).values()]
    modules = [
        middle(str(source.run("decompose-scaled").module), target, release=release).module
        for source in sources
        for target in ("cuda:80", "cuda:90", "cuda:100", "hip:gfx950")
    ]
    answers = oracle.reprint(map(str, modules), release)
    assert len(answers) == 20 and [answer.message for answer in answers if answer.text is None] == []
    for module in modules:
        assert len(wb.parse(str(module), release=release).graph.ops()) == len(module.graph.ops())


@machines.BOTH
@pytest.mark.parametrize(
    ("loop", "warps"),
    [
        (Loop(Operand("pointers", other=1), Operand("table", transposed=True), second_user=True), 4),
        (ATTENTION, 8),
        (Loop(TMA, Operand("branch"), TMA, nested=True, stages=2), 4),
        (SPECIALISED, 8),
        (replace(SPECIALISED, second_user=True, stages=2), 8),
    ],
    ids=["second user", "attention", "mixed copies", "producer", "producer of two slots"],
)
def test_compile_pipelines_ttir(machine, loop, warps):
    kernel = machine.compile(loop.text, num_warps=warps, num_stages=4)
    for bounds in BOUNDS:
        loop.check(partial(machine.launch, kernel, 1), *bounds)


def test_a_matmul_on_hopper_keeps_a_dot_and_copies_in_flight():
    kernel = wb.compile(wb.example("matmul_ttir"), "cuda:90", num_warps=8, num_stages=4)
    graph = kernel.module.graph
    assert graph.num_warps == 8 and not graph.ops("tt.load", "tt.dot", "ttg.local_load")
    assert [op.result.type.shape[0] for op in graph.ops("ttg.local_alloc")] == [4, 4]
    assert [op.attr("num") for op in graph.ops("ttg.async_wait")] == [2, 0]
    assert [op.attr("pendings") for op in graph.ops("ttng.warp_group_dot_wait")] == [1, 0]
    assert "wgmma.mma_async" in kernel.asm and "cp.async.cg" in kernel.asm


def test_a_dot_that_is_fed_by_a_dot_keeps_that_operand_in_registers():
    trace = middle(ATTENTION)
    assert [step.decision for step in steps(trace, "operand")][2] == "stays in registers"
    assert len(steps(trace, "async-dot")) == 1 and trace.module.graph.ops("ttg.memdesc_trans")


@pytest.mark.parametrize(
    ("text", "warps", "why"),
    [(Loop().text, 2, "takes 4 warps"), (Loop().text.replace("f16", "f64").replace("f32", "f64"), 4, "f64")],
    ids=["warps", "type"],
)
def test_a_dot_that_cannot_be_a_wgmma_says_why(text, warps, why):
    (step,) = steps(
        middle(text.replace("arith.extf", "arith.bitcast" if why == "f64" else "arith.extf"), warps=warps),
        "instruction",
    )
    assert step.decision == "tt.dot" and why in step.why


def test_the_loops_own_stages_override_the_option():
    kernel = wb.compile(wb.parse(Loop(stages=5).text), "cuda:80", num_stages=2)
    assert [step.facts["slots"] for step in steps(kernel.trace, "ring")] == [5]


@pytest.mark.parametrize("recorded", [8, 12])
def test_warps_and_stages_default_to_those_that_triton_recorded(recorded):
    module = wb.parse(Loop().text)
    module.graph.syntax.options = {"num_warps": recorded, "num_stages": 5}
    kernel = wb.compile(module, "cuda:90")
    assert (kernel.module.graph.num_warps, steps(kernel.trace, "ring")[0].facts["slots"]) == (8, 5)


def test_one_stage_leaves_the_loads():
    assert (
        len(wb.compile(wb.example("matmul_ttir"), "cuda:90", num_stages=1).module.graph.ops("tt.load")) == 2
    )


def test_stages_that_do_not_fit_are_cut_back():
    kernel = wb.compile(wb.parse(Loop().text), "cuda:86", num_stages=8)
    (cut,) = steps(kernel.trace, "cut-stages")
    assert cut.facts["stages"] == 6 and "8 stages of 16,384 bytes" in cut.why
    check(Loop(), kernel.module)


@pytest.mark.parametrize(
    ("loop", "declined", "why"),
    [
        (Loop(stores="operand", stages=3), 1, "wrote in an earlier iteration"),
        (Loop(stores="sums"), 2, "tt.num_stages promises"),
    ],
    ids=["same argument", "no promise"],
)
def test_a_load_stays_behind_a_store_that_it_may_read(loop, declined, why):
    trace = middle(loop)
    assert [why in step.why for step in steps(trace, "decline")] == [True] * declined
    check(loop, trace.module)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("%odd =", "gpu.barrier\n%odd =", "gpu.barrier"),
        ("tt.load %a_p", "tt.load %a_p {isVolatile = true}", "volatile"),
    ],
)
def test_a_load_keeps_its_order_with_other_threads(old, new, why):
    trace = middle(Loop().text.replace(old, new))
    assert why in steps(trace, "decline")[0].why and not steps(trace, "ring")


def test_nothing_is_fetched_beyond_a_bound_near_the_largest_integer():
    loop, top = Loop(Operand("pointers"), Operand("pointers")), 2**31 - 1
    a, out = np.ones((2, 64, 64), np.float16), np.zeros((64, 64), np.float32)
    kernel = wb.compile(wb.parse(loop.text), "cpu", num_stages=4)
    kernel[1](a, a, a, out, out.copy(), np.zeros(1, np.int32), top - 2**30 - 1, top, 2**30)
    assert (out == 128).all()


def test_a_producer_warp_starts_every_copy():
    graph = middle(SPECIALISED, warps=8).module.graph
    (partitions,) = graph.ops("ttg.warp_specialize.partitions")
    copies = graph.ops("ttng.async_tma_copy_global_to_local")
    assert len(copies) == 2 and all(map(partitions.contains, copies))


def test_on_blackwell_the_first_of_two_dots_gets_two_slots_and_starts_early():
    trace = middle(ATTENTION, "cuda:100")
    assert len(steps(trace, "early-mma")) == 1
    assert {op.result.type.shape for op in trace.module.graph.ops("ttng.tmem_alloc")} == {
        (2, 64, 64),
        (64, 64),
    }
    check(ATTENTION, trace.module)


def test_gfx950_loads_directly_and_its_waits_are_counted():
    kernel = wb.compile(wb.example("matmul_ttir"), "hip:gfx950", num_stages=3)
    assert "global_load_lds_dwordx4" in kernel.asm
    # An iteration is two loads of 128x32 and one of 32x64, and one iteration stays in flight.
    assert [op.attr("num_inst") for op in kernel.module.graph.ops("amdg.async_wait")] == [3, 0]


@pytest.mark.parametrize(
    "name", ["matmul_fp8", "matmul_tf32", "tma_persistent_host", "specialised_attention"]
)
def test_our_ptx_for_real_kernels_is_right(name):
    needs.triton_wheel("3.9")
    case = (CASES | HOPPER)[name]
    kernel = wb.compile(wb.parse(ir_text(case, "3.9", "sm90", "ttir")), "cuda:90", num_warps=case.num_warps)
    run = case.launch()
    wb.emulate(kernel)[run.grid](*run.args)
    run.check()


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        ("matmul_ttir", {"num_stages": 0}, "whole number from 1 up"),
        ("matmul_ttir", {"num_warps": "4"}, "whole number from 1 up"),
        ("matmul_ttir", {"num_warps": 3}, "power of two"),
        ("matmul_sm90", {"num_warps": 16}, "laid out for 4 already"),
        ("matmul_sm90", {"num_stages": 2}, "is for TTIR"),
    ],
)
def test_bad_options_are_refused(example, options, message):
    with pytest.raises(wb.Error, match=message):
        wb.compile(wb.example(example), "cpu", **options)


def running_sums(size, element):
    """A loop with no dot. Each row goes to the place that a table gives, if a flag is set."""
    row, places, pointers = (f"tensor<{size}x{each}>" for each in (element, "i32", f"!tt.ptr<{element}>"))
    arrays = ", ".join(f"%{name}: !tt.ptr<{element}> {ALIGNED}" for name in ("x", "out"))
    return f"""tt.func public @sums({arrays}, %table: !tt.ptr<i32>, %flag: i1, %rows: i32) {{
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %size = arith.constant {size} : i32
      %zeros = arith.constant dense<0> : {row}
      %range = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {places}
      %sum = scf.for %i = %c0 to %rows step %c1 iter_args(%before = %zeros) -> ({row}) : i32 {{
        %entry = tt.addptr %table, %i : !tt.ptr<i32>, i32
        %number = tt.load %entry : !tt.ptr<i32>
        %start = arith.muli %number, %size : i32
        %starts = tt.splat %start : i32 -> {places}
        %offsets = arith.addi %starts, %range : {places}
        %xs = tt.splat %x : !tt.ptr<{element}> -> {pointers}
        %from = tt.addptr %xs, %offsets : {pointers}, {places}
        %row = tt.load %from : {pointers}
        %after = arith.addi %before, %row : {row}
        scf.if %flag {{
          %outs = tt.splat %out : !tt.ptr<{element}> -> {pointers}
          %to = tt.addptr %outs, %offsets : {pointers}, {places}
          tt.store %to, %after : {pointers}
        }}
        scf.yield %after : {row}
      }} {{tt.num_stages = 5 : i32}}
      tt.return
    }}"""


@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx950"])
@pytest.mark.parametrize(("size", "bits"), [(1, 32), (64, 64), (2048, 8)])
def test_a_loop_with_stages_of_its_own_needs_no_dot(target, size, bits):
    compiled = wb.compile(wb.parse(running_sums(size, f"i{bits}")), target)
    assert steps(compiled.trace, "ring") and steps(compiled.trace, "prefetch")
    rng, kernel = np.random.default_rng(0), wb.compile(compiled.module, "cpu")
    for rows in (1, 2, 9):
        x, table = rng.integers(0, 9, (rows, size), f"int{bits}"), rng.permutation(rows).astype(np.int32)
        out = np.zeros_like(x)
        kernel[1](x, out, table, True, rows)
        np.testing.assert_array_equal(out[table], x[table].cumsum(0))


def test_a_prefetch_that_only_the_lookahead_needs_is_not_kept_twice():
    (loop,) = middle(Loop(TMA, Operand("table"))).module.graph.ops("scf.for")
    assert [op.name for op in loop.walk()].count("tt.load") == 1
