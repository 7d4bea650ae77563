"""Rewrite the launches that the notebooks use where Triton is missing: `python -m scripts.save_launches`."""

from __future__ import annotations

import contextlib
import runpy
import tempfile
from pathlib import Path

import nbformat

import workbench as wb
from support.notebooks import NOTEBOOKS
from support.wheels import in_child
from workbench.catalog import LAUNCHES

#: The last release that miscompiles `window_sums`.
RELEASE = "3.8"
MAGIC = "%%writefile "


def save_all() -> None:
    """A notebook's programs are the cells that write a file."""
    cells = (cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)
    with tempfile.TemporaryDirectory() as folder:
        for cell in (cell for cell in cells if cell.startswith(MAGIC)):
            name, _, text = cell.removeprefix(MAGIC).partition("\n")
            program = Path(folder, name)
            program.write_text(f"{text}\n")
            # One of them has a race, and that launch is kept too.
            with wb.intercept("cuda:90") as launches, contextlib.suppress(wb.Error):
                runpy.run_path(str(program))
            if not launches:
                raise SystemExit(f"{name} launched nothing")
            for number, launch in enumerate(launches):
                launch.save(LAUNCHES / f"{program.stem}.{number}.launch")


if __name__ == "__main__":
    in_child("scripts.save_launches:save_all", release=RELEASE)
