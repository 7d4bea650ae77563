"""What needs a kernel: layouts that are edited live, the workbench, and saved notebooks."""

import base64
import gzip
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import workbench as wb
from support.lab import KERNEL
from tests.browser.actions import click_cell, colour_of_cell, hover_cell, open_tab, press, saved_svg, select

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [2, 2], order = [1, 0]}>"
)
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
LAYOUT = f"import workbench as wb\nlayout = wb.layout({BLOCKED!r}, (16, 32))\n"


def described(owner):
    return f"warp {owner.warp}, lane {owner.lane}, register {owner.register}"


def test_a_layout_shows_owners_threads_and_colours(notebook):
    layout = wb.layout(BLOCKED, (16, 32))
    view = notebook.show(LAYOUT + "layout")
    hover_cell(view, 9, 22)
    expect(view.locator(".readout")).to_have_text(f"[9, 22] {described(layout.owners((9, 22))[0])}")
    view.locator(".viewport").press("ArrowDown")
    expect(view.locator(".readout")).to_have_text(f"[10, 22] {described(layout.owners((10, 22))[0])}")
    assert colour_of_cell(view, 0, 0) == colour_of_cell(view, 4, 4) != colour_of_cell(view, 0, 16)
    press(view, "lane")
    assert colour_of_cell(view, 0, 0) == colour_of_cell(view, 0, 16) != colour_of_cell(view, 4, 4)
    assert "w3 t31" in "".join(ElementTree.fromstring(saved_svg(view)).itertext())
    click_cell(view, 9, 22)
    held = layout.held_by(lane=5, warp=3)
    expect(view.locator(".registers li")).to_have_text(
        [f"r{at} {list(element)}" for at, element in enumerate(held)]
    )
    expect(view.locator(".matrix td.set")).to_have_count(9)


def test_fields_edit_the_encoding_live(notebook):
    view = notebook.show(LAYOUT + "layout")
    view.get_by_label("order").fill("[1, 1]")
    expect(view.locator(".problem")).to_contain_text("order")
    view.get_by_label("order").fill("[1, 0]")
    view.get_by_label("shape").fill("8x16")
    expect(view.locator(".readout")).to_contain_text("each element is held 4 times")
    hover_cell(view, 1, 2)
    owners = wb.layout(BLOCKED, (8, 16)).owners((1, 2))
    expect(view.locator(".readout")).to_have_text(f"[1, 2] 4 owners: {' · '.join(map(described, owners))}")


def test_a_third_dimension_is_sliced(notebook):
    encoding = (
        "#ttg.blocked<{sizePerThread=[1,1,1], threadsPerWarp=[1,4,8], warpsPerCTA=[4,1,1], order=[2,1,0]}>"
    )
    view = notebook.show(f"import workbench as wb\nwb.layout({encoding!r}, (4, 4, 8))")
    view.get_by_label("dim 0").fill("3")
    hover_cell(view, 2, 1)
    expect(view.locator(".readout")).to_have_text("[3, 2, 1] warp 3, lane 17, register 0")


def test_a_padded_layout_gives_bytes_and_banks(notebook):
    encoding = "#ttg.padded_shared<[32:+4] {order = [1, 0], shape = [8, 32]}>"
    view = notebook.show(
        f"import workbench as wb\nwb.layout('!ttg.memdesc<8x32xf32, {encoding}, #ttg.shared_memory>')"
    )
    hover_cell(view, 3, 1)
    expect(view.locator(".readout")).to_contain_text(
        f"offset {3 * 36 + 1}, byte {(3 * 36 + 1) * 4}, bank {(3 * 36 + 1) % 32}"
    )


