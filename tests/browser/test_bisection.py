from playwright.sync_api import expect


def test_a_bisection_opens_at_its_culprit(show):
    view = show(
        "from tests.diagnose.made_up import COPY, arrays, history_of\n"
        "history_of(COPY, harmless=COPY, guilty=COPY.replace('2.0', '3.0')).bisect(1, *arrays())"
    )
    expect(view.locator(".reason")).to_contain_text("guilty breaks scale. scale.py:4: out[0] is 3.0, not 2.0")
    expect(view.locator(".stop:has(.outcome)")).to_contain_text(["right", "harmlessright", "guiltydiffers"])
    expect(view.locator(".stop.failed")).to_have_text(["✕ guiltydiffers"])
    expect(view.locator(".listing .row.selected")).to_contain_text("tt.store")
    expect(view.get_by_role("tab", name="Source")).to_have_attribute("aria-selected", "true")
