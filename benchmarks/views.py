"""The views, from click to paint in a real JupyterLab, and the size of a report."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.dumps import write_log
from benchmarks.harness import CPU_CLOCK, Measurement, seconds
from support.kernels import CASES
from support.kernels.ir import job_for
from support.lab import Lab, Notebook, chromium, new_page
from support.wheels import Unavailable

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [2, 2], order = [1, 0]}>"
)
ATTENTION = 'wb.example("attention").run("allocate-shared-memory")'
#: 10,000 ops whose encodings propagate one step at a time, so that every step redraws the graph too.
CHAIN = f'''
auto, blocked = "tensor<32x32xf32, #gluon.auto_encoding>", "tensor<32x32xf32, {BLOCKED}>"
adds = "".join(f"%v{{i + 1}} = arith.addf %v{{i}}, %v{{max(0, i - 3)}} : {{auto}}\\n" for i in range(9997))
module = wb.parse(f"""tt.func @chain(%x: f32) {{{{
%v0 = tt.splat %x : f32 -> {{auto}}
{{adds}}%y = gluon.set_auto_layout %v9997 : {{auto}} -> {{blocked}}
tt.return }}}}""")
module.run("resolve-auto-encodings")'''

#: Clicks the matches of a selector in turn. A click's time runs until `watched` has changed,
#: no answer is outstanding, and the frame after that has been painted.
CLICK_TO_PAINT = """async (view, { clicked, watched, times }) => {
    const frame = () => new Promise(requestAnimationFrame);
    const task = () => new Promise((done) => setTimeout(done));
    const state = () => view.querySelector(watched).outerHTML;
    const taken = [];
    for (let turn = 0; turn < times; turn++) {
        await frame().then(task);
        const targets = view.querySelectorAll(clicked);
        const [before, start] = [state(), performance.now()];
        targets[(7 * turn + 1) % targets.length].click();
        do {
            await frame();
            if (performance.now() - start > 30000) throw new Error(`clicking ${clicked} changed nothing`);
        } while (state() === before || view.matches(".waiting"));
        await task();
        taken.push(performance.now() - start);
    }
    return taken;
}"""


def click_to_paint(view, clicked: str, watched: str, times: int = 20) -> float:
    """The time within which nine clicks in ten are painted; on the CPU clock, the page's mean for a click."""
    tools = view.page.context.new_cdp_session(view.page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    taken = view.evaluate(CLICK_TO_PAINT, {"clicked": clicked, "watched": watched, "times": times})
    metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
    tools.detach()
    if os.environ.get(CPU_CLOCK):
        return metrics["TaskDuration"] / times
    return statistics.quantiles(taken, n=10)[-1] / 1000


def stepping(notebook: Notebook, code: str, size: str, limit: float) -> Iterator[Measurement]:
    start = time.perf_counter()
    view = notebook.show(f"import workbench as wb\n{code}")
    view.locator(".listing .row").first.wait_for()
    yield Measurement("Load, run a pass and show its trace", size, time.perf_counter() - start)
    yield Measurement("A step", size, click_to_paint(view, ".transport .primary", ".position"), limit=limit)
    view.get_by_label("Search the IR").fill("arith.addf")
    for tab in ("Def-chain", "Layout", "Encodings"):
        view.get_by_role("tab", name=tab).click()
        taken = click_to_paint(view, ".listing .row:not(.selected, .removed):has([data-value])", ".status")
        yield Measurement(f"A new selection, beside its {tab.lower()}", size, taken, limit=limit)


def heap_growth(notebook: Notebook) -> Measurement:
    view = notebook.page.locator(".wb").first
    tools = notebook.page.context.new_cdp_session(notebook.page)

    def heap_after(steps: int) -> float:
        click_to_paint(view, ".transport .primary", ".position", steps)
        tools.send("HeapProfiler.collectGarbage")
        usage = tools.send("Runtime.getHeapUsage")
        return usage["usedSize"] + usage.get("embedderHeapUsedSize", 0)

    before = heap_after(50)
    return Measurement(
        "The page's heap after 1,000 steps, over that before",
        "10,000 ops",
        heap_after(1000) / before,
        limit=1.05,
        unit="x",
    )


def layouts(notebook: Notebook) -> Iterator[Measurement]:
    for side in (256, 1024):
        size = f"{side}x{side}"
        view = notebook.show(f"import workbench as wb\nw = wb.layout({BLOCKED!r}, {size!r}).show()\nw")
        view.locator("canvas[data-cell]").wait_for()
        yield Measurement("A layout's state", size, notebook.evaluate("len(w.scene)"), limit=20_000, unit="B")
        yield Measurement(
            "Draw a layout", size, click_to_paint(view, ".choice [aria-pressed=false]", ".choice"), limit=0.1
        )
        yield Measurement(
            "Zoom a layout", size, click_to_paint(view, "[title='Zoom in']", "canvas", 12), limit=0.1
        )


def report(folder: Path) -> Iterator[Measurement]:
    log, page = folder / "dump.log", folder / "dump.html"
    written = write_log(job_for(CASES["attention"], "sm90"), log)
    size = f"{log.stat().st_size / 1e6:.1f} MB"
    shown = seconds(lambda: wb.load_dump(log).show(), lambda view: "tt.call" in view.scene)
    yield Measurement("Open a log and make its view", size, shown, written, "Triton 3.9 writing it", 10)
    saved = seconds(lambda: wb.load_dump(log).save_html(page), lambda _: page.exists(), runs=1)
    yield Measurement("Write a log's report", size, saved)
    yield Measurement("A log's report", size, page.stat().st_size, limit=2_000_000, unit="B")


def rows() -> Iterator[Measurement]:
    executable = shutil.which("chromium")
    if executable is None:
        raise Unavailable("chromium is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        with chromium(executable) as browser, Lab(folder) as lab:
            notebook = lab.open(new_page(browser), "views.ipynb", [""])
            yield from stepping(notebook, ATTENTION, "attention", 0.05)
            yield from stepping(notebook, CHAIN, "10,000 ops", 0.1)
            yield heap_growth(notebook)
            yield from layouts(notebook)
        yield from report(Path(folder))
