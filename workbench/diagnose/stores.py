"""Finds the line of Python, and the op, that stores an element of a result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.diagnose.rounding import Difference, Reference
from workbench.diagnose.trials import Rig, Trial, bits
from workbench.errors import Place
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.passes.lowering.entry import entry_point, written_through

#: Each costs a compilation.
_MOST_TRIED = 8
#: What leaving out a store changes.
_NOTHING, _OTHER_ELEMENTS, _THE_ELEMENT = range(3)


def located(
    difference: Difference, reference: Reference, wrong: Module | None, trial: Trial
) -> tuple[Place | None, Place | None]:
    """The line that should have stored the element, and where its store stands in the `wrong` IR.

    If no line of the reference stores it, it is the line by which the wrong IR does.
    """
    rig, stores = reference.rig, _stores(reference.module.graph, difference, reference.rig)
    lines = [[op for op in stores if op.source == line] for line in dict.fromkeys(op.source for op in stores)]
    effect, chosen = _likeliest(lines, difference, rig, reference.trial)
    source = chosen[0].source if chosen else None
    candidates = _stores(wrong.graph, difference, rig) if wrong else []
    if effect < _THE_ELEMENT:
        own_effect, own = _likeliest([[op] for op in candidates], difference, rig, trial)
        if own and own_effect > effect:
            return own[0].source, own[0].place
    _, own = _likeliest([[op] for op in candidates if op.source == source], difference, rig, trial)
    return source, own[0].place if own else None


def _stores(graph: Graph, difference: Difference, rig: Rig) -> list[Op]:
    """Those that may write the array, the last first."""
    stores = [op for op in reversed(graph.ops()) if row_of(op).writes_global and op.source]
    arguments, position = entry_point(graph).body.arguments, rig.positions.get(difference.argument)
    array = arguments[position] if position is not None and position < len(arguments) else None
    return [op for op in stores if array in written_through(graph, [op])] or stores


def _likeliest(
    groups: Sequence[list[Op]], difference: Difference, rig: Rig, trial: Trial
) -> tuple[int, list[Op]]:
    """The first group without which the element would be another, or else one that is seen to run."""
    if len(groups) < 2:
        return (_THE_ELEMENT, groups[0]) if groups else (_NOTHING, [])
    best, name = (_NOTHING, groups[0]), difference.argument
    for group in groups[:_MOST_TRIED]:
        other = rig.run(Module(_without(group[0].graph, group)))
        if other.fault or other.refusal:
            continue
        with_it, without_it = (bits(each.outputs.get(name, rig.initial[name])) for each in (trial, other))
        if with_it[difference.element] != without_it[difference.element]:
            return _THE_ELEMENT, group
        if best[0] == _NOTHING and not np.array_equal(with_it, without_it):
            best = _OTHER_ELEMENTS, group
    return best


def _without(graph: Graph, stores: list[Op]) -> Graph:
    copy = graph.copy()
    for op in stores:
        if not any(result.is_used for result in op.results):
            copy.op(op.id).erase()
    return copy
