"""What a stepper shows, as the answers to the front end's questions.

Passes are numbered from 1, and pass 0 is the input. Nothing is computed until it is asked for.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from workbench.errors import Error
from workbench.hardware import known_gpu
from workbench.ir import edits
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.ir.paths import file_name
from workbench.passes.registry import BUILT_IN
from workbench.passes.trace import PassRecord, Replay, Trace
from workbench.widgets import stories
from workbench.widgets.graphs.def_use import def_use, propagated
from workbench.widgets.graphs.dot import MOST_NODES, placement
from workbench.widgets.layout_data import Layouts
from workbench.widgets.listing import MergedListing
from workbench.widgets.memory_map import ALLOCATE, memory_map, overflows, unrecorded_map
from workbench.widgets.propagation import RESOLVE, propagation
from workbench.widgets.questions import Json, Question, topic
from workbench.widgets.regions import regions
from workbench.widgets.schedule_data import PIPELINE, schedule
from workbench.widgets.sources import by_file_name, kernel_sources, source_files
from workbench.widgets.steps import describe_steps

PANELS = {RESOLVE: "encodings", ALLOCATE: "memory", PIPELINE: "schedule"}
#: A listing with nothing in it. See snapshot.js for how the front end reads one.
EMPTY_LISTING: Json = {
    **{name: [] for name in ("rows", "names", "places", "types", "encodings", "steps", "excerpts", "faults")},
    **{"stories": {}, "movements": {}, "explained": list(stories.TELLERS), "renumbered": False},
    "states": [],
}
#: A page holds the regions at every step of a pass only if its ops times its steps are at most this.
MOST_OP_STEPS = 100_000


def subject_of(shown: object) -> Subject:
    if isinstance(shown, Subject):
        return shown
    if isinstance(shown, Module):
        shown = Trace(shown, [])
    if isinstance(shown, Trace):
        # A dump's records are of a class of their own, and hold texts instead of edits.
        if type(shown.passes[0]) is PassRecord if shown.passes else type(shown.start) is Module:
            return Subject(shown)
        from workbench.widgets.text_subjects import TextSubject

        return TextSubject(shown)
    from workbench.diagnose.bisection import Bisection
    from workbench.targets.kernel import Kernel
    from workbench.widgets.bisection_view import BisectionSubject
    from workbench.widgets.kernel_subject import KernelSubject

    if isinstance(shown, Bisection):
        return BisectionSubject(shown)
    if isinstance(shown, Kernel):
        return KernelSubject(shown)
    raise Error(f"there is no view of {type(shown).__name__}: give a module, a trace, a kernel or a layout")


class Subject:
    """A module, or a trace whose passes recorded their edits."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.records = trace.passes

    @cached_property
    def title(self) -> str:
        return file_name(self.trace.start.graph.file).replace("<string>", "IR")

    @cached_property
    def layouts(self) -> Layouts:
        graph = next(filter(None, map(self.graph, range(len(self.passes)))), None)
        return Layouts(self.target or (graph.target if graph else None))

    @property
    def target(self) -> str:
        """The GPU that the passes were run for, which need not be the one that the IR names."""
        options = " ".join(record.options for record in self.records if record.name == ALLOCATE)
        return next(filter(known_gpu, re.findall(r"\btarget=(\S+)", options)), "")

    @property
    def histogram(self) -> Op | None:
        """The first `tt.histogram`, in the last IR that has one."""
        numbers = range(len(self.records), -1, -1) if type(self.trace.start) is Module else ()
        graphs = dict.fromkeys(map(self.graph, numbers))
        return next((op for graph in graphs if graph for op in graph.ops("tt.histogram")), None)

    @property
    def launches(self) -> int:
        """How often what is shown has run. Each launch leaves new contents."""
        return 0

    def facts(self) -> list[str]:
        graph = self.trace.start.graph
        warps = (
            [f"{graph.num_warps} warps of {graph.warp_size}"] if "ttg.num-warps" in graph.root.attrs else []
        )
        return [*filter(None, [graph.target]), *warps, self.trace.start.release_note]

    @cached_property
    def passes(self) -> list[Json]:
        """`state` is the pass that last changed the IR, and `same` one whose listing this one shares.

        `panel` is the tab that explains the pass. One that `pipelines` has a schedule.
        """
        found = [
            {"name": "input", "changed": False, "steps": 0, "state": 0, "summary": "The IR as it was loaded."}
        ]
        for number, record in enumerate(self.records, 1):
            entry: Json = {"name": record.name, "changed": record.changed, "steps": len(record.steps)}
            entry["state"] = number if record.changed else found[-1]["state"]
            entry["title"] = f"{record.name} {record.options}".strip()
            entry["summary"] = self._summary(record)
            if record.name in PANELS and any(step.values or step.facts for step in record.steps):
                entry["panel"] = PANELS[record.name]
            if record.name == PIPELINE and record.steps:
                entry["pipelines"] = True
            if record.error:
                entry["error"] = by_file_name(record.error)
            elif not record.changed and not record.steps:
                entry["same"] = entry["state"]
            found.append(entry)
        return found

    def overview(self) -> Json:
        start = self.position_of(None, None)
        return {
            "title": self.title,
            "facts": self.facts(),
            "passes": self.passes,
            "start": start,
            "origins": bool(self.records),
        }

    def opening(self) -> Json:
        """What to `select` at the start, and which `panel` to open."""
        return {}

    def module(self, number: int) -> Module:
        return self.records[number - 1].after if number else self.trace.start

    def graph(self, number: int) -> Graph | None:
        """The IR after a pass. A lowering is shown on the ops that it was given."""
        while number and type(self.module(number)) is not Module:
            number -= 1
        return self.module(number).graph

    def position_of(self, at: str | int | None, step: int | None) -> list[Any]:
        """By default the failure, or shared memory that is over its limit, or else the first step."""
        names = [entry["name"] for entry in self.passes]
        if isinstance(at, str):
            if at not in names:
                raise Error(f"this trace has no pass '{at}': it has {', '.join(dict.fromkeys(names))}")
            at = names.index(at)
        if at is None and step is None and "error" not in self.passes[-1]:
            at = next((n for n, record in enumerate(self.records, 1) if overflows(record)), None)
        if at is None:
            at = next(
                (
                    n
                    for key in ("error", "changed", "steps")
                    for n, entry in enumerate(self.passes)
                    if entry.get(key)
                ),
                0,
            )
            step = step or (1 if self.passes[at]["steps"] and "error" not in self.passes[at] else None)
        self.check_position(at, step)
        return [at, step]

    def check_position(self, number: int, step: int | None) -> None:
        if number not in range(len(self.passes)):
            raise Error(f"there is no pass {number}: they go from 0, the input, to {len(self.passes) - 1}")
        entry = self.passes[number]
        if step is not None and step not in range(1, entry["steps"] + 1):
            raise Error(f"there is no step {step}: '{entry['name']}' has {entry['steps']}")

    def id_of(self, wanted: str | int, number: int) -> int:
        """The id of a value such as `%acc`, or of the first op with a name such as `tt.dot`."""
        if isinstance(wanted, int):
            return wanted
        graph = self.graph(self.passes[number]["state"])
        for op in graph.ops() if graph else ():
            ids = {op.name: op.id} | {repr(value): value.id for value in op.defined_values}
            if wanted in ids:
                return ids[wanted]
        raise Error(f"there is no value or op '{wanted}' to select")

    def files(self) -> set[str]:
        """The paths that messages and steps may mention."""
        errors = [record.error for record in self.records if record.error]
        places = [place for error in errors for place in (error.place, *(note.place for note in error.notes))]
        graph = self.graph(0)
        places += [op.source for op in {op.location: op for op in graph.ops()}.values()] if graph else []
        return {place.file for place in places if place} | ({graph.file} if graph else set())

    def inputs(self) -> Iterator[str]:
        """The files that it was made from: the IR, the Python that the IR names, and the passes."""
        yield self.trace.start.path
        yield from {step.pass_line.file for step in self.trace.steps if step.pass_line}
        for graph in filter(None, map(self.graph, {entry["state"] for entry in self.passes})):
            yield from map(str, source_files(graph))

    def questions(self) -> Iterator[Question]:
        """All that the front end can ask, but for the layouts that the listings name."""
        overview = self.overview()
        yield ["counts"]
        for number, entry in enumerate(self.passes):
            yield ["listing", entry.get("same", number)]
            yield ["placement", entry.get("same", number), "def-use"]
            if entry.get("panel") == "encodings":
                yield ["placement", number, "propagation"]
            elif entry["steps"]:
                states = _states(self.records[number - 1])
                affordable = len(states) * self._size(number - 1) <= MOST_OP_STEPS
                yield from (["regions", number, step] for step in states if affordable)
            if entry["steps"]:
                yield ["first_edits", number]
            if entry.get("pipelines"):
                yield from (["schedule", number, step] for step in range(1, entry["steps"] + 1))
            topics = [
                "regions",
                "memory",
                "sources",
                "stories",
                *(["origins"] if overview["origins"] else []),
            ]
            yield from ([name, entry["state"]] for name in topics)
            if entry.get("renumbered"):
                yield ["matches", number]

    @topic
    def listing(self, number: int) -> Json:
        return self._listings(number)

    @cached_property
    def _listings(self) -> Callable[[int], Json]:
        """The graphs and the still picture are made from the listing too."""
        return lru_cache(maxsize=3)(self._listing)

    def _listing(self, number: int) -> Json:
        record = self.records[number - 1] if number else PassRecord("", self.trace.start, self.trace.start)
        before = self.graph(max(0, number - 1))
        assert before
        edited = any(step.edits for step in record.steps)
        if record.changed and not edited and type(record.after) is Module:
            from workbench.widgets.printings import Change, Printing

            # The pass returned a module of its own making, so only the texts can be compared.
            change = Change(Printing(record.before), Printing(record.after))
            return EMPTY_LISTING | change.listing() | describe_steps(record.steps)
        listing = MergedListing(before.copy() if edited else before)
        for step in record.steps:
            listing.take(step.edits)
        return EMPTY_LISTING | {
            **describe_steps(record.steps),
            "propagation": propagation(record, listing.tables.encodings),
            "stories": stories.stories(record.steps, listing.graph),
            "memory": memory_map(record) if record.name == ALLOCATE else None,
            "movements": self.layouts.movements(listing.graph),
            "faults": _faults(record.error, listing.graph) if record.error else [],
            "states": _states(record),
            "rows": listing.rows(),
            **listing.tables.as_json(),
        }

    @topic
    def placement(self, number: int, kind: str) -> Json:
        """Graphviz's layout of the whole `def-use` or `propagation` graph. None if it is too large."""
        listing = self.listing(number)
        if kind == "propagation":
            found = listing.get("propagation")
            return placement(propagated(listing)) if found and len(found["values"]) <= MOST_NODES else None
        return placement(def_use(listing)) if self._size(number) <= MOST_NODES else None

    def _size(self, number: int) -> int:
        """How many ops are shown after a pass."""
        graph = self.graph(number)
        return len(graph.ops()) if graph else len(self.listing(number)["rows"])

    @cached_property
    def _replays(self) -> Callable[[int], Replay]:
        return lru_cache(maxsize=1)(lambda number: Replay(self.records[number - 1]))

    @topic
    def regions(self, number: int, step: int | None = None) -> Json:
        graph = self.graph(number) if step is None else self._replays(number).seek(step)
        return regions(graph, self.layouts.cost_of) if graph else {"regions": []}

    @topic
    def schedule(self, number: int, step: int) -> Json:
        return schedule(self.records[number - 1], self._replays(number).seek(step), step)

    @topic
    def sources(self, number: int) -> Json:
        graph = self.graph(number)
        return kernel_sources(graph) if graph else []

    @topic
    def memory(self, number: int) -> Json:
        """The allocation that the trace made, or else the one that the allocator would make."""
        for record in reversed(self.records[:number]):
            if record.name == ALLOCATE and record.steps:
                return memory_map(record)
        graph = self.graph(number)
        if not graph or "ttg.num-warps" not in graph.root.attrs:
            return {"functions": []}
        return unrecorded_map(graph, self.allocated_later(number), self.target)

    def allocated_later(self, number: int) -> Graph | None:
        """The same kernel once Triton has allocated its shared memory, if the trace has that."""
        return None

    @topic
    def stories(self, number: int) -> Json:
        """What the analyses would say of the waits and MMAs, if they ran on the IR as it is here."""
        graph = self.graph(number)
        if not graph:
            return {}
        tellers = dict.fromkeys(stories.TELLERS[op.name] for op in graph.ops(*stories.TELLERS))
        told = [step for record in self.records[:number] if record.name in tellers for step in record.steps]
        told += [
            step
            for name in tellers
            if all(s.pass_name != name for s in told)
            for step in Module(graph).run(name).steps
        ]
        return stories.stories(told, graph)

    @topic
    def counts(self) -> Json:
        counted = {state: self._op_counts(state) for state in {entry["state"] for entry in self.passes}}
        names = sorted({name for counts in counted.values() for name in counts})
        return {name: [counted[entry["state"]][name] for entry in self.passes] for name in names}

    @topic
    def origins(self, number: int) -> Json:
        graph = self.graph(number)
        assert graph
        created: dict[int, int] = {}
        rewritten: dict[int, int] = {}
        for at, record in enumerate(self.records[:number], 1):
            for _, id_, is_new in _edited(record):
                (created if is_new else rewritten)[id_] = at

        def origin(op: Op) -> tuple[int, int, int, bool]:
            last = max(rewritten.get(id_, 0) for id_ in (op.id, *(value.id for value in op.defined_values)))
            return op.id, created.get(op.id, 0), last if last > created.get(op.id, 0) else 0, True

        return as_runs(map(origin, graph.root.walk()))

    @topic
    def first_edits(self, number: int) -> Json:
        """For each op or value that a pass creates or rewrites: the first such step, and which it does."""
        return {
            id_: [step, is_new] for step, id_, is_new in reversed(list(_edited(self.records[number - 1])))
        }

    def _op_counts(self, number: int) -> Counter[str]:
        module = self.module(number)
        if type(module) is Module:
            return Counter(op.name for op in module.graph.ops())
        from workbench.dumps.snapshot import Snapshot

        return (module if isinstance(module, Snapshot) else Snapshot(str(module), "")).op_counts

    def _summary(self, record: PassRecord) -> str:
        if not record.changed:
            return record.steps[0].why if len(record.steps) == 1 else "This pass changed nothing."
        if type(record.after) is not Module:
            return "Each op is followed by the code that it was lowered to."
        home = sys.modules.get(BUILT_IN.get(record.name, ""))
        purpose = (home.__doc__ or "").partition("\n")[0] if home else ""
        return purpose or "The listing shows all that this pass changed."


