import math
import random
import re

import pytest

import workbench as wb
from support.kernels import ir_texts
from tests import needs, oracle
from tests.passes import programs

PASS = "update-async-wait-count"
TRITON = [("amd.passes.ttgpuir.add_update_async_wait_count", "gfx950")]
SAFE_COUNTS = {
    "commit_in_loop": 1,
    "commit_order": 0,
    "committed_twice": 1,
    "control": 1,
    "if_else": 1,
    "if_no_else": 0,
    "masked": 1,
    "nested_dynamic": 0,
    "nested_static": 6,
    "on_copy_token": 0,
    "other_block": 1,
    "replicated_registers": 1,
    "replicated_warps": 0,
    "token_carried": 1,
    "tokenless_empty_group": 0,
    "zero_trip": 0,
}


def case(name):
    return wb.load(needs.CASES / "faults" / f"wait_{name}.mlir")


def counts(text):
    return [int(count) for count in re.findall(r"async_wait.*\{num = (\d+)", str(text))]


@pytest.mark.parametrize("name", SAFE_COUNTS)
def test_cases_get_their_safe_count(name):
    assert counts(case(name).run(PASS).module) == [SAFE_COUNTS[name]]


@pytest.mark.parametrize("arch", ["gfx940", "gfx1100", "GFX942", "gfx942:xnack-", "cuda:90"])
def test_other_targets_are_left_alone_with_a_reason(arch):
    trace = case("control").run(f"{PASS}=arch={arch}")
    assert not trace.passes[0].changed
    assert arch in trace.steps[0].why


def test_a_wait_records_its_paths_and_the_winner():
    trace = wb.example("matmul_gfx950").run(PASS)
    waits = [step for step in trace.steps if step.rule == "wait"]
    assert max(len(step.facts["paths"]) for step in waits) > 1
    for step in waits:
        totals = [sum(cost for _, cost in path) for path in step.facts["paths"]]
        assert totals == list(step.facts["totals"])
        assert totals[step.facts["winner"]] == min(totals) == step.facts["count"]
        assert {path[-1][0] for path in step.facts["paths"]} == {step.ops[0].id}


def test_only_global_ops_between_a_copy_and_its_wait_get_a_remark():
    pointers = programs.COPY_TYPES[1][0]
    head, tail = programs.wait_program(0).split("%c3 = arith.constant 3 : i32\n")
    copy, commit = tail.split("\n")[:2]
    token = commit.split()[0]
    lines = [f"%early = tt.load %p1 : {pointers}", copy, commit, f"%between = tt.load %p1 : {pointers}"]
    lines += [f"%w = ttg.async_wait {token} {{num = 0 : i32}}", f"%late = tt.load %p1 : {pointers}"]
    module = wb.parse(head + "\n".join(lines) + "\ntt.return\n}\n}")
    remarks = [step for step in module.run(PASS).steps if step.rule == "remark"]
    assert [module.graph.op(step.ops[0].id).result.name for step in remarks] == ["between"]


class Execution:
    """Runs a program with random branches and trip counts, and notes how many loads follow each token."""

    def __init__(self, rng, fewest):
        self.rng, self.fewest, self.issued, self.values = rng, fewest, 0, {}

    def block(self, block, arguments=()):
        self.values.update(zip(block.arguments[-len(arguments) :], arguments, strict=False))
        for op in block.ops[:-1]:
            self.values.update(zip(op.results, self.op(op), strict=True))
        return [self.values.get(value) for value in block.terminator.operands]

    def op(self, op):
        given = [self.values.get(value) for value in op.operands]
        if op.name == "arith.constant":
            return [op.attr("value")]
        if op.name == "ttg.async_copy_global_to_local":
            self.issued += op.operands[0].type.shape[0]
        elif op.name.endswith("async_wait"):
            self.fewest[op] = min(self.fewest.get(op, math.inf), self.issued - max(given))
        elif op.name == "scf.if":
            region = self.rng.choice(op.regions)
            return self.block(region[0]) if region else []
        elif op.name == "scf.for":
            carried = given[3:]
            for _ in range(given[0], self.rng.randrange(5) if given[1] is None else given[1]):
                carried = self.block(op.body, carried)
            return carried
        elif op.name == "scf.while":
            for _ in range(self.rng.randrange(3)):
                given = self.block(op.regions[1][0], given)
            return given
        return [self.issued]


@pytest.mark.parametrize("seed", range(120))
def test_no_execution_issues_fewer_loads_than_the_count(seed):
    module = wb.parse(programs.wait_program(seed)).run(PASS).module
    fewest, rng = {}, random.Random(seed)
    for _ in range(60):
        Execution(rng, fewest).block(module.graph.functions[0].body)
    assert fewest
    assert [op for op, least in fewest.items() if op.attr("num_inst") > least] == []
    assert not module.run(PASS).passes[0].changed
    assert counts(wb.parse(str(module)).run(PASS).module) == counts(module)


def test_random_programs_get_tritons_counts():
    texts = [programs.wait_program(seed, tame=True) for seed in range(200)]
    expected = [counts(answer.text) for answer in oracle.run_passes(texts, TRITON)]
    assert [counts(wb.parse(text).run(PASS).module) for text in texts] == expected
    assert len({count for each in expected for count in each}) > 10


def test_real_kernels_get_tritons_counts():
    needs.triton_wheel("3.5")
    texts = [text for text in ir_texts("3.5", "gfx950", "ttgir").values() if "async_wait" in text]
    expected = [counts(answer.text) for answer in oracle.run_passes(texts, TRITON)]
    assert [counts(wb.parse(text).run(PASS).module) for text in texts] == expected
    assert len(texts) > 3


@pytest.mark.parametrize("name", SAFE_COUNTS)
def test_a_second_run_on_the_printed_result_changes_nothing(name):
    printed = str(case(name).run(PASS).module)
    again = wb.parse(printed).run(PASS)
    assert str(again.module) == printed and not again.passes[0].changed


def test_a_wait_with_no_token_becomes_zero_where_nothing_is_committed():
    function = "tt.func @f() { %0 = ttg.async_wait {num = 3 : i32} tt.return }"
    module = wb.parse(f'module attributes {{ttg.target = "hip:gfx950"}} {{ {function} }}')
    assert counts(module.run(PASS).module) == [0]
