"""`wb.compare`: two traces side by side."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from workbench.display import Shown
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.passes.trace import Trace
from workbench.widgets.parting import parting
from workbench.widgets.printings import Change, Printing
from workbench.widgets.questions import Json, Question
from workbench.widgets.subject import EMPTY_LISTING, Subject, subject_of


class Stop(NamedTuple):
    """For each side, its IR after a pass, and its entry, which is empty if it lacks the pass."""

    name: str
    modules: tuple[Module, ...]
    entries: tuple[Json, ...]


class Comparison(Subject, Shown):
    """Two traces side by side, pass by pass. They differ from the pass `first_difference` on."""

    histogram = None

    def __init__(self, left: Subject, right: Subject) -> None:
        super().__init__(left.trace)
        self._sides = left, right
        self._stops = list(_aligned(left, right))
        self._printing = lru_cache(maxsize=4)(Printing)

    @cached_property
    def title(self) -> str:
        return " against ".join(dict.fromkeys(side.title for side in self._sides))

    @property
    def first_difference(self) -> str | None:
        return None if self._parting is None else self.passes[self._parting]["name"]

    @cached_property
    def _parting(self) -> int | None:
        differing = [number for number, entry in enumerate(self.passes) if entry["changed"]]
        return parting([stop.modules for stop in self._stops], differing)

    def facts(self) -> list[str]:
        where = self.first_difference
        return [
            "no difference"
            if where is None
            else "the inputs differ"
            if where == "input"
            else f"first differ after {where}"
        ]

    @cached_property
    def passes(self) -> list[Json]:
        found: list[Json] = []
        for number, (name, modules, entries) in enumerate(self._stops):
            failures = [entry.get("error") for entry in entries]
            if number and modules == self._stops[number - 1].modules:
                entry = {
                    "changed": False,
                    "state": found[-1]["state"],
                    "summary": "Neither side changed here.",
                }
            else:
                differ = _differ(*map(self._printing, modules))
                summary = "The two sides differ here." if differ else "Both sides are alike here."
                entry = {"changed": differ, "state": number, "summary": summary}
            if any(failures):
                entry["error"] = "\n".join(
                    f"{mark} failed: {failure}"
                    for mark, failure in zip("AB", failures, strict=True)
                    if failure
                )
                entry["changed"] |= failures[0] != failures[1]
            found.append(entry | {"name": name, "steps": 0, "sides": [each.get("title") for each in entries]})
        return found

    def position_of(self, at: str | int | None, step: int | None) -> list[Any]:
        """By default the first difference, even if a later pass fails."""
        return super().position_of(self._parting if at is None else at, step)

    def overview(self) -> Json:
        left, right = (side.facts() for side in self._sides)
        # Two files often share a name, so each side also says what the other does not.
        sides = [
            ", ".join([f"{mark}: {side.title}", *(fact for fact in own if fact not in other)])
            for mark, side, own, other in zip("AB", self._sides, (left, right), (right, left), strict=True)
        ]
        return super().overview() | {"sides": sides, "plain": True}

    def questions(self) -> Iterator[Question]:
        return (["listing", number] for number in range(len(self.passes)))

    def files(self) -> set[str]:
        return self._sides[0].files() | self._sides[1].files()

    def inputs(self) -> Iterator[str]:
        return (file for side in self._sides for file in side.inputs())

    def graph(self, number: int) -> Graph | None:
        return None

    def _listing(self, number: int) -> Json:
        return EMPTY_LISTING | Change(*map(self._printing, self._stops[number].modules)).listing(
            two_sided=True
        )

    def save_html(self, path: Any) -> None:
        from workbench.widgets.report import save_html

        save_html(self, path)

    def __repr__(self) -> str:
        return f"<Comparison of {self.title}: {self.facts()[0]}>"


def compare(left: Trace | Module, right: Trace | Module) -> Comparison:
    """Two traces, kernels or modules side by side, opened where they first differ."""
    return Comparison(subject_of(left), subject_of(right))


def _differ(left: Printing, right: Printing) -> bool:
    return left.lines != right.lines and not (
        left.is_mlir and right.is_mlir and left.outline.same_ops(right.outline)
    )


def _aligned(*sides: Subject) -> Iterator[Stop]:
    """Passes of one name go together."""
    names = [[entry["name"] for entry in side.passes] for side in sides]
    states = [0, 0]
    for _, left_from, left_to, right_from, right_to in SequenceMatcher(
        None, names[0], names[1], autojunk=False
    ).get_opcodes():
        for numbers in zip_longest(range(left_from, left_to), range(right_from, right_to)):
            present = {at: number for at, number in enumerate(numbers) if number is not None}
            for at, number in present.items():
                states[at] = sides[at].passes[number]["state"]
            name = " / ".join(dict.fromkeys(names[at][number] for at, number in present.items()))
            only = f" ({'AB'[min(present)]} only)" if len(present) == 1 else ""
            modules = tuple(side.module(state) for side, state in zip(sides, states, strict=True))
            entries: tuple[Json, ...] = tuple(
                side.passes[present[at]] if at in present else {} for at, side in enumerate(sides)
            )
            yield Stop(name + only, modules, entries)
