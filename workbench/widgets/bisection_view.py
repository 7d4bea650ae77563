"""A bisection: a table of the snapshots that were tried, over the stepper at the pass to blame."""

from __future__ import annotations

import re
from functools import cached_property
from html import escape
from typing import Any

from IPython.display import display

from workbench.diagnose.bisection import Bisection, Outcome
from workbench.ir.paths import file_name, without_paths
from workbench.widgets.questions import Json
from workbench.widgets.sources import by_file_name
from workbench.widgets.stepper import Stepper
from workbench.widgets.text_subjects import TextSubject

#: Each shows on a light page and on a dark one. Styles are inline, which a notebook keeps even if untrusted.
_COLOURS = {"right": "#44bb99", "differs": "#ee8866", "faults": "#ee8866", "races": "#eedd88"}
_CELL = "text-align: left; vertical-align: top; padding: 2px 8px"


class BisectionSubject(TextSubject):
    """The history, opened where the evidence is. Each pass that was tried says what came of it."""

    def __init__(self, bisection: Bisection) -> None:
        super().__init__(bisection.history)
        self.bisection = bisection
        self.shown = bisection.evidence or bisection.outcomes[0]

    @cached_property
    def passes(self) -> list[Json]:
        found = super().passes
        for outcome in self.bisection.outcomes:
            entry = found[outcome.stop.number]
            entry["outcome"] = {"kind": outcome.kind, "colour": _colour(outcome)}
            if outcome is self.shown:
                entry["summary"] = f"{self.bisection.verdict} {_sentence(outcome) if outcome.detail else ''}"
            else:
                entry["summary"] += f" On the CPU, the result {_verb(outcome)}."
        for stop in self.bisection.span[1:]:
            found[stop.number]["suspect"] = True
        return found

    def position_of(self, at: str | int | None, step: int | None) -> list[Any]:
        return super().position_of(self.shown.stop.number if at is None else at, step)

    def suspect_op(self) -> int | None:
        """The op that faults, or the store of the first wrong element."""
        stop, _, error, _, store = self.shown
        place, graph = error.place if error else store, self.graph(stop.number)
        ops = graph.ops() if place and graph and stop.snapshot.language == "MLIR" else ()
        return next((op.id for op in ops if op.place == place), None)

    def opening(self) -> Json:
        op = self.suspect_op()
        return {"select": op, "panel": "source"} if op else {}


class BisectionView(Stepper):
    subject: BisectionSubject

    def _ipython_display_(self) -> None:
        bisection, files = self.subject.bisection, self.subject.files()
        text = without_paths(repr(bisection), files)
        display({"text/html": table(bisection), "text/plain": text}, raw=True)
        super()._ipython_display_()


def view_of(bisection: Bisection, **options: Any) -> BisectionView:
    subject = BisectionSubject(bisection)
    return BisectionView(subject, **(options if "at" in options else subject.opening() | options))


def table(bisection: Bisection) -> str:
    """The verdict and its evidence, and then a row for each snapshot that was tried."""
    evidence = bisection.evidence
    parts = [f"<p><b>{_marked_up(bisection.verdict)}</b></p>"]
    if evidence:
        said = by_file_name(evidence.error) if evidence.error else _sentence(evidence)
        parts.append(
            f'<pre style="white-space: pre-wrap; word-break: normal; margin: 0 0 1em">{escape(said)}</pre>'
        )
    heads = "".join(f'<th style="{_CELL}">{name}</th>' for name in ("Pass", "After", "Outcome", ""))
    rows = "".join(_row(outcome, outcome is evidence) for outcome in bisection.outcomes)
    parts.append(f'<table style="margin: 0; table-layout: auto"><tr>{heads}</tr>{rows}</table>')
    return f'<div class="wb-bisection">{"".join(parts)}</div>'


def _row(outcome: Outcome, is_evidence: bool) -> str:
    colour = _colour(outcome)
    badge = f'<span style="background: {colour}; color: #14181f; padding: 0 6px">{outcome.kind}</span>'
    name = escape(outcome.stop.name)
    detail = escape(without_paths(_brief(outcome)))
    cells = [str(outcome.stop.number), f"<b>{name}</b>" if is_evidence else name, badge]
    fixed = "".join(
        f'<td style="{_CELL}; white-space: nowrap; max-width: none">{cell}</td>' for cell in cells
    )
    return f'<tr>{fixed}<td style="{_CELL}; max-width: none">{detail}</td></tr>'


def _colour(outcome: Outcome) -> str:
    return _COLOURS.get(outcome.kind, "#dddddd")


def _brief(outcome: Outcome) -> str:
    return outcome.detail.partition(", in program (")[0]


def _verb(outcome: Outcome) -> str:
    return "is right" if outcome.kind == "right" else outcome.kind


def _sentence(outcome: Outcome) -> str:
    source = outcome.source
    return (f"{file_name(source.file)}:{source.line}: " if source else "") + _brief(outcome)


def _marked_up(sentence: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(sentence))
