import re
from xml.etree import ElementTree

import pytest

import workbench as wb
from workbench.widgets.graphs import dot
from workbench.widgets.graphs.diagram import Diagram, Node
from workbench.widgets.subject import subject_of


def texts_of(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_a_module_gives_its_def_use_graph_as_dot_and_svg(tmp_path):
    module = wb.example("histogram")
    drawing, loop = module.graphviz(), module.graph.ops("scf.for")[0]
    cluster = re.search(rf"subgraph cluster_{loop.id} {{(.*?)}}", drawing.source, re.DOTALL)[1]
    inside = {value.id for value in loop.body.arguments} | {v.id for op in loop.body.ops for v in op.results}
    assert set(map(int, re.findall(r"(\d+) \[", cluster))) == inside
    for op in module.graph.ops("tt.load", "arith.addi"):
        assert all(f"\t{value.id} -> {op.result.id}" in drawing.source for value in op.operands)
    for name in "g.dot", "g.svg":
        drawing.save(tmp_path / name)
    assert (tmp_path / "g.dot").read_text() == drawing.source
    assert (tmp_path / "g.svg").read_text() == drawing._repr_svg_()
    assert f"scf.for, line {loop.place.line}" in texts_of(drawing.svg())
    with pytest.raises(wb.Error, match=r"saved as \.svg"):
        drawing.save(tmp_path / "g.png")


@pytest.mark.parametrize("text", ["<b>x</b>", 'a" URL="x', "\\N \\l \\", "&lt; &#65;", "{a|b} -> c;"])
def test_a_label_stays_text(text):
    assert texts_of(dot.Drawing(Diagram({1: Node([text])}, {}, {})).svg()) == [text]


@pytest.mark.parametrize("name", wb.examples())
def test_every_example_is_placed_with_no_node_on_another(name):
    nodes = sorted(subject_of(wb.example(name)).placement(0, "def-use")["nodes"].values())
    assert len(nodes) > 20
    for at, (x, y, width, height) in enumerate(nodes):
        assert not [
            1 for left, top, _, high in nodes[at + 1 :] if left < x + width and -high < top - y < height
        ]


def test_one_placement_serves_every_step_of_a_pass():
    trace = wb.example("matmul_ttir").run("assign-layouts")
    placed = subject_of(trace).placement(1, "def-use")["nodes"]
    for module in trace.start, trace.module:
        assert {str(value.id) for op in module.graph.ops() for value in op.results} <= placed.keys()


def test_graphviz_is_stopped_when_it_takes_too_long():
    edges = {(at * 7919 % 900, at * 104729 % 887): False for at in range(9000)}
    tangle = dot.Drawing(Diagram({at: Node(["n"]) for at in range(900)}, edges, {}))
    with pytest.raises(wb.Error, match="more than 1 seconds"):
        tangle.svg(1)
    assert "tt.store" in texts_of(wb.example("add_ttir").graphviz().svg())
