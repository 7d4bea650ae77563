"""Regions of one encoding: the tensors that must agree, the ops that fix them, and the conversions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import MemDescType, TensorType
from workbench.layouts import Encoding
from workbench.passes.control_flow import flows_of
from workbench.widgets.questions import Json
from workbench.widgets.tables import unsliced

CONVERT = "ttg.convert_layout"
ANCHORS_LISTED = 4


def regions(graph: Graph, cost_of: Callable[[Op], tuple[str, bool]]) -> Json:
    """`cost_of` gives a conversion's cost in words, and whether it goes through shared memory.

    A link is any other way from one region to the next, such as a dot, a reshape or a store to shared memory.
    """
    ops = graph.ops()
    leaders = _join(ops)
    numbers: dict[Value, int] = {}
    found: list[Json] = []
    anchors: dict[int, list[Op]] = defaultdict(list)
    links: dict[tuple[int, int], str] = {}
    # A region is drawn just above the first op that leaves it, or just below the first that enters it.
    orders: dict[int, float] = {}

    def region_of(value: Value) -> int:
        leader = _leader(leaders, value)
        if leader not in numbers:
            numbers[leader] = len(found)
            found.append({"encoding": str(_encoding(value)), "values": {}})
        found[numbers[leader]]["values"][value.id] = None
        return numbers[leader]

    conversions = []
    for order, op in enumerate(ops):
        touched = [region_of(value) for value in (*op.operands, *op.results) if _is_tensor(value)]
        if _is_anchor(op):
            for number in set(touched):
                anchors[number].append(op)
        for source, target in _crossings(op):
            start, end = region_of(source), region_of(target)
            orders.setdefault(start, order - 0.25)
            orders.setdefault(end, order + 0.25)
            if op.name == CONVERT:
                cost, costly = cost_of(op)
                ends = {"from": start, "to": end}
                conversions.append({"op": op.id, "order": order, "cost": cost, "costly": costly, **ends})
            elif start != end:
                links.setdefault((start, end), op.name.partition(".")[2])
    for number, region in enumerate(found):
        region.update(
            values=list(region["values"]), anchors=_listed(anchors[number]), order=orders.get(number, 0)
        )
    return {
        "regions": found,
        "conversions": conversions,
        "links": [[*ends, name] for ends, name in links.items()],
    }


def _is_anchor(op: Op) -> bool:
    """Whether it needs a certain layout, or runs much better with one."""
    row = row_of(op)
    is_access = row.reads_global or row.writes_global or row.load or op.name.startswith("ttng.tmem_")
    return is_access or row.dot or op.name in ("tt.gather", "tt.histogram", "gluon.set_auto_layout")


def _encoding(value: Value) -> Encoding | None:
    encoding = value.type.encoding if isinstance(value.type, TensorType | MemDescType) else None
    return encoding and unsliced(encoding)


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) and bool(value.type.encoding)


def _crossings(op: Op) -> list[tuple[Value, Value]]:
    """Each operand whose data an op carries into another encoding, with the value that receives it."""
    if row_of(op).forwards:
        return []
    sources = [value for value in op.operands if _encoding(value)]
    targets = [value for value in op.results if _encoding(value)]
    if not targets:
        # A store has no result: its tensors go to the buffer among its operands.
        targets = [value for value in sources if not _is_tensor(value)][:1]
        sources = list(filter(_is_tensor, sources))
    return [
        (source, target)
        for source in sources
        for target in targets
        if op.name == CONVERT or _encoding(source) != _encoding(target)
    ]


def _join(ops: list[Op]) -> dict[Value, Value]:
    leaders: dict[Value, Value] = {}
    for op in ops:
        if row_of(op).forwards:
            groups = [(flow.source, flow.target) for flow in flows_of(op)]
        else:
            groups = [] if op.name == CONVERT else [(*op.operands, *op.results)]  # type: ignore[list-item]
        for group in groups:
            first: dict[Encoding, Value] = {}
            for value in group:
                if encoding := _encoding(value):
                    leaders[_leader(leaders, value)] = _leader(leaders, first.setdefault(encoding, value))
    return leaders


def _leader(leaders: dict[Value, Value], value: Value) -> Value:
    while (above := leaders.setdefault(value, value)) is not value:
        leaders[value] = value = leaders[above]
    return value


def _listed(anchors: list[Op]) -> list[tuple[int, str]]:
    first = {op.name: op for op in reversed(anchors)}
    return [
        (first[name].id, f"fixed by {name.partition('.')[2]}" + (f" ({times})" if times > 1 else ""))
        for name, times in Counter(op.name for op in anchors).most_common(ANCHORS_LISTED)
    ]
