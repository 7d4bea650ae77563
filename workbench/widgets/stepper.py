"""The widget for a module, a trace, a kernel or a comparison."""

from __future__ import annotations

from typing import Any

import traitlets

from workbench.errors import Error
from workbench.ir.paths import json_without_paths
from workbench.widgets import assets, fallback
from workbench.widgets.base import View
from workbench.widgets.histogram_data import Histograms, form_for
from workbench.widgets.questions import Json, Question, answer, to_json
from workbench.widgets.stills import Still
from workbench.widgets.subject import Subject

PANELS = (
    "def-chain",
    "layout",
    "encodings",
    "memory",
    "source",
    "steps",
    "op counts",
    "histogram",
    "schedule",
)
FILLS = ("listing", "panel")


class Stepper(View):
    """`position`, `selected` and `panel` follow the reader, and setting them moves the view."""

    _esm = assets.script("stepper_widget.js")
    _css = assets.styles(*assets.STEPPER_STYLES)

    #: [pass, step]. Pass 0 is the input; steps count from 1, and None stands for the pass as a whole.
    position: traitlets.List[Any] = traitlets.List().tag(sync=True)
    #: The id of the selected op or value.
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    #: The tab that was chosen. With None, each pass opens the one that explains it.
    panel = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    launches = traitlets.Int().tag(sync=True)

    def __init__(
        self,
        subject: Subject,
        *,
        at: str | int | None = None,
        step: int | None = None,
        select: str | int | None = None,
        panel: str | None = None,
        fill: str | None = None,
        height: int | None = None,
        **traits: Any,
    ) -> None:
        _checked_panel(panel)
        if fill not in (None, *FILLS):
            raise Error(f"{fill!r} cannot fill the view: choose from {', '.join(FILLS)}")
        self.subject, self._fill = subject, fill
        if panel == "schedule" and at is None:
            at = next((n for n, entry in enumerate(subject.passes) if entry.get("pipelines")), None)
        position = subject.position_of(at, step)
        selected = None if select is None else subject.id_of(select, position[0])
        height = height or (700 if subject.records else 520)
        super().__init__(
            scene=self._scene(position),
            position=position,
            selected=selected,
            panel=panel,
            height=height,
            **traits,
        )
        self.after_cell()

    def after_cell(self) -> None:
        self.launches = self.subject.launches

    def answerers(self) -> tuple[object, ...]:
        return self.subject, self.subject.layouts, Histograms()

    def picture(self) -> fallback.Picture:
        number, step = self.position
        return Still(self.subject, number, step, self.selected).picture(self.panel)

    @traitlets.validate("panel")
    def _check_panel(self, proposal: Json) -> str | None:
        return _checked_panel(proposal["value"])

    @traitlets.validate("position")
    def _check_position(self, proposal: Json) -> list[int | None]:
        number, step = proposal["value"]
        self.subject.check_position(number, step)
        return [number, step]

    def _scene(self, position: list[Any]) -> str:
        number = self.subject.passes[position[0]].get("same", position[0])
        overview = self.subject.overview() | {"fill": self._fill}
        if histogram := self.subject.histogram:
            overview["histogram"] = form_for(histogram)
        # The first picture comes with the view, since the kernel may be busy with later cells.
        first: list[Question] = [["listing", number]]
        if self.subject.passes[number].get("panel") == "encodings":
            first.append(["placement", number, "propagation"])
        if (entry := self.subject.passes[number]).get("pipelines"):
            first.append(["schedule", number, position[1] or entry["steps"]])
        scene = to_json(
            {"overview": overview, "answers": [[each, answer(each, self.subject)] for each in first]}
        )
        # A notebook can be saved with the state of its widgets.
        return json_without_paths(scene, self.subject.files())


def _checked_panel(panel: str | None) -> str | None:
    if panel not in (None, *PANELS):
        raise Error(f"there is no panel {panel!r}: choose from {', '.join(PANELS)}")
    return panel
