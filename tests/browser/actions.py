"""What a reader does to a view, and what they see in it."""

from playwright.sync_api import expect


def press(view, name):
    view.get_by_role("button", name=name).first.click()


def open_tab(view, name):
    view.get_by_role("tab", name=name, exact=True).click()


def find(view, text):
    """Search the listing, and give the first row that matches and has not been removed."""
    view.get_by_label("Search the IR").fill(text)
    return view.locator(".listing .row.match:not(.removed)").first


def select(view, text):
    """Click the first value in the first row that holds this text."""
    find(view, text).locator("[data-value]").first.click()
    view.get_by_label("Search the IR").fill("")
    expect(view.locator(".status")).to_contain_text("Clear")


def go_to_step(view, rule):
    """Go to the first step of the pass that follows this rule."""
    view.get_by_label("Step", exact=True).press("End")
    view.locator(".rules button", has_text=f"{rule} \N{MULTIPLICATION SIGN}").first.click()
    expect(view.locator(".reason .heading .rule")).to_have_text(rule)


def cell_position(grid, row, column):
    """Where a cell of a layout lies, once the canvas has been drawn for its present size."""
    canvas = grid.locator("canvas[data-cell]")
    canvas.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    left, top, width, height = map(float, canvas.get_attribute("data-cell").split())
    return {"x": left + (column + 0.5) * width, "y": top + (row + 0.5) * height}


def hover_cell(view, row, column):
    grid = view.locator(".viewport.grid").first
    grid.hover(position=cell_position(grid, row, column))


def click_cell(view, row, column):
    grid = view.locator(".viewport.grid").first
    grid.click(position=cell_position(grid, row, column))


def colour_of_cell(view, row, column):
    """The pixel a little off the middle of a cell, clear of its label."""
    grid = view.locator(".viewport.grid").first
    position = cell_position(grid, row - 0.35, column - 0.35)
    read = "(canvas, { x, y }) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    return grid.locator("canvas").evaluate(read, position)


def saved_svg(view):
    with view.page.expect_download() as download:
        press(view, "Save as SVG")
    return download.value.path().read_text("utf-8")
