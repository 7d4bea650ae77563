"""Steps as the front end reads them."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence

from workbench.errors import Place
from workbench.ir import edits
from workbench.passes.step import Step
from workbench.widgets.questions import Json
from workbench.widgets.sources import pass_excerpt
from workbench.widgets.tables import Numbering

LONGEST_FACT = 400
_BRIEF = reprlib.Repr()
_BRIEF.maxtuple = _BRIEF.maxlist = _BRIEF.maxdict = 12
_BRIEF.maxother = _BRIEF.maxstring = LONGEST_FACT


def describe_steps(steps: Sequence[Step]) -> Json:
    """Thousands of steps repeat the same rules, decisions and facts, so those are numbered `phrases`."""
    phrases: Numbering[str] = Numbering()
    lines: Numbering[Place] = Numbering()

    def describe(step: Step) -> Json:
        created = [edit.op for edit in step.edits if isinstance(edit, edits.Create)]
        return [
            phrases[str(step.rule)],
            str(step.why),
            phrases[str(step.decision)],
            [op.id for op in step.ops] + created,
            # A wait's step names its tokens, but is about the wait.
            [] if step.rule == "wait" else [value.id for value in step.values],
            lines[step.pass_line] if step.pass_line else -1,
            [[phrases[name], phrases[_brief(fact)]] for name, fact in step.facts.items()],
        ]

    described = list(map(describe, steps))
    return {"steps": described, "phrases": list(phrases), "excerpts": list(map(pass_excerpt, lines))}


def _brief(fact: object) -> str:
    return str(fact)[:LONGEST_FACT] if isinstance(fact, str | int | None) else _BRIEF.repr(fact)
