import random

import pytest

import workbench as wb
from support.kernels import CASES
from tests import needs, oracle
from tests.passes import programs

PASS = "multibuffer-accumulator"


class Execution:
    """Runs a program on symbols: what is in tensor memory is the history of what was written there."""

    def __init__(self, graph, seed):
        self.rng, self.values, self.memory, self.reads = random.Random(seed), {}, {}, []
        self.block(graph.functions[0].body)

    def block(self, block, arguments=()):
        self.values.update(zip(block.arguments, arguments, strict=False))
        for op in block.ops[:-1]:
            self.values.update(zip(op.results, self.op(op, *self.operands(op)), strict=False))
        return self.operands(block.terminator)

    def operands(self, op):
        return [
            self.values.get(value, value.name) for value in op.operands if str(value.type) != programs.TOKEN
        ]

    def op(self, op, *given):
        match op.name, *given:
            case ("arith.constant",):
                return [op.attr("value")]
            case "arith.cmpi", *_:
                return [self.rng.random() < 0.5]
            case "arith.addi", int(a), int(b):
                return [a + b]
            case "arith.remui", a, b:
                return [a % b]
            case "arith.select", condition, a, b:
                return [a if condition else b]
            case "scf.if", condition:
                region = op.regions[not condition]
                return self.block(region[0]) if region else []
            case "scf.for", _, _, _, *carried:
                for _ in range(self.rng.randrange(6)):
                    carried = self.block(op.body, [0, *carried])
                return carried
            case "ttng.tmem_alloc", *initial:
                self.memory = dict(enumerate(initial))
                return [0]
            case "ttg.memdesc_index", _, slot:
                assert 0 <= slot < op.operands[0].type.shape[0]
                return [slot]
            case "ttng.tmem_load", slot:
                self.reads.append(self.memory.get(slot))
                return self.reads[-1:]
            case "ttng.tmem_store", slot, value, True:
                self.memory[slot] = value
            case "ttng.tc_gen5_mma", _, _, slot, adds, True:
                self.memory[slot] = hash((self.rng.random(), adds and self.memory.get(slot)))
        return [hash((op.name, *given))]


def program(seed):
    """The accumulator starts with a value and is read at the end; every other program has an outer loop."""
    text = programs.mma_program(seed).replace("tmem_alloc : ()", f"tmem_alloc %z : ({programs.SUMS})")
    head, loop = text.split("%r = scf.for")
    loop, end = f"%r = scf.for{loop}".split("tt.return")
    if "tmem_alloc" in head:
        loop += f"%tile = ttng.tmem_load %acc : {programs.ACCUMULATOR} -> {programs.SUMS}\n"
    if seed % 2:
        loop = f"scf.for %outer = %n to %n step %n : i32 {{\n{loop}}}\n"
    return f"{head}{loop}tt.return{end}"


def test_random_loops_read_the_same_values_from_their_slots():
    rewritten, slots = [], set()
    for seed in range(250):
        (record,) = wb.parse(program(seed)).run(PASS).passes
        if not record.changed:
            assert [step.rule for step in record.steps] == ["decline"]
            continue
        rewritten.append(str(record.after))
        for run in range(4):
            after = Execution(record.after.graph, run)
            assert after.reads == Execution(record.before.graph, run).reads, seed
            slots.update(after.memory)
    assert len(rewritten) > 30 and slots >= {0, 1, 2}
    assert [answer.message for answer in oracle.reprint(rewritten) if answer.text is None] == []


def overwriting(attrs=""):
    text = (needs.CASES / "faults/mma_flag_arg0.mlir").read_text()
    text = text.replace("%acc, %flag,", "%acc, %false,").replace(
        "%true =", "%false = arith.constant false\n%true ="
    )
    return wb.parse(text.replace("scf.yield %k2 : i32\n    }", f"scf.yield %k2 : i32\n}} {attrs}"))


def test_there_is_one_mutable_slot_for_each_stage():
    (allocation,) = overwriting().run(f"{PASS}=num-stages=4").module.graph.ops("ttng.tmem_alloc")
    assert (allocation.result.type.shape, allocation.result.type.mutable) == ((4, 128, 128), True)
    assert {user.name for user in allocation.result.users} == {"ttg.memdesc_index"}


def test_it_can_follow_assign_latencies_and_a_second_run_changes_nothing():
    trace = overwriting().run("assign-latencies", PASS, PASS)
    assert [record.changed for record in trace.passes] == [True, True, False]


@pytest.mark.parametrize(
    ("attrs", "reason"),
    [
        ("{tt.num_stages = 5 : i32}", "5 slots of 128 columns take 640; tensor memory has 512"),
        ("{tt.num_stages = 1 : i32}", "only one stage"),
        ("{tt.disallow_acc_multi_buffer}", "tt.disallow_acc_multi_buffer"),
    ],
)
def test_it_declines_with_the_reason(attrs, reason):
    (record,) = overwriting(attrs=attrs).run(PASS).passes
    assert not record.changed and reason in record.steps[0].why


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("faults/mma_flag_arg0", "no point at which the slot could change"),
        ("reports/unaligned_operands", "one buffer is enough"),
        ("reports/two_dots_one_accumulator", "cycle"),
        ("reports/state_read_by_second_mma", "feeds another MMA"),
    ],
)
def test_it_declines_where_the_analysis_says_no(name, reason):
    (record,) = wb.load(needs.CASES / f"{name}.mlir").run(PASS).passes
    assert not record.changed and reason in record.steps[-1].why


def test_attention_still_gives_numpys_answer():
    module = wb.parse(programs.before_pipelining("sm100")["attention"]).run(f"{PASS}=num-stages=2").module
    assert [op.result.type.rank for op in module.graph.ops("ttng.tmem_alloc")].count(3) == 2
    run = CASES["attention"].launch()
    wb.compile(module, "cpu")[run.grid](*run.args)
    run.check()
