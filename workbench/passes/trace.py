"""The record of running passes: each pass, each of its steps, and the IR at any of them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.display import Shown
from workbench.errors import Error
from workbench.ir.edits import Edit
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.passes.step import Step

if TYPE_CHECKING:
    import pandas


@dataclass(repr=False)
class PassRecord:
    """One run of one pass. If it failed, `after` is `before`, and the steps lead up to `error`."""

    name: str
    before: Module
    after: Module
    changed: bool = False
    steps: list[Step] = field(default_factory=list)
    error: Error | None = None
    #: The options that it was given, such as `num-warps=8 target=cuda:90`.
    options: str = ""

    def __repr__(self) -> str:
        outcome = "failed" if self.error else "changed" if self.changed else "unchanged"
        return f"<{self.name}: {len(self.steps)} steps, {outcome}>"


class Replay:
    """The graph at any step of a pass, rebuilt from the recorded edits without running the pass again."""

    def __init__(self, record: PassRecord) -> None:
        self.graph: Graph = record.before.graph.copy()
        self._steps = record.steps
        self._undo: list[list[Edit]] = []

    @property
    def position(self) -> int:
        return len(self._undo)

    def seek(self, position: int) -> Graph:
        """Move to where the first `position` steps have been taken."""
        while self.position < position:
            self._undo.append([edit.apply(self.graph) for edit in self._steps[self.position].edits])
        while self.position > position:
            for edit in reversed(self._undo.pop()):
                edit.apply(self.graph)
        return self.graph


class Trace(Shown):
    def __init__(self, start: Module, passes: Sequence[PassRecord]) -> None:
        self.start = start
        self.passes = list(passes)

    @property
    def module(self) -> Module:
        """The result of the last pass that finished."""
        return self.passes[-1].after if self.passes else self.start

    @cached_property
    def steps(self) -> list[Step]:
        return [step for record in self.passes for step in record.steps]

    @property
    def error(self) -> Error | None:
        return self.passes[-1].error if self.passes else None

    def table(self, rule: str | None = None) -> pandas.DataFrame:
        """A row for each step, or for each of one rule, with a column for each fact."""
        import pandas

        rows = [_row(step) for step in self.steps if rule in (None, step.rule)]
        return pandas.DataFrame(rows, columns=None if rows else list(_row(Step("", ""))))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one page that steps through this trace offline, with no Python."""
        from workbench.widgets.report import save_html

        save_html(self, path)

    def __repr__(self) -> str:
        return f"<Trace of {len(self.passes)} passes and {len(self.steps)} steps>"


def _row(step: Step) -> dict[str, Any]:
    return {
        "pass": step.pass_name,
        "rule": step.rule,
        "op": ", ".join(map(str, step.ops)),
        "value": ", ".join(map(str, step.values)),
        "line": step.place.line if step.place else None,
        "decision": step.decision,
        "why": step.why,
        **step.facts,
    }