def test_banks_show_the_lanes_that_collide(notebook):
    conflicts = wb.bank_conflicts(wb.layout(BLOCKED, (16, 32)), PLAIN, "f32")
    view = notebook.show(LAYOUT + f"wb.bank_conflicts(layout, {PLAIN!r}, 'f32')")
    expect(view.locator(".chip.bad")).to_have_text(f"✕ {conflicts.ways}-way conflict")
    first = conflicts.collisions[0]
    expect(view.locator(f'.collides[data-bank="{first.bank}"] .word')).to_have_text(
        [str(lane) for lane in first.lanes]
    )


@pytest.mark.parametrize(("target", "banks"), [("cuda:90", 32), ("hip:gfx950", 64)])
def test_the_legend_names_every_bank(notebook, target, banks):
    type_ = f"!ttg.memdesc<8x64xf32, {PLAIN}, #ttg.shared_memory>"
    view = notebook.show(f"import workbench as wb\nwb.layout({type_!r}).show(target={target!r})")
    keys = view.locator(".legend .key")
    expect(keys).to_have_text([f"{first}\N{EN DASH}{first + 3}" for first in range(0, banks, 4)])
    expect(keys.last).to_be_in_viewport(ratio=1)
    red, green, blue, _ = colour_of_cell(view, 0, banks - 1)
    paint = """(key) => {
        const context = document.createElement("canvas").getContext("2d");
        context.fillStyle = getComputedStyle(key).backgroundColor;
        context.fillRect(0, 0, 1, 1);
        return [...context.getImageData(0, 0, 1, 1).data];
    }"""
    assert keys.last.evaluate(paint)[:3] == pytest.approx([red, green, blue], abs=1)


def test_a_layouts_still_picture_follows_its_colour(notebook):
    view = notebook.show(LAYOUT + "layout")
    image = notebook.page.locator(".wb-picture img")
    before = image.get_attribute("src")
    press(view, "lane")
    expect(image).not_to_have_attribute("src", before)
    assert "lane 31" in base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()


def test_a_conversion_says_how_far_an_element_goes(notebook):
    other = BLOCKED.replace("[1, 4]", "[1, 2]").replace("[8, 4]", "[4, 8]")
    view = notebook.show(LAYOUT + f"layout.convert_to({other!r}, 'f32')")
    for cell, words in (
        ((0, 0), "stays in its thread"),
        ((1, 0), "moves within a warp"),
        ((4, 0), "crosses warps"),
    ):
        hover_cell(view, *cell)
        expect(view.locator(".readout")).to_contain_text(words)


def test_python_and_the_view_share_position_and_selection(notebook):
    view = notebook.show(
        "import workbench as wb\nw = wb.example('gluon').run('resolve-auto-encodings').show(step=3)\nw"
    )
    expect(view.locator(".position")).to_contain_text("Step 3 of")
    select(view, "%row = ")
    notebook.wait_until("w.selected == w.subject.id_of('%row', 0)")
    notebook.evaluate("setattr(w, 'position', [1, 7])")
    expect(view.locator(".position")).to_contain_text("Step 7 of")
    view.press("b")
    view.press("ArrowRight")
    notebook.wait_until("w.position == [1, 8]")
    assert notebook.page.locator(".jp-Cell").count() == 1


def test_a_move_from_python_keeps_what_the_reader_has_just_chosen(notebook):
    view = notebook.show(
        "import workbench as wb\nw = wb.example('gluon').run('resolve-auto-encodings').show()\nw"
    )
    view.get_by_role("tab", name="Source").evaluate(
        f"(tab) => {{ tab.click(); {KERNEL}.requestExecute({{ code: 'w.position = [1, 7]' }}); }}"
    )
    expect(view.locator(".position")).to_contain_text("Step 7 of")
    notebook.wait_until("(w.position, w.panel) == ([1, 7], 'source')")
    expect(view.get_by_role("tab", name="Source")).to_have_attribute("aria-selected", "true")
    select(view, "%row = ")
    notebook.wait_until("w.selected is not None")
    notebook.evaluate(
        "[setattr(w, 'position', [0, None]), setattr(w, 'selected', w.subject.id_of('%cst', 0))]"
    )
    expect(view.locator(".position")).to_have_text("Input")
    expect(view.locator(".status")).to_contain_text("%cst")


