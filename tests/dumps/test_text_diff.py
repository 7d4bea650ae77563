import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.ir.diff import Diff
from workbench.ir.outline import Outline

TEXTS = {name: wb.example_path(name).read_text() for name in wb.examples()}
ADD = TEXTS["add"]


def renamed(text, seed):
    """The same IR with its values and its aliases named otherwise."""
    for pattern, stem in [(r"%[\w-]+", "%v"), (r"#(?:blocked|mma|shared|loc)\d*\b", "#a")]:
        names = list(dict.fromkeys(re.findall(pattern, text)))
        numbers = dict(zip(names, random.Random(seed).sample(range(len(names)), len(names)), strict=True))
        text = re.sub(pattern, lambda found, stem=stem, numbers=numbers: f"{stem}{numbers[found[0]]}", text)
    return text


@pytest.mark.parametrize("name", TEXTS)
def test_the_outline_agrees_with_the_reader(name):
    """The same ops, each with operands from the same ops."""
    outline = Outline(TEXTS[name].split("\n"))
    by_line = {op.lines[0] + 1: op for op in outline.ops}
    ops = [op for op in wb.example(name).graph.ops() if op.name != "scf.yield" or op.operands]
    assert len(ops) >= len(outline.ops) - 3
    for op in ops:
        entry = by_line[op.place.line]
        assert entry.name == op.name
        definers = {outline.ops[owner].lines[0] + 1 for owner, _ in entry.operands}
        assert definers == {value.place.line for value in op.operands}


@given(st.sampled_from(list(TEXTS)), st.integers(0, 99))
def test_names_do_not_count(name, seed):
    diff = Diff(TEXTS[name], renamed(TEXTS[name], seed))
    assert not diff and not diff.uncertain
    assert all(kind == "same" and before == after for kind, before, after in diff.rows)


@given(st.sampled_from(list(TEXTS)), st.randoms(use_true_random=False))
def test_an_inserted_copy_of_an_op_is_the_only_change(name, rng):
    lines = TEXTS[name].split("\n")
    at = rng.choice([n for n, line in enumerate(lines) if re.match(r" +%\w+ = .*\)$", line)])
    edited = [*lines[: at + 1], re.sub(r"%\w+", "%spare", lines[at], count=1), *lines[at + 1 :]]
    diff = Diff(lines, renamed("\n".join(edited), 1))
    assert (diff.added, diff.removed, diff.rewritten, diff.moved) == ([at + 1], [], set(), set())


@given(st.sampled_from(list(TEXTS)), st.sampled_from(list(TEXTS)))
def test_the_rows_hold_each_side_once_and_in_order(first, second):
    diff = Diff(TEXTS[first], TEXTS[second])
    for side, lines in [
        (diff.before, [row.before for row in diff.rows]),
        (diff.after, [row.after for row in diff.rows]),
    ]:
        assert [line for line in lines if line is not None] == sorted(n for op in side.ops for n in op.lines)


def test_an_alias_with_a_new_meaning_rewrites_its_users():
    diff = Diff(ADD, ADD.replace("sizePerThread = [4]", "sizePerThread = [2]"))
    assert diff.rewritten == {n for n, line in enumerate(ADD.split("\n")) if ", #blocked>" in line}
    assert not diff.added and not diff.removed
    assert "- #blocked_old = #ttg.blocked<{sizePerThread = [4]" in str(diff)


def test_swapped_operands_count_although_names_do_not():
    swapped = re.sub(r"arith.addf (%\w+), (%\w+)", r"arith.addf \2, \1", ADD)
    diff = Diff(ADD, swapped)
    assert ["arith.addf" in diff.after.lines[line] for line in diff.rewritten] == [True]


def test_a_hoisted_op_has_moved():
    constant = "%one = arith.constant 1 : i32"
    loop = ["scf.for %i = %a to %b step %c {", "x.use %one", "}"]
    diff = Diff([loop[0], constant, *loop[1:]], [constant, *loop])
    assert diff.summary() == "1 moved" and diff.moved == {0}


def test_strings_are_compared_as_they_are():
    first = 'tt.print "%a loc(1) // x" {hex = false} : %v : i32'
    assert Diff(first, first.replace("%a", "%b"))
    assert Diff(first, first.replace("(1)", "(2)"))
    assert Diff(first, first.replace("// x", "// y"))
    assert not Diff(first, first + " // a comment")


def test_a_long_string_that_is_never_closed():
    assert Diff("x.op", "x.op " + '\\"' * 200_000).summary() == "1 rewritten"


def test_a_long_chain():
    def chain(skip):
        return [
            f"%v{n + 1} = arith.{'muli' if n == skip else 'addi'} %v{n}, %v{n} : i32" for n in range(20_000)
        ]

    diff = Diff(chain(None), chain(10_000))
    assert (diff.added, diff.removed, diff.rewritten) == ([10_000], [10_000], {10_001})
