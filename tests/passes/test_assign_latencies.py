import pytest

import workbench as wb
from tests import needs, oracle
from tests.passes import programs

PASS = "assign-latencies"
#: For each MMA: its latency and its self latency.
RIGHT = {
    "faults/mma_alloc_of_iter_arg": [(1, 1)],
    "faults/mma_flag_arg0": [(0, 1)],
    "faults/mma_flag_arg1": [(0, 1)],
    "faults/mma_flag_arg3": [(0, 1)],
    "faults/mma_flag_carried": [(0, 0)],
    "faults/mma_flag_carried_ws": [(0, 0)],
    "faults/mma_flag_outside_op": [(0, 1)],
    "faults/mma_flag_yields_true_ws": [(2, 1)],
    "faults/mma_rmw_through_if": [(0, 1)],
    "faults/mma_rmw_through_if_control": [(0, 1)],
    "faults/mma_stale_def_ab": [(0, 0)],
    "faults/mma_stale_def_ba": [(0, 0)],
    "faults/mma_trans_of_block_arg": [(1, 1)],
    "reports/two_dots_one_accumulator": [(0, 1), (0, 1)],
    "reports/state_read_by_second_mma": [(0, 0), (0, 1)],
}


def run(name):
    return wb.load(needs.CASES / f"{name}.mlir").run(PASS)


def latencies(ops):
    return [(op.attr("tt.latency", 0), op.attr("tt.self_latency", 0)) for op in ops]


def steps(trace, rule):
    return [step for step in trace.steps if step.rule == rule]


def names(trace, ids):
    return [trace.start.graph.op(id_).name for id_ in ids]


@pytest.mark.parametrize("name", RIGHT)
def test_cases_get_the_right_latencies(name):
    assert latencies(run(name).module.graph.ops("ttng.tc_gen5_mma")) == RIGHT[name]


def test_the_alloc_of_a_carried_value_is_the_blocking_definition():
    trace = run("faults/mma_alloc_of_iter_arg")
    (mma,) = steps(trace, "mma")
    assert (mma.facts["pipelineable"], mma.facts["determined"]) == (False, True)
    assert names(trace, mma.facts["blockers"]) == ["ttg.local_alloc"]


def test_a_flag_carried_unchanged_does_not_overwrite():
    (mma,) = steps(run("faults/mma_flag_carried_ws"), "mma")
    assert not mma.facts["can_multibuffer"]


def test_the_chain_of_a_read_modify_write_goes_through_the_modifying_branch():
    trace = run("faults/mma_rmw_through_if")
    chain = steps(trace, "mma")[0].facts["chains"]["read modify write"]
    assert names(trace, chain) == ["ttng.tmem_load", "arith.mulf", "scf.yield", "ttng.tmem_store"]


def test_a_cycle_of_accumulators_is_shown():
    trace = run("reports/two_dots_one_accumulator")
    for mma in steps(trace, "mma"):
        half = ["ttng.tmem_load", "ttng.tmem_store", "ttng.tc_gen5_mma"]
        assert names(trace, mma.facts["chains"]["cycle"]) == half * 2
        assert mma.facts["advice"]


def test_unaligned_loads_get_no_latency_and_the_reason():
    trace = run("reports/unaligned_operands")
    assert latencies(trace.module.graph.ops("tt.load")) == [(0, 0), (0, 0)]
    assert all("no alignment is known" in step.why for step in steps(trace, "load"))


def test_the_table_has_a_column_for_each_verdict():
    table = run("reports/state_read_by_second_mma").table("mma")
    assert list(table["read_modify_write"]) == list(table["feeds_other_mma"]) == [False, True]
    assert list(table["loads_after"]) == [True, False]


def assert_as_in_triton(texts, stages):
    answers = oracle.run_passes(texts, [("passes.ttgpuir.add_assign_latencies", stages)])
    found = set()
    for text, answer in zip(texts, answers, strict=True):
        ours = latencies(wb.parse(text).run(f"{PASS}=num-stages={stages}").module.graph.ops())
        assert ours == latencies(wb.parse(answer.text).graph.ops()), text
        found.update(ours)
    return found


@pytest.mark.parametrize("stages", [2, 3, 5])
def test_random_loops_get_tritons_latencies(stages):
    found = assert_as_in_triton([programs.mma_program(100 * stages + seed) for seed in range(100)], stages)
    assert found >= {(0, 1), (1, 1), (2, 1), (1, 0)}


@pytest.mark.parametrize("target", ["sm80", "sm90", "sm100"])
def test_real_kernels_get_tritons_latencies(target):
    assert (2, 0) in assert_as_in_triton(list(programs.before_pipelining(target).values()), 3)


def test_the_loops_of_tritons_pipeliner_tests_get_tritons_latencies():
    files = ["loop-pipeline", "loop-pipeline-hip", "loop-pipeline-blackwell", "loop-pipeline-indirect-load"]
    paths = [needs.triton_tests() / "TritonGPU" / f"{name}.mlir" for name in files]
    texts = [part for path in paths for part in path.read_text().split("// -----")]
    readable = [answer.text for answer in oracle.reprint(texts) if answer.text]
    assert len(readable) > 30
    assert assert_as_in_triton(readable, 3) >= {(1, 0), (2, 0)}