def test_running_a_cell_again_frees_its_view_unless_it_is_held(notebook):
    notebook.show(
        "import gc, weakref, workbench as wb\n"
        "dropped, held = wb.example('add').run('cse').show(), wb.example('gluon').show()\n"
        "trace = weakref.ref(dropped.subject.trace)\n"
        "display(dropped, held)\n"
        "del dropped"
    )
    notebook.show("wb.example('softmax')")
    notebook.wait_until("gc.collect() >= 0 and trace() is None")
    for _ in range(2):
        view = notebook.show("held")
        open_tab(view, "Encodings")
        expect(view.locator(".node").first).to_be_attached()


def test_the_view_follows_the_theme(notebook):
    view = notebook.show(LAYOUT + "layout")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")
    notebook.set_theme("dark")
    expect(view).to_have_css("background-color", "rgb(22, 25, 31)")
    notebook.set_theme("light")


@pytest.fixture
def bench(notebook):
    return notebook.show("import workbench as wb\nw = wb.Workbench()\nw")


def test_the_workbench_picks_examples_and_runs_passes(bench):
    bench.get_by_label("Example").select_option("transpose")
    expect(bench.locator(".title")).to_have_text("transpose.ttgir")
    bench.get_by_role("textbox", name="Passes").fill("csee")
    press(bench, "Run")
    expect(bench.locator(".failure")).to_contain_text("did you mean 'cse'?")
    bench.get_by_role("textbox", name="Passes").fill("")
    bench.get_by_label("Add a pass").select_option("allocate-shared-memory")
    press(bench, "Run")
    expect(bench.locator(".stop[aria-current=true]")).to_contain_text("allocate-shared-memory")


def test_the_workbench_does_what_was_asked_while_it_was_busy(bench):
    bench.get_by_label("Example").evaluate(
        """(example) => {
            for (example.value of ["softmax", "transpose"]) example.dispatchEvent(new Event("change"));
        }"""
    )
    expect(bench.locator(".title")).to_have_text("transpose.ttgir")


def test_the_workbench_shows_an_error_at_its_line(bench):
    press(bench, "Paste")
    bench.get_by_label("IR or a dump").fill("tt.func @f() {\n  %x = arith.addi %y, %y : i32\n  tt.return\n}")
    bench.get_by_role("button", name="Load", exact=True).click()
    expect(bench.locator(".failure")).to_contain_text("pasted.mlir:2")
    expect(bench.locator(".row.faulty")).to_contain_text("arith.addi")
    expect(bench.locator(".row.fault").first).to_contain_text("%y")


def test_the_workbench_takes_an_upload_of_more_than_one_message(bench, tmp_path):
    log = gzip.decompress(wb.example_path("matmul_dump").read_bytes())
    (tmp_path / "big.log").write_bytes((b"other output " * 80 + b"\n") * 11_000 + log)
    bench.locator("input[type=file]").set_input_files(tmp_path / "big.log")
    expect(bench.locator(".title")).to_have_text("matmul")
    open_tab(bench, "Op counts")
    expect(bench.locator(".caption").last).to_contain_text("After inline")


def test_the_workbench_takes_a_gzip(bench):
    bench.locator("input[type=file]").set_input_files(wb.example_path("matmul_dump"))
    expect(bench.locator(".title")).to_have_text("matmul")
    open_tab(bench, "Op counts")
    expect(bench.locator(".caption").last).to_contain_text("After inline")


DAWDLING = """
import threading, time, workbench as wb

@wb.compiler_pass
def dawdle(graph):
    global worker
    worker = threading.current_thread()
    while True:
        time.sleep(0.01)
        yield wb.Step("wait", "It is in no hurry.")

wb.Workbench("add")"""


