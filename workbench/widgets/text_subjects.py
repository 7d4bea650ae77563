"""Subjects whose passes recorded no edits, so that what they did is found by comparing texts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from workbench.dumps.history import DumpRecord, History
from workbench.errors import Error
from workbench.ir.graph import Graph
from workbench.ir.paths import file_name
from workbench.passes.trace import PassRecord, Trace
from workbench.widgets.layout_data import Layouts
from workbench.widgets.printings import Change, Printing, graph_of
from workbench.widgets.questions import Json, topic
from workbench.widgets.subject import EMPTY_LISTING, Subject, as_runs

NAMES_IN_SUMMARY = 4
LINES_ROUND_ERROR = 2000


class TextSubject(Subject):
    """A dump's history, one of its snapshots, or a module that has been lowered."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._printing = lru_cache(maxsize=4)(Printing)
        self._change = lru_cache(maxsize=2)(self._compare)

    @cached_property
    def title(self) -> str:
        return file_name(getattr(self.trace, "name", "")) or "IR"

    @cached_property
    def layouts(self) -> Layouts:
        texts = (str(self.module(entry["state"])) for entry in self.passes)
        targets = (text.partition('ttg.target = "')[2].partition('"')[0] for text in texts)
        return Layouts(next(filter(None, targets), None))

    def facts(self) -> list[str]:
        changed = sum(entry["changed"] for entry in self.passes)
        passes = [f"{len(self.records)} passes, {changed} changed the IR"] if self.records else []
        return [*filter(None, [self.layouts.target]), *passes]

    @cached_property
    def passes(self) -> list[Json]:
        found = super().passes
        for number, record in enumerate(self.records, 1):
            entry = found[number]
            if self._starts_kernel(number):
                entry.update(
                    changed=True, summary=f"The first pass over {getattr(record, 'kernel', 'a kernel')}."
                )
            entry["renumbered"] = entry["changed"]
            entry["state"] = number if entry["changed"] else found[number - 1]["state"]
            entry.pop("same", None)
            if not entry["changed"]:
                entry["same"] = entry["state"]
        return found

    def inputs(self) -> Iterator[str]:
        """Of a cache folder that is all but its pages: Triton needs the files that are not shown, too."""
        yield from super().inputs()
        stages = (Path(each.after.path) for each in self.records if each.after.path.endswith(f".{each.name}"))
        for folder in {stage.parent for stage in stages if stage.is_file()}:
            yield from (str(file) for file in folder.iterdir() if file.suffix not in (".html", ".htm"))

    def graph(self, number: int) -> Graph | None:
        return graph_of(self.module(number))

    def _listing(self, number: int) -> Json:
        graph = self.graph(number)
        movements = self.layouts.movements(graph) if graph else {}
        return EMPTY_LISTING | self._change(number).listing() | {"movements": movements}

    @topic
    def matches(self, number: int) -> Json:
        return [] if self._starts_kernel(number) else self._change(number).matches()

    @topic
    def origins(self, number: int) -> Json:
        printing = self._printing(self.module(number))
        if not isinstance(self.trace, History) or not printing.is_mlir:
            return []
        numbers: dict[Any, int] = {None: 0} | {record: at for at, record in enumerate(self.records, 1)}
        return as_runs(
            (
                printing.ids(line)[0],
                numbers[origin.created_by],
                numbers[origin.last_rewritten_by],
                not origin.guessed,
            )
            for line, origin in self.trace.origins(printing.module).items()  # type: ignore[arg-type]
        )

    @topic
    def memory(self, number: int) -> Json:
        kernel = self._kernel(number)
        return super().memory(number) | {"recorded": kernel and kernel.shared_bytes}

    def allocated_later(self, number: int) -> Graph | None:
        kernel = self._kernel(number)
        snapshot = kernel and kernel.allocated
        return graph_of(snapshot) if snapshot else None

    def _kernel(self, number: int) -> History | None:
        kernels = self.trace.kernels if isinstance(self.trace, History) else []
        return next((each for each in kernels if self.records[max(0, number - 1)] in each.passes), None)

    def _starts_kernel(self, number: int) -> bool:
        return number > 1 and self.records[number - 1].before is not self.records[number - 2].after

    def _compare(self, number: int) -> Change:
        if not number:
            return Change(None, self._printing(self.trace.start))
        shown = self.module(self.passes[number - 1]["state"])
        before = self.records[number - 1].before if self._starts_kernel(number) else shown
        return Change(self._printing(before), self._printing(self.module(number)))

    def _summary(self, record: PassRecord) -> str:
        if not isinstance(record, DumpRecord) or (record.known and not record.changed):
            return super()._summary(record)
        if not record.known:
            return "What this pass did is not in the log."
        change = Counter(record.after.op_counts)
        change.subtract(record.before.op_counts)
        most = sorted(filter(change.get, change), key=lambda name: -abs(change[name]))
        parts = [
            f"{abs(change[name]):,} {'more' if change[name] > 0 else 'fewer'} `{name}`"
            for name in most[:NAMES_IN_SUMMARY]
        ]
        others = f", and changes {len(most) - len(parts)} other counts" if len(most) > len(parts) else ""
        return (
            f"It leaves {', '.join(parts)}{others}."
            if parts
            else "It leaves as many ops of each kind as it found."
        )


class Unreadable(Subject):
    """Text that could not be loaded, with the error at its line."""

    histogram = None

    def __init__(self, name: str, text: str, error: Error | None) -> None:
        self.title, self.records, self.layouts = name, [], Layouts(None)
        self._text, self._error = text, error
        self.passes = [
            {
                "name": "input",
                "changed": False,
                "steps": 0,
                "state": 0,
                "summary": "",
                "error": str(error or ""),
            }
        ]

    def facts(self) -> list[str]:
        return []

    def files(self) -> set[str]:
        return set()

    def overview(self) -> Json:
        return super().overview() | {"plain": True}

    def _listing(self, number: int) -> Json:
        line = (self._error and self._error.line) or 1
        first = max(1, line - LINES_ROUND_ERROR)
        lines = self._text.split("\n", line + LINES_ROUND_ERROR)[first - 1 : line + LINES_ROUND_ERROR]
        rows = [
            [text.rstrip()[:2000], at, 0, 0, 0, 0, at, -1, [], []] for at, text in enumerate(lines, first)
        ]
        faults = [(min(line, first + len(lines) - 1), self._error.cause)] if self._error else []
        return EMPTY_LISTING | {"rows": rows, "names": ["text"], "faults": faults}
