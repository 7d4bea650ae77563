"""Each test runs twice: in JupyterLab, and in the exported page."""

import re
from xml.etree import ElementTree

from playwright.sync_api import expect

import workbench as wb
from tests.browser.actions import find, go_to_step, hover_cell, open_tab, press, saved_svg, select
from tests.needs import CASES

GLUON = 'wb.example("gluon").run("resolve-auto-encodings", "cse", "dce", "allocate-shared-memory")'
DUMP = 'wb.load_dump(wb.example_path("matmul_dump"))'
CALLER_AND_CALLEE = """
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func private @"<img src=x>"() {
    %small = ttg.local_alloc : () -> !ttg.memdesc<256xf32, #shared, #ttg.shared_memory, mutable>
    tt.return
  }
  tt.func public @kernel() {
    %large = ttg.local_alloc : () -> !ttg.memdesc<1024xf32, #shared, #ttg.shared_memory, mutable>
    tt.call @"<img src=x>"() : () -> ()
    ttg.local_dealloc %large : !ttg.memdesc<1024xf32, #shared, #ttg.shared_memory, mutable>
    tt.return
  }
}"""


def failing(case, pass_name):
    run = f"wb.load({str(CASES / case)!r}).run({pass_name!r})"
    return f"try:\n    {run}\nexcept wb.Error as error:\n    trace = error.trace\ntrace"


def test_stepping_shows_each_reason_and_change(show):
    steps = eval(GLUON).passes[0].steps
    view = show(GLUON)
    expect(view.locator(".position")).to_have_text(f"Step 1 of {len(steps)}")
    for _ in range(5):
        press(view, "Step (→)")
    expect(view.locator(".why")).to_have_text(steps[5].why)
    expect(view.locator(".pass-code .file")).to_have_text(
        f"resolve_auto_encodings.py:{steps[5].pass_line.line}"
    )
    expect(view.locator(".pass-code .row.selected")).to_contain_text("yield")
    expect(view.locator(".listing .row.removed").first).to_contain_text("auto")
    expect(view.locator(".listing .row.added .changed").first).to_contain_text("#blocked")
    view.press("ArrowLeft")
    expect(view.locator(".why")).to_have_text(steps[4].why)
    view.press("Shift+ArrowRight")
    expect(view.locator(".position")).to_have_text(f"All {len(steps)} steps")
    view.press("Shift+ArrowLeft")
    expect(view.locator(".position")).to_have_text("Input")
    view.press(" ")
    expect(view.locator(".position")).to_have_text(re.compile(r"Step (?!1 )\d+ of"))
    press(view, "Pause")


def test_the_next_step_that_touches_the_selection(show):
    steps = eval(GLUON).passes[0].steps
    touching = next(n for n, step in enumerate(steps, 1) if step.values[0].name == "%row")
    view = show(GLUON)
    select(view, "%row = ")
    view.press("n")
    expect(view.locator(".position")).to_have_text(f"Step {touching} of {len(steps)}")


def test_one_selection_drives_every_view(show):
    module = wb.example("attention")
    dot = module.graph.ops("tt.dot")[0]
    view = show('wb.example("attention")')
    select(view, f"{dot.result} = ")
    expect(view.locator(".node.selected")).to_contain_text(str(dot.result))
    for operand in dot.operands:
        expect(view.locator(f'.node[data-id="{operand.id}"]')).to_be_attached()
    expect(view.locator(".box")).to_contain_text("scf.for")
    open_tab(view, "Layout")
    hover_cell(view, 17, 5)
    (owner,) = wb.layout(dot.result).owners((17, 5))
    expect(view.locator(".readout")).to_have_text(
        f"[17, 5] warp {owner.warp}, lane {owner.lane}, register {owner.register}"
    )
    open_tab(view, "Encodings")
    expect(view.locator(".node.selected")).to_contain_text("fixed by dot")
    expect(view.locator(".node.costly")).to_contain_text("bytes shared")
    open_tab(view, "Source")
    expect(view.locator(".source .row.selected")).to_contain_text("tl.dot")
    view.locator(".source .row", has_text="tl.load").first.click()
    expect(view.locator(".status")).not_to_contain_text("tt.dot")


