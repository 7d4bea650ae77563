"""The widget for a race or a deadlock."""

from __future__ import annotations

from workbench.emulator.timeline import Timeline
from workbench.widgets import assets, fallback, timeline_data
from workbench.widgets.base import View
from workbench.widgets.questions import to_json

#: What the heading and the words take, and the limits of a height that is fitted to the timeline.
_FRAME, _LOWEST, _HIGHEST = 150, 420, 640


class TimelineView(View):
    _esm = assets.script("warps_widget.js")
    _css = assets.styles("warps")

    def __init__(self, timeline: Timeline, *, height: int | None = None) -> None:
        self._timeline, self._scene = timeline, timeline_data.scene(timeline)
        fitted = min(max(_LOWEST, self._scene["height"] + _FRAME), _HIGHEST)
        super().__init__(scene=to_json(self._scene), height=fitted if height is None else height)

    def picture(self) -> fallback.Picture:
        heading = fallback.of_text(self._scene["title"], self._scene["cause"])
        words = [*heading.lines, *repr(self._timeline).splitlines()[1:]]
        return heading.over(fallback.of_timeline(self._scene))._replace(lines=words)
