"""Views of modules, traces, kernels and layouts. See docs/views.md.

Python turns what is viewed into plain data (`subject`, `layout_data`). The scripts in `front/` draw it, the
same in a notebook (`stepper`, `layout_view`) and in an exported page (`report`).
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from workbench.errors import Error

if TYPE_CHECKING:
    from workbench.widgets.base import View


def view(shown: object, **options: Any) -> View:
    """The widget for a module, a trace, a kernel, a comparison, a layout, a conversion or bank conflicts."""
    if type(shown).__module__.startswith("workbench.layouts."):
        from workbench.widgets.layout_view import LayoutView

        return LayoutView(shown, **_checked(LayoutView, options))

    if type(shown).__name__ == "Timeline":
        from workbench.widgets.timeline_view import TimelineView

        return TimelineView(shown, **_checked(TimelineView, options))  # type: ignore[arg-type]

    if type(shown).__name__ == "Profile":
        from workbench.widgets.heat_view import HeatView

        return HeatView(shown, **_checked(HeatView, options))  # type: ignore[arg-type]

    from workbench.widgets.stepper import Stepper
    from workbench.widgets.subject import subject_of

    if type(shown).__name__ == "Bisection":
        from workbench.widgets.bisection_view import view_of

        return view_of(shown, **_checked(Stepper, options))  # type: ignore[arg-type]
    return Stepper(subject_of(shown), **_checked(Stepper, options))


def _checked(widget: type, options: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(widget.__init__).parameters.values()  # type: ignore[misc]
    known = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    for name in options:
        if name not in known:
            raise Error(f"this view has no option '{name}' (its options: {', '.join(known)})")
    return options
