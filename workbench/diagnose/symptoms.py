"""What a reducer must keep: that a pass fails on a module, or that it changes what the module does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.diagnose.rounding import Reference
from workbench.diagnose.trials import Rig, without_numbers
from workbench.dumps.triton_passes import PassFailure
from workbench.errors import Error, Note
from workbench.ir.module import Module
from workbench.passes.registry import TRITON, Pass
from workbench.passes.trace import PassRecord


class Symptom(NamedTuple):
    """Two are the same if their `kind` is. `pipeline` has each pass with its options."""

    kind: str
    message: str
    pipeline: list[str]
    is_crash: bool


def symptom_of(module: Module, passes: Sequence[Pass], rig: Rig | None) -> Symptom | None:
    """Raises `Error` if the module cannot be put to the test. With no rig, only a failure is looked for."""
    try:
        trace = module.run(*passes)
    except Error as error:
        assert error.trace
        *done, failed = error.trace.passes
        if failed.name.startswith(TRITON) and not isinstance(error, PassFailure):
            raise
        said = [note.text.rpartition("error: ")[2] for note in error.notes if isinstance(error, PassFailure)]
        message = "\n".join([error.cause, *said])
        pipeline = [*map(_spelt, done), getattr(error, "pipeline", failed.name)]
        return Symptom(without_numbers(" ".join([error.cause, *said[:1]])), message, pipeline, True)
    if rig is None or not any(record.changed for record in trace.passes):
        return None
    before = rig.run(module)
    if problem := before.refusal or before.fault or before.race:
        problem.notes.append(Note("the module does this before any pass has run"))
        raise problem
    after, pipeline = rig.run(trace.module), [*map(_spelt, trace.passes)]
    if after.refusal:
        raise after.refusal
    if fault := after.fault or after.race:
        return Symptom(without_numbers(fault.cause), fault.cause, pipeline, False)
    difference = Reference(rig, before, module).difference(after)
    return Symptom("differs", str(difference), pipeline, False) if difference else None


def _spelt(record: PassRecord) -> str:
    return record.steps[0].facts["pipeline"] if record.name.startswith(TRITON) else record.name
