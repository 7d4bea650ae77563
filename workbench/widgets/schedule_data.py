"""The steps of `pipeline` as a table for each loop: its stages down, and its trips across."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from workbench.ir import edits
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.ops.row import Queue
from workbench.ir.paths import file_name
from workbench.ir.types import TENSOR_MEMORY, TOKEN
from workbench.passes.control_flow import trip_count
from workbench.passes.pipelining.load_latencies import LOADS
from workbench.passes.step import Step
from workbench.passes.trace import PassRecord
from workbench.widgets.loop_trips import (
    ARRIVE,
    Event,
    Follower,
    is_loop,
    is_skipped,
    kind_of,
    ops_of,
    slots_of,
)
from workbench.widgets.questions import Json

PIPELINE = "pipeline"
FEWEST_TRIPS, MOST_TRIPS = 3, 8
#: The steps that say what was not done.
_REFUSALS = ("decline", "cut-stages", "no-producer")
_VERBS = {"load": "load", "copy": "copy", "read": "read", "release": "arrive on"}


class Column(NamedTuple):
    part: str
    trip: int | None
    events: list[Event]


def schedule(record: PassRecord, graph: Graph, taken: int) -> Json:
    """`graph` is the IR after the first `taken` steps. A loop appears with the first step about it."""
    steps: dict[int, list[Step]] = {}
    current: list[Step] = []
    for step in record.steps[:taken]:
        load = record.before.graph.find(step.ops[0].id) if step.ops else None
        if step.rule in ("schedule", "decline") and isinstance(load, Op) and load.name in LOADS:
            current = steps.setdefault(load.block.parent.id, [])
        current.append(step)
    made = {loop: _created(own) for loop, own in steps.items()}
    everything, now = set().union(*made.values()), record.steps[taken - 1] if taken else None
    tables = [
        _Table(loop, made[id_], everything - made[id_]).as_json()
        | {"refusals": [_refusal(step) for step in own if step.rule in _REFUSALS], "current": now in own}
        for id_, own in steps.items()
        if isinstance(loop := graph.find(id_), Op) and loop.name == "scf.for"
    ]
    return {"loops": tables, "why": "" if tables or not now else now.why}


def _created(steps: Sequence[Step]) -> set[int]:
    return {edit.op for step in steps for edit in step.edits if isinstance(edit, edits.Create)}


def _refusal(step: Step) -> Json:
    name = " ".join(map(str, (step.ops[0], *step.values[:1])))
    return {"op": step.ops[0].id, "name": name, "decision": step.decision, "why": step.why}


class _Table:
    """`made` has the ops that pipelining this loop created, and `foreign` those made for other loops."""

    def __init__(self, loop: Op, made: set[int], foreign: set[int]) -> None:
        self.loop, self.count = loop, trip_count(loop)
        self.body = [op for op in ops_of(loop.body) if op.id not in foreign]
        ops = loop.graph.root.walk()
        outside = [op for op in ops if op.id in made and not loop.contains(op)]
        copies = (op for op in outside if kind_of(op) == "copy")
        twin = next(
            (op.block for op in copies if op.block.parent in outside and is_loop(op.block.parent)), None
        )
        self.producer = list(ops_of(twin)) if twin else []
        earlier = set(ops[: ops.index(loop)])
        self.before = [op for op in outside if op in earlier]
        self.after = [op for op in outside if op not in earlier and op not in self.producer]
        filled = (op for op in (*outside, *self.body) if kind_of(op) == "copy")
        self.rings = {slots_of(op)[0].ring for op in filled}
        self.slots = max((ring.type.shape[0] for ring in self.rings), default=0)  # type: ignore[attr-defined]
        self.rows = [op for op in (*self.body, *self.producer) if kind_of(op)]
        #: The row of each op outside the loop: that of its like inside, or else one above them all.
        self.homes: dict[Op, Op] = {}
        for op in reversed([op for op in (*self.before, *self.after) if kind_of(op)]):
            alike = [each for each in self.rows if _likeness(each) == _likeness(op)]
            later = (each for each in alike if each.id > op.id and op in self.before)
            self.homes[op] = min(later, key=lambda each: each.id, default=alike[0] if alike else op)
            if not alike:
                self.rows.insert(len(self.rows) if op in self.after else 0, op)

    def _row_of(self, event: Event) -> int:
        return self.rows.index(self.homes.get(event.op, event.op))

    def _columns(self) -> Iterator[Column]:
        follower, events = Follower(), list[Event]()
        # A producer is drawn as early as it can run: in the trip that hands its slots back.
        releases = [op for op in self.body if op.name == ARRIVE]
        lags = not releases or any(is_skipped(op, 0) for op in releases)
        lead = self.slots - lags if self.producer else 0

        def produced(iteration: int) -> list[Event]:
            has_slot = releases or iteration < self.slots
            runs = has_slot and (self.count is None or iteration < self.count)
            return list(follower.run(self.producer, iteration)) if runs else []

        yield from (Column("prologue", None, produced(iteration)) for iteration in range(lead))
        for event in filter(self._happens, follower.run(self.before)):
            # A column is read downwards.
            if events and self._row_of(event) <= self._row_of(events[-1]):
                yield Column("prologue", None, events)
                events = []
            events.append(event)
        if events:
            yield Column("prologue", None, events)
        trips = min(max(FEWEST_TRIPS, self.slots + 1), MOST_TRIPS)
        for trip in range(trips if self.count is None else min(trips, self.count)):
            events = [*follower.run(self.body, trip), *produced(trip + lead)]
            yield Column("loop", trip, list(filter(self._happens, events)))
        if ending := [Event(op, None, []) for op in self.after if kind_of(op)]:
            yield Column("after", None, ending)

    def _happens(self, event: Event) -> bool:
        return self.count is None or (event.iteration or 0) < self.count

    def as_json(self) -> Json:
        columns = list(self._columns())
        rows = [{"op": op.id, "name": op.name, "kind": kind_of(op), "label": _label(op)} for op in self.rows]
        cells: list[list[Json]] = [[None] * len(columns) for _ in rows]
        leads = dict.fromkeys(self.body, 0)
        for at, (part, trip, events) in enumerate(columns):
            for event in events:
                cells[self._row_of(event)][at] = _cell(event, part)
                if trip is not None and event.iteration is not None and event.op in leads:
                    leads[event.op] = max(0, event.iteration - trip)
        furthest = max(leads.values())

        def stage(at: int) -> tuple[str, str]:
            op = self.rows[at]
            if op in self.producer:
                return "producer", "as early as it can"
            if op not in leads:
                return "prologue" if op in self.before else "after", ""
            if self.producer:
                return "consumers", ""
            name = f"stage {furthest - leads[op]}"
            return name, f"{leads[op]} ahead" if leads[op] else ""

        source = self.loop.source
        return {
            "op": self.loop.id,
            "title": f"The loop at {file_name(source.file)}:{source.line}" if source else "The loop",
            "slots": self.slots,
            "goesOn": self.count is None or self.count > sum(part == "loop" for part, _, _ in columns),
            "columns": [{"part": part, "trip": trip} for part, trip, _ in columns],
            "stages": [
                {"name": name, "lead": lead, "rows": [rows[at] | {"cells": cells[at]} for at in members]}
                for (name, lead), members in groupby(range(len(rows)), stage)
            ],
        }


def _likeness(op: Op) -> tuple[object, ...]:
    """What an op of the prologue or after the loop shares with the one that does the same in the body."""
    if kind_of(op) in ("copy", "wait", "release"):
        return op.name, *(slot.ring for slot in slots_of(op)[:1])
    return op.name, op.place, *(result.name for result in op.results)


def _is_sums(ring: Value) -> bool:
    return getattr(ring.type, "space", "") == TENSOR_MEMORY


def _label(op: Op) -> str:
    kind, slots, waits = kind_of(op), slots_of(op), row_of(op).waits
    if waits:
        return f"wait for {'MMA' if waits.queue is Queue.DOTS else 'copies'}"
    if kind == "mma":
        return f"MMA {op.result!r}" if op.results and op.result.type != TOKEN else "MMA"
    subject = slots[0].ring if slots else next(iter(op.results or op.operands))
    return f"{_VERBS.get(kind or '', 'wait on')} {subject!r}"


def _cell(event: Event, part: str) -> Json:
    """`texts` are its two lines. An MMA's accumulator may have slots of its own."""
    op, iteration, slots = event
    is_wait = kind_of(op) == "wait"
    numbers = {_is_sums(ring): number for ring, number in reversed(slots) if number is not None}
    where = [f"{'sums' if is_sums else 'slot'} {number}" for is_sums, number in sorted(numbers.items())]
    if iteration is None:
        head = "last" if part == "after" else "none" if is_wait else "any"
    else:
        head = f"{'for' if is_wait else 'iter'} {iteration}"
    return {"op": op.id, "iteration": iteration, "slot": numbers.get(False), "texts": [head, *where]}
