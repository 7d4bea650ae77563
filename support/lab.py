"""Drives a real JupyterLab in Chromium. The browser tests, the benchmarks and the screenshot all use it."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

from support.ports import is_listening

ROOT = Path(__file__).parents[1]
PATIENCE_MS = 120_000
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
KERNEL = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"


@contextmanager
def chromium(executable):
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def new_page(browser, width=1280, height=1000, **options):
    """A page that can reach only this machine. `faults` lists script errors and tries to go further."""
    page = browser.new_context(viewport={"width": width, "height": height}, **options).new_page()
    page.set_default_timeout(PATIENCE_MS // 2)
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error.stack or str(error)))

    def refuse(route):
        page.faults.append(f"fetched {route.request.url}")
        route.abort()

    page.route(lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1", refuse)
    return page


class Lab:
    """A server on the loopback address, with its token on, that keeps its notebooks and state in `folder`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._token = secrets.token_hex(16)
        self._state = self.folder / ".state"
        for name, values in SETTINGS.items():
            path = self._state / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))

    def __enter__(self):
        folders = {
            f"JUPYTER_{kind.upper()}_DIR": str(self._state / kind) for kind in ("config", "data", "runtime")
        }
        environment = {
            "JUPYTER_TOKEN": self._token,
            "IPYTHONDIR": str(self._state / "ipython"),
            "PYTHONPATH": str(ROOT),
        }
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--port=0",
            "--LabApp.expose_app_in_browser=True",
        ]
        log = self._state / "log"
        with log.open("w") as output:
            self._server = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"],
                cwd=self.folder,
                env=os.environ | folders | environment,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not ((url := self._announced_url()) and is_listening(url)):
            if self._server.poll() is not None or time.monotonic() > deadline:
                self._server.kill()
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.1)
        self.url = url
        return self

    def _announced_url(self):
        """The server's file is empty for a moment after it appears."""
        text = "".join(file.read_text() for file in (self._state / "runtime").glob("jpserver-*.json"))
        return json.loads(text)["url"] if text.rstrip().endswith("}") else None

    def __exit__(self, *_):
        self._server.terminate()
        self._server.wait()

    def open(self, page, name, cells=None):
        """Open a notebook of the folder, with its kernel idle. Given `cells` of code, write it first."""
        if cells is not None:
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, self.folder / name)
        workspace = secrets.token_hex(4)
        page.goto(f"{self.url}lab/workspaces/{workspace}/tree/{name}?token={self._token}")
        page.wait_for_function(f"window.jupyterapp && {KERNEL}?.status === 'idle'", timeout=PATIENCE_MS)
        page.evaluate("jupyterapp.shell.collapseLeft()")
        return Notebook(page)

    def open_workspace(self, page, workspace):
        """Store a workspace, as `jupyter lab workspaces import` does, and open the Lab with no file named."""
        place = f"{self.url}lab/api/workspaces/{workspace['metadata']['id']}?token={self._token}"
        assert page.request.put(place, data=workspace).ok
        page.goto(f"{self.url}lab?token={self._token}")


class Notebook:
    def __init__(self, page):
        self.page = page

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments]
        )

    def run_all(self):
        """Run every cell, and fail if one of them raises."""
        self.command("notebook:run-all-cells")
        outputs = self.outputs()
        errors = ["\n".join(output["traceback"]) for output in outputs if output["output_type"] == "error"]
        assert not errors, errors[0]

    def outputs(self):
        """Those of all cells. They are complete once a run ends, whereas the page draws them later."""
        return self.page.evaluate(
            "jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap((cell) => cell.outputs ?? [])"
        )

    def show(self, code):
        """Run code as the first cell, and give the view that it shows."""
        self.page.evaluate(
            """(code) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 0;
                notebook.activeCell.model.sharedModel.setSource(code);
            }""",
            code,
        )
        self.run_all()
        view = self.page.locator(".wb").first
        view.scroll_into_view_if_needed()
        return view

    def evaluate(self, expression):
        """The value of a Python expression in the kernel, by way of JSON."""
        reply = self.page.evaluate(
            f"""async (value) => {{
                const kernel = {KERNEL};
                const request = kernel.requestExecute({{ code: "", user_expressions: {{ value }} }});
                return (await request.done).content.user_expressions.value;
            }}""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def wait_until(self, condition):
        """Wait for a Python expression to be true in the kernel."""
        deadline = time.monotonic() + PATIENCE_MS / 4000
        while not self.evaluate(f"bool({condition})"):
            assert time.monotonic() < deadline, f"never true: {condition}"
            self.page.wait_for_timeout(50)

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme.title()}")
        light = str(theme == "light").lower()
        self.page.wait_for_selector(f"body[data-jp-theme-light={light}]", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def shut_down(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
