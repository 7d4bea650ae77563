"""The merged listing must show, at every step, what the printer prints for the graph at that step."""

import random
import re

import pytest

import workbench as wb
from workbench.ir import types
from workbench.ir.syntax import Printer
from workbench.passes.trace import Replay
from workbench.widgets.subject import subject_of

NESTED = """
tt.func @f(%n: i32, %c: i1) {
  %zero = arith.constant 0 : i32
  %r = scf.for %i = %zero to %n step %n iter_args(%a = %zero) -> (i32) : i32 {
    scf.if %c {
    } else {
      %idle = arith.constant 5 : i32
    }
    scf.for %j = %zero to %n step %n : i32 {
    }
    %b = arith.addi %a, %i : i32
    scf.yield %b : i32
  }
  tt.return
}
"""


def rows_at(listing, step):
    alive = (row for row in listing["rows"] if row[2] <= step and not 0 < row[3] <= step)
    return [(op, anonymous(text)) for text, op, *_ in alive if op]


def anonymous(text):
    """A long-lived printer may choose other names and aliases than a fresh one."""
    return re.sub(r"%[\w#]+|#[a-z]+\d*\b(?!\.)", "_", text)


def assert_matches_printer(trace):
    subject = subject_of(trace)
    for number, record in enumerate(trace.passes, 1):
        listing, replay = subject.listing(number), Replay(record)
        for step in range(len(record.steps) + 1):
            graph = replay.seek(step)
            printed = [
                (op.id, anonymous("  " * depth + text)) for op, depth, text in Printer(graph).walk(graph.root)
            ]
            assert rows_at(listing, step) == printed, f"{record.name}, step {step}"


@pytest.mark.parametrize(
    ("example", "passes"),
    [
        ("gluon", ["resolve-auto-encodings", "allocate-shared-memory"]),
        ("matmul_gfx950", ["update-async-wait-count"]),
        ("matmul_ttir", ["assign-layouts", "cse", "fold-convert-layout", "dce"]),
        ("matmul_sm100_unpipelined", ["assign-latencies", "multibuffer-accumulator"]),
    ],
)
def test_our_passes(example, passes):
    assert_matches_printer(wb.example(example).run(*passes))


@pytest.mark.parametrize("seed", range(40))
def test_random_edits(seed):
    chance = random.Random(seed)

    def somewhere(graph):
        return chance.choice(graph.ops()[1:])

    def edit(graph):
        function = graph.functions[0]
        idle = [op for op in graph.ops("arith.constant") if not op.result.users]
        branches = graph.ops("scf.if")
        match chance.choice(
            ["create", "create", "move", "erase", "mark", "branch", "move branch", "erase branch"]
        ):
            case "create":
                graph.create(
                    "arith.constant",
                    [],
                    [types.I32],
                    {"value": chance.randrange(99)},
                    before=somewhere(graph),
                )
            case "move" if idle:
                chance.choice(idle).move_before(somewhere(graph))
            case "erase" if idle:
                chance.choice(idle).erase()
            case "mark":
                somewhere(graph).set_attr("mark", chance.choice([None, 1, 2]))
            case "branch":
                made = graph.create(
                    "scf.if", function.body.arguments[1:], regions=[[], []], before=somewhere(graph)
                )
                for region in made.regions:
                    graph.create("scf.yield", at_end=region[0])
            case "move branch" if branches:
                branch, to = chance.choice(branches), somewhere(graph)
                if not branch.contains(to):
                    branch.move_before(to)
            case "erase branch" if branches:
                chance.choice(branches).erase()

    @wb.compiler_pass
    def shake(graph):
        for _ in range(25):
            for _ in range(chance.randint(1, 4)):
                edit(graph)
            yield wb.Step("shake", "At random.")

    assert_matches_printer(wb.parse(NESTED).run(shake))


def test_a_listing_grows_with_the_edits_and_not_with_the_steps():
    module = wb.example("attention")

    @wb.compiler_pass
    def look(graph):
        for _ in range(1000):
            yield wb.Step("look", "Nothing changes.")

    subject = subject_of(module.run(look))
    assert subject.listing(1)["rows"] == subject.listing(0)["rows"]
