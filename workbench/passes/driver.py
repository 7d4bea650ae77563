"""Drains passes: records their steps and edits, and checks the IR as they go."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Generator, Iterable
from contextvars import ContextVar
from typing import Any

from workbench.errors import Error, Note, Place
from workbench.ir import edits
from workbench.ir.checks import check_op
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.passes.registry import BUILT_IN, Pass, PassLike, find_pass
from workbench.passes.step import Step
from workbench.passes.trace import PassRecord, Trace

#: Told of each step as it is taken, so that a view can show progress, or stop the work by raising.
on_step: ContextVar[Callable[[Step], None] | None] = ContextVar("on_step", default=None)

#: A pass that takes this many steps for each op is taken to be in an endless loop.
STEPS_PER_OP = 200
STEPS_AT_LEAST = 100_000


def run_passes(module: Module, passes: Iterable[PassLike]) -> Trace:
    """Run the passes in order. An error carries the trace up to the failure."""
    chosen = [find_pass(wanted) for wanted in passes]
    trace = Trace(module, [])
    for pass_ in chosen:
        record = PassRecord(pass_.name, trace.module, trace.module)
        trace.passes.append(record)
        try:
            _run(pass_, record)
        except Error as error:
            record.error, error.trace = error, trace
            raise
    return trace


def _run(pass_: Pass, record: PassRecord) -> None:
    graph = record.before.graph.copy()
    try:
        result = _drain(pass_, graph, record.steps)
        if graph.log:
            unexplained = Step("edit", "The pass made these edits after its last step.")
            _record(unexplained, pass_, graph, record.steps, None)
        if isinstance(result, Module):
            record.after = result
        elif any(step.edits for step in record.steps):
            edited = Module(graph)
            edited.verify()
            record.after = edited
    except Error as error:
        if pass_.name not in BUILT_IN:
            last = record.steps[-1].pass_line if record.steps else None
            place = _last_line_of(pass_, error) or last
            error.notes.append(Note(f"in pass '{pass_.name}', after {len(record.steps)} steps", place))
        raise
    except Exception as error:
        cause = f"pass '{pass_.name}' raised {type(error).__name__} after {len(record.steps)} steps: {error}"
        raise Error(cause, _last_line_of(pass_, error)) from error
    record.changed = record.after is not record.before


def _drain(pass_: Pass, graph: Graph, steps: list[Step]) -> Any:
    """Take every step, and give what the generator returns: a lowering returns its new module."""
    generator = pass_(graph)
    limit = max(STEPS_AT_LEAST, STEPS_PER_OP * len(graph.ops()))
    observer = on_step.get()
    while len(steps) < limit:
        try:
            step = next(generator)
        except StopIteration as finished:
            return finished.value
        if not isinstance(step, Step):
            raise Error(f"pass '{pass_.name}' yielded {step!r}, not a Step", _paused_at(generator))
        _record(step, pass_, graph, steps, _paused_at(generator))
        if observer:
            observer(step)
    raise Error(f"pass '{pass_.name}' was stopped after {limit:,} steps: it does not seem to end")


def _record(step: Step, pass_: Pass, graph: Graph, steps: list[Step], line: Place | None) -> None:
    step.pass_name, step.pass_line, step.edits = pass_.name, step.pass_line or line, tuple(graph.log)
    graph.log.clear()
    steps.append(step)
    # Types may disagree until the pass ends, so an op is checked when it is made, moved or rewired.
    touched = {edit.op for edit in step.edits if isinstance(edit, edits.Position | edits.Rewire)}
    for op in map(graph.op, sorted(touched)):
        if not op.erased:
            check_op(op)


def _paused_at(generator: Generator[Step, None, Any]) -> Place | None:
    """The `yield` that produced the step, through any `yield from`."""
    innermost: Any = generator
    while getattr(innermost.gi_yieldfrom, "gi_frame", None):
        innermost = innermost.gi_yieldfrom
    return Place(innermost.gi_code.co_filename, innermost.gi_frame.f_lineno)


def _last_line_of(pass_: Pass, error: Exception) -> Place | None:
    file = pass_.function.__code__.co_filename
    lines = [
        line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file
    ]
    return Place(file, lines[-1]) if lines else None
