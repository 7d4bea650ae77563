"""A race or a deadlock as the warps' timelines: a column for each warp, with time running down."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from workbench.display import Shown
from workbench.emulator.faults import program_name
from workbench.emulator.machine.state import Fault, Machine
from workbench.emulator.marks import CLASHES, Mark, marks_by_warp
from workbench.emulator.plan import Plan
from workbench.errors import Error

#: Rows shown before the first access, after it, and at the end.
_BEFORE, _AFTER, _LAST = 2, 8, 14
#: A program, which has no name if it is the one that stopped, and a warp, which is -1 if it is not known.
Who = tuple[str, int]


class Column(NamedTuple):
    """Neighbouring warps that did the same. `marks` has each of their marks by its row."""

    name: str
    marks: dict[int, Mark]


class Timeline(Shown):
    """`error.timeline`. It is plain data, which outlives the launch."""

    def __init__(self, title: str, error: Error, warps: Mapping[Who, Sequence[Mark]], path: str) -> None:
        self.title, self.cause, self.path, self._warps = title, error.cause, path, warps
        self.advice = [note.text for note in error.notes if not note.place and not note.text.startswith("'")]

    @cached_property
    def columns(self) -> list[Column]:
        placed = _cropped(_in_rows(self._warps))

        def likeness(who: Who) -> object:
            return who[0], who[1] < 0, {row: mark._replace(order=0) for row, mark in placed[who].items()}

        runs = (list(run) for _, run in groupby(sorted(placed, key=lambda who: (not who[0], who)), likeness))
        return [Column(_name(run), placed[run[0]]) for run in runs]

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the view as one page, which needs no Python."""
        from workbench.widgets.report import save_html

        save_html(self, path)

    def __repr__(self) -> str:
        lines = [self.title]
        for column in self.columns:
            marks = (
                f"{each.label} ({each.site.name})" if each.site else each.label
                for each in column.marks.values()
            )
            lines.append(f"  {column.name}: {', '.join(marks)}")
        return "\n".join(lines)


def with_timeline(error: Error, machine: Machine, plan: Plan, path: str) -> Error:
    """A machine that has stopped with no fault is one that polls for ever."""
    if machine.fault in (*CLASHES, Fault.DEADLOCK, Fault.DIVERGED, Fault.NONE):
        what, *_ = CLASHES.get(Fault(machine.fault), ["A deadlock"])
        title = f"{what} in program {program_name(machine, machine.program)}"
        error.timeline = Timeline(title, error, marks_by_warp(machine, plan), path)
    return error


def _name(run: Sequence[Who]) -> str:
    (program, first), (_, last) = run[0], run[-1]
    warps = "a copy" if first < 0 else f"warp {first}" if first == last else f"warps {first} to {last}"
    return f"program {program}, {warps}" if program else warps


def _in_rows(warps: Mapping[Who, Sequence[Mark]]) -> dict[Who, dict[int, Mark]]:
    """Each mark goes as high as it can: below its warp's last one, and below the arrivals that it awaited.

    The warps that meet at a barrier share a row, and so do the states in which all were left.
    """
    together: dict[object, list[tuple[Who, Mark]]] = defaultdict(list)
    for who, marks in warps.items():
        for at, mark in enumerate(marks):
            is_last = mark.kind in ("waiting", "idle")
            together[mark.meeting if mark.kind == "barrier" else is_last or (who, at)].append((who, mark))
    placed: dict[Who, dict[int, Mark]] = {who: {} for who in warps}
    free: dict[object, int] = defaultdict(int)
    for members in sorted(together.values(), key=lambda members: max(mark.order for _, mark in members)):
        mark = members[0][1]
        link = mark.meeting or mark.kind
        follows = mark.kind in ("barrier", "pass", "access")
        row = max(free[link] * follows, *(free[who] for who, _ in members))
        if mark.kind in ("waiting", "idle"):
            row = max(free.values())
        for who, own in members:
            placed[who][row], free[who] = own, row + 1
        if mark.kind in ("signal", "arrive", "access"):
            free[link] = max(free[link], row + 1)
    return placed


def _cropped(placed: dict[Who, dict[int, Mark]]) -> dict[Who, dict[int, Mark]]:
    """Keep the rows round each access, and each warp's last ones. A gap stands for the rest."""
    accesses = [row for own in placed.values() for row, mark in own.items() if mark.kind == "access"]
    start = min(accesses) - _BEFORE if accesses else 0
    wanted = {near for row in accesses for near in range(row - _BEFORE, row + _AFTER + 1)}
    rows = sorted({row for own in placed.values() for row in own})
    wanted.update(rows[-_LAST:], *(list(own)[-2:] for own in placed.values()))
    kept: dict[Who, dict[int, Mark]] = {who: {} for who in placed}
    number = 0
    for is_wanted, group in groupby(rows, lambda row: row >= start and row in wanted):
        run = list(group)
        for part in [[row] for row in run] if is_wanted else [run]:
            for who, own in placed.items():
                if marks := [own[row] for row in part if row in own]:
                    kept[who][number] = marks[0] if is_wanted else _left_out(marks)
            number += 1
    return kept


def _left_out(marks: Sequence[Mark]) -> Mark:
    is_counted = all(mark.kind != "gap" for mark in marks)
    label = f"{len(marks)} more event{'s' * (len(marks) > 1)}" if is_counted else "more events"
    return Mark("gap", label, None, "Barriers, waits and arrivals that are left out.")