def test_a_def_chain_marks_loop_carried_edges_grows_and_saves(show):
    view = show('wb.example("matmul_sm80")')
    select(view, "tt.dot")
    expect(view.locator(".edge.carried").first).to_contain_text("next iteration")
    before = view.locator(".node").count()
    view.locator(".more").first.press("Enter")
    expect(view.locator(".node").nth(before)).to_be_attached()
    assert "next iteration" in "".join(ElementTree.fromstring(saved_svg(view)).itertext())


def test_no_two_nodes_of_a_large_graph_overlap(show):
    view = show('wb.example("attention")')
    select(view, "tt.dot")
    press(view, "All")
    expect(view.locator(".node").nth(50)).to_be_attached()
    boxes = view.locator(".node .card").evaluate_all(
        "(cards) => cards.map((card) => card.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 50
    for at, a in enumerate(boxes):
        for b in boxes[:at]:
            assert (
                a["right"] < b["left"]
                or b["right"] < a["left"]
                or a["bottom"] < b["top"]
                or b["bottom"] < a["top"]
            )


def test_encodings_fill_in_step_by_step(show):
    view = show(GLUON)
    expect(view.locator(".node.filled")).to_have_count(1)
    expect(view.locator(".worklist .entry")).to_have_count(1)
    for _ in range(6):
        press(view, "Step (→)")
    expect(view.locator(".node.filled")).to_have_count(7)
    expect(view.locator(".edge.strong text")).to_have_text(eval(GLUON).steps[6].facts["direction"])
    view.press("Shift+ArrowRight")
    expect(view.locator(".node.open")).to_have_count(0)


def test_a_conflict_shows_both_paths_and_the_error_at_its_line(show):
    view = show(failing("reports/auto_layout_conflict.mlir", "resolve-auto-encodings"))
    expect(view.locator(".node.alarm")).to_contain_text("%i")
    expect(view.locator(".edge.alarm")).to_have_count(2)
    expect(view.locator(".row.faulty + .row.fault").first).to_contain_text("conflicting encodings")
    expect(view.locator(".row.faulty").first).to_contain_text("tt.make_range")
    expect(view.locator(".reason .problem")).to_have_text(re.compile("^auto_layout_conflict.mlir:10:5"))


def test_regions_are_joined_through_shared_memory_and_list_their_conversions(show):
    conversion = wb.example("matmul_sm80").graph.ops("ttg.convert_layout")[0]
    view = show('wb.example("matmul_sm80")')
    open_tab(view, "Encodings")
    expect(view.locator(".edge", has_text="local_load")).to_have_count(2)
    expect(view.locator(".node.costly")).to_be_in_viewport()
    view.locator(".legend button", has_text=f"line {conversion.place.line}").click()
    expect(view.locator(".status")).to_contain_text(str(conversion.result))


def test_a_dot_wait_hands_each_operand_to_one_result(show):
    (wait, *_) = wb.example("matmul_sm90").graph.ops("ttng.warp_group_dot_wait")
    view = show('wb.example("matmul_sm90")')
    select(view, "ttng.warp_group_dot ")
    expect(view.locator(f'.node[data-id="{wait.results[0].id}"]')).to_be_attached()
    expect(view.locator(f'.node[data-id="{wait.results[1].id}"]')).to_have_count(0)


def test_the_search_prompt_can_be_read_in_the_dark(show):
    view = show('wb.example("add")')
    press(view, "Light or dark")
    colour = "(input) => getComputedStyle(input, '::placeholder').color"
    assert view.get_by_label("Search the IR").evaluate(colour) == "rgb(155, 165, 181)"


def test_a_wait_shows_its_paths_and_their_minimum(show):
    code = 'wb.example("matmul_gfx950").run("update-async-wait-count")'
    wait = next(step.facts for step in eval(code).steps if step.rule == "wait")
    view = show(code)
    go_to_step(view, "wait")
    expect(view.locator(".chain b")).to_have_text([str(total) for total in wait["totals"]])
    expect(view.locator(".chain", has_text="minimum").locator("b")).to_have_text(str(wait["count"]))
    view.locator(".chain").last.click()
    expect(view.locator(".badge.selected")).to_have_text(f"count {wait['totals'][-1]}")


def test_an_mma_shows_what_blocks_pipelining_with_no_pass_run(show):
    view = show(f"wb.load({str(CASES / 'reports/unaligned_operands.mlir')!r})")
    select(view, "tc_gen5_mma")
    expect(view.locator(".verdicts")).to_contain_text("cannot be pipelined")
    expect(view.locator(".node.alarm .name")).to_have_text([re.compile("load")] * 2)


def test_the_memory_map_shows_the_limit_and_both_schemes(show):
    view = show(
        f"wb.load({str(CASES / 'reports/shared_memory_overflow.mlir')!r}).run('allocate-shared-memory')"
    )
    view.press("Shift+ArrowRight")
    expect(view.locator(".memory .chip")).to_have_text("✕ 131,072 bytes, 65,536 over the limit")
    expect(view.locator(".limit-label")).to_have_text("limit: 65,536 bytes")
    view.locator(".buffer").click()  # the limit's line crosses its middle
    expect(view.locator(".buffer.selected")).to_be_attached()
    view = show('wb.example("transpose")')
    open_tab(view, "Memory")
    view.locator(".buffer").click()
    expect(view.locator(".schemes")).to_contain_text(re.compile("swizzled.*bytes.*padded.*bytes"))
    open_tab(view, "Layout")
    expect(view.locator(".conversion .chip")).to_have_text("through shared memory")
    buttons, cells = (view.locator(f".side {part}").first.bounding_box() for part in (".corner", ".viewport"))
    assert buttons["y"] + buttons["height"] <= cells["y"] + 1


def test_the_memory_map_has_each_function(show):
    view = show(f"wb.parse({CALLER_AND_CALLEE!r})")
    open_tab(view, "Memory")
    expect(view.locator(".memory .chip")).to_contain_text("5,120 bytes")
    view.get_by_label("Function").select_option("@<img src=x>")
    expect(view.locator(".memory .chip")).to_contain_text("1,024 bytes")
    expect(view.locator(".buffer")).to_contain_text("%small")
    select(view, "%large = ")
    expect(view.get_by_label("Function")).to_have_value("@kernel")
    expect(view.locator(".buffer.selected")).to_contain_text("%large")
    expect(view.locator("img")).to_have_count(0)


def test_a_shared_load_shows_its_banks(show):
    view = show('wb.example("matmul_sm80")')
    select(view, "ttg.local_load")
    open_tab(view, "Layout")
    expect(view.locator(".banks .stack")).to_have_count(32)


def test_all_64_banks_of_a_load_are_in_sight(show):
    view = show('wb.example("matmul_gfx950")')
    select(view, "ttg.local_load")
    open_tab(view, "Layout")
    expect(view.locator(".banks .stack")).to_have_count(64)
    for last in view.locator(".stack").last, view.locator(".legend .key", has_text="63"):
        expect(last).to_be_in_viewport(ratio=0.99)


def test_a_dump_says_which_pass_made_an_op(show):
    view = show(DUMP)
    expect(view.locator(".stop.folded").first).to_contain_text("unchanged")
    view.locator(".stop", has_text="tritongpu-coalesce").click()
    expect(view.locator(".why")).to_contain_text("6 more ttg.convert_layout")
    # Every value after the first new op was renumbered, and none of that counts.
    expect(view.locator(".tally")).to_have_text("+11 \N{MINUS SIGN}5")
    view.locator(".listing .row.added", has_text="convert_layout").first.locator("[data-value]").first.click()
    expect(view.locator(".origins")).to_have_text("created by tritongpu-coalesce")
    select(view, "tt.load")
    expect(view.locator(".origins")).to_have_text("in the inputlast rewritten by tritongpu-coalesce")
    view.locator(".stop", has_text="input").click()
    expect(view.locator(".position")).to_have_text("Input")
    expect(view.locator(".listing .row.selected")).to_contain_text("tt.load")
    open_tab(view, "Op counts")
    view.get_by_label("Count of").select_option("ttg.convert_layout")
    view.locator(".chart").first.locator(".column.moved").first.click()
    expect(view.locator(".stop[aria-current=true]")).to_have_text("convert-triton-to-tritongpu")


def test_two_traces_open_where_they_first_differ(show):
    view = show(
        'm = wb.example("transpose")\nwb.compare(m.run("cse", "allocate-shared-memory"), m.run("cse"))'
    )
    expect(view.locator(".stop[aria-current=true]")).to_have_text("allocate-shared-memory (A only)")
    press(view, "Changes only")
    expect(view.locator(".split:has(.removed) .removed").last).to_contain_text("allocation.offset")
    expect(view.locator(".split:has(.removed) .added").last).not_to_contain_text("allocation.offset")


def test_two_sides_say_how_their_targets_differ(show):
    view = show('wb.compare(wb.example("histogram"), wb.example("histogram_gfx942"))')
    expect(view.locator(".sides b")).to_contain_text(["cuda:", "hip:gfx942"])


def test_markup_stays_text(show):
    markup = "</script><img src=x onerror=document.title=1>$a and $b"
    op = f'%x = "my.<b>op</b>"() {{note = "{markup}"}} : () -> i32 loc("<img src=y>.py":1:1)'
    text = f"tt.func @f() {{\n {op}\n tt.return\n}}"
    view = show(f"wb.parse({text!r}, file='<img src=z>')")
    expect(find(view, "note")).to_contain_text(markup)
    select(view, "note")
    expect(view.locator(".node")).to_contain_text("<b>op</b>")
    expect(view.locator(".status")).to_contain_text("<img src=y>.py:1")
    expect(view.locator(".title")).to_have_text("<img src=z>")
    expect(view.locator("img")).to_have_count(0)


def test_a_long_listing_has_few_rows_in_the_page(show):
    chain = '"".join(f"%v{i + 1} = arith.addi %v{i}, %v0 : i32\\n" for i in range(3000))'
    view = show(f'wb.parse("tt.func @f(%v0: i32) {{\\n" + {chain} + "tt.return\\n}}")')
    select(view, "%v2999 = ")
    expect(view.locator(".node.selected")).to_contain_text("%v2999")
    assert view.locator(".listing .row").count() < 100


def test_a_click_survives_a_scroll_while_the_button_is_down(exported, page):
    view = exported(wb.example("attention"))
    scroller, rows = view.locator(".listing .scroller"), view.locator(".listing .row")
    find(view, "tt.dot").locator(".t-op").hover()
    first = rows.first.inner_text()
    page.mouse.down()
    scroller.evaluate("(scroller) => (scroller.scrollTop += 200)")
    expect(rows.first).not_to_have_text(first, use_inner_text=True)
    scroller.evaluate("(scroller) => (scroller.scrollTop -= 200)")
    expect(rows.first).to_have_text(first, use_inner_text=True)
    page.mouse.up()
    expect(view.locator(".status")).to_contain_text("tt.dot")


def test_source_ir_llvm_and_assembly_are_linked(show):
    view = show('wb.compile(wb.example("add"), "cuda:90")')
    view.locator(".stop", has_text="lower-to-llvm").click()
    expect(view.locator(".source")).to_have_count(3)
    find(view, "tt.store").locator(".t-op").click()
    python, llvm, ptx = view.locator(".source").all()
    expect(python.locator(".row.selected")).to_contain_text("tl.store")
    expect(llvm.locator(".row.selected").first).to_be_visible()
    expect(ptx.locator(".row.selected", has_text="st.global").first).to_be_attached()
    python.locator(".row", has_text="tl.program_id").click()
    expect(view.locator(".status")).to_contain_text("add.py:9")
