"""Finds the line of a user's pass that an error should quote. The pass may be in a notebook's cell."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from workbench.errors import Note, Place
from workbench.ir.edits import Edit


class TracedLog(list[Edit]):
    """Stands in for a graph's log, and keeps the line that made each edit."""

    def __init__(self, file: str) -> None:
        self._file = file
        #: By the edit's `id`, since equal edits may come from different lines.
        self.lines: dict[int, Place | None] = {}

    def append(self, edit: Edit) -> None:
        self.lines[id(edit)] = _innermost(traceback.walk_stack(sys._getframe()), self._file)
        super().append(edit)


def raised_at(error: BaseException, file: str) -> Place | None:
    """The last line of `file`, or of any cell, on the way to an error."""
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))), file)


def quoted(text: str, line: Place | None) -> Note:
    """A note at a line of Python, which ends with that line."""
    code = linecache.getline(line.file, line.line).strip() if line else ""
    return Note(f"{text}: `{code}`" if code else text, line and line._replace(file=known_as(line.file)))


def known_as(file: str) -> str:
    """IPython names a cell's code after a temporary file, but the reader knows it as `In[3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return cell[1] if cell else file


def _innermost(frames: Iterable[tuple[FrameType, int]], file: str) -> Place | None:
    for frame, line in frames:
        name = frame.f_code.co_filename
        if name == file or known_as(name) != name:
            return Place(name, line)
    return None
