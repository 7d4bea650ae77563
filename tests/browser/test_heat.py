"""A profile as heat on the source, in JupyterLab and in its page."""

import numpy as np
from playwright.sync_api import expect

from tests.browser.actions import press
from tests.profiling.test_addresses import gather
from workbench.widgets.profile_view import save_profiles

#: Rows of 80 floats begin in the middle of a line, and the view begins in the middle of a sector.
TRANSPOSE = """import numpy as np
x = np.ones(4 + 64 * 80, np.float32)[4:]
wb.compile(wb.example("transpose"), "cpu")[1, 2](x, np.zeros_like(x), 64, 80, profile=True)"""


def test_a_click_on_a_line_shows_a_warps_sectors_and_banks(show):
    view = show(TRANSPOSE).first
    expect(view.locator(".line[aria-current=true]")).to_contain_text("tile = tl.load(")
    addresses = 4 * (4 + np.arange(2)[:, None] * 80 + np.arange(64))
    sectors = len(np.unique(addresses // 32))
    expect(view.locator(".verdict")).to_have_text(f"✕ {sectors} sectors, where 16 would do")
    expect(view.locator(".sector.touched")).to_have_count(sectors)
    expect(view.locator(".sector .needed").first).to_have_attribute("title", "x + 0: lane 0")
    view.locator(".line", has_text="tl.store(").click()
    expect(view.locator(".access", has_text="global store: out")).to_be_visible()
    view.locator(".access", has_text="shared store").click()
    expect(view.locator(".verdict")).to_have_text("✓ 1 wavefront, which is ideal")
    expect(view.locator(".stack .word")).to_have_count(32)
    view.press("ArrowUp")
    expect(view.locator(".line[aria-current=true]")).to_contain_text("tile = tl.load(")
    press(view, "wavefronts")
    expect(view.locator(".line:has(.gauge)")).to_contain_text(["tl.store("])
    expect(view.locator(".line:has(.gauge)")).to_have_count(1)
    expect(view.page.locator(".wb.profile")).to_contain_text("Findings, worst first")


def test_the_still_picture_follows_the_open_line(notebook):
    view = notebook.show(f"import workbench as wb\n{TRANSPOSE}")
    image = notebook.page.locator(".wb-picture img")
    before = image.get_attribute("src")
    view.locator(".line", has_text="tl.store(").click()
    expect(image).not_to_have_attribute("src", before)


def test_a_page_of_two_kernels_fits_each_on_a_projector_and_has_one_theme(page, tmp_path):
    kernel, x = gather(), np.zeros(4096, np.int32)
    profiles = [kernel[1](np.arange(64, dtype=np.int32) * stride, x, profile=True) for stride in (64, 2)]
    save_profiles(profiles, tmp_path / "page.html")
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".verdict")).to_have_text([f"✕ {n} sectors, where 4 would do" for n in (32, 8)])
    expect(page.locator(".sector.touched").nth(31)).to_be_in_viewport(ratio=1)
    expect(page.locator(".heated h4", has_text="gather.py").first).to_contain_text("not at hand")
    page.get_by_role("button", name="Light or dark").first.click()
    expect(page.locator(".wb")).to_have_count(4)
    for frame in page.locator(".wb").all():
        expect(frame).to_have_css("background-color", "rgb(22, 25, 31)")
