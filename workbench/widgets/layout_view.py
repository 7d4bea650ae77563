"""The widget for a layout, a conversion, or a bank-conflict result."""

from __future__ import annotations

import traitlets

from workbench.errors import Error
from workbench.hardware import gpu_for
from workbench.layouts.banks import BankConflicts
from workbench.layouts.conversion import Conversion
from workbench.layouts.layout import Layout
from workbench.layouts.meaning import shape_text
from workbench.widgets import assets, fallback
from workbench.widgets.base import View
from workbench.widgets.colouring import INPUTS, layouts_in
from workbench.widgets.layout_data import (
    Layouts,
    banks_picture,
    better_swizzle,
    conversion_picture,
    layout_picture,
)
from workbench.widgets.questions import to_json

COLOURS = (*INPUTS, "bank", "movement")


class LayoutView(View):
    _esm = assets.script("layout_widget.js")
    _css = assets.styles("layout")

    #: It follows the reader. With None, or one that does not apply, the view picks its own.
    colour = traitlets.Unicode(None, allow_none=True).tag(sync=True)

    def __init__(
        self, shown: object, *, colour: str | None = None, target: str | None = None, height: int = 520
    ) -> None:
        if colour not in (None, *COLOURS):
            raise Error(f"a layout cannot be coloured by {colour!r}: choose from {', '.join(COLOURS)}")
        self._layouts = Layouts(target)
        if isinstance(shown, Layout):
            topic, title, picture = "layout", "Layout", layout_picture(shown, gpu_for(target).banks)
            self._words = f"{picture['text']}\n{picture['summary']}"
        elif isinstance(shown, Conversion):
            topic, title, picture = "conversion", "Conversion", conversion_picture(shown)
            self._words = repr(shown)[1:-1]
        elif isinstance(shown, BankConflicts):
            topic, title, picture = "banks", "Bank conflicts", banks_picture(shown)
            self._words = f"{repr(shown)[1:-1]}\n{shown.shared.encoding}"
            picture["better"] = better_swizzle(shown)
        else:
            raise Error(f"there is no view of {type(shown).__name__}")
        self._title, self._shown, drawn = title, picture, layouts_in(picture)
        facts = [shape_text(drawn[0]["shape"]), *dict.fromkeys(each["name"] for each in drawn)]
        scene = {"topic": topic, "title": title, "facts": facts, "picture": picture}
        super().__init__(scene=to_json(scene), colour=colour, height=height)

    def answerers(self) -> tuple[object, ...]:
        return (self._layouts,)

    def picture(self) -> fallback.Picture:
        return fallback.of_layouts(self._title, self._words, self._shown, self.colour)
