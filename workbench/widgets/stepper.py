"""The widget for a module, a trace, a kernel or a comparison."""

from __future__ import annotations

from typing import Any

import traitlets

from workbench.errors import Error
from workbench.ir.paths import json_without_paths
from workbench.widgets import assets, fallback
from workbench.widgets.base import View
from workbench.widgets.histogram_data import LANES, Histograms, form
from workbench.widgets.questions import Json, answer, to_json
from workbench.widgets.subject import Subject

PANELS = ("def-chain", "layout", "encodings", "memory", "source", "steps", "op counts", "histogram")


class Stepper(View):
    """`position` and `selected` follow the reader, and setting them moves the view."""

    _esm = assets.script("stepper_widget.js")
    _css = assets.styles(*assets.STEPPER_STYLES)

    #: [pass, step]. Pass 0 is the input; steps count from 1, and None stands for the pass as a whole.
    position: traitlets.List[Any] = traitlets.List().tag(sync=True)
    #: The id of the selected op or value.
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(
        self,
        subject: Subject,
        *,
        at: str | int | None = None,
        step: int | None = None,
        select: str | int | None = None,
        panel: str | None = None,
        height: int | None = None,
        **traits: Any,
    ) -> None:
        if panel not in (None, *PANELS):
            raise Error(f"there is no panel {panel!r}: choose from {', '.join(PANELS)}")
        self.subject, self._panel = subject, panel
        position = subject.position_of(at, step)
        selected = None if select is None else subject.id_of(select, position[0])
        height = height or (700 if subject.records else 520)
        super().__init__(
            scene=self._scene(position), position=position, selected=selected, height=height, **traits
        )

    def answerers(self) -> tuple[object, ...]:
        return self.subject, self.subject.layouts, Histograms()

    def picture(self) -> fallback.Picture:
        number, step = self.position
        summary = self.subject.passes[number]
        listing = self._first_listing if number == self._first_pass else self.subject.listing(number)
        title, words = self.subject.title, summary.get("error") or summary["summary"]
        if step is not None:
            taken = self.subject.records[number - 1].steps[step - 1]
            rule, why = taken.rule, taken.why
            title, words = f"{title}: {summary['name']}, step {step} of {summary['steps']}", f"[{rule}] {why}"
        elif number:
            title = f"{title}: {summary['name']}"
        words = words if number or "error" in summary else ""
        return fallback.of_listing(title, words, listing, step, self.subject.files())

    @traitlets.validate("position")
    def _check_position(self, proposal: Json) -> list[int | None]:
        number, step = proposal["value"]
        self.subject.check_position(number, step)
        return [number, step]

    def _scene(self, position: list[Any]) -> str:
        number = self.subject.passes[position[0]].get("same", position[0])
        self._first_pass, self._first_listing = number, answer(["listing", number], self.subject)
        overview = self.subject.overview() | {"panel": self._panel}
        if self.subject.histogram_lanes in LANES:
            overview["histogram"] = form(lanes=self.subject.histogram_lanes)
        scene = to_json({"overview": overview, "answers": [[["listing", number], self._first_listing]]})
        # A notebook can be saved with the state of its widgets.
        return json_without_paths(scene, self.subject.files())
