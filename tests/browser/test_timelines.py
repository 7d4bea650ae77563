"""A race as the warps' timelines, in JupyterLab and in its exported page."""

import pytest
from playwright.sync_api import expect

RACE = """from workbench.course import edit, try_on_cpu
module = edit(wb.example("matmul_sm90"), "pendings = 1", "pendings = 3")
"""


def test_a_race_opens_at_its_second_access_and_follows_clicks_and_keys(show):
    view = show(f"{RACE}try_on_cpu(module).error.timeline")
    expect(view.locator(".box.access")).to_have_count(2)
    expect(view.locator(".side")).to_contain_text("The second access")
    expect(view.locator(".line[aria-current=true]")).to_contain_text("tl.dot(")
    view.locator(".box.access").first.click()
    expect(view.locator(".side")).to_contain_text("ttng.warp_group_dot in warp 0")
    view.press("ArrowDown")
    expect(view.locator(".side")).to_contain_text("gpu.barrier in warp 0, warps 1 to 3")


def test_a_file_name_stays_text(show):
    view = show(f"{RACE}try_on_cpu(edit(module, 'matmul.py', '<img src=x>.py')).error.timeline")
    expect(view.locator(".side")).to_contain_text("not at hand: it is in <img src=x>.py")
    expect(view.locator("img")).to_have_count(0)


def test_an_error_that_ends_a_cell_shows_its_timeline(notebook):
    with pytest.raises(AssertionError, match="in a race with"):
        notebook.show(f"import workbench as wb\n{RACE}raise try_on_cpu(module).error")
    assert sum("text/html" in output.get("data", ()) for output in notebook.outputs()) == 1
    expect(notebook.page.locator(".wb .title")).to_have_text("A race in program (0, 0, 0)")


def test_a_copy_that_has_not_landed_has_a_timeline(show):
    view = show(f"""{RACE}try_on_cpu(edit(wb.example("matmul_sm80"), "num = 2", "num = 4")).error.timeline""")
    expect(view.locator(".title")).to_contain_text("A copy that has not landed")
    expect(view.locator(".side")).to_contain_text("No wait has covered the copy")
    view.locator(".box.access").first.click()
    expect(view.locator(".side")).to_contain_text("is still in flight")


def test_a_steppers_styles_leave_a_timeline_in_the_same_notebook_alone(notebook):
    timeline = "try_on_cpu(module).error.timeline"
    view = notebook.show(f"import workbench as wb\n{RACE}display({timeline}, module)")
    expect(notebook.page.locator(".listing .row").first).to_be_attached()
    expect(view.locator(".box.access text").first).to_have_css("font-size", "12px")
    expect(view.locator(".box.access rect").first).to_have_css("fill-opacity", "1")
