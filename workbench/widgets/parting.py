"""Where two traces part for good. The inputs of two releases differ, until passes even them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.ir.outline import Outline
from workbench.ir.syntax import Printer
from workbench.widgets.printings import graph_of


def parting(pairs: Sequence[Sequence[Module]], differing: Sequence[int]) -> int | None:
    """Of the pairs whose texts are `differing`, the first after the last whose functions are alike."""
    if not differing:
        return None
    left, right = map(graph_of, pairs[0])
    tests = [_have_same_ops]
    if left and right and pairs[0][0].release != pairs[0][1].release:
        tests.append(_have_same_counts)  # two releases may never agree on the order of their constants
    for are_alike in tests:
        for number in reversed(range(len(pairs))):
            is_new = not number or pairs[number] != pairs[number - 1]
            if is_new and (number not in differing or are_alike(*pairs[number])):
                return next((later for later in differing if later > number), differing[0])
    return differing[0]


def _have_same_counts(left: Module, right: Module) -> bool:
    return bool(counts := _counts(left)) and counts == _counts(right)


def _counts(module: Module) -> Counter[str]:
    """A snapshot knows them without being parsed. Lowered code has none."""
    counts = getattr(module, "op_counts", None)
    if counts is None:
        graph = graph_of(module)
        counts = Counter(op.name for op in graph.ops()) if graph else Counter()
    return counts if counts["tt.func"] else Counter()


def _have_same_ops(left: Module, right: Module) -> bool:
    one, other = (graph_of(left), graph_of(right)) if _have_same_counts(left, right) else (None, None)
    return bool(one and other and _outline(one).same_ops(_outline(other)))


def _outline(graph: Graph) -> Outline:
    """In the spelling of no release, and without the module's attributes, where passes keep notes."""
    printer = Printer(graph, inner=True)
    return Outline(["  " * depth + text for op in graph.root.body.ops for _, depth, text in printer.walk(op)])
