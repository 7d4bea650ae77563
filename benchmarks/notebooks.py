"""Each notebook from top to bottom, with its solutions, in a kernel that has yet to start."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

from benchmarks.harness import Row, clock, wheel
from tests.course import running


def rows() -> Iterator[Row]:
    for path in running.NOTEBOOKS:
        triton = wheel("3.9") if path.stem == running.NEEDS_TRITON else None
        notebook, start = running.with_solutions(path), clock()
        with tempfile.TemporaryDirectory() as folder:
            memory = running.execute(notebook, folder, triton)
        yield Row("Run a notebook", path.stem, clock() - start, limit=30)
        yield Row("Memory of a notebook", path.stem, memory, limit=running.MOST_BYTES, unit="B")
