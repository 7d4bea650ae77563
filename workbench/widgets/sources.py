"""Python source for the views: the kernel that locations name, and the lines of a pass."""

from __future__ import annotations

import ast
import linecache
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from workbench import catalog
from workbench.errors import Error, Place
from workbench.ir.graph import Graph
from workbench.widgets.questions import Json

LARGEST_SOURCE = 4 << 20
EXCERPT_ABOVE, EXCERPT_BELOW = 14, 8


def file_name(path: str) -> str:
    """The last part of a path, whichever system wrote it."""
    return PureWindowsPath(path).name or path


def by_file_name(error: Error) -> str:
    """An error's text with no folders in its places, where they would crowd out the cause."""

    def short(place: Place | None) -> Place | None:
        return place and place._replace(file=file_name(place.file))

    notes = [note._replace(place=short(note.place)) for note in error.notes]
    return str(Error(error.cause, short(error.place), notes))


def pass_excerpt(place: Place) -> Json:
    """The lines round a `yield` of a pass that ran in this process."""
    first = max(1, place.line - EXCERPT_ABOVE)
    lines = linecache.getlines(place.file)[first - 1 : place.line + EXCERPT_BELOW]
    text = textwrap.dedent("".join(lines))
    return {"file": file_name(place.file), "line": place.line, "first": first, "lines": text.splitlines()}


def kernel_sources(graph: Graph) -> list[Json]:
    """For each file that the locations name, the kernels that they point into; else just those lines."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for op in {op.location: op for op in graph.ops()}.values():
        if source := op.source:
            wanted[source.file].add(source.line)
    found = []
    for file, numbers in wanted.items():
        lines = _python_lines(file, Path(graph.file).parent)
        if shown := _kernel_lines(lines, numbers):
            rows = [[number, lines[number - 1].rstrip()] for number in shown]
            found.append({"title": file_name(file), "language": "python", "lines": rows})
    return found


def _python_lines(file: str, beside: Path) -> list[str]:
    """The IR may be a stranger's, so only a regular file that ends in .py, links followed, is ever read."""
    if not file.endswith(".py"):
        return []
    if file in linecache.cache and "ipykernel" in file:
        return linecache.getlines(file)
    name = file_name(file)
    shipped = [catalog.FOLDER / name] if name == file else []
    for path in (beside / file, Path(file), beside / name, *shipped):
        try:
            real = path.resolve()
            if real.suffix == ".py" and real.is_file() and real.stat().st_size <= LARGEST_SOURCE:
                linecache.checkcache(str(real))
                return linecache.getlines(str(real))
        except (OSError, ValueError, RuntimeError):
            continue
    return []


def _kernel_lines(lines: list[str], numbers: Iterable[int]) -> list[int]:
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    shown = {number for number in numbers if 1 <= number <= len(lines)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(d) for d in node.decorator_list):
            body = range(node.decorator_list[0].lineno, (node.end_lineno or node.lineno) + 1)
            if not shown.isdisjoint(body):
                shown.update(body)
    return sorted(shown)
