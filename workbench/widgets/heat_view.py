"""The widget for a profile."""

from __future__ import annotations

from typing import Any

import traitlets

from workbench.diagnose.profiling.profile import Profile
from workbench.widgets import assets, fallback, heat_data
from workbench.widgets.base import View
from workbench.widgets.questions import to_json


class HeatView(View):
    _esm = assets.script("heat_widget.js")
    _css = assets.styles(*assets.HEAT_STYLES)

    #: The measure of the heat, the position of the open line, and that of its open access.
    opened: traitlets.List[Any] = traitlets.List().tag(sync=True)

    def __init__(self, profile: Profile, *, line: int | None = None, height: int = 560) -> None:
        self._scene = heat_data.scene(profile, line)
        super().__init__(scene=to_json(self._scene), opened=self._scene["opened"], height=height)

    def picture(self) -> fallback.Picture:
        return fallback.of_heat(self._scene, *self.opened)
