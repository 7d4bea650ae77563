"""A launch: its arguments are checked, the kernel is run, and if that leaves a doubt it is run again.

The usual build of a kernel only notices a division by zero, a read of unwritten memory or a false hint.
Whether such a value reaches an output, and which op overflowed before an access went out of bounds, is for a
careful build to say. That is compiled when it is first needed, and runs from the arrays as they were.
"""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from workbench import codegen
from workbench.arguments import as_list
from workbench.emulator import arrays, faults, linking, skipping
from workbench.emulator.core import FIRST_TAG, Core, Reachable
from workbench.emulator.machine.state import Fault
from workbench.emulator.plan import Care
from workbench.emulator.provisions import provide
from workbench.emulator.residents import MOST_RESIDENT
from workbench.emulator.run import Build, Job, Printer, Progress, Run, restore
from workbench.emulator.timeline import with_timeline
from workbench.errors import Error, Note
from workbench.runtime.binding import Array, bind, checked_grid
from workbench.runtime.descriptor import array_of

_OPTIONS = ("races", "cores", "reachable", "keep", "skip", "undo", "progress", "profile")
#: A launch on arrays of up to this many bytes is kept unasked, so that it can be watched.
_MOST_KEPT_BYTES = 2 << 20
_MOST_PROGRAMS = 2**62
_EMPTY = Array(0, "uint8", 1, (0,), (1,), True)


