"""Each notebook from top to bottom, with its solutions, in a kernel that has yet to start."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

from benchmarks.harness import Measurement, clock
from support import notebooks as running
from support.wheels import wheel


def rows() -> Iterator[Measurement]:
    for path in running.NOTEBOOKS:
        triton = wheel("3.9") if path in running.FOR_ENGINEERS else None
        notebook, start = running.with_solutions(path), clock()
        with tempfile.TemporaryDirectory() as folder:
            memory = running.execute(notebook, folder, triton)
        yield Measurement("Run a notebook", path.stem, clock() - start, limit=30)
        yield Measurement("Memory of a notebook", path.stem, memory, limit=running.MOST_BYTES, unit="B")
