"""The Schedule tab's table, for each way in which a loop is pipelined."""

import pytest

from tests.passes.random_loops import Loop, Operand
from tests.passes.test_pipeline import ATTENTION, SEEDS, SPECIALISED, TMA, middle, random_trace
from tests.passes.test_producer import BY_POINTERS, BY_TMA
from workbench.widgets.subject import subject_of


def table(trace, step=None):
    (loop,) = subject_of(trace).schedule(len(trace.passes), step or len(trace.passes[-1].steps))["loops"]
    return loop


def rows(loop):
    return [row for stage in loop["stages"] for row in stage["rows"]]


def work(loop, label, part=None):
    """The iteration and the slot of each box, in the first row whose label starts so."""
    row = next(row for row in rows(loop) if row["label"].startswith(label))
    cells = (
        cell
        for cell, column in zip(row["cells"], loop["columns"], strict=True)
        if part in (None, column["part"])
    )
    return [(cell["iteration"], cell["slot"]) for cell in cells if cell]


def turns(start, stop, slots):
    return [(iteration, iteration % slots) for iteration in range(start, stop)]


@pytest.mark.parametrize(
    ("operand", "target", "reader"),
    [
        (Operand(), "cuda:80", "read %a"),
        (Operand(), "hip:gfx950", "read %a"),
        (Operand(), "cuda:90", "MMA"),
        (TMA, "cuda:90", "MMA"),
        (TMA, "cuda:100", "MMA"),
    ],
)
@pytest.mark.parametrize("stages", [2, 4])
def test_copies_run_ahead_of_their_readers_round_the_ring(operand, target, reader, stages):
    loop, trips = table(middle(Loop(operand, operand), target, stages=stages)), stages + 1
    assert work(loop, "copy %a", "prologue") == turns(0, stages - 1, stages)
    assert work(loop, "copy %a", "loop") == turns(stages - 1, stages - 1 + trips, stages)
    assert work(loop, reader) == turns(0, trips, stages)
    assert [iteration for iteration, _ in work(loop, "wait", "loop")] == list(range(trips))
    assert {stage["name"] for stage in loop["stages"]} == {"stage 0", f"stage {stages - 1}"}


@pytest.mark.parametrize(("target", "label"), [("cuda:90", "wait for MMA"), ("cuda:100", "wait on %done")])
def test_a_trip_waits_for_the_mma_of_the_one_before(target, label):
    assert [iteration for iteration, _ in work(table(middle(Loop(), target)), label, "loop")] == [
        None,
        0,
        1,
        2,
    ]


def test_a_load_to_registers_is_one_ahead_and_one_for_an_address_further_still():
    assert work(table(middle(Loop(), "hip:gfx942")), "load %a", "loop") == [(1, None), (2, None), (3, None)]
    loop = table(middle(Loop(Operand(), Operand("table")), stages=5))
    first, *_ = (stage for stage in loop["stages"] if stage["name"] == "stage 0")
    assert work(loop, "copy %b", "loop")[0] == (2, 2)
    assert work(loop | {"stages": [first]}, "load %b_n", "loop")[0] == (3, None)


def test_an_early_mma_alternates_between_its_two_accumulators():
    loop = table(middle(ATTENTION, "cuda:100"))
    mma, read = (next(row for row in rows(loop) if row["kind"] == kind) for kind in ("mma", "read"))
    assert work(loop, "MMA", "prologue") == [(0, 0)] and work(loop, "MMA", "loop") == turns(1, 5, 3)
    written, got = ([cell["texts"][-1] for cell in row["cells"] if cell] for row in (mma, read))
    assert written[:4] == got and set(got) == {"sums 0", "sums 1"}
    assert work(loop, "wait on %done") == turns(0, 4, 3)


def test_a_producer_refills_a_slot_once_it_is_handed_back():
    loop = table(middle(SPECIALISED, warps=8))
    assert [stage["name"] for stage in loop["stages"]] == ["consumers", "producer"]
    assert work(loop, "arrive on %free", "loop") == turns(0, 3, 3)
    assert work(loop, "wait on %free") == [(None, 0), (None, 1), (None, 2), *turns(0, 3, 3)]
    assert work(loop, "copy %a") == turns(0, 6, 3)


@pytest.mark.parametrize("chain", [BY_TMA, BY_POINTERS], ids=["tma", "pointers"])
def test_a_late_dot_is_an_iteration_behind_the_first(chain):
    trace = middle(chain, warps=8, stages=2)
    loop = table(trace)
    assert work(loop, "MMA %scores", "prologue") == [(0, 0)]
    assert work(loop, "MMA %scores", "loop") == turns(1, 4, 2)
    assert work(loop, "MMA %next", "loop") == turns(0, 3, 2)
    assert work(loop, "copy %c") == turns(0, 5, 2)
    assert all(table(trace, step + 1)["stages"] for step in range(len(trace.passes[-1].steps)))


def test_nothing_is_shown_before_its_step():
    trace = middle(Loop(), stages=4)
    at = {step.rule: number for number, step in enumerate(trace.passes[-1].steps, 1)}
    assert table(trace, 1)["slots"] == 0
    assert [row["kind"] for row in rows(table(trace, at["ring"]))] == ["load", "load", "mma"]
    assert work(table(trace, at["ring"] + 2), "copy %a") == turns(0, 2, 4)
    assert work(table(trace, at["refill"]), "MMA")[1] == (1, None)
    assert work(table(trace, at["read-slot"]), "MMA")[1] == (1, 1)
    assert "wait for MMA" not in [row["label"] for row in rows(table(trace, at["read-slot"]))]


def test_a_short_loop_fetches_only_what_exists():
    text = Loop().text.replace("%lower to %upper step %step", "%n0 to %n2 step %n1")
    head, _, body = text.partition("{\n")
    bounds = "".join(f"%n{n} = arith.constant {n} : i32\n" for n in range(3))
    loop = table(middle(f"{head}{{\n{bounds}{body}", stages=4))
    assert work(loop, "copy %a") == work(loop, "MMA") == turns(0, 2, 4) and not loop["goesOn"]


def test_refusals_come_with_their_reasons():
    (declined,) = table(middle(Loop(stores="operand", stages=3)))["refusals"]
    assert declined["name"] == "tt.load %a" and "wrote in an earlier iteration" in declined["why"]
    (alone,) = table(middle(SPECIALISED, warps=4))["refusals"]
    assert "8 warps" in alone["why"]


@pytest.mark.parametrize("seed", SEEDS)
def test_in_random_loops_each_reader_finds_its_own_iteration_in_its_slot(seed):
    _, trace = random_trace(seed)
    subject, number = subject_of(trace), len(trace.passes)
    *_, last = [subject.schedule(number, step + 1) for step in range(len(trace.passes[-1].steps))]
    rings = {step.facts["slots"] for step in trace.steps if step.rule == "ring"}
    assert {loop["slots"] for loop in last["loops"] if loop["slots"]} == rings
    for loop in last["loops"]:
        held, awaited, readings = {}, -1, 0
        for at in range(len(loop["columns"])):
            for row in rows(loop):
                if not (cell := row["cells"][at]) or cell["iteration"] is None:
                    continue
                if row["kind"] == "copy":
                    held[cell["slot"]] = cell["iteration"]
                elif row["label"].startswith(("wait for copies", "wait on %landed")):
                    awaited = max(awaited, cell["iteration"])
                elif row["kind"] in ("mma", "read") and cell["slot"] is not None:
                    assert held[cell["slot"]] == cell["iteration"] <= awaited
                    readings += 1
        assert bool(readings) == bool(loop["slots"])
