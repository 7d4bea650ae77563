"""Regions of one encoding: the tensors that must agree, the ops that fix them, and the conversions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from workbench.ir.graph import Graph, Op, Value
from workbench.ir.types import TensorType
from workbench.layouts import Encoding
from workbench.passes.control_flow import FORWARDING_OPS, flows_of
from workbench.widgets.questions import Json
from workbench.widgets.tables import unsliced

CONVERT = "ttg.convert_layout"
ANCHORS_LISTED = 4

#: Ops that need a certain layout, or run much better with one.
ANCHORS = (
    *("tt.load", "tt.store", "tt.atomic_", "tt.descriptor_", "tt.dot", "tt.gather", "tt.histogram"),
    *("ttg.async_copy_", "ttg.local_load", "ttng.warp_group_dot", "ttng.tmem_", "gluon.set_auto_layout"),
    *("amdg.buffer_", "amdgpu.buffer_"),
)


def regions(graph: Graph, cost_of: Callable[[Op], tuple[str, bool]]) -> Json:
    """`cost_of` gives a conversion's cost in words, and whether it goes through shared memory."""
    ops = graph.ops()
    leaders = _join(ops)
    numbers: dict[Value, int] = {}
    found: list[Json] = []
    anchors: dict[int, list[Op]] = defaultdict(list)

    def region_of(value: Value, order: int) -> int:
        leader = _leader(leaders, value)
        if leader not in numbers:
            numbers[leader] = len(found)
            found.append({"encoding": str(_encoding(value)), "values": {}, "order": order + 0.5})
        found[numbers[leader]]["values"][value.id] = None
        return numbers[leader]

    conversions = []
    for order, op in enumerate(ops):
        touched = [region_of(value, order) for value in (*op.operands, *op.results) if _encoding(value)]
        if op.name == CONVERT and len(touched) == 2:
            cost, costly = cost_of(op)
            ends = dict(zip(("from", "to"), touched, strict=True))
            conversions.append({"op": op.id, "order": order, "cost": cost, "costly": costly, **ends})
        elif op.name.startswith(ANCHORS):
            for number in set(touched):
                anchors[number].append(op)
    for number, region in enumerate(found):
        region.update(values=list(region["values"]), anchors=_listed(anchors[number]))
    return {"regions": found, "conversions": conversions}


def _encoding(value: Value) -> Encoding | None:
    encoding = value.type.encoding if isinstance(value.type, TensorType) else None
    return encoding and unsliced(encoding)


def _join(ops: list[Op]) -> dict[Value, Value]:
    leaders: dict[Value, Value] = {}
    for op in ops:
        if op.name in FORWARDING_OPS:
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
