import pytest

from support.lab import Lab, chromium, new_page
from tests import needs
from workbench.widgets.report import save_html


@pytest.fixture(scope="package")
def browser():
    with chromium(needs.chromium()) as launched:
        yield launched


@pytest.fixture(scope="package")
def lab(browser, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def page(browser):
    """A fresh page. The test fails if a script in it throws, or if it reaches for the network."""
    opened = new_page(browser)
    yield opened
    opened.context.close()
    assert opened.faults == []


@pytest.fixture(scope="package")
def shared_notebook(browser, lab):
    return lab.open(new_page(browser), "shared.ipynb", [""])


@pytest.fixture
def notebook(shared_notebook):
    """One notebook for many tests, as starting a kernel is slow. `notebook.show(code)` gives a view."""
    shared_notebook.page.faults.clear()
    yield shared_notebook
    assert shared_notebook.page.faults == []


@pytest.fixture
def exported(page, tmp_path):
    """Gives the view of a module, a trace, a kernel or a comparison in its exported page."""

    def open_page(shown):
        save_html(shown, tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page.locator(".wb")

    return open_page


@pytest.fixture(params=["lab", "page"])
def show(request):
    """Gives the view of the last expression of some code: once in JupyterLab, once in the exported page."""
    if request.param == "lab":
        notebook = request.getfixturevalue("notebook")
        return lambda code: notebook.show(f"import workbench as wb\n{code}")

    exported = request.getfixturevalue("exported")

    def run(code):
        statements, _, expression = f"import workbench as wb\n{code}".rpartition("\n")
        names = {}
        exec(statements, names)
        return exported(eval(expression, names))

    return run
