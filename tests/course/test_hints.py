"""The mistakes that readers are likely to make each get a hint that names the mistake."""

import re

import nbformat
import pytest

import workbench as wb
from support import notebooks as running
from workbench.course import Lesson, edit, saved_launches, try_on_cpu, with_tile
from workbench.course.exercise import RIGHT, UNANSWERED, WRONG
from workbench.passes.control_flow import constant_of

#: For each exercise: its lesson, and the text of its cell as the reader first finds it.
EXERCISES = {
    re.search(r'check\("(\w+)"', cell.source)[1]: (path.stem.partition("_")[2], cell.source)
    for path in running.NOTEBOOKS
    for cell in nbformat.read(path, 4).cells
    if running.is_exercise(cell)
}
CONFLICT = EXERCISES["settle"][1].split('"""')[1]


def blocked(size, lanes, warps):
    return {"sizePerThread": size, "threadsPerWarp": lanes, "warpsPerCTA": warps, "order": [1, 0]}


def added(bases, number):
    return tuple(
        sum(step for bit, step in enumerate(steps) if number >> bit & 1) for steps in zip(*bases, strict=True)
    )


def one_sweep(seeds, links):
    facts = {value: {encoding} for value, encoding in seeds.items()}
    for link in links:
        if reached := set().union(*(facts.get(value, ()) for value in link)):
            facts |= dict.fromkeys(link, reached)
    return facts


@wb.compiler_pass
def zeros_on_the_right(graph):
    for op in graph.ops("arith.addi"):
        if constant_of(op.operands[1]) == 0:
            op.replace_with(op.operands[0])
            yield wb.Step("zero", "")


@wb.compiler_pass
def any_constant(graph):
    for op in graph.ops("arith.addi"):
        if constant_of(op.operands[1]) is not None:
            op.replace_with(op.operands[0])
            yield wb.Step("constant", "")


@wb.compiler_pass
def value_for_number(graph):
    for op in graph.ops("arith.addi"):
        left, right = op.operands
        if right == 0:
            op.replace_with(left)
        yield wb.Step("look", "")


def forgets_return(buffers):
    print(max(size for size, _, _ in buffers))


def erasing(*names):
    @wb.compiler_pass
    def erase_unused(graph):
        for op in graph.ops(*names):
            if not op.result.users:
                op.erase()
                yield wb.Step("dead", "")

    return erase_unused


def shortest_path(paths, needed):
    path = min(paths, key=len)
    return min(sum(n for _, n in path[at + 1 :]) for at, (name, _) in enumerate(path) if name in needed)


