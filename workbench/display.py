"""Lets an object show its view at the end of a cell, without importing Jupyter before then."""

from __future__ import annotations

from typing import Any


class Shown:
    def show(self, **options: Any) -> Any:
        """The widget that views this object."""
        from workbench.widgets import view

        return view(self, **options)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.show()._repr_mimebundle_(**options)
