"""A trace of Triton's own passes, and the origin of any op in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.arguments import expect
from workbench.dumps.metadata import Metadata
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Place
from workbench.ir.diff import Diff
from workbench.ir.graph import Op
from workbench.ir.matching import CONVERSION
from workbench.ir.outline import Outline
from workbench.passes.trace import PassRecord, Trace

if TYPE_CHECKING:
    import pandas

    from workbench.diagnose.bisection import Bisection


#: It erases the conversions that it leaves and builds them again, with nothing in the text to show for it.
_REBUILDS_CONVERSIONS = "tritongpu-remove-layout-conversions"
_TOTAL = re.compile(r"\bttg\.shared = (\d{1,18})")


class DumpRecord(PassRecord):
    """One of Triton's passes. It has no steps. If the log shows only one side of it, `known` is False."""

    before: Snapshot
    after: Snapshot
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, name: str, before: Snapshot, after: Snapshot | None, kernel: str, options: str = ""
    ) -> None:
        self.name, self.before, self.after = name, before, after or before
        self.known = after is not None
        self.kernel = kernel
        self.options = " ".join(options.split())
        self.steps, self.error = [], None
        #: Of the pass that failed in a crash reproducer: every pass that was to run, with its options.
        self.pipeline: list[str] = []

    @property
    def is_phase(self) -> bool:
        """Whether it ends at a dump that a pass makes halfway through its work."""
        return self.name.endswith(")")

    @cached_property
    def changed(self) -> bool:  # type: ignore[override]
        if self.after is self.before:
            return False
        if self.after.language != "MLIR" or self.after.op_counts != self.before.op_counts:
            return True
        return not self.before.outline().same_ops(self.after.outline())

    @property
    def diff(self) -> Diff:
        return _diff(self)

    def __repr__(self) -> str:
        known = "changed" if self.changed else "unchanged" if self.known else "result not in the log"
        return f"<{self.name}: {'failed' if self.error else known}>"


@lru_cache(maxsize=1)
def _diff(record: DumpRecord) -> Diff:
    """Only the latest is kept: a diff is many times the size of its text."""
    return Diff(record.before.outline(), record.after.outline())


class Origin(NamedTuple):
    """Where an op came from. None stands for no pass: the op was so in the first snapshot.

    `guessed` says that, at some pass, look-alikes made its match uncertain. `other_creators` are the passes
    that would have created it, had the guess gone another way.
    """

    created_by: DumpRecord | None = None
    last_rewritten_by: DumpRecord | None = None
    last_moved_by: DumpRecord | None = None
    guessed: bool = False
    other_creators: frozenset[DumpRecord | None] = frozenset()

    @property
    def certain(self) -> bool:
        """Whether `created_by` is definite."""
        return not self.other_creators

    def __repr__(self) -> str:
        parts = [f"created by {self.created_by.name}" if self.created_by else "in the first snapshot"]
        if self.other_creators:
            parts[0] += f" (uncertain: or {' or '.join(sorted(map(_name, self.other_creators)))})"
        if self.last_rewritten_by:
            parts.append(f"last rewritten by {self.last_rewritten_by.name}")
        if self.last_moved_by:
            parts.append(f"last moved by {self.last_moved_by.name}")
        return ", ".join(parts) + ("; its match across passes is uncertain" if self.guessed else "")


def _name(record: DumpRecord | None) -> str:
    return record.name if record else "the input"