SLIPS = [
    ("red", 4, "that is the ideal"),
    ("red", 32, "share it"),
    ("count_sectors", lambda addresses, size: 4, r"give a pair, \(sectors, ideal\)"),
    ("count_sectors", lambda all_, size: (len(all_) * size // 32,) * 2, "between those that are touched"),
    ("narrowest", (128, 8), r"takes 128 sectors where 64 would do\."),
    ("narrowest", (256, 4), "requests where .*, and .* sectors"),
    ("narrowest", (32, 32), "so does a narrower tile"),
    ("narrowest", (1, 1024), "so does a narrower tile"),
    ("narrowest", (64, 8), "yours has 512"),
    ("fitting", 5, "round down"),
    ("fitting", 9, "2 bytes"),
    ("ring", lambda trips, slots: [(i % slots, (i - 1) % slots) for i in range(trips)], r"ring\(3, 2\)"),
    (
        "ring",
        lambda n, slots: [(i % slots, (i + 1) % slots if i + 1 < n else None) for i in range(n)],
        "before",
    ),
    ("thriftiest", (256, 256), "256 registers"),
    ("thriftiest", (128, 128), "Use all the registers"),
    ("thriftiest", (64, 512), r"least BM \+ BN"),
    ("racing", {0, 8, 16}, "two reads"),
    ("racing", {8}, "two writes"),
    ("mend", "ttg.local_load", "after both reads"),
    ("mend", "scf.yield", "before the first copy"),
    ("mend", "tt.store", "an op in the loop"),
    ("find_races", lambda warps: {0}, "Two reads do not race"),
    ("peak", forgets_return, "must `return`"),
    ("subtract", None, "what print gives"),
    ("drop_zeros", value_for_number, "changed nothing.*constant_of"),
    ("wait_count", shortest_path, "however long it is"),
    ("users", 3, "mask"),
    ("users", 7, "count the lines"),
    ("depends_on", lambda value: set(value.defining_op.operands), "also depends on %x"),
    ("depends_on", lambda value: {value}, "leave out the value itself"),
    ("depends_on", lambda value: {"%x"}, "not their ops or their names"),
    ("subtract", edit(wb.example("add"), "addf", "subf"), "that is x - y"),
    ("subtract", wb.example("add"), "gives 101"),
    ("element", (22, 14), "row first"),
    ("element", [8, 22], "warp's two bits"),
    ("apply", added, "XOR is not the same as +"),
    ("apply", lambda bases, number: bases[0], "Bit 0"),
    ("coalesced", blocked([1, 8], [4, 4], [4, 1]), "multiply to 32"),
    ("coalesced", blocked([1, 8], [1, 32], [4, 1]), "loaded 4 times"),
    ("coalesced", blocked([8, 1], [4, 8], [1, 4]), "columns 0 to 7"),
    ("coalesced", blocked([1, 8], [8, 4], [4, 1]), "leaves gaps"),
    ("coalesced", blocked([1, 7], [4, 8], [4, 1]), "powers? of (two|2)"),
    ("apply", lambda bases, number: bases[number + 9], r"bases\[number \+ 9\].*IndexError"),
    ("element", 14, "not the kind of answer"),
    ("stride", 8, "8 banks are used"),
    ("turns", lambda addresses: 1, "32 apart"),
    ("turns", lambda words: max(sum(w // 4 % 32 == b for w in words) for b in range(32)), "same word"),
    ("swizzle", {"vec": 8, "perPhase": 2, "maxPhase": 4}, "2-way conflict"),
    ("swizzle", {"vec": 2, "perPhase": 1, "maxPhase": 32}, "only 4 bytes"),
    ("tiles", 4, "scratch"),
    ("peak", lambda buffers: sum(size for size, _, _ in buffers), "is 32, not 48"),
    ("place", lambda buffers: [0] * len(buffers), "overlap"),
    ("place", lambda buffers: [0], "an offset .* for each"),
    ("place", lambda all_: [sum(size for size, _, _ in all_[:at]) for at in range(len(all_))], "40,960"),
    ("holders", 1, "a slice has copies"),
    ("propagate", one_sweep, "until nothing changes"),
    ("settle", CONFLICT, "One value cannot have two layouts"),
    ("settle", CONFLICT.replace("[1], t", "[4], t"), "one in #narrow"),
    ("deeper", 3, "groups, not trips"),
    ("paired", 2, "too high(.|\n)*has not landed"),
    ("paired", 0, "safe, but"),
    ("wait_count", lambda paths, needed: 0, "the count is 3, not 0"),
    ("latency", 5, "How far apart"),
    ("schedule", lambda trips, latency: [(trip, trip) for trip in range(trips)], r"schedule\(2, 1\)"),
    ("promised", {"b"}, "not pipelined"),
    ("promised", {"b", "n", "k"}, "does not need the promise on k"),
    ("promised", {"m"}, "choose among"),
    ("held", [2, 7, 1, 4], "rightmost"),
    ("count", lambda ballots, voters, bin_: voters.bit_count(), "invert it"),
    ("cost", {"ballots": 40, "popcounts": 128}, "whether it counts"),
    ("cost", {"ballots": 44, "popcounts": 32}, "the ballots are right"),
    ("bias", 8, r"-8 / 8 should give -1"),
    ("drop_zeros", zeros_on_the_right, "%zero_on_the_left is still there"),
    ("drop_zeros", any_constant, "stores 40"),
    ("sweep", erasing("arith.muli", "arith.subi"), "which order"),
    ("sweep", erasing("tt.atomic_rmw"), "has an effect"),
    ("sweep", erasing("arith.addi"), "changed nothing"),
]


def check(exercise, answer):
    return Lesson(EXERCISES[exercise][0]).check(exercise, answer)


@pytest.mark.parametrize(("exercise", "answer", "hint"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_a_likely_mistake_gets_its_hint(exercise, answer, hint):
    verdict = check(exercise, answer)
    assert verdict.state == WRONG
    assert re.search(f"Hint: (.|\n)*{hint}", verdict.text)


def test_every_exercise_has_a_mistake_tried_on_it():
    assert {exercise for exercise, _, _ in SLIPS} == EXERCISES.keys()


@pytest.mark.parametrize("exercise", EXERCISES)
def test_no_answer_raises_or_passes_by_accident(exercise):
    assert check(exercise, ...).state == UNANSWERED
    for answer in ("nonsense", -3.5, [], lambda *_: 1 / 0, lambda *_: None):
        assert check(exercise, answer).state != RIGHT


def test_an_answer_may_use_up_what_it_is_given():
    def apply(bases, number):
        row = column = 0
        while bases:
            down, across = bases.pop(0)
            row, column, number = row ^ down * (number & 1), column ^ across * (number & 1), number >> 1
        return row, column

    assert check("apply", apply).state == RIGHT


def test_a_conflict_may_also_be_settled_by_a_conversion():
    seed = "gluon.set_auto_layout %i : tensor<512xi32, #auto> -> tensor<512xi32, #narrow>"
    converted = CONFLICT.replace(seed, seed.replace("gluon.set_auto_layout", "ttg.convert_layout"))
    assert check("settle", converted).state == RIGHT


def test_a_lesson_remembers_the_last_verdicts():
    lesson = Lesson("ssa")
    lesson.check("users", 0)
    lesson.check("users", 4)
    assert repr(lesson).splitlines()[:2] == [f"{RIGHT}: users", f"{UNANSWERED}: depends_on"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: saved_launches("center"), "choose from centre, read_back"),
        (lambda: Lesson("sas"), "no lesson 'sas'"),
        (lambda: Lesson("ssa").check("uses", 4), "no exercise 'uses'"),
        (lambda: edit(wb.example("add"), "mulf", "divf"), "does not contain 'mulf'"),
        (lambda: with_tile("matmul_sm80", BM=64), "ends in _ttir"),
        (lambda: with_tile("matmul_ttir", BLOCK=64), "no size BLOCK; it has BM, BN, BK"),
        (lambda: with_tile("matmul_ttir", BM=48), "a power of two, not 48"),
        (lambda: with_tile("matmul_ttir", BM=64.0), "BM must be an int"),
        (lambda: try_on_cpu(wb.example("softmax")), "not for softmax"),
    ],
)
def test_the_tools_name_a_mistake(mistake, cause):
    with pytest.raises(wb.Error, match=cause):
        mistake()