def test_long_work_shows_progress_and_stops(notebook):
    view = notebook.show(DAWDLING)
    view.get_by_role("textbox", name="Passes").fill("dawdle")
    press(view, "Run")
    expect(view.locator(".working")).to_contain_text(re.compile(r"dawdle: \d+ steps"))
    press(view, "Stop")
    expect(view.locator(".failure")).to_have_text("Stopped.")
    notebook.wait_until("not worker.is_alive()")


@pytest.mark.parametrize("trusted", [True, False])
def test_a_saved_notebook_shows_pictures_without_its_kernel(lab, page, trusted):
    name = f"saved_{trusted}.ipynb"
    notebook = lab.open(page, name, ["import workbench as wb\nwb.example('add')", LAYOUT + "layout"])
    notebook.run_all()
    expect(page.locator(".wb")).to_have_count(2)
    expect(page.locator(".wb-picture:visible")).to_have_count(0)
    notebook.command("docmanager:save")
    notebook.shut_down()
    if not trusted:
        saved = lab.folder / name
        saved.write_text(saved.read_text().replace("wb.example('add')", "wb.example('add') "))
    lab.open(page, name)
    expect(page.locator(".wb-picture img:visible")).to_have_count(2)
    for image in page.locator(".wb-picture img").all():
        assert image.evaluate("(image) => image.decode().then(() => image.naturalWidth)")
    if trusted:
        expect(page.get_by_text("model not found")).to_have_count(2)
    assert not re.search("model not found|Loading widget", page.locator(".jp-Notebook").inner_text())
    notebook.shut_down()


def test_a_value_shows_what_it_held_in_the_last_run(notebook):
    code = """
import numpy as np, workbench as wb
kernel = wb.compile(wb.example("add"), "cpu")
x = np.arange(2048, dtype=np.float32)
kernel[2](x, 2 * x, np.empty_like(x), 2048)
kernel.show(at="lower-to-llvm", select="arith.addf", panel="layout")"""
    view = notebook.show(code)
    expect(view.get_by_role("button", name="contents")).to_have_attribute("aria-pressed", "true")
    hover_cell(view, 1, 2)
    expect(view.locator(".readout")).to_contain_text(f"[34] = {3 * 34} ")
    click_cell(view, 1, 2)
    expect(view.locator(".registers li").first).to_have_text(f"r0 [32] = {3 * 32}")
    view.get_by_label("program").fill("1")
    expect(view.locator(".registers li").first).to_have_text(f"r0 [32] = {3 * (1024 + 32)}")
    view.get_by_label("program").fill("2")
    expect(view.locator(".bar.above")).to_contain_text("has no program 2")


@pytest.mark.parametrize("lanes", [32, 64])
def test_the_histogram_shows_ballots_masks_and_the_merge(notebook, lanes):
    values = [(7 * index) % 11 - 1 for index in range(2 * lanes - 3)]
    view = notebook.show(f"import workbench as wb\nwb.Histogram(lanes={lanes})")
    view.get_by_label("values").fill("1 two")
    expect(view.locator(".problem")).to_contain_text("value 2 is 'two'")
    view.get_by_label("values").fill(", ".join(map(str, values)))
    expect(view.locator(".problem")).to_have_count(0)
    view.locator('[data-row="bin"] button', has_text="5").click()

    def row(name):
        return view.locator(f'[data-row="{name}"] td:not(.note, :empty)')

    expect(row("bit 1")).to_have_text([str(value >> 1 & 1) for value in values[:lanes]])
    expect(row("mask")).to_have_text([str(int(value == 5)) for value in values[:lanes]])
    expect(row("popcount")).to_have_text([str(values[:lanes].count(bin_)) for bin_ in range(8)])
    expect(row("warp 1")).to_have_text([str(values[lanes:].count(bin_)) for bin_ in range(8)])
    expect(row("total")).to_have_text([str(values.count(bin_)) for bin_ in range(8)])


