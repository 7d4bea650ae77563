"""Closes a view once no cell shows it. Left open, it would keep its trace until the kernel restarts."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from workbench.widgets.base import View


class Output(NamedTuple):
    cell: str
    run: str
    view: View


class Outputs:
    """The views on show in one kernel. A front end names the cell in its request to run it."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._outputs: list[Output] = []
        shell.events.register("post_run_cell", self._close_replaced)

    def add(self, view: View) -> None:
        request = self._shell.get_parent()
        if cell := request.get("metadata", {}).get("cellId"):
            self._outputs.append(Output(cell, request["header"]["msg_id"], view))

    def _close_replaced(self, _result: object) -> None:
        request = self._shell.get_parent()
        metadata = request.get("metadata", {})
        cleared = {metadata.get("cellId"), *metadata.get("deletedCells", ())}
        shown = {output.view for output in self._outputs}
        self._outputs = [
            output
            for output in self._outputs
            if output.cell not in cleared or output.run == request["header"]["msg_id"]
        ]
        for view in shown - {output.view for output in self._outputs}:
            view.close()
        for output in self._outputs:
            output.view.after_cell()


_outputs_of = cache(Outputs)


def note_shown(view: View) -> None:
    shell = get_ipython()
    if hasattr(shell, "kernel"):
        _outputs_of(shell).add(view)
