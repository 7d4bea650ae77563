"""The one exception that input can cause, and the places that it points at."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.display import in_notebook

if TYPE_CHECKING:
    from workbench.passes.trace import Trace


class Place(NamedTuple):
    """A position in a text. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        if not self.line:
            return self.file
        return f"{self.file}:{self.line}:{self.column}" if self.column else f"{self.file}:{self.line}"


class Note(NamedTuple):
    """A second place that helps to explain an error."""

    text: str
    place: Place | None = None


class Error(Exception):
    """Base of every error that input can cause.

    `trace` holds the steps up to the failure when a pass or a compilation raised it. `launch` is the
    intercepted launch that failed, if one did, and `check` the kind of check that a launch could skip.
    A race or a deadlock on the CPU has a `timeline` of its warps.
    """

    def __init__(self, cause: str, place: Place | None = None, notes: Iterable[Note] = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.place = place
        self.notes = list(notes)
        self.trace: Trace | None = None
        self.launch: Any = None
        self.check: str | None = None
        self.timeline: Any = None

    @property
    def file(self) -> str | None:
        return self.place.file if self.place else None

    @property
    def line(self) -> int | None:
        return self.place.line if self.place else None

    @property
    def column(self) -> int | None:
        return self.place.column if self.place else None

    def __str__(self) -> str:
        lines = [_at(self.place, self.cause)]
        lines += [f"  {_at(note.place, 'note: ' + note.text)}" for note in self.notes]
        return "\n".join(lines)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this instead of our own stack, which says nothing about the input. A notebook
        also gets the timeline, since the error cannot be asked for it once it has ended the cell.
        """
        if self.timeline and in_notebook():
            self.timeline._ipython_display_()
        return f"workbench.Error: {self}".splitlines()


def excerpt(text: str) -> str:
    """The start of a text, in quotes and on one line, for a message."""
    text = " ".join(text[:200].split())
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _at(place: Place | None, text: str) -> str:
    return f"{place}: {text}" if place else text