class Launcher:
    """`rebuild` lowers the kernel again, with more care."""

    def __init__(self, build: Build, rebuild: Callable[[Care], Build]) -> None:
        self.signature, self.plan = build.signature, build.plan
        self.build, self.rebuild = build, cache(rebuild)
        self.last: KeptLaunch | None = None
        #: A further check, which is given what a launch is.
        self.before_launch: Callable[..., None] | None = None

    @cached_property
    def asm(self) -> str:
        return codegen.assembly(self.build.llvm, linking.for_kernels())

    def save(self, path: str | os.PathLike[str]) -> None:
        raise Error("only a kernel for an NVIDIA GPU can be saved: compile it for a target such as cuda:90")

    def launch(self, grid: Any, arguments: Sequence[Any], keep: bool | None = None, **options: Any) -> None:
        job, self.last = self.job(grid, arguments, **options), None
        if job.checks and self.before_launch and skipping.PROMISES not in job.skipped:
            self.before_launch(grid, arguments, **options)
        if keep or keep is None:
            passed = map(array_of, (*arguments, *_listed(options.get("reachable", ()))))
            given = [arrays.as_numpy(each) for each in passed if hasattr(each, "__dlpack__")]
            if keep or sum(array.nbytes for array in given) <= _MOST_KEPT_BYTES:
                self.last = KeptLaunch(job, given, _contents(given))
        printer = Printer(_print)
        error = self._run(job, printer)
        if error and job.checks and error.check in job.skipped:
            # The checks of promises are part of the code, and so are made with all the others or not at all.
            restore(job.before)
            error = self._run(job._replace(checks=False), printer)
        if error:
            raise error

    def rehearse(self, grid: Any, arguments: Sequence[Any], **options: Any) -> Error | None:
        """The fault that a launch would raise. It prints nothing, and with checks on it changes no array."""
        job = self.job(grid, arguments, **options)
        error = self._run(job._replace(is_undone=True), Printer(lambda lines: None))
        return None if error and error.check in job.skipped else error

    def job(
        self,
        grid: Any,
        arguments: Sequence[Any],
        races: Any = None,
        cores: Any = None,
        reachable: Any = (),
        skip: str | Iterable[str] = (),
        undo: bool = False,
        progress: Progress | None = None,
        **unknown: Any,
    ) -> Job:
        for name in unknown:
            raise self.signature.error(f"the CPU has no option '{name}' (its options: {', '.join(_OPTIONS)})")
        signature, checks = self.signature, bool(self.plan.races if races is None else races)
        sizes = checked_grid(signature, grid)
        if has_clusters := self.plan.cluster != (1, 1, 1):
            sizes = checked_grid(signature, [*map(operator.mul, sizes, self.plan.cluster)])
        if math.prod(sizes) > _MOST_PROGRAMS:
            raise signature.error(f"the grid {sizes} has too many programs to count")
        if cores is not None and not (isinstance(cores, int) and 1 <= cores <= MOST_RESIDENT):
            raise signature.error(f"cores must be a number from 1 to {MOST_RESIDENT}, not {cores!r}")
        binding = bind(signature, arguments, arrays.describe)
        passed, owned = provide(signature, self.plan, binding, math.prod(sizes))
        named, written = [], []
        for tag, (parameter, array) in enumerate(binding.arrays.values(), FIRST_TAG):
            named.append((f"the argument {parameter.name}", array))
            if parameter.written or tag in self.plan.written_tags:
                written.append(arrays.footprint(array))
        for number, other in enumerate(_listed(reachable)):
            try:
                named.append((f"reachable[{number}]", arrays.describe(other)))
            except Error as error:
                raise signature.error(f"reachable[{number}] {error.cause}") from None
        watches = checks or self.plan.is_guarded
        known = [Reachable(name, arrays.describe(own) if own.size else _EMPTY) for name, own in owned.items()]
        if has_clusters:
            # Their barriers' counters order programs, and must be put back for a second run.
            known[-1] = known[-1]._replace(watched=watches)
        known += [
            Reachable(name, array, watches and self._may_change(array, written)) for name, array in named
        ]
        job = Job(sizes, passed, known, checks, cores, list(owned.values()), False, undo, progress)
        return self._skipping(job, as_list(skip)) if skip else job

    def _skipping(self, job: Job, kinds: Sequence[str]) -> Job:
        for kind in kinds:
            if kind not in skipping.KINDS:
                known = ", ".join(skipping.KINDS)
                raise self.signature.error(f"there is no check {kind!r} to skip: the kinds are {known}")
        before = _contents(arrays.as_numpy(each.array) for each in job.arrays if each.watched)
        watches = skipping.GLOBAL_RACES not in kinds
        known_arrays = [each._replace(watched=each.watched and watches) for each in job.arrays]
        return job._replace(arrays=known_arrays, skipped=kinds, before=before)

    def _may_change(self, array: Array, written: Iterable[arrays.Footprint]) -> bool:
        """An array that is only read can have no race, and so needs no watching."""
        start, _, _, extent = arrays.footprint(array)
        for other in written:
            if -extent < start - other.start < other.extent:
                return True
        return self.plan.makes_pointers

    def _run(self, job: Job, printer: Printer) -> Error | None:
        with Run(self.build, job, printer) as run:
            faulted, doubted = run.first("fault"), run.first("doubted")
            if not doubted and not (faulted and faulted.machine.fault == Fault.UNDECIDED):
                return self._outcome(run)
            # After a false hint the usual build goes on, and so meets the fault that a GPU would.
            on_gpu = faults.after_false_hint(faulted, self.plan) if faulted else None
            run.undo()
        with Run(self.rebuild(Care.UNDEFINED), job, printer) as run:
            error = self._outcome(run)
            if on_gpu and job.is_undone_by_faults:
                run.undo()
        if error and on_gpu and error.cause != on_gpu.cause:
            error.notes.append(Note(f"as it is compiled, {on_gpu.cause}", on_gpu.place))
        return error or on_gpu

    def _outcome(self, run: Run) -> Error | None:
        plan, faulted = run.build.plan, run.first("fault")
        if faulted is None:
            if not (stuck := run.residents.stuck):
                return None
            error = faults.spinning(stuck, plan, run.residents.live, run.unstarted())
            return with_timeline(error, stuck.machine, plan, self.plan.path)
        error, fault = faults.explain(faulted, plan), Fault(faulted.machine.fault)
        is_promise = isinstance(error, faults.BrokenPromise)
        error.check = skipping.PROMISES if is_promise else skipping.KIND_OF.get(fault)
        if doubt := self.plan.doubts.get(fault):
            error.notes.append(doubt)
        if fault == Fault.OUTSIDE_ARRAY and run.job.checks and plan.may_overflow:
            run.undo()
            self._blame(error, run.job, faulted)
        return with_timeline(error, faulted.machine, plan, self.plan.path)

    def _blame(self, error: Error, job: Job, faulted: Core) -> None:
        """Without atomics no program depends on another, so the one that failed can run alone."""
        program = faulted.machine.program
        alone = None if self.plan.has_atomics else range(program, program + 1)
        with Run(self.rebuild(Care.OVERFLOW), job, Printer(lambda lines: None), alone) as run:
            if (again := run.first("fault")) and again.machine.fault == Fault.OUTSIDE_ARRAY:
                faults.blame_address(error, again.machine, run.build.plan)
            if job.is_undone_by_faults:
                run.undo()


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
            restore(self.before)
            with Run(build, self.job._replace(checks=False), Printer(lambda lines: None)):
                pass
        finally:
            restore(now)


def _print(lines: str) -> None:
    print(lines, flush=True)


def _listed(reachable: Any) -> list[Any]:
    return list(reachable) if isinstance(reachable, (list, tuple)) else [reachable]


def _contents(given: Iterable[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(array, array.copy()) for array in given if array.flags.writeable]
