"""Credits each change in a log to the pass that made it, which is seldom the one in the nearest header."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise

from workbench.dumps.history import DumpRecord
from workbench.dumps.log import Dump
from workbench.dumps.metadata import Metadata
from workbench.dumps.snapshot import Snapshot
from workbench.errors import Error, Note, Place
from workbench.tokens import STRING

#: These passes run another as part of their work, and go on working afterwards. The inner pass gets a header
#: and the end of the outer one gets none, so the inner one would seem to make the outer one's changes.
RUNS_INSIDE = {
    "inline": "canonicalize",
    "tritongpu-optimize-dot-operands": "canonicalize",
    "nvws-lower-aref": "nvws-assign-stage-phase",
    "convert-warp-specialize-to-llvm": "reconcile-unrealized-casts",
}
LAST_PASSES = ("enable-line-info", "convert-builtin-func-to-llvm")
UNLOGGED = "passes left out of the log"

_KERNEL = re.compile(rf"tt\.func (?:public )?@({STRING}|[\w$.]+)")
_FAILURE = re.compile(
    r"Pipeline failed|PassManager::run failed|Assertion [`']|LLVM ERROR|UNREACHABLE"
    r"|Segmentation fault|Aborted"
)


def split_kernels(dumps: Iterable[Dump]) -> Iterator[tuple[str, list[Dump]]]:
    """Each compilation's kernel name and dumps. Autotuning compiles the same name many times."""
    name, level, run = "", 0, list[Dump]()
    for dump in dumps:
        if dump.text and dump.whole:
            new_name, new_level = kernel_name(dump.text) or name, _level(dump.text)
            # An inliner opens every pipeline; release 3.9 runs a second after it has lowered control flow.
            opens = dump.when == "before" and dump.name in ("inline", "gluon-inline")
            restarts = run and opens and run[-1].name != "convert-scf-to-cf"
            if name and (restarts or new_level < level or new_name != name):
                yield name, run
                run = []
            name, level = new_name, new_level
        run.append(dump)
    yield name, run


def kernel_name(module: str) -> str:
    found = _KERNEL.search(module)
    return found[1] if found else ""


def _level(text: str) -> int:
    """How far a module has come: 0 for TTIR, 1 for TTGIR, 2 for LLVM."""
    return 2 if "tt.func" not in text else 1 if '"ttg.num-warps"' in text else 0


def credit(
    dumps: list[Dump], kernel: str, file: str, release: str | None, metadata: Metadata | None
) -> list[DumpRecord]:
    """One record for each pass of one compilation. Empty if it has no complete dump."""
    last = dumps[-1]
    kept = _without_inner_passes(_without_inner_passes(dumps, "before")[::-1], "after")[::-1]
    states = _snapshots(_one_per_pass(kept), file, release, metadata)
    if not states:
        return []
    running, start = states[0]
    records = []
    if running.when != "before":
        records.append(DumpRecord(running.name, start, None, kernel, running.options))
    for (previous, before), (dump, after) in pairwise(states):
        if dump.when == "after":
            records.append(DumpRecord(dump.name, before, after, kernel, dump.options))
        elif dump.when == "inside":
            records.append(
                DumpRecord(f"{running.name} ({dump.name})", before, after, kernel, running.options)
            )
        elif previous.when != "after":
            records.append(DumpRecord(running.name, before, after, kernel, running.options))
        elif after is not before:
            records.append(DumpRecord(UNLOGGED, before, after, kernel))
        if dump.when == "before":
            running = dump
    if states[-1][0].when != "after":
        records.append(DumpRecord(running.name, states[-1][1], None, kernel, running.options))
    start.passes_run = frozenset()
    for record in (record for record in records if record.known):
        record.after.passes_run = frozenset([record.name, *(record.before.passes_run or ())])
    if error := _failure(last, records[-1].name, file):
        end_in_failure(records, error, last.following)
    return records


def end_in_failure(records: list[DumpRecord], error: Error, output: str) -> None:
    """Lay the error on the last pass, unless MLIR's passes were over and LLVM had the kernel."""
    last = records[-1]
    if last.name in LAST_PASSES and "Pipeline failed" not in output:
        records.append(DumpRecord("LLVM", last.after, None, last.kernel))
    records[-1].error = error


def _without_inner_passes(dumps: list[Dump], when: str) -> list[Dump]:
    """Drop the dumps of a pass that runs inside another. In the order given, the outer one comes first."""
    kept, outer = [], ""
    for dump in dumps:
        if dump.when == when:
            # The inliner tidies function after function; the others run their inner pass once.
            if dump.name == RUNS_INSIDE.get(outer) and (outer != "inline" or dump.function):
                outer = outer if outer == "inline" else ""
                continue
            outer = dump.name
        kept.append(dump)
    return kept


def _one_per_pass(dumps: list[Dump]) -> list[Dump]:
    """Give every dump the whole module, and merge those of a pass that takes one function at a time."""
    merged: list[Dump] = []
    functions: set[str | None] = set()
    for dump in dumps:
        if dump.text is None:
            continue
        previous = merged[-1] if merged else None
        text = _with_function(previous.text or "", dump) if previous and not dump.whole else dump.text
        same_pass = previous and previous[:2] == dump[:2] and previous.function and dump.function
        if previous and same_pass and dump.function not in functions:
            if dump.when == "after" or not dump.whole:
                merged[-1] = dump._replace(text=text)
        else:
            merged.append(dump._replace(text=text))
            functions.clear()
        functions.add(dump.function)
    return merged


def _with_function(module: str, dump: Dump) -> str:
    """The module with one function replaced by its dump, which MLIR prints with no aliases."""
    assert dump.text and dump.function
    pattern = rf"(?m)^([ \t]*)\w+\.func [^@\n]*@{re.escape(dump.function)}\((?:.*\{{\n(?s:.*?)^\1\}})?.*\n"
    if old := re.search(pattern, module):
        return module[: old.start()] + textwrap.indent(dump.text, old[1]) + module[old.end() :]
    return module + dump.text


def _snapshots(
    dumps: list[Dump], file: str, release: str | None, metadata: Metadata | None
) -> list[tuple[Dump, Snapshot]]:
    """Most passes change nothing, and share the snapshot before them."""
    states: list[tuple[Dump, Snapshot]] = []
    for dump in dumps:
        assert dump.text is not None
        same = states and states[-1][1].printed == dump.text
        snapshot = states[-1][1] if same else Snapshot(dump.text, file, dump.line, release, metadata=metadata)
        states.append((dump, snapshot))
    return states


def _failure(last: Dump, name: str, file: str) -> Error | None:
    """Why a compilation ends where it does, if the log shows that it ends early."""
    place = Place(file, last.line)
    said = [Note(line) for line in complaints(last.following)]
    if last.text is None:
        return Error(f"the log breaks off inside a dump, so the result of '{name}' is unknown", place, said)
    if last.failed or _FAILURE.search(last.following):
        return Error(f"Triton stopped after it began '{name}'", place, said)
    return None


def complaints(output: str) -> list[str]:
    """The first few lines of Triton's output that say what went wrong."""
    lines = (line for line in output.split("\n") if "error: " in line or _FAILURE.search(line))
    return [line.strip()[:1000] for line in lines][:6]
