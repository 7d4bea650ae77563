"""Lays out a fault's timeline as shapes, which the front end and the still picture both draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from workbench.emulator.marks import Mark
from workbench.emulator.timeline import Column, Timeline
from workbench.errors import Place
from workbench.ir.paths import file_name, without_paths
from workbench.widgets import sources
from workbench.widgets.questions import Json

#: In pixels. A column is as wide as the longest text in a box, within limits.
ROW, BOX, MARGIN, LETTER = 48, 34, 8, 7.3
_FEWEST_LETTERS, _MOST_LETTERS = 16, 34


def scene(timeline: Timeline) -> Json:
    columns = timeline.columns
    marks = [mark for column in columns for mark in column.marks.values()]
    texts = [*(column.name for column in columns), *(text for mark in marks for text in _texts(mark))]
    letters = min(max(_FEWEST_LETTERS, *map(len, texts)), _MOST_LETTERS)
    pitch, rows = round(letters * LETTER) + 4 * MARGIN, 1 + max(max(column.marks) for column in columns)
    boxes = list(_boxes(columns, rows))
    drawn = [_box(row, span, columns, pitch, letters) for row, span in boxes]
    # The fault is the second access, or else the wait that the error names.
    named = [at for at, box in enumerate(drawn) if box["kind"] == "access"] or [
        at
        for at, box in enumerate(drawn)
        if box["kind"] == "waiting" and f"'{box['name']}'" in timeline.cause
    ]
    return {
        "title": timeline.title,
        "cause": without_paths(timeline.cause),
        "advice": [without_paths(text) for text in timeline.advice],
        "width": pitch * len(columns),
        "height": rows * ROW,
        "columns": [{"name": column.name, "x": (at + 0.5) * pitch} for at, column in enumerate(columns)],
        "boxes": drawn,
        "links": list(_links([columns[span[0]].marks[row] for row, span in boxes], drawn)),
        "selected": named[-1] if named else len(drawn) - 1,
        "sources": sources.sources_at(_places(timeline), timeline.path),
    }


def inputs(timeline: Timeline) -> list[str]:
    """The files that a saved page must not replace."""
    return [timeline.path, *map(str, sources.files_at(_places(timeline), timeline.path))]


def _places(timeline: Timeline) -> list[Place | None]:
    return [mark.site.source for column in timeline.columns for mark in column.marks.values() if mark.site]


def _boxes(columns: Sequence[Column], rows: int) -> Iterator[tuple[int, list[int]]]:
    """The row and the columns of each. Neighbours share one if they meet at a barrier by the same op."""
    for row in range(rows):
        here = [(at, column.marks.get(row)) for at, column in enumerate(columns)]
        for _, run in groupby(here, _likeness):
            if span := [at for at, mark in run if mark]:
                yield row, span


def _likeness(entry: tuple[int, Mark | None]) -> object:
    at, mark = entry
    return (mark.meeting, mark.site) if mark and mark.kind == "barrier" else at


def _texts(mark: Mark) -> list[str]:
    if not mark.site:
        return [mark.label]
    return [mark.site.name, " · ".join(filter(None, [mark.label, _short(mark.site.source)]))]


def _short(place: Place | None) -> str:
    return str(Place(file_name(place.file), place.line)) if place else ""


def _box(row: int, span: Sequence[int], columns: Sequence[Column], pitch: int, letters: int) -> Json:
    mark, room = columns[span[0]].marks[row], letters * len(span)
    source = mark.site and mark.site.source
    return {
        "kind": mark.kind,
        "x": span[0] * pitch + MARGIN,
        "y": row * ROW + (ROW - BOX) // 2,
        "width": len(span) * pitch - 2 * MARGIN,
        "height": BOX,
        "texts": [text if len(text) <= room else text[: room - 1] + "…" for text in _texts(mark)],
        "name": mark.site.name if mark.site else mark.label,
        "who": ", ".join(columns[at].name for at in span),
        "detail": mark.detail,
        "places": [_short(place) for place in (mark.site.place, source) if place] if mark.site else [],
        "source": source and [file_name(source.file), source.line],
    }


def _links(marks: Sequence[Mark], boxes: Sequence[Json]) -> Iterator[Json]:
    """Curves from each arrival to whoever waited for it, and between the two accesses of a race."""
    for to, later in enumerate(marks):
        for start, earlier in enumerate(marks[:to]):
            is_race = earlier.kind == later.kind == "access"
            met = (
                later.kind in ("barrier", "pass")
                and earlier.kind != "pass"
                and earlier.meeting == later.meeting
            )
            if is_race or (met and boxes[start]["x"] != boxes[to]["x"]):
                path = _curve(boxes[start], boxes[to])
                yield {"kind": "race" if is_race else "order", "path": path, "ends": [start, to]}


def _curve(start: Json, end: Json) -> str:
    (x0, y0), (x1, y1) = ((box["x"] + box["width"] // 2, box["y"]) for box in (start, end))
    if y0 == y1:
        return f"M{x0} {y0 + BOX // 2}H{x1}"
    return f"M{x0} {y0 + BOX}C{x0} {y0 + ROW} {x1} {y1 - ROW + BOX} {x1} {y1}"
