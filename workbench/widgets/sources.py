"""Python source for the views: the kernel that locations name, and the lines of a pass."""

from __future__ import annotations

import ast
import linecache
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from workbench import catalog
from workbench.errors import Error, Place
from workbench.ir.graph import Graph
from workbench.ir.paths import file_name, python_without_paths
from workbench.passes.user_code import known_as
from workbench.widgets.questions import Json

LARGEST_SOURCE = 4 << 20
EXCERPT_ABOVE, EXCERPT_BELOW = 14, 8
#: The start of a statement that is in no function. A long signature ends in a bracket at the margin.
_OUTERMOST = re.compile(r"[^\s)]")


def by_file_name(error: Error) -> str:
    """An error's text with no folders in its places, where they would crowd out the cause."""

    def short(place: Place | None) -> Place | None:
        return place and place._replace(file=file_name(place.file))

    notes = [note._replace(place=short(note.place)) for note in error.notes]
    return str(Error(error.cause, short(error.place), notes))


def pass_excerpt(place: Place) -> Json:
    """The lines round a `yield` of a pass that ran in this process, as far as they are in its function."""
    lines = python_without_paths("".join(linecache.getlines(place.file))).split("\n")
    outermost = [number for number, line in enumerate(lines, 1) if _OUTERMOST.match(line)]
    first = max(place.line - EXCERPT_ABOVE, 1, *(number for number in outermost if number <= place.line))
    ends = [place.line + EXCERPT_BELOW, *(number - 1 for number in outermost if number > place.line)]
    shown = textwrap.dedent("\n".join(lines[first - 1 : min(ends)])).rstrip().splitlines()
    name = file_name(known_as(place.file))
    return {"file": name, "language": "python", "line": place.line, "first": first, "lines": shown}


def kernel_sources(graph: Graph) -> list[Json]:
    """For each file that the locations name, the `@jit` functions that they point into."""
    return sources_at(_places(graph), graph.path)


def sources_at(places: Iterable[Place | None], ir_path: str) -> list[Json]:
    """The same for any places, of IR that was read from `ir_path`."""
    found = []
    for file, numbers in _named_lines(places).items():
        text = _python_text(file, ir_path)
        if shown := _kernel_lines(text, numbers):
            lines = python_without_paths(text).split("\n")
            rows = [[number, lines[number - 1].rstrip()] for number in shown]
            found.append({"title": file_name(file), "language": "python", "lines": rows})
    return found


def source_files(graph: Graph) -> list[Path]:
    return files_at(_places(graph), graph.path)


def files_at(places: Iterable[Place | None], ir_path: str) -> list[Path]:
    return [path for file in _named_lines(places) if (path := _find(file, ir_path))]


def _places(graph: Graph) -> list[Place | None]:
    return [op.source for op in {op.location: op for op in graph.ops()}.values()]


def _named_lines(places: Iterable[Place | None]) -> dict[str, set[int]]:
    named: dict[str, set[int]] = defaultdict(set)
    for source in places:
        if source and source.file.endswith(".py"):
            named[source.file].add(source.line)
    return named


def _python_text(file: str, ir_path: str) -> str:
    if file in linecache.cache and "ipykernel" in file:
        return "".join(linecache.getlines(file))
    if (path := _find(file, ir_path)) is None:
        return ""
    linecache.checkcache(str(path))
    return "".join(linecache.getlines(str(path)))


def _find(file: str, ir_path: str) -> Path | None:
    """The IR may be a stranger's, so only a regular file that ends in .py, links followed, is ever read."""
    name, beside = file_name(file), Path(ir_path).parent
    is_example = beside == catalog.FOLDER / "ir"
    for path in [catalog.FOLDER / name] if is_example else [beside / file, Path(file), beside / name]:
        try:
            real = path.resolve()
            if real.suffix == ".py" and real.is_file() and real.stat().st_size <= LARGEST_SOURCE:
                return real
        except (OSError, ValueError, RuntimeError):
            continue
    return None


def _kernel_lines(text: str, numbers: set[int]) -> list[int]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    shown: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and any(map(_is_jit, node.decorator_list)):
            body = range(node.decorator_list[0].lineno, (node.end_lineno or node.lineno) + 1)
            if not numbers.isdisjoint(body):
                shown.update(body)
    return sorted(shown)


def _is_jit(decorator: ast.expr) -> bool:
    """As `triton.jit`, `gluon.jit(...)`, `jit` and `triton_jit` are."""
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return getattr(called, "attr", getattr(called, "id", "")).rpartition("_")[2] == "jit"
