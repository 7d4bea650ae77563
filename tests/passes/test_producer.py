"""The producer warps, and the groups of consumers that take turns at chained dots."""

import random
import re
from dataclasses import replace
from functools import partial

import pytest

import workbench as wb
from support.kernels import CASES, ir_text
from support.kernels.hopper import HOPPER
from support.ptxas import assemble, disassemble
from tests import machines, needs, oracle
from tests.passes.random_loops import Loop, Operand
from tests.passes.test_pipeline import BOUNDS, TMA, middle, steps

SEEDS = range(12)
QUERIES, KEYS = Operand("invariant"), Operand(transposed=True)
BY_POINTERS = Loop(QUERIES, replace(KEYS, other=1), Operand("pointers", other=0), rescaled=True, side=128)
BY_TMA = Loop(replace(QUERIES, by_descriptor=True), replace(KEYS, by_descriptor=True), TMA, side=128)


def random_chain(seed):
    rng, loop = random.Random(seed), Loop.random(seed)
    a, b, c = (Operand.random(rng, rng.random() < 0.5) for _ in range(3))
    stores = loop.stores.replace("operand", "")
    return replace(loop, a=a, b=b, chained=c, in_branch=False, stores=stores, specialised=True, side=128)


def real_kernel(name, warps=8, stages=2, **constants):
    needs.triton_wheel("3.9")
    case = (CASES | HOPPER)[name]
    case = case.variant("_".join([name, *map(str, constants.values())]), **constants)
    module = wb.parse(ir_text(case, "3.9", "sm90", "ttir"))
    return case, wb.compile(module, "cuda:90", num_warps=warps, num_stages=stages)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_chains_give_numpys_answer(seed):
    loop = random_chain(seed)
    kernel = wb.compile(middle(loop, warps=8).module, "cpu")
    for bounds in BOUNDS:
        loop.check(kernel[1], *bounds)


def test_the_random_chains_reach_both_producers_and_run_late():
    traces = [middle(random_chain(seed), warps=8) for seed in SEEDS]
    late = [trace for trace in traces if steps(trace, "late-dot")]
    assert {step.decision for trace in late for step in steps(trace, "producer")} == {"1 warp", "4 warps"}


@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_triton_accepts_the_result(release):
    needs.triton_wheel(release)
    texts = [str(middle(random_chain(seed), warps=8, release=release).module) for seed in SEEDS]
    assert [answer.message for answer in oracle.reprint(texts, release) if answer.text is None] == []


@machines.BOTH
@pytest.mark.parametrize(
    "loop", [BY_POINTERS, BY_TMA, replace(BY_TMA, nested=True)], ids=["pointers", "tma", "nested"]
)
def test_groups_that_take_turns_are_right_for_any_number_of_trips(machine, loop):
    def pipelined():
        trace = middle(loop, warps=8)
        assert steps(trace, "turns")
        return str(trace.module)

    kernel = machine.compile(pipelined)
    for bounds in BOUNDS:
        loop.check(partial(machine.launch, kernel, 1), *bounds)


def test_the_producer_computes_again_what_stands_before_an_early_return():
    leaving = "%none = arith.cmpi eq, %lower, %c11 : i32\ncf.cond_br %none, ^leave, ^stay\n"
    text = BY_POINTERS.text.replace("%ends:6 =", f"{leaving}^leave: tt.return\n^stay: %ends:6 =")
    kernel = wb.compile(wb.parse(text), "cuda:90", num_warps=8)
    assert steps(kernel.trace, "producer")
    BY_POINTERS.check(wb.emulate(kernel)[1], *BOUNDS[0])


@pytest.mark.parametrize(
    ("name", "constants", "producer"),
    [
        ("tma_attention_host", {}, "1 warp"),
        ("tma_attention_persistent", {}, "1 warp"),
        ("attention", {"WIDTH": 128, "BN": 128}, "4 warps"),
        ("attention", {"WIDTH": 128, "CAUSAL": True}, "4 warps"),
    ],
)
def test_attention_takes_turns_unasked(name, constants, producer):
    case, kernel = real_kernel(name, **constants)
    assert [step.decision for step in steps(kernel.trace, "producer")] == [producer]
    assert len(steps(kernel.trace, "ring")) == 2 and kernel.asm.count("bar.arrive") == 2
    (loop,) = (op for op in kernel.module.graph.ops("scf.for") if "workbench.takes_turns" in op.attrs)
    assert not [op for op in loop.walk() if op.name in ("ttg.barrier", "gpu.barrier")]
    # The CPU multiplies as a dot starts and needs no fence after cp.async, so it would not miss these.
    assert [op.attr("pendings") for op in loop.body.ops if "pendings" in op.attrs] == [1, 0]
    fenced = [op.previous.name == "ttng.fence_async_shared" for op in loop.body.ops if op.attr("isAsync")]
    assert fenced == [producer == "4 warps"] * 2
    assert assemble(kernel.asm)[1:] == (0, [])
    run = case.launch()
    wb.emulate(kernel)[run.grid](*run.args)
    run.check()


def test_a_small_attention_gets_no_producer_as_two_programs_fit():
    assert not steps(real_kernel("attention")[1].trace, "producer")


def test_dropouts_random_numbers_leave_no_room_for_a_producer():
    drawing = "%high = tt.mulhiui %places, %down : tensor<128x128xi32>\n"
    drawing += "%drawn = arith.sitofp %high : tensor<128x128xi32> to tensor<128x128xf32>\n"
    drawing += "%kept = arith.mulf %scores, %drawn : tensor<128x128xf32>\n"
    text = BY_POINTERS.text.replace(
        "%shares = arith.truncf %scores", f"{drawing}%shares = arith.truncf %kept"
    )
    assert steps(middle(BY_POINTERS, warps=8), "producer") and not steps(middle(text, warps=8), "producer")


