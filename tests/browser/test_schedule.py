"""The pipeliner's schedule, in JupyterLab and in the exported page."""

from playwright.sync_api import expect

from tests.browser.actions import go_to_step, open_tab, press

MATMUL = 'wb.compile(wb.example("matmul_ttir"), "cuda:90", num_warps=8, num_stages=4)'


def boxes(view, kind):
    return view.locator(f".schedule tr[data-kind={kind}]").first.locator(".work")


def turns(count):
    return [f"iter {iteration}slot {iteration % 4}" for iteration in range(count)]


def test_the_schedule_grows_with_the_steps_and_selects_ops(show):
    view = show(MATMUL)
    open_tab(view, "Schedule")
    expect(view.locator(".schedule")).to_contain_text("No loop is pipelined yet.")
    press(view, "Go to pipeline")
    expect(boxes(view, "copy")).to_have_text(turns(8))
    expect(boxes(view, "mma")).to_have_text(turns(5))
    boxes(view, "copy").nth(1).click()
    expect(view.locator(".listing .row.selected")).to_contain_text("ttg.async_copy_global_to_local")
    expect(view.locator(".work[aria-pressed=true]")).to_have_text("iter 1slot 1")
    go_to_step(view, "prologue")
    expect(boxes(view, "copy")).to_have_text(turns(1))
    expect(boxes(view, "wait")).to_have_count(0)
    view.locator(".stop", has_text="insert-barriers").click()
    expect(view.locator(".schedule")).to_contain_text("as pipeline left it")
    expect(boxes(view, "copy")).to_have_text(turns(8))


def test_a_declined_load_is_shown_with_its_reason(show):
    view = show(
        "from tests.passes.test_pipeline import Loop, middle\nmiddle(Loop(stores='operand', stages=3))"
    )
    view.locator(".stop", has_text="pipeline").click()
    expect(view.locator(".refusals")).to_contain_text("it may read what the loop's tt.store wrote")
    view.locator(".refusals button").click()
    expect(view.locator(".listing .row.added.selected")).to_contain_text("%a = tt.load")


def test_the_option_opens_the_finished_schedule(notebook):
    view = notebook.show(f'import workbench as wb\n{MATMUL}.show(panel="schedule")')
    expect(boxes(view, "mma")).to_have_text(turns(5))


def test_a_trace_without_the_pass_has_no_such_tab(show):
    view = show('wb.example("matmul_ttir").run("assign-layouts")')
    expect(view.get_by_role("tab", name="Steps")).to_be_visible()
    expect(view.get_by_role("tab", name="Schedule")).to_have_count(0)
