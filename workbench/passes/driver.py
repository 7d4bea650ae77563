"""Drains passes: records their steps and edits, and checks the IR as they go."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from contextvars import ContextVar
from copy import copy
from difflib import get_close_matches
from functools import lru_cache
from types import GeneratorType
from typing import Any

from workbench.collector import collector_paused
from workbench.errors import Error, Note, Place
from workbench.ir import edits
from workbench.ir.checks import check_op
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.ir.ops import ROWS
from workbench.ir.syntax.translation import op_out
from workbench.passes.registry import BUILT_IN, TRITON, Pass, PassLike, find_passes
from workbench.passes.step import Step
from workbench.passes.trace import PassRecord, Trace
from workbench.passes.user_code import TracedLog, quoted, raised_at

#: Told of each step as it is taken, so that a view can show progress, or stop the work by raising.
on_step: ContextVar[Callable[[Step], None] | None] = ContextVar("on_step", default=None)

#: A pass that takes this many steps for each op and value is taken to be in an endless loop.
STEPS_PER_ID = 50
STEPS_AT_LEAST = 100_000


def run_passes(module: Module, passes: Iterable[PassLike]) -> Trace:
    """Run the passes in order. An error carries the trace up to the failure."""
    chosen = [pass_ for wanted in passes for pass_ in find_passes(wanted)]
    trace = Trace(module, [])
    for pass_ in chosen:
        record = PassRecord(pass_.name, trace.module, trace.module, options=pass_.spelt_options)
        trace.passes.append(record)
        try:
            _run(pass_, record)
        except Error as error:
            record.error, error.trace = error, trace
            raise
    return trace


def _run(pass_: Pass, record: PassRecord) -> None:
    ours, file = pass_.name in BUILT_IN or pass_.name.startswith(TRITON), pass_.function.__code__.co_filename
    try:
        with collector_paused() if ours else nullcontext():
            record.after = _transform(pass_, record.before, record.steps, None if ours else TracedLog(file))
    except Error as error:
        if not ours:
            where = f"in pass '{pass_.name}', after {len(record.steps)} steps"
            error.notes.append(quoted(where, raised_at(error, file)))
        raise
    except (Exception, SystemExit, GeneratorExit) as error:
        cause = f"pass '{pass_.name}' raised {type(error).__name__} after {len(record.steps)} steps: {error}"
        raise Error(*quoted(cause, raised_at(error, file))) from error
    record.changed = record.after is not record.before and not _prints_the_same(record)


def _prints_the_same(record: PassRecord) -> bool:
    """Whether the pass only set what was there already, or what the module's release does not write."""
    made = [edit for step in record.steps for edit in step.edits]
    if not made or not all(isinstance(edit, edits.Rename | edits.SetAttribute) for edit in made):
        return False
    release = record.before.release
    for edit in made:
        old, new = (op_out(side.graph.op(edit[0]), release) for side in (record.before, record.after))
        if (old.name, old.attrs) != (new.name, new.attrs):
            return False
    return True


def _transform(pass_: Pass, module: Module, steps: list[Step], traced: TracedLog | None) -> Module:
    """A user's pass is `traced`: each of its steps is checked at once, and a slip is found in its code."""
    graph = module.graph.copy()
    if traced is not None:
        graph.log = traced
    result = _drain(pass_, graph, steps)
    if isinstance(result, Module):  # A lowering returns its new module.
        return result
    if not any(step.edits for step in steps):
        return module
    edited = Module(graph)
    try:
        edited.verify()
    except Error as error:
        error.notes += _blame(error, graph, steps)
        raise
    return edited


def _drain(pass_: Pass, graph: Graph, steps: list[Step]) -> Any:
    """Take every step, and give what the generator returns."""

    def record(step: Step, line: Place | None) -> None:
        step.pass_name, step.pass_line, step.edits = pass_.name, step.pass_line or line, tuple(graph.log)
        graph.log.clear()
        steps.append(step)
        if isinstance(graph.log, TracedLog):
            _check(step, graph)

    generator = pass_(graph)
    limit = STEPS_AT_LEAST + STEPS_PER_ID * graph.last_id
    observer = on_step.get()
    while len(steps) < limit:
        try:
            step = next(generator)
        except StopIteration as finished:
            if graph.log:
                record(Step("edit", "The pass made these edits after its last step."), None)
            return finished.value
        if not isinstance(step, Step):
            raise Error(*quoted(f"pass '{pass_.name}' yielded {step!r}, not a Step", _paused_at(generator)))
        record(copy(step) if step.pass_name else step, _paused_at(generator))
        if observer:
            observer(steps[-1])
    raise Error(f"pass '{pass_.name}' was stopped after {limit:,} steps: it does not seem to end")


def _check(step: Step, graph: Graph) -> None:
    """Types may disagree until the pass ends, so an op is checked when it is made, moved or rewired."""
    touched: dict[Op, edits.Edit] = {}
    try:
        for edit in step.edits:
            if isinstance(edit, edits.Create | edits.Rename):
                _check_name(edit.name, graph.op(edit.op))
            if (
                isinstance(edit, edits.Position | edits.Rewire | edits.Rename)
                and not (op := graph.op(edit.op)).erased
            ):
                touched[op] = edit
                if isinstance(edit, edits.Position):
                    users = [user for result in op.results for user in result.users]
                    touched |= dict.fromkeys([*users, *op.walk()], edit)
        for op, edit in touched.items():  # noqa: B007 (the note below names the edit)
            check_op(op)
    except Error as error:
        error.notes.append(quoted("after this edit", _line_of(edit, step, graph)))
        raise


def _line_of(edit: edits.Edit, step: Step, graph: Graph) -> Place | None:
    return (graph.log.lines[id(edit)] if isinstance(graph.log, TracedLog) else None) or step.pass_line


def _check_name(name: str, op: Op) -> None:
    """An op of an unknown dialect is kept as it is; one of Triton's own that has no row is a slip."""
    if name not in ROWS and (name.startswith(("tt.", "ttg.")) or not re.fullmatch(r"\w+\.[\w.$]+", name)):
        close = get_close_matches(name, ROWS, n=1)
        raise Error(
            f"there is no op '{name}'" + (f": did you mean '{close[0]}'?" if close else ""), op._place
        )


def _blame(error: Error, graph: Graph, steps: list[Step]) -> list[Note]:
    """A note on the last step that edited the op at which the finished module is invalid, or its values."""
    suspects = [op for op in graph.ops() if op.place == error.place]
    ids = {value.id for op in suspects for value in (*op.operands, *op.results)} | {op.id for op in suspects}
    for number, step in reversed(list(enumerate(steps, 1))):
        for edit in reversed(step.edits):
            if edit[0] in ids:  # An edit's first field is what it changes.
                text = f"step {number} ({step.rule}) was the last to change it"
                return [quoted(text, _line_of(edit, step, graph))]
    last = next(step for step in reversed(steps) if step.edits)
    return [quoted("the last edit of the pass", _line_of(last.edits[-1], last, graph))]


_place = lru_cache(maxsize=1024)(Place)


def _paused_at(generator: Generator[Step, None, Any]) -> Place | None:
    """The `yield` that produced the step, through any `yield from`."""
    innermost: Any = generator
    while isinstance(innermost.gi_yieldfrom, GeneratorType):
        innermost = innermost.gi_yieldfrom
    return _place(innermost.gi_code.co_filename, innermost.gi_frame.f_lineno)
