"""The points in a history at which a kernel is whole, so that a bisection may run it there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from workbench.dumps.history import History
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.passes.memory.triton_progress import GLUON, PLACING_PASSES

LOWERING = "lowering"


class Stop(NamedTuple):
    """The kernel after a pass. `number` is the pass's place in the stepper, where 0 is the input."""

    name: str
    number: int
    snapshot: Snapshot
    #: None if the history does not tell which passes have run.
    passes_run: frozenset[str] | None = None
    options: str = ""

    def module(self) -> Module:
        """Passes that change nothing share a snapshot, but what the CPU may add depends on which have run."""
        graph = self.snapshot.graph.copy()
        graph.syntax = replace(graph.syntax, passes_run=self.passes_run)
        ops = graph.ops()
        waiting = [op for op in ops if row_of(op).awaits and "ttg.partition" in op.attrs]
        if waiting and not graph.ops("ttg.warp_specialize"):
            raise Error("its partitions wait for each other, but have no warps of their own yet")
        return Module(graph)


def stops_of(history: History) -> Iterator[Stop]:
    """The input, the result of each pass that matters, and the PTX if there is any."""
    # No pass fences a Gluon kernel up to 3.6, so its first snapshots must go without fences too.
    run = {record.name for record in history.passes} & {GLUON}

    def passes_run() -> frozenset[str] | None:
        return None if history.start.passes_run is None else frozenset(run)

    yield Stop("input", 0, history.start, passes_run())
    changed_at, lowered_at = 0, len(history.passes)
    for number, record in enumerate(history.passes, 1):
        if record.error or _is_lowered(record.after):
            lowered_at = number
            break
        run.add(record.name)
        changed_at = number if record.changed else changed_at
        # What a pass prints halfway through its work need not mean what the kernel does.
        if record.known and not record.is_phase and (changed_at or record.name in PLACING_PASSES):
            yield Stop(record.name, changed_at or number, record.after, passes_run(), record.options)
            changed_at = 0
    if "ptx" in history.stages:
        yield Stop(LOWERING, lowered_at, history.stages["ptx"])


def _is_lowered(snapshot: Snapshot) -> bool:
    return not snapshot.op_counts["tt.func"]
