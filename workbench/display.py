"""Lets an object show its view at the end of a cell, without importing Jupyter before then."""

from __future__ import annotations

import sys
from typing import Any


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class Shown:
    def show(self, **options: Any) -> Any:
        """The widget that views this object. docs/views.md lists the options."""
        from workbench.widgets import view

        return view(self, **options)

    def _ipython_display_(self) -> None:
        if in_notebook():
            self.show()._ipython_display_()
        else:
            print(repr(self))  # a terminal has nowhere to put a widget

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.show()._repr_mimebundle_(**options)
