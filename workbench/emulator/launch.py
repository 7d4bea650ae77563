"""A launch: its arguments are checked, the kernel is run, and if that leaves a doubt it is run again.

The usual build of a kernel only notices a division by zero, a read of unwritten memory or a false hint.
Whether such a value reaches an output, and which op overflowed before an access went out of bounds, is for a
careful build to say. That is compiled when it is first needed, and runs from the arrays as they were.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from workbench import codegen
from workbench.emulator import arrays, faults, linking
from workbench.emulator.core import FIRST_TAG, Core, Reachable
from workbench.emulator.machine.state import Fault
from workbench.emulator.plan import Care
from workbench.emulator.provisions import provide
from workbench.emulator.residents import MOST_RESIDENT
from workbench.emulator.run import Build, Job, Printer, Run
from workbench.errors import Error, Note
from workbench.runtime.binding import Array, Binding, bind, checked_grid
from workbench.runtime.descriptor import array_of

_OPTIONS = ("races", "cores", "reachable", "keep")
#: A launch on arrays of up to this many bytes is kept unasked, so that it can be watched.
_MOST_KEPT_BYTES = 2 << 20
_MOST_PROGRAMS = 2**62


class Launcher:
    """`rebuild` lowers the kernel again, with more care."""

    def __init__(self, build: Build, rebuild: Callable[[Care], Build]) -> None:
        self.signature, self.plan = build.signature, build.plan
        self.build, self._rebuild = build, cache(rebuild)
        self.last: KeptLaunch | None = None

    @cached_property
    def asm(self) -> str:
        return codegen.assembly(self.build.llvm, linking.for_kernels())

    def save(self, path: str | os.PathLike[str]) -> None:
        raise Error("only a kernel for an NVIDIA GPU can be saved: compile it for a target such as cuda:90")

    def launch(self, grid: Any, arguments: Sequence[Any], keep: bool | None = None, **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                raise self.signature.error(
                    f"the CPU has no option '{name}' (its options: {', '.join(_OPTIONS)})"
                )
        reachable = options.pop("reachable", ())
        others = list(reachable) if isinstance(reachable, list | tuple) else [reachable]
        job, self.last = self._job(grid, arguments, others, **options), None
        passed = map(array_of, (*arguments, *others))
        given = [arrays.as_numpy(each) for each in passed if hasattr(each, "__dlpack__")]
        if sum(array.nbytes for array in given) <= _MOST_KEPT_BYTES if keep is None else keep:
            self.last = KeptLaunch(job, given, _contents(given))
        if error := self._run(job, Printer(partial(print, flush=True))):
            raise error

    def _job(
        self, grid: Any, arguments: Sequence[Any], others: Sequence[Any], races: Any = None, cores: Any = None
    ) -> Job:
        signature, checks = self.signature, bool(self.plan.races if races is None else races)
        sizes = checked_grid(signature, grid)
        if math.prod(sizes) > _MOST_PROGRAMS:
            raise signature.error(f"the grid {sizes} has too many programs to count")
        if cores is not None and not (isinstance(cores, int) and 1 <= cores <= MOST_RESIDENT):
            raise signature.error(f"cores must be a number from 1 to {MOST_RESIDENT}, not {cores!r}")
        words, bound = bind(signature, arguments, arrays.describe)
        passed, owned = provide(signature, self.plan, Binding(words, bound), math.prod(sizes))
        known = [Reachable(f"the argument {parameter.name}", array) for parameter, array in bound.values()]
        for number, other in enumerate(others):
            try:
                known.append(Reachable(f"reachable[{number}]", arrays.describe(other)))
            except Error as error:
                raise signature.error(f"reachable[{number}] {error.cause}") from None
        if checks or self.plan.is_guarded:
            written = [
                array
                for tag, (parameter, array) in enumerate(bound.values(), FIRST_TAG)
                if parameter.written or tag in self.plan.written_tags
            ]
            known = [each._replace(watched=self._may_change(each.array, written)) for each in known]
        own = [Reachable(name, arrays.describe(array)) for name, array in owned.items()]
        return Job(sizes, passed, own + known, checks, cores, list(owned.values()))

    def _may_change(self, array: Array, written: Iterable[Array]) -> bool:
        """An array that is only read can have no race, and so needs no watching."""
        start, _, _, extent = arrays.footprint(array)
        others = map(arrays.footprint, written)
        return self.plan.makes_pointers or any(
            -extent < start - other.start < other.extent for other in others
        )

    def _run(self, job: Job, printer: Printer) -> Error | None:
        with Run(self.build, job, printer) as run:
            faulted, doubted = run.first("fault"), run.first("doubted")
            if not doubted and not (faulted and faulted.machine.fault == Fault.UNDECIDED):
                return self._outcome(run)
            # After a false hint the usual build goes on, and so meets the fault that a GPU would.
            on_gpu = faults.after_false_hint(faulted, self.plan) if faulted else None
            run.undo()
        with Run(self._rebuild(Care.UNDEFINED), job, printer) as run:
            error = self._outcome(run)
        if error and on_gpu and error.cause != on_gpu.cause:
            error.notes.append(Note(f"as it is compiled, {on_gpu.cause}", on_gpu.place))
        return error or on_gpu

    def _outcome(self, run: Run) -> Error | None:
        plan, faulted = run.build.plan, run.first("fault")
        if faulted is None:
            stuck = run.residents.stuck
            return faults.spinning(stuck, plan, run.residents.live, run.unstarted()) if stuck else None
        error = faults.explain(faulted, plan)
        if doubt := self.plan.doubts.get(Fault(faulted.machine.fault)):
            error.notes.append(doubt)
        if faulted.machine.fault == Fault.OUTSIDE_ARRAY and run.job.checks and plan.may_overflow:
            run.undo()
            self._blame(error, run.job, faulted)
        return error

    def _blame(self, error: Error, job: Job, faulted: Core) -> None:
        """Without atomics no program depends on another, so the one that failed can run alone."""
        program = faulted.machine.program
        alone = None if self.plan.has_atomics else range(program, program + 1)
        with Run(self._rebuild(Care.OVERFLOW), job, Printer(lambda lines: None), alone) as run:
            if (again := run.first("fault")) and again.machine.fault == Fault.OUTSIDE_ARRAY:
                faults.blame_address(error, again.machine, run.build.plan)


class KeptLaunch(NamedTuple):
    """A launch, its arrays, and what those that can be written held before it."""

    job: Job
    arrays: Sequence[np.ndarray]
    before: list[tuple[np.ndarray, np.ndarray]]

    def repeat(self, build: Build) -> None:
        """Run other code as that launch was run, in the same memory, which is then put back as it is now.

        A fault ends it quietly, since that launch has raised it already.
        """
        now = _contents([array for array, _ in self.before])
        try:
            _restore(self.before)
            with Run(build, self.job._replace(checks=False), Printer(lambda lines: None)):
                pass
        finally:
            _restore(now)


def _contents(given: Iterable[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(array, array.copy()) for array in given if array.flags.writeable]


def _restore(contents: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    for array, content in contents:
        if array.flags.writeable:
            array[...] = content