def test_the_workbench_compiles_and_has_the_histogram(bench):
    bench.get_by_label("Example").select_option("histogram")
    expect(bench.locator(".title")).to_have_text("histogram.ttgir")
    bench.get_by_label("Compile for").select_option("cuda:90")
    press(bench, "Run")
    expect(bench.locator(".titles")).to_contain_text("compiled for cuda:90")
    open_tab(bench, "Source")
    expect(bench.locator(".source .file")).to_have_text(["histogram.py", "LLVM IR", "PTX"])
    open_tab(bench, "Histogram")
    expect(bench.locator('[data-row="total"]')).to_be_attached()
    expect(bench.get_by_label("bins", exact=True)).to_have_value("64")
    expect(bench.get_by_label("warps", exact=True)).to_have_value("4")


def test_the_thread_fields_and_the_answer_agree(notebook):
    view = notebook.show(LAYOUT + "layout")
    warp, lane, heading = (
        view.get_by_label("warp", exact=True),
        view.get_by_label("lane", exact=True),
        view.locator(".held h4"),
    )
    click_cell(view, 9, 22)
    warp.fill("")
    warp.fill("2")
    expect(heading).to_contain_text("Warp 2, lane 5:")
    lane.fill("40")
    expect(lane).to_have_value("31")
    expect(heading).to_contain_text("Warp 2, lane 31:")


def test_an_edited_layout_is_marked_and_belongs_to_no_other_value(notebook):
    view = notebook.show("import workbench as wb\nwb.example('add').show(select='%index_3', panel='layout')")
    for undo in (lambda: press(view, "Reset"), lambda: select(view, "%index_2 =")):
        view.get_by_label("order").scroll_into_view_if_needed()
        view.get_by_label("sizePerThread").fill("[1]")
        expect(view.locator(".chip.warn")).to_have_text(["edited"] * 2)
        expect(view.locator(".fields").get_by_role("button", name="Reset")).to_be_in_viewport(ratio=1)
        undo()
        expect(view.get_by_label("sizePerThread")).to_have_value("[4]")
        expect(view.locator(".chip.warn")).to_have_count(0)


def test_a_32_way_conflict_is_readable_and_offered_a_cure(notebook):
    column = "#ttg.blocked<{sizePerThread=[1,1], threadsPerWarp=[32,1], warpsPerCTA=[1,4], order=[0,1]}>"
    start = f"import workbench as wb\ncolumn = wb.layout({column!r}, (32, 32))\n"
    view = notebook.show(start + f"wb.bank_conflicts(column, {PLAIN!r}, 'f32', access='store')")
    expect(view.locator(".banks > .bar")).to_contain_text("Store: ")
    expect(view.locator(".word")).to_have_count(32)
    assert view.locator(".word").evaluate_all(
        "(all) => all.every((w) => w.offsetHeight > 11 && w.offsetWidth > 13)"
    )
    cure = view.locator(".better code").inner_text()
    assert wb.bank_conflicts(wb.layout(column, (32, 32)), cure, "f32", access="store").ways == 1
    view = notebook.show(start + "best = wb.suggest_shared_layout(column, column, 'f32')\nbest")
    expect(view.locator(".swizzles")).to_have_text(notebook.evaluate("best.text"))