class History(Trace):
    """What Triton did to one kernel, or to several in turn. `stages` holds "ttir" and so on, where known."""

    passes: list[DumpRecord]  # type: ignore[assignment]
    start: Snapshot

    def __init__(self, passes: Sequence[DumpRecord], stages: Mapping[str, Snapshot] | None = None) -> None:
        super().__init__(passes[0].before, passes)
        self.stages = dict(stages or {})
        #: Of a capture from example arguments: those that the IR does not take, by position.
        self.compiled_in: dict[tuple[int, ...], Any] = {}
        self._origins: dict[Snapshot, dict[int, Origin]] = {}

    @staticmethod
    def of_kernels(kernels: list[History]) -> History:
        """Several compilations in turn, each of which keeps its own `stages`."""
        if len(kernels) == 1:
            return kernels[0]
        history = History([record for kernel in kernels for record in kernel.passes])
        history.kernels = kernels
        return history

    @cached_property
    def kernels(self) -> list[History]:
        """One history for each compilation in the log."""
        runs: list[list[DumpRecord]] = []
        for record in self.passes:
            if not runs or record.before is not runs[-1][-1].after:
                runs.append([])
            runs[-1].append(record)
        return [History(run) for run in runs] if len(runs) > 1 else [self]

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(record.kernel for record in self.passes))

    @property
    def metadata(self) -> Metadata:
        """What Triton recorded, such as `shared`. Empty for a log, which has none, or for several kernels."""
        return self.start.metadata if len(self.kernels) == 1 else {}

    @cached_property
    def shared_bytes(self) -> int | None:
        """Triton's own total of shared memory for the one kernel, if the history got that far."""
        if type(recorded := self.metadata.get("shared")) is int:
            return recorded
        found = _TOTAL.search(self._backwards()[0].printed) if len(self.kernels) == 1 else None
        return int(found[1]) if found else None

    @cached_property
    def allocated(self) -> Snapshot | None:
        """The first snapshot that has Triton's offsets in shared memory."""
        return next((side for side in reversed(self._backwards()) if _TOTAL.search(side.printed)), None)

    def _backwards(self) -> list[Snapshot]:
        """The snapshots in MLIR, from the last to the first."""
        sides = [side for record in reversed(self.passes) for side in (record.after, record.before)]
        return [side for side in dict.fromkeys(sides) if side.language == "MLIR"] or sides

    def _final_for(self, op_name: str) -> Snapshot:
        """The IR that gets lowered. Loops and branches are lowered before that, and LLVM's ops come after."""
        snapshots = self._backwards()
        if op_name.startswith("scf."):
            lowerings = (record for record in self.passes if record.name == "convert-scf-to-cf")
            return next((record.before for record in lowerings), snapshots[0])
        lowered = next((side for side in snapshots if side.op_counts["tt.func"]), snapshots[0])
        return lowered if lowered.op_counts[op_name] else snapshots[0]

    @property
    def error(self) -> Error | None:
        """The first failure, whichever kernel it struck."""
        return self.failed.error if self.failed else None

    @property
    def failed(self) -> DumpRecord | None:
        """The pass that has that failure."""
        return next((record for record in self.passes if record.error), None)

    @property
    def pipeline(self) -> list[str]:
        """Of a crash reproducer: its passes with their options, those after the failure too."""
        return self.failed.pipeline if self.failed else []

    def named(self, name: str) -> list[DumpRecord]:
        """Every run of the pass with this name."""
        found = [record for record in self.passes if record.name == name]
        if not found:
            names = ", ".join(dict.fromkeys(record.name for record in self.passes))
            raise Error(f"this history has no pass {name!r}; it has {names}")
        return found

    def bisect(self, grid: Any, *arguments: Any, timeout: float | None = None, **options: Any) -> Bisection:
        """Run snapshots on the CPU against the first, and name the pass after which the kernel stays wrong.

        The grid, the arguments and the options are those of a launch on the CPU. The arrays stay as they are.
        A snapshot that runs for more than `timeout` seconds is wrong.
        """
        from workbench.diagnose.bisection import bisect

        return bisect(self, grid, *arguments, timeout=timeout, **options)

    def origin(self, op: Op) -> Origin:
        """The origin of an op from the `graph` of any snapshot or stage here."""
        for snapshot in (*self._backwards(), *self.stages.values()):
            if isinstance(op, Op) and vars(snapshot).get("graph") is op.graph:
                origins = self.origins(snapshot)
                # An op with no line of its own, such as an empty yield, goes with the op around it.
                places = (outer.place for outer in (op, *op.ancestors()))
                lines = (place.line - snapshot.first_line for place in places if place)
                return next((origins[line] for line in lines if line in origins), Origin())
        raise Error(f"{op!r} is not an op of a snapshot in this history")

    def origins(self, snapshot: Snapshot) -> dict[int, Origin]:
        """The origin of each op of a snapshot, by the index of its first line in the snapshot's text."""
        makers = {record.after: record for record in self.passes if record.after is not record.before}
        if snapshot in self.stages.values() and snapshot not in (*makers, self.start):
            return self._origins_in_stage(snapshot)
        pending = []
        while snapshot not in self._origins and snapshot in makers:
            pending.append(makers[snapshot])
            snapshot = makers[snapshot].before
        if pending or snapshot not in self._origins:
            outline = snapshot.outline()
            self._origins.setdefault(snapshot, {op.lines[0]: Origin() for op in outline.ops})
        for record in reversed(pending):
            before, outline = outline, record.after.outline()
            self._origins[record.after] = _carry(self._origins[snapshot], record, before, outline)
            snapshot = record.after
        return self._origins[snapshot]

    def _origins_in_stage(self, stage: Snapshot) -> dict[int, Origin]:
        """A capture has each stage twice: as Triton kept it, and as the log printed it on other lines."""
        if stage not in self._origins:
            outline = stage.outline()
            alike = [side for side in reversed(self._backwards()) if side.op_counts == stage.op_counts]
            twin = next((side for side in alike if side.outline().same_ops(outline)), None)
            if twin is None:
                raise Error(
                    "the log has no snapshot of this stage, so its origins are unknown", Place(stage.file)
                )
            origins = self.origins(twin)
            self._origins[stage] = {
                own.lines[0]: origins[op.lines[0]]
                for own, op in zip(outline.ops, twin.outline().ops, strict=True)
            }
        return self._origins[stage]

    def blame(
        self, op_name: str = "ttg.convert_layout", snapshot: Snapshot | None = None
    ) -> pandas.DataFrame:
        """A row for each such op in a snapshot; by default, in each kernel's final TTGIR."""
        import pandas

        expect(op_name, str, "the name of an op, such as 'ttg.convert_layout'")
        expect(snapshot, Snapshot | None, "a snapshot of this history, such as a pass's `after`")
        rows = []
        for kernel in [self] if snapshot else self.kernels:
            chosen = snapshot or kernel._final_for(op_name)
            if not chosen.op_counts[op_name]:
                continue
            origins, outline = self.origins(chosen), chosen.outline()
            rebuilding = self._last_rebuilding(chosen) if op_name == CONVERSION else -1
            for line in (op.lines[0] for op in outline.ops if op.name == op_name):
                origin = origins[line]
                number = self.passes.index(origin.created_by) if origin.created_by else None
                rows.append(
                    (
                        chosen.first_line + line,
                        _name(origin.created_by),
                        None if number is None else number + 1,
                        origin.last_rewritten_by and origin.last_rewritten_by.name,
                        origin.certain,
                        _REBUILDS_CONVERSIONS if rebuilding > (-1 if number is None else number) else None,
                        outline.lines[line].strip(),
                    )
                )
        columns = [
            "line",
            "created by",
            "pass number",
            "last rewritten by",
            "certain",
            "may be rebuilt by",
            "op",
        ]
        return pandas.DataFrame(rows, columns=columns).astype({"pass number": "Int64"})

    def _last_rebuilding(self, snapshot: Snapshot) -> int:
        """The number of the last pass up to a snapshot that rebuilds conversions, or -1."""
        for number, record in reversed(list(enumerate(self.passes))):
            if record.after is snapshot:
                if record.name == _REBUILDS_CONVERSIONS and record.known:
                    return number
                snapshot = record.before
        return -1

    def op_counts(self) -> pandas.DataFrame:
        """A row for each pass and a column for each op: how many there are after it."""
        import pandas

        counts = [record.after.op_counts for record in self.passes]
        names = pandas.Index([record.name for record in self.passes], name="pass")
        return pandas.DataFrame(counts, index=names).fillna(0).astype(int).sort_index(axis="columns")

    def table(self, rule: str | None = None) -> pandas.DataFrame:
        """Triton does not tell its steps, so a row is a pass: any pass, or the one named."""
        import pandas

        table = pandas.DataFrame(map(_row, self.named(rule) if rule else self.passes))
        # As nullable booleans the column can select rows, even where a result is unknown.
        return table.astype({"changed": "boolean"}) if len(table) else table

    def __repr__(self) -> str:
        outcome = f"\n{self.error}" if self.error else ""
        return f"<History of {len(self.passes)} passes over {self.name or 'a module'}>{outcome}"


def _row(record: DumpRecord) -> dict[str, object]:
    before, after = record.before.op_counts, record.after.op_counts
    return {
        "kernel": record.kernel,
        "pass": record.name,
        "changed": record.changed if record.known else None,
        "ops": after.total(),
        "more": _listed(after - before),
        "fewer": _listed(before - after),
    }


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def _carry(
    earlier: dict[int, Origin], record: DumpRecord, before: Outline, after: Outline
) -> dict[int, Origin]:
    """The origins after a pass, from those before it."""
    diff = Diff(before, after)
    origins = dict.fromkeys(diff.added, Origin(record))
    for line, was in diff.pairs.items():
        origin = earlier[was]
        if line in diff.rewritten:
            origin = origin._replace(last_rewritten_by=record)
        if line in diff.moved:
            origin = origin._replace(last_moved_by=record)
        if line in diff.uncertain:
            rivals = [Origin(record) if rival is None else earlier[rival] for rival in diff.uncertain[line]]
            creators = {
                creator
                for rival in (origin, *rivals)
                for creator in (rival.created_by, *rival.other_creators)
            }
            origin = origin._replace(guessed=True, other_creators=frozenset(creators - {origin.created_by}))
        origins[line] = origin
    return origins
