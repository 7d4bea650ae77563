"""The main views in Firefox. Playwright drives only its own build of it, so this uses Mozilla's driver."""

import numpy as np
import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette

import workbench as wb
from tests import needs


class Reader:
    def __init__(self, driver):
        self.driver = driver
        self._wait = Wait(driver, 20, ignored_exceptions=(NoSuchElementException, StaleElementException))

    def see(self, selector, text=""):
        """The first match that is shown and holds this text, once there is one."""

        def first(driver):
            matches = driver.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in matches if text in each.text and each.is_displayed()), None)

        message = f"no {selector} with {text!r}"
        self._wait.until(first, message=message)
        # A view fits itself to its room in the next frame, and this driver does not wait for that.
        self.driver.execute_async_script(
            "const [done] = arguments; requestAnimationFrame(() => requestAnimationFrame(() => done()));"
        )
        return self._wait.until(first, message=message)

    def press(self, keys):
        self.see(".wb").send_keys(keys)

    def select(self, text):
        self.see(".search").clear()
        self.see(".search").send_keys(text)
        self.see(".row.match:not(.removed) .t-op").click()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    driver = Marionette(
        bin=needs.firefox(), port=0, headless=True, workspace=str(folder), gecko_log=str(folder)
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1280, height=900)
        yield driver
    finally:
        driver.cleanup()


@pytest.fixture
def reading(firefox, tmp_path):
    def open_page(trace):
        trace.save_html(tmp_path / "page.html")
        firefox.navigate((tmp_path / "page.html").as_uri())
        return Reader(firefox)

    return open_page


def test_a_pass_is_stepped_beside_its_graph(reading):
    trace = wb.example("gluon").run("resolve-auto-encodings")
    reader = reading(trace)
    reader.see(".transport .primary").click()
    reader.see(".why", trace.steps[1].why)
    reader.see(".row.added .changed", "#blocked")
    width = reader.see(".viewport").rect["width"]
    reader.press("v")
    assert reader.see(".viewport").rect["width"] > 2 * width
    reader.see(".node.selected .name", str(trace.steps[1].values[0])).click()
    reader.see(".status", str(trace.steps[1].values[0]))


def test_every_tab_follows_a_selection(reading):
    reader = reading(wb.example("matmul_sm80").run())
    reader.select("ttg.local_load")
    reader.see(".node.selected", "local_load")
    reader.press("2")
    reader.see(".chip.good", "free of conflicts")
    assert float(reader.see("canvas[data-cell]").get_attribute("data-cell").split()[2]) > 4
    for key, selector, text in (("3", ".node.costly", "bytes shared"), ("4", ".buffer", "%total")):
        reader.press(key)
        reader.see(selector, text)
    reader.press("5")
    reader.see(".source .row.selected", "tl.dot")


def test_a_schedule_selects_its_ops(reading):
    reader = reading(wb.example("matmul_ttir").run("assign-layouts", "assign-latencies", "pipeline"))
    reader.see(".stop", "pipeline").click()
    reader.see(".work.copy", "iter 2").click()
    reader.see(".row.selected", "ttg.async_copy_global_to_local")


def test_a_line_of_a_profile_opens_its_accesses(reading):
    x = np.ones((64, 64), np.float32)
    reader = reading(wb.compile(wb.example("transpose"), "cpu")[1, 1](x, x.copy(), 64, 64, profile=True))
    assert reader.see(".sector .needed").rect["width"] > 20
    reader.see(".line", "tl.store(").click()
    reader.see(".access", "shared store").click()
    reader.see(".stack .word", "31")