def test_chained_dots_run_one_at_a_time_where_the_registers_do_not_hold_both():
    kernel = real_kernel("specialised_attention", WIDTH=64, BN=256)[1]
    assert steps(kernel.trace, "producer") and not steps(kernel.trace, "async-dot")
    assert assemble(kernel.asm)[1:] == (0, [])


def test_the_softmax_stands_between_the_two_waits_in_the_machine_code():
    code = "\n".join(disassemble(real_kernel("tma_attention_host")[1].asm))
    (between,) = re.findall(r"DEPBAR.LE gsb0, 0x1(.*?)DEPBAR.LE gsb0, 0x0", code, re.DOTALL)
    assert between.count("MUFU.EX2") >= 64


@pytest.mark.parametrize(("warps", "constants"), [(8, {}), (8, {"CAUSAL": False}), (4, {"BN": 64})])
def test_ptxas_leaves_the_held_queries_alone(warps, constants):
    """Where the second dot runs on into the next iteration, ptxas 12.9 packs its operand over them."""
    name = "tma_attention_persistent" if warps == 8 else "attention"
    kernel = real_kernel(name, warps, **constants)[1]
    assert steps(kernel.trace, "hold")
    code = disassemble(kernel.asm)
    last = max(at for at, line in enumerate(code) if "HGMMA" in line and "tnspB" not in line)
    labels = {line[:-1]: at for at, line in enumerate(code[:last]) if line.endswith(":")}
    jumps = ((at, re.search(r"BRA `\((.*)\)", line)) for at, line in enumerate(code) if at > last)
    body = next(code[labels[jump[1]] : at] for at, jump in jumps if jump and jump[1] in labels)
    starts = re.findall(r"HGMMA\S+ R\d+, R(\d+), gdesc\[\w+\],", "\n".join(body))
    held = {f"R{int(start) + offset}" for start in starts for offset in range(4)}
    assert held and held.isdisjoint(re.findall(r"^(?:@\S+ )?\S+ (R\d+),", "\n".join(body), re.MULTILINE))


def test_no_dot_runs_on_beside_one_whose_registers_last_the_whole_loop():
    text = (
        replace(BY_TMA, a=QUERIES)
        .text.replace("tt.dot %a, %b, %zero", "tt.dot %projected, %b, %zero")
        .replace(
            "%ends:6 =",
            "%product = tt.dot %all_1, %all_1, %zero : HALVES * HALVES -> SUMS\n"
            "%projected = arith.truncf %product : SUMS to HALVES\n%ends:6 =",
        )
        .replace("HALVES", "tensor<128x128xf16>")
        .replace("SUMS", "tensor<128x128xf32>")
    )
    trace = middle(text, warps=8)
    assert not steps(trace, "async-dot") and "ptxas" in steps(trace, "wait-for-dot")[-1].why


def test_a_slot_is_kept_while_its_dot_runs_on_past_another_reader():
    text = replace(BY_TMA, second_user=True, specialised=True).text.replace("arith.extf %b", "arith.extf %c")
    trace = middle(text, warps=8)
    assert steps(trace, "async-dot")
    assert [step.decision for step in steps(trace, "release")] == ["its own slot", "the slot before"]


def test_an_arrival_by_warps_must_count_them():
    text = str(middle(BY_TMA, warps=8).module).replace(", 8 {workbench", ", 2 {workbench")
    with pytest.raises(wb.Error, match="must count 8, one for each warp"):
        wb.compile(wb.parse(text), "cuda:90")


def test_turns_are_dropped_where_a_barrier_would_stop_them():
    module = middle(BY_TMA, warps=8).module
    text = str(module)
    second = [line for line in text.splitlines() if "isAsync = true" in line][1]
    kernel = wb.compile(wb.parse(text.replace(second, f"gpu.barrier\n{second}")), "cuda:90")
    assert "bar.arrive" in wb.compile(module, "cuda:90").asm and "bar.arrive" not in kernel.asm
    BY_TMA.check(wb.emulate(kernel)[1], *BOUNDS[0])


@pytest.mark.parametrize("name", ["tma_persistent_grouped", "tma_attention_persistent"])
def test_a_tiles_store_runs_on_into_the_next_tile(name):
    case, kernel = real_kernel(name)
    (store,) = kernel.module.graph.ops("ttng.async_tma_copy_local_to_global")
    names = [op.name for op in store.block.ops]
    assert names.index("ttng.async_tma_store_wait") < names.index("ttg.local_store") < names.index(store.name)
    run = case.launch()
    wb.emulate(kernel)[run.grid](*run.args)
    run.check()


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_store_runs_on_only_if_its_tensor_map_stays_the_same(in_loop):
    tile = "tensor<128x128xf32>"
    making = (
        f"%map = tt.make_tensor_descriptor %logs, [%c1024, %c128], [%long128, %long1] : <f32>, <{tile}>\n"
    )
    store = f"tt.descriptor_store %map[%c0, %c0], %total : !tt.tensordesc<{tile}>, {tile}\n"
    text = replace(BY_TMA, chained=None, a=TMA, nested=True, specialised=True).text
    text = text.replace("scf.yield %total", f"{store}scf.yield %total")
    before = "%total =" if in_loop else "%all ="
    trace = middle(text.replace(before, making + before), warps=8, stages=2)
    assert steps(trace, "producer") and bool(steps(trace, "async-store")) != in_loop
