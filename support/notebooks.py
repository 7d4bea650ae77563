"""Runs a shipped notebook in a kernel of its own. The tests and the benchmark both use it."""

import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
#: These use Triton if it is there, and saved launches if it is not.
FOR_ENGINEERS = NOTEBOOKS[-2:]
MOST_BYTES = 700 * 10**6
# The kernel's own peak, and the process that generates its code. On Linux `ru_maxrss` will not do: it starts
# at the peak of the process that launched the kernel.
MEMORY = """
import pathlib, psutil, resource, sys
if sys.platform == "linux":
    peak = 1024 * int(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak + sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
"""


def is_exercise(cell):
    return "exercise" in cell.metadata.get("tags", ())


def solutions_of(path):
    page = path.parent / "solutions" / f"{path.stem}.md"
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL) if page.exists() else []


def with_solutions(path):
    """The notebook, with each exercise followed by its solution."""
    notebook, solutions = nbformat.read(path, 4), solutions_of(path)
    places = [at for at, cell in enumerate(notebook.cells) if is_exercise(cell)]
    for at, solution in reversed(list(zip(places, solutions, strict=True))):
        notebook.cells.insert(at + 1, nbformat.v4.new_code_cell(solution))
    return notebook


def execute(notebook, folder, triton=None):
    """Run every cell, keeping the outputs in the notebook. Gives the bytes of memory that it took."""
    notebook.cells.append(nbformat.v4.new_code_cell(MEMORY))
    client = NotebookClient(notebook, timeout=300, startup_timeout=300, store_widget_state=False)
    search = os.pathsep.join(str(path) for path in (ROOT, triton) if path)
    client.execute(cwd=str(folder), env=os.environ | {"PYTHONPATH": search, "IPYTHONDIR": str(folder)})
    return int(text_of(notebook.cells.pop()))


def text_of(cell):
    """All that a cell shows as text. For a view, that is its still picture's."""
    return "".join(
        output.text if output.output_type == "stream" else output.data.get("text/plain", "") + "\n"
        for output in cell.get("outputs", ())
    )