def test_contents_have_every_digit_mark_nan_and_follow_a_launch(notebook):
    code = """
import numpy as np, workbench as wb
kernel = wb.compile(wb.example("add"), "cpu")
x = np.full(1024, 7268.25, np.float32)
x[1:3] = np.nan, np.inf
kernel[1](x, x, np.empty_like(x), 1024)
kernel.show(at="lower-to-llvm", select="arith.addf", panel="layout", fill="panel")"""
    view = notebook.show(code)
    expect(view.locator(".legend .key")).to_have_text(["nan", "inf"])
    expect(view.locator(".listing")).to_be_hidden()
    assert len({tuple(colour_of_cell(view, 0, column)) for column in range(3)}) == 3
    click_cell(view, 0, 0)
    expect(view.locator(".registers li").first).to_have_text("r0 [0] = 14536.5")
    hover_cell(view, 0, 3)
    expect(view.locator(".readout")).to_contain_text("[3] = 14536.5 ")
    notebook.evaluate("kernel[1](x, x + 6, np.empty_like(x), 1024) and None")
    notebook.evaluate("None")  # The view hears of a launch when a cell ends.
    expect(view.locator(".registers li").first).to_have_text("r0 [0] = 14542.5")
    program = view.get_by_label("program")
    program.fill("1234567")
    assert program.evaluate("(input) => input.scrollWidth <= input.clientWidth")


def test_the_workbench_keeps_choices_and_a_way_back_to_a_dump(bench, tmp_path):
    passes = bench.get_by_role("textbox", name="Passes")
    passes.fill("cse, assign-latencies{num-stages=2} dce")
    (tmp_path / "cut.log.gz").write_bytes(wb.example_path("matmul_dump").read_bytes()[:2000])
    bench.locator("input[type=file]").set_input_files(tmp_path / "cut.log.gz")
    expect(bench.locator(".failure")).to_contain_text("cut.log.gz: cannot be read as gzip")
    bench.locator("input[type=file]").set_input_files(wb.example_path("matmul_dump"))
    bench.locator(".stop", has_text="tritongpu-coalesce").click()
    expect(bench.locator(".why")).to_contain_text("6 more")
    press(bench, "Run")
    expect(bench.locator(".stop[title='assign-latencies num-stages=2']")).to_be_visible()
    press(bench, "Back to the dump")
    expect(bench.locator(".stop[aria-current=true]")).to_have_text("tritongpu-coalesce")
    expect(passes).to_have_value("cse, assign-latencies{num-stages=2} dce")


def test_the_still_picture_follows_the_reader(notebook):
    view = notebook.show("import workbench as wb\nw = wb.example('transpose').show()\nw")
    image = notebook.page.locator(".wb-picture img")
    before = image.get_attribute("src")
    open_tab(view, "Memory")
    expect(image).not_to_have_attribute("src", before)
    assert "Time runs across" in base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
    expect(image).to_be_hidden()
    notebook.evaluate("setattr(w, 'panel', 'source')")
    expect(view.locator(".source .file")).to_have_text("transpose.py")


def test_keys_return_to_the_notebook_and_a_restart_is_explained(lab, page):
    notebook = lab.open(page, "keys.ipynb", ["import workbench as wb\nwb.Workbench('add')"])
    notebook.run_all()
    view, cells = page.locator(".wb"), page.locator(".jp-Cell")
    select(view, "%index_3 =")
    view.press("Escape")
    page.keyboard.press("b")
    expect(cells).to_have_count(2)
    expect(view.locator(".status")).to_contain_text("%index_3")
    view.locator(".title").click()
    page.keyboard.press("Shift+Enter")
    expect(cells.first.locator(".jp-InputPrompt")).to_have_text("[2]:")
    expect(view.locator(".status")).to_contain_text("Click a value")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    press(view, "Run")
    expect(view.locator(".failure")).to_contain_text("Run the cell again")
    notebook.shut_down()


def test_work_that_a_restart_cut_off_can_be_stopped(lab, page):
    notebook = lab.open(page, "cut_off.ipynb", [DAWDLING])
    notebook.run_all()
    view = page.locator(".wb")
    view.get_by_role("textbox", name="Passes").fill("dawdle")
    press(view, "Run")
    expect(view.locator(".working")).to_contain_text("dawdle: ")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    press(view, "Stop")
    expect(view.locator(".failure")).to_contain_text("Run the cell again")
    expect(view.locator(".working")).to_be_hidden()
    notebook.shut_down()
