"""Makes the README's picture, docs/screenshot.png, in a real JupyterLab: `python -m docs.screenshot`."""

import shutil
import tempfile
from pathlib import Path

from support.lab import Lab, chromium, new_page
from tests.browser.actions import go_to_step, press

CELL = 'import workbench as wb\nwb.Workbench("matmul_gfx950", height=720)'


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium(shutil.which("chromium")) as browser,
        Lab(folder) as lab,
    ):
        page = new_page(browser, width=1400, device_scale_factor=1.5)
        view = lab.open(page, "screenshot.ipynb", [""]).show(CELL)
        go_to_step(view, "wait")
        press(view, "Step (→)")
        view.locator(".edge.carried").first.wait_for(state="attached")
        page.mouse.move(0, 0)
        view.screenshot(path=Path(__file__).with_suffix(".png"))


if __name__ == "__main__":
    main()
