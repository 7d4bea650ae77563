"""`wb.Histogram`: the ballot histogram, lane by lane, for values that the reader types."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.arguments import expect
from workbench.widgets import assets, fallback
from workbench.widgets.base import View
from workbench.widgets.histogram_data import Histograms, form
from workbench.widgets.questions import to_json


class Histogram(View):
    """Each warp's ballots, masks and popcounts, and their merge, as the lowered code computed them."""

    _esm = assets.script("histogram_widget.js")
    _css = assets.styles("histogram")

    def __init__(
        self,
        values: Iterable[int] | str | None = None,
        *,
        bins: int = 8,
        lanes: int = 32,
        warps: int = 2,
        height: int = 560,
    ) -> None:
        expect(values, Iterable | None, "a list of integers")
        typed = values if isinstance(values, str | None) else " ".join(map(str, values))
        fields = form(typed, bins, lanes, warps)
        self._histograms = Histograms()
        self._first = self._histograms.histogram(fields["typed"], bins, lanes, warps)
        super().__init__(scene=to_json({"form": fields, "run": self._first}), height=height)

    def answerers(self) -> tuple[object, ...]:
        return (self._histograms,)

    def picture(self) -> fallback.Picture:
        return fallback.of_histogram(self._first)
