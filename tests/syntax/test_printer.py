"""Lines for the views, and modules that a pass has changed."""

import pytest

import workbench as wb
from tests import oracle
from tests.syntax.corpus import in_function
from workbench.ir import types
from workbench.ir.ops import ROWS, argument_attrs, is_pure, reads, row_of, writes
from workbench.ir.syntax import Printer, parse_type
from workbench.ir.syntax.formats import forms_of
from workbench.layouts import Blocked, Slice


def test_an_ops_own_lines_add_up_to_the_listing():
    graph = wb.example("matmul_sm100").graph
    printer = Printer(graph)
    listing = printer.listing()
    for op in graph.root.walk():
        assert printer.lines(op) == [line for line in listing if line.op == op.id]
    text = wb.example("matmul_sm100").text(locations=False)
    assert "\n".join("  " * line.depth + line.text for line in listing) in text


def test_each_name_points_at_its_value():
    graph = wb.example("attention").graph
    printer = Printer(graph)
    for line in printer.listing():
        assert len(line.spans) == line.text.count("%")
        for start, end, id_ in line.spans:
            assert printer.name(graph.value(id_)).startswith(line.text[start:end])


def test_names_and_aliases_stay_while_the_graph_is_edited():
    graph = wb.example("add").graph.copy()
    printer = Printer(graph)
    before = {line.op: line.text for line in printer.listing()}
    [add] = graph.ops("arith.addf")
    twin = graph.create("arith.negf", [add.result], [add.result.type], after=add, result_name=add.result.name)
    twin.result.set_type(twin.result.type.with_encoding(Blocked((2,), (32,), (4,), (0,))))
    after = {line.op: line.text for line in printer.listing()}
    assert after.pop(twin.id).endswith("tensor<1024xf32, #blocked1>")
    assert after == before
    assert printer.name(twin.result) != printer.name(add.result)
    assert printer.aliases["#blocked1"].startswith("#ttg.blocked<{sizePerThread = [2]")


def test_an_op_that_does_not_fit_its_form_prints_as_generic():
    graph = wb.parse(in_function("%0 = arith.addi %a, %a : i32")).graph.copy()
    [add] = graph.ops("arith.addi")
    add.set_operands(add.operands[:1])
    assert Printer(graph).lines(add)[0].text.startswith('%0 = "arith.addi"(%a)')


def test_triton_accepts_new_values_and_encodings():
    @wb.compiler_pass
    def add_clashing_names(graph):
        row = types.tensor([4], types.I32, Slice(0, Blocked((1, 1), (8, 4), (4, 1), (1, 0))))
        [loop] = graph.ops("scf.for")
        for name in ("0", "pid", "has space", "x#1", "7up"):
            graph.create("tt.make_range", [], [row], {"start": 0, "end": 4}, before=loop, result_name=name)
            graph.create(
                "arith.constant", [], [types.I32], {"value": 1}, before=loop.body.terminator, result_name=name
            )
        yield wb.Step("add", "For the test.")

    [answer] = oracle.reprint([str(wb.example("matmul_sm80").run(add_clashing_names).module)])
    assert answer.text, answer.message
    assert answer.text.count("tt.make_range {end = 4 ") == 5


def test_upstream_ops_without_a_row_go_through_mlir():
    text = """\
module {
  llvm.mlir.global external @smem() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.func internal @f(%p: !llvm.ptr<1> {llvm.noalias}, %n: i32) -> i32 {
    %base = llvm.mlir.addressof @smem : !llvm.ptr<3>
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %at = llvm.getelementptr inbounds %p[%tid] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    llvm.store %n, %at : i32, !llvm.ptr<1>
    rocdl.sched.barrier none
    llvm.switch %n : i32, ^done(%n : i32) [
      0: ^done(%tid : i32),
      1: ^done(%n : i32)
    ]
  ^done(%r: i32):
    llvm.return %r : i32
  }
}
"""
    module = wb.parse(text)
    assert str(module) == text
    assert [value.name for value in module.graph.ops("llvm.store")[0].operands] == ["n", "at"]
    assert wb.parse(module.text(generic=True)).text(generic=False) == text


def test_an_attribute_of_a_dialect_is_not_an_alias():
    text = "#my = #my<[#amdgpu<hint none>]>\n" + in_function(
        '"my.op"() {a = #my, b = #amdgpu<hint none>} : () -> ()'
    )
    printed = str(wb.parse(text))
    assert printed.startswith("#my = #my<[#amdgpu<hint none>]>\n")
    assert "{a = #my, b = #amdgpu<hint none>}" in printed


def test_a_lowered_module_has_a_graph_when_asked():
    module = wb.Module.from_llvm_dialect(
        "llvm.func @f(%a: i32) {\n%b = llvm.add %a, %a : i32\nllvm.return\n}", "k"
    )
    assert [op.name for op in module.graph.ops()] == ["llvm.func", "llvm.add", "llvm.return"]
    assert "llvm.add %arg0, %arg0 : i32" in Printer(module.graph).listing()[2].text


def test_what_the_table_says_of_ops():
    graph = wb.example("softmax").graph
    [load], [store], [function] = (graph.ops(name) for name in ("tt.load", "tt.store", "tt.func"))
    assert (reads(load), writes(load), writes(store)) == ([load.operands[0]], [], [store.operands[0]])
    assert load.operand("mask").type.element is types.I1
    assert all(map(is_pure, graph.ops("tt.reduce", "tt.splat"))) and not is_pure(load)
    assert argument_attrs(function, 0)["tt.divisibility"] == "16 : i32"
    assert parse_type("tensor<4x!tt.ptr<f32,1>>") is types.tensor([4], types.pointer(types.F32))

    [unknown] = wb.parse(in_function('"my.op"() : () -> ()')).graph.ops("my.op")
    assert not row_of(unknown).known and not is_pure(unknown)


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_row_names_only_what_it_declares(row):
    operands = {slot.name for slot in row.operands}
    assert {*row.reads.split(), *row.writes.split()} <= operands
    assert row.releases and all(slot.releases for slot in row.attributes.values())
    if isinstance(row.form, str | dict):
        assert frozenset().union(*(form.releases for form in forms_of(row))) >= row.releases


@pytest.mark.parametrize(
    "loop",
    [
        "scf.for %iN = %n to %n step %n : i32 {\n}",
        "%rN:2 = scf.for %iN = %n to %m step %n iter_args(%aN = %m, %bN = %f) -> (i32, f32) : i32 {\n"
        "scf.yield %iN, %bN : i32, f32\n}",
    ],
)
def test_loops_with_like_first_lines_keep_their_own_names_attributes_and_locations(loop):
    endings = [' {tt.flatten} loc("a")', "", ' {tt.num_stages = 2 : i32} loc("b")']
    body = "\n".join(loop.replace("N", str(number)) + ending for number, ending in enumerate(endings))
    text = f"tt.func @f(%n: i32, %m: i32, %f: f32) {{\n{body}\ntt.return\n}}"
    module = wb.parse(text)
    assert [list(op.attrs) for op in module.graph.ops("scf.for")] == [["tt.flatten"], [], ["tt.num_stages"]]
    assert str(module) == str(wb.parse(text.replace("\n", " ")))
