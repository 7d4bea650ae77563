import random

import pytest

import workbench as wb
from tests import oracle
from tests.needs import CASES
from tests.passes import programs
from workbench.ir.types import TensorType

PASS = "resolve-auto-encodings"
TRITON = ["passes.gluon.add_resolve_auto_encodings"]
ONE_EACH = programs.blocked([1], [32], [4], [0])
FOUR_EACH = programs.blocked([4], [32], [4], [0])
FIXED = sorted(path.stem for path in CASES.glob("faults/gluon_*.mlir") if path.stem != "gluon_cat")


def resolved(name, folder="faults"):
    return wb.load(CASES / folder / f"{name}.mlir").run(PASS)


def failure(module):
    with pytest.raises(wb.Error) as caught:
        module.run(PASS)
    return caught.value


def tensor_types(module):
    values = [value for op in module.graph.ops() for value in op.results]
    return [(value.name, str(value.type)) for value in values if isinstance(value.type, TensorType)]


def test_every_faulty_case_resolves_to_ir_that_triton_accepts():
    texts = [str(resolved(name).module) for name in FIXED]
    assert not [text for text in texts if "gluon." in text]
    assert [answer.message for answer in oracle.reprint(texts) if answer.text is None] == []


@pytest.mark.parametrize("name", ["gluon_order_firm_first", "gluon_order_firm_last"])
def test_a_firm_encoding_beats_one_that_may_vary(name):
    assert dict(tensor_types(resolved(name).module))["x"] == f"tensor<128xi32, {ONE_EACH}>"


def test_a_gather_leaves_a_concrete_source_alone():
    (gather,) = resolved("gluon_gather_concrete_source").module.graph.ops("tt.gather")
    assert [str(value.type.encoding) for value in gather.operands] == [FOUR_EACH, ONE_EACH]


def test_the_range_behind_a_reshape_gets_a_blocked_layout():
    trace = resolved("auto_layout_through_reshape", "reports")
    seed, through = trace.steps[:2]
    assert (through.facts["encoding"], through.facts["may_vary"]) == (FOUR_EACH, True)
    assert (through.facts["came_from"], through.facts["direction"]) == (seed.values[0].id, "backward")


def test_a_conflict_names_both_calls_their_paths_and_the_remedy():
    error = failure(wb.load(CASES / "reports/auto_layout_conflict.mlir"))
    assert error.cause.startswith("%i (reports.py:16)")
    first, second, remedy = error.notes
    assert "reports.py:17" in first.text and first.text.endswith("%a_0 -> %i")
    assert "reports.py:18" in second.text and second.text.endswith("%b_2 -> %i")
    assert "convert_layout of %i" in remedy.text
    assert [step.rule for step in error.trace.steps][:2] == ["seed", "seed"]
    assert error.trace.steps[-1].rule == "conflict"


def test_an_unresolved_value_lists_those_tied_to_it():
    lines = [
        f"%x = tt.splat %n : i32 -> tensor<8xi32, {programs.AUTO}>",
        f"%y = arith.addi %x, %x : tensor<8xi32, {programs.AUTO}>",
    ]
    error = failure(wb.parse(programs.module("%n: i32", lines)))
    assert error.line == 3
    assert "lack a layout: %x, %y" in str(error)


def test_nothing_is_inferred_through_cat():
    assert "%x" in failure(wb.load(CASES / "faults/gluon_cat.mlir")).cause


def outcome(text):
    try:
        return wb.parse(text).run(PASS).module
    except wb.Error as error:
        assert error.trace.steps[-1].rule in ("conflict", "unresolved"), error
        return None


@pytest.mark.parametrize("seed", range(150))
def test_the_order_of_independent_ops_does_not_matter(seed):
    statements, rng = programs.gluon_statements(seed), random.Random(seed)
    modules = [outcome(programs.tensor_module(programs.shuffled(statements, rng))) for _ in range(3)]
    first, *others = [module and dict(tensor_types(module)) for module in modules]
    assert others == [first, first]


def test_random_programs_resolve_as_in_triton():
    texts = [programs.tensor_module(programs.gluon_statements(seed)) for seed in range(400)]
    ours = [outcome(text) for text in texts]
    compared = 0
    for text, module, answer in zip(texts, ours, oracle.run_passes(texts, TRITON), strict=True):
        if answer.text is None:
            continue
        assert module is not None, text
        theirs = [type_ for _, type_ in tensor_types(wb.parse(answer.text))]
        # Triton keeps the first encoding to arrive, so it differs where one can also come by another way.
        if [type_ for _, type_ in tensor_types(module)] != theirs:
            assert_same_layouts(module, wb.parse(answer.text), text)
        compared += 1
    assert compared > 60
    answers = oracle.reprint([str(module) for module in ours if module])
    assert [answer.message for answer in answers if answer.text is None] == []


def assert_same_layouts(ours, theirs, text):
    def layouts(module):
        types = [value.type for op in module.graph.ops() for value in op.results]
        return [wb.layout(str(t.encoding), t.shape).bases for t in types if isinstance(t, TensorType)]

    assert layouts(ours) == layouts(theirs), text


def test_the_example_resolves_as_in_triton():
    module = wb.example("gluon")
    (answer,) = oracle.run_passes([str(module)], TRITON)
    expected = [type_ for _, type_ in tensor_types(wb.parse(answer.text))]
    assert [type_ for _, type_ in tensor_types(module.run(PASS).module)] == expected


def test_a_long_chain_needs_no_recursion():
    auto, length = f"tensor<128xi32, {programs.AUTO}>", 5000
    lines = [f"%v0 = tt.splat %n : i32 -> {auto}"]
    lines += [f"%v{at + 1} = arith.addi %v{at}, %v{at} : {auto}" for at in range(length)]
    lines += [f"%a = gluon.set_auto_layout %v{length} : {auto} -> tensor<128xi32, {ONE_EACH}>"]
    assert "auto" not in str(wb.parse(programs.module("%n: i32", lines)).run(PASS).module)
    lines += [f"%b = gluon.set_auto_layout %v0 : {auto} -> tensor<128xi32, {FOUR_EACH}>"]
    assert len(str(failure(wb.parse(programs.module("%n: i32", lines))))) < 1000