def _edited(record: PassRecord) -> Iterator[tuple[int, int, bool]]:
    """Each step that creates or rewrites something, with that thing's id, and whether it is new."""
    for number, step in enumerate(record.steps, 1):
        for edit in step.edits:
            if isinstance(
                edit, edits.Create | edits.Rewire | edits.SetAttribute | edits.Rename | edits.Retype
            ):
                yield number, edit[0], isinstance(edit, edits.Create)


def _states(record: PassRecord) -> list[int]:
    """The steps after which the def-use graph or its types are different."""
    return [
        number
        for number, step in enumerate(record.steps, 1)
        if not all(isinstance(edit, edits.Lower | edits.SetAttribute) for edit in step.edits)
    ]


def as_runs(rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Rows sorted by their first item, less each that only repeats the one before."""
    runs: list[tuple[Any, ...]] = []
    for row in sorted(rows):
        if not runs or row[1:] != runs[-1][1:]:
            runs.append(row)
    return runs


def _faults(error: Error, graph: Graph) -> list[tuple[int, str]]:
    """The error and its notes, each at the op that it names."""
    ops = {op.place[:2]: op for op in reversed(graph.root.walk()) if op.place}
    said = [(error.place, error.cause), *((note.place, f"note: {note.text}") for note in error.notes)]
    return [(ops[place[:2]].id, text) for place, text in said if place and place[:2] in ops]
