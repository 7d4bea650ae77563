"""What someone who writes a pass in a notebook can rely on."""

import inspect
import sys

import pytest

import workbench as wb
from workbench.ir.types import F32
from workbench.passes.trace import Replay

TEXT = """tt.func public @f(%x: i32, %p: !tt.ptr<i32>) {
  %two = arith.constant 2 : i32
  %y = arith.muli %x, %two : i32
  %unused = arith.addi %x, %x : i32
  tt.store %p, %y : !tt.ptr<i32>
  tt.return
}"""


@wb.compiler_pass
def double_by_adding(graph, limit=10):
    for op in graph.ops("arith.muli")[:limit]:
        x, factor = op.operands
        if factor.defining_op and factor.defining_op.attr("value") == 2:
            total = graph.create("arith.addi", [x, x], [op.result.type], before=op)
            step = wb.Step("double", "x * 2 is x + x.", [op, total])
            op.replace_with(total.result)
            yield step


def test_it_runs_by_name_with_options_and_leaves_the_input_alone():
    module = wb.parse(TEXT)
    trace = module.run("double-by-adding", "dce")
    assert [op.name for op in trace.module.graph.ops()] == ["tt.func", "arith.addi", "tt.store", "tt.return"]
    assert "arith.muli" in str(module)
    assert trace.steps[0].pass_line.file == __file__
    assert not module.run("double-by-adding=limit=0").passes[0].changed


def test_its_steps_replay_forwards_and_back():
    replay = Replay(wb.parse(TEXT).run(double_by_adding).passes[0])
    assert [len(replay.seek(at).ops("arith.muli")) for at in (0, 1, 0)] == [1, 0, 1]


def erase_used(graph, constant, product, unused):
    constant.erase()


def touch_erased(graph, constant, product, unused):
    unused.erase()
    print(unused.operands)


def use_erased(graph, constant, product, unused):
    value = unused.result
    unused.erase()
    product.set_operand(0, value)


def move_after_use(graph, constant, product, unused):
    constant.move_after(product)


def drop_operand(graph, constant, product, unused):
    product.set_operands(product.operands[:1])


def wrong_type(graph, constant, product, unused):
    unused.result.set_type(F32)


def erase_terminator(graph, constant, product, unused):
    product.block.terminator.erase()


def bad_attribute(graph, constant, product, unused):
    constant.set_attr("value", "two")


def divide_by_zero(graph, constant, product, unused):
    print(1 / 0)


def leave(graph, constant, product, unused):
    sys.exit(1)


def use_another_module(graph, constant, product, unused):
    product.set_operand(1, wb.parse(TEXT).graph.ops("arith.constant")[0].result)


def op_for_value(graph, constant, product, unused):
    product.replace_with(constant)


def value_for_op(graph, constant, product, unused):
    unused.move_before(product.result)


def step_without_reason(graph, constant, product, unused):
    wb.Step("keep", [product])


MISTAKES = {
    op_for_value: "expected a value, not <arith.constant at <string>:2:3>: give its .result",
    value_for_op: "expected an op, not %y: give its .defining_op",
    step_without_reason: "its rule and its reason",
    erase_used: "cannot be erased while %two is in use",
    touch_erased: "was erased",
    use_erased: "was erased",
    move_after_use: "%two",
    drop_operand: "operands",
    wrong_type: "step 2 (mistake) was the last to change it",
    erase_terminator: "tt.store",
    bad_attribute: "step 2 (mistake) was the last to change it",
    divide_by_zero: "raised ZeroDivisionError",
    leave: "raised SystemExit",
    use_another_module: "belongs to another module",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_an_error_with_the_trace_so_far(mistake):
    @wb.compiler_pass
    def careless(graph):
        yield wb.Step("start", "All is well so far.")
        mistake(graph, *graph.ops()[1:4])
        yield wb.Step("mistake", "This goes wrong.")

    module = wb.parse(TEXT)
    before = str(module)
    with pytest.raises(wb.Error) as caught:
        module.run("cse", careless)
    assert MISTAKES[mistake] in str(caught.value)
    assert f"`{inspect.getsourcelines(mistake)[0][-1].strip()}`" in str(caught.value)
    assert caught.value.trace.passes[1].steps[0].rule == "start"
    assert str(caught.value.trace.module) == str(module) == before


def test_a_pass_that_never_ends_is_stopped():
    @wb.compiler_pass
    def endless(graph):
        while True:
            yield wb.Step("again", "Nothing changes.")

    with pytest.raises(wb.Error, match="does not seem to end"):
        wb.parse(TEXT).run(endless)


def test_a_module_cannot_be_edited_outside_a_pass():
    with pytest.raises(wb.Error, match="write a pass"):
        wb.parse(TEXT).graph.ops("arith.addi")[0].erase()


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("csee", "did you mean 'cse'"), ("assign-latencies=stages=2", "num-stages"), ("dce=x=1", "no option")],
)
def test_a_wrong_name_or_option_is_explained(wanted, message):
    with pytest.raises(wb.Error, match=message):
        wb.parse(TEXT).run(wanted)


@pytest.mark.parametrize(
    "listed",
    [
        "cse, allocate-shared-memory{pack=tight target=cuda:80}, dce",
        "cse allocate-shared-memory=pack=tight,target=cuda:80 dce",
        '--cse --allocate-shared-memory="pack=tight target=cuda:80" --dce',
        "builtin.module(cse,allocate-shared-memory { pack = tight, target = cuda:80 },dce)",
    ],
)
def test_passes_may_be_listed_in_one_text(listed):
    assert [(record.name, record.options) for record in wb.example("add").run(listed).passes] == [
        ("cse", ""),
        ("allocate-shared-memory", "pack=tight target=cuda:80"),
        ("dce", ""),
    ]


def test_an_op_that_triton_lacks_is_refused_at_its_step():
    @wb.compiler_pass
    def misspell(graph):
        graph.ops("tt.load")[0].rename("tt.lod")
        yield wb.Step("rename", "A slip of the hand.")

    with pytest.raises(wb.Error, match=r"did you mean 'tt\.load'") as raised:
        wb.example("add").run(misspell)
    assert len(raised.value.trace.steps) == 1
