"""A view says what holds at the step, the op and the side that it shows."""

import re

import pytest
from playwright.sync_api import expect

import workbench as wb
from tests.browser.actions import find, go_to_step, open_tab, press, select
from tests.needs import CASES

SLICED = """
#blocked = #ttg.blocked<{sizePerThread = [1,1], threadsPerWarp = [32,1], warpsPerCTA = [1,4], order = [0,1]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!whole = !ttg.memdesc<32x32xf32, #shared, #ttg.shared_memory, mutable>
!half = !ttg.memdesc<32x16xf32, #shared, #ttg.shared_memory, mutable, 32x32>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {
  tt.func public @f() {
    %buffer = ttg.local_alloc : () -> !whole
    %half = ttg.memdesc_subslice %buffer[0, 16] : !whole -> !half
    %loaded = ttg.local_load %half : !half -> tensor<32x16xf32, #blocked>
    tt.return
  }
}"""


def trace_of_failing(work):
    with pytest.raises(wb.Error) as failure:
        work()
    return failure.value.trace


def test_regions_and_origins_are_those_of_the_step(show):
    view = show('wb.example("matmul_ttir").run("assign-layouts")')
    open_tab(view, "Encodings")
    expect(view.locator(".panel")).to_have_text("No tensor here has an encoding yet.")
    select(view, "tt.dot")
    expect(view.locator(".origins")).to_have_text("in the input")
    go_to_step(view, "convert")
    expect(view.locator(".legend")).to_contain_text("1 conversion,")
    expect(view.locator(".panel")).not_to_contain_text("undefined")
    view.press("Shift+ArrowRight")
    expect(view.locator(".legend")).to_contain_text("3 conversions,")
    expect(view.locator(".origins")).to_contain_text("last rewritten by assign-layouts")


def test_python_and_assembly_find_each_other_before_lowering(exported):
    view = exported(wb.compile(wb.example("matmul_ttir"), "cuda:90"))
    open_tab(view, "Source")
    view.press("v")
    python, _, ptx = (view.locator(".source").nth(at) for at in range(3))
    python.locator(".row", has_text="tl.dot").click()
    expect(view.locator(".status")).to_contain_text("tt.dot")
    python.locator(".row", has_text="tl.store").click()
    expect(ptx.locator(".row.selected", has_text="st.global").first).to_be_in_viewport()
    expect(ptx.locator(".row.kin")).to_have_count(0)
    # These are for a conversion, which the first step has yet to create.
    ptx.locator(".scroller").evaluate("(scroller) => (scroller.scrollTop -= 400)")
    ptx.locator(".row.selected", has_text=re.compile("st.shared|stmatrix|ld.shared")).first.click()
    expect(view.locator(".status")).to_contain_text("ttg.convert_layout")
    expect(python.locator(".row.selected")).to_contain_text("tl.store")


def test_a_stranger_gets_no_source_of_ours(exported):
    view = exported(wb.parse(str(wb.example("matmul_ttir"))))
    open_tab(view, "Source")
    expect(view.locator(".panel")).to_contain_text("matmul.py was not found")
    expect(view.locator(".source")).to_have_count(0)


def test_a_pipelined_mma_says_so(exported):
    view = exported(wb.example("matmul_sm100"))
    find(view, "tc_gen5_mma %total_90").locator(".t-op").click()
    expect(view.locator(".verdicts b")).to_have_text("Already pipelined")
    expect(view.locator(".chip.bad, .node.alarm")).to_have_count(0)


def test_a_load_of_a_slice_has_banks_a_cure_and_a_layout(exported):
    view = exported(wb.parse(SLICED))
    select(view, "ttg.local_load")
    open_tab(view, "Layout")
    expect(view.locator(".chip.bad")).to_have_text("✕ 32-way conflict")
    expect(view.locator(".better")).to_contain_text("Free of conflicts with")
    view.get_by_role("group", name="Picture").get_by_text("Layout").click()
    expect(view.locator(".readout")).to_contain_text("32x16: 4 warps")


def test_a_compilation_over_the_limit_opens_at_its_peak(exported):
    module = wb.load(CASES / "reports/shared_memory_overflow.mlir")
    view = exported(trace_of_failing(lambda: wb.compile(module)))
    expect(view.locator(".peak-label")).to_have_text("peak: 131,072 bytes in 1 buffer")
    expect(view.locator(".buffer.at-peak")).to_have_count(1)
    expect(view.locator(".memory tbody")).to_contain_text("at the peak")


def test_a_comparison_opens_at_a_row_that_only_the_first_side_has(exported):
    sums = "".join(f"%v{at + 1} = arith.addi %v{at}, %v0 : i32\n" for at in range(99))
    text = f"tt.func @f(%v0: i32) {{\n{sums}EXTRA\ntt.return\n}}"
    extra = "%only = arith.muli %v99, %v0 : i32"
    view = exported(
        wb.compare(wb.parse(text.replace("EXTRA", extra)), wb.parse(text.replace("EXTRA", ""), line=501))
    )
    expect(view.locator(".row.removed")).to_be_in_viewport()
    expect(view.locator(".row.removed .number")).to_have_text("101")
    expect(view.locator(".split", has_text="tt.return").locator(".number")).to_have_text(["102", "602"])


def test_a_comparison_shows_options_and_a_difference_far_along_a_line(exported):
    module = wb.example("matmul_ttir")
    view = exported(wb.compare(module.run("assign-layouts"), module.run("assign-layouts=num-warps=8")))
    expect(view.locator(".sides code")).to_have_text(["assign-layouts", "assign-layouts num-warps=8"])
    for side in view.locator(".split", has_text="#blocked ").first.locator(".row").all():
        expect(side.locator(".changed").first).to_be_in_viewport(ratio=1)


def test_a_comparison_shows_a_pass_that_fails_on_one_side(exported):
    module = wb.load(CASES / "reports/auto_layout_conflict.mlir")
    view = exported(wb.compare(module.run(), trace_of_failing(lambda: module.run("resolve-auto-encodings"))))
    expect(view.locator(".titles")).to_contain_text("first differ after resolve-auto-encodings")
    expect(view.locator(".reason .problem")).to_contain_text(re.compile("^B failed: .*conflicting"))
    press(view, "input")
    expect(view.locator(".why")).to_have_text("Both sides are alike here.")
