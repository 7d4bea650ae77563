"""The views on a projector of 1280 by 720, and the graphs that Graphviz places."""

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.actions import open_tab, press


@pytest.fixture
def presented(exported, page):
    def present(shown):
        page.set_viewport_size({"width": 1280, "height": 720})
        view = exported(shown)
        view.locator(".listing .row").first.wait_for()
        view.press("f")
        expect(page.locator(".wb:fullscreen")).to_be_visible()
        return view

    return present


def test_the_propagation_graph_fills_the_screen(presented):
    trace = wb.example("gluon").run("resolve-auto-encodings")
    view = presented(trace)
    assert len({tab.bounding_box()["y"] for tab in view.get_by_role("tab").all()}) == 1
    view.press("v")
    view.get_by_label("Step", exact=True).fill("26")
    expect(view.locator(".why")).to_have_text(trace.steps[25].why)
    expect(view.locator(".why")).to_be_in_viewport(ratio=1)
    picture = view.locator(".viewport").bounding_box()
    assert picture["width"] * picture["height"] > 0.6 * 1280 * 720
    expect(view.locator(".node")).to_have_count(25)
    for node in view.locator(".node .card").all():
        expect(node).to_be_in_viewport(ratio=0.99)
    colours = view.locator(".key i").evaluate_all(
        "(keys) => keys.map((key) => getComputedStyle(key).background)"
    )
    assert len(set(colours)) == 3
    card = view.locator(".node .card").first
    height = card.bounding_box()["height"]
    view.press("+")
    assert card.bounding_box()["height"] == pytest.approx(1.4 * height, rel=0.02)
    view.press("l")
    expect(view.locator(".tabs")).to_be_hidden()
    expect(view.locator(".listing .row.added").first).to_be_in_viewport()


def test_a_long_reason_is_shown_whole(presented):
    trace = wb.example("matmul_ttir").run("assign-layouts")
    trace.steps[0].why = " ".join([max((step.why for step in trace.steps), key=len)] * 2)
    view = presented(trace)
    for _ in "beside the pass's code", "with one pane":
        expect(view.locator(".why")).to_have_text(trace.steps[0].why)
        expect(view.locator(".why")).to_be_in_viewport(ratio=0.999)
        view.press("v")


def test_the_marked_source_stays_in_sight(presented):
    view = presented(wb.compile(wb.example("add"), "cuda:90"))
    open_tab(view, "Source")
    view.press("v")
    view.locator(".source .row", has_text="tl.store").click()
    for panes in 3, 2:
        expect(view.locator(".source .scroller:visible")).to_have_count(panes)
        for pane in view.locator(".source .scroller:visible").all():
            expect(pane.locator(".row.selected").first).to_be_in_viewport(ratio=0.1)
        view.press("v")
    press(view, "LLVM IR")
    expect(view.locator(".source:visible .file")).to_have_text(["LLVM IR"])


def test_all_of_attention_is_drawn_and_can_be_clicked(show):
    graph = wb.example("attention").graph
    values = {value.id for op in graph.ops() for value in op.defined_values}
    dot = graph.ops("tt.dot")[0]
    view = show('wb.example("attention")')
    press(view, "All")
    node = view.locator(f'.node[data-id="{dot.result.id}"]')
    expect(node).to_be_attached()
    assert values <= set(view.locator(".node").evaluate_all("(all) => all.map((node) => +node.dataset.id)"))
    view.press("0")
    node.click()
    expect(view.locator(".status")).to_contain_text(str(dot.result))
    loop, inside = (
        view.locator(".box", has_text="scf.for").locator("rect").bounding_box(),
        node.bounding_box(),
    )
    assert 0 < inside["x"] - loop["x"] < loop["width"] and 0 < inside["y"] - loop["y"] < loop["height"]
    press(view, "Definitions")
    expect(view.locator(f'.node.dim[data-id="{dot.result.users[0].result.id}"]')).to_be_attached()
    expect(view.locator(f'.node.dim[data-id="{dot.operands[0].id}"]')).to_have_count(0)
