"""Finds the line of Python that stores an element of a result."""

from __future__ import annotations

from workbench.diagnose.rounding import Difference, Reference
from workbench.diagnose.trials import bits
from workbench.errors import Place
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.passes.lowering.entry import entry_point, written_through

#: Each costs a compilation.
_MOST_LINES_TRIED = 8


def source_of(difference: Difference, reference: Reference) -> Place | None:
    """If several lines store to the array, the last one without which the element would be another."""
    graph, name = reference.module.graph, difference.argument
    stores = [op for op in graph.ops() if row_of(op).writes_global and op.source]
    if name in reference.rig.positions:
        array = entry_point(graph).body.arguments[reference.rig.positions[name]]
        stores = [op for op in stores if array in written_through(graph, [op])] or stores
    lines = list(dict.fromkeys(op.source for op in reversed(stores)))
    for line in lines[: _MOST_LINES_TRIED if len(lines) > 1 else 0]:
        trial = reference.rig.run(Module(_without(graph, [op for op in stores if op.source == line])))
        with_it, without_it = (
            bits(each.outputs.get(name, reference.rig.initial[name]))[difference.element]
            for each in (reference.trial, trial)
        )
        if with_it != without_it and not (trial.fault or trial.refusal):
            return line
    return lines[0] if lines else None


def _without(graph: Graph, stores: list[Op]) -> Graph:
    copy = graph.copy()
    for op in stores:
        if not any(result.is_used for result in op.results):
            copy.op(op.id).erase()
    return copy
