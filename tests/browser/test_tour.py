"""The tour, run in JupyterLab and used as its text says."""

import json
import re

from playwright.sync_api import expect

from support.lab import ROOT
from tests.browser.actions import hover_cell, open_tab, select
from workbench.cli.lab import TOUR, copy_notebooks


def test_a_reader_loads_steps_clicks_and_runs(lab, page):
    copy_notebooks(lab.folder)
    notebook = lab.open(page, TOUR)
    notebook.run_all()
    expect(page.locator(".wb")).to_have_count(5)
    listing, stepper, resolved, histogram, _ = page.locator(".wb").all()

    select(listing, "%index_3 =")
    for neighbour in ("%index_2", "%index_1", "%inside_4"):
        expect(listing.locator(".node", has_text=neighbour).first).to_be_attached()

    position, reason = stepper.locator(".position"), stepper.locator(".reason")
    expect(reason).to_contain_text("set_auto_layout asks for this encoding")
    stepper.press("ArrowRight")
    stepper.press("ArrowRight")
    expect(position).to_contain_text("Step 3 of")
    expect(reason).to_contain_text("scf.for hands %cst on as %total")
    expect(stepper.locator(".listing .row.removed", has_text="%cst =")).to_be_visible()
    stepper.press("ArrowLeft")
    expect(position).to_contain_text("Step 2 of")
    for name in ("resolve-auto-encodings", "allocate-shared-memory", "lower-to-llvm"):
        stepper.press("Shift+ArrowRight")
        expect(reason).to_contain_text(name)
    expect(stepper.locator(".listing")).to_contain_text("llvm.")
    stepper.press("Shift+ArrowLeft")
    expect(reason).to_contain_text("allocate-shared-memory")

    hover_cell(resolved, 5, 9)
    expect(resolved.locator(".readout")).to_contain_text("warp 1, lane 10, register 1")
    select(resolved, "%row =")
    expect(resolved.locator(".readout")).to_contain_text("held 8 times")
    open_tab(resolved, "Def-chain")
    expect(resolved.locator(".node", has_text="%row_8").first).to_be_attached()

    expect(histogram.locator(".reason")).to_contain_text("popcount")
    printed = "".join(output.get("text", "") for output in notebook.outputs())
    assert re.findall(r"NumPy(?:'s)?: (\w+)", printed) == ["True"] * 3
    assert not notebook.evaluate("'triton' in __import__('sys').modules")
    notebook.shut_down()


def test_binders_workspace_opens_the_tour(lab, page):
    copy_notebooks(lab.folder / "notebooks")
    workspace = json.loads((ROOT / "binder/workspace.json").read_text())
    lab.open_workspace(page, workspace)
    expect(page.get_by_role("heading", name="A tour of workbench")).to_be_visible()
