"""Runs the counting build of a kernel, over its grid or a sample of it, and reads the meters."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.emulator import arrays, faults, linking, meters
from workbench.emulator.core import Core
from workbench.emulator.launch import Launcher
from workbench.emulator.machine import counters
from workbench.emulator.machine.counters import Kind, Meter
from workbench.emulator.machine.state import Fault, Launch
from workbench.emulator.native import WORD, Words, as_array, fields_of
from workbench.emulator.plan import Care, Plan
from workbench.emulator.run import Build, Job, Printer, Run
from workbench.emulator.sampling import sample_of
from workbench.emulator.worst_requests import WorstRequests
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES
from workbench.runtime.descriptor import array_of

#: The columns of `Counted.readings`, which are a meter's first fields.
READINGS = ("requests", "sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts", "amount")
_SETTINGS = ("kind", "size", "phase", "banks", "joins_pairs")
#: A launch is sampled if it would take more warp instructions than this, which is about a second's work.
_MOST_WORK = 6_000_000
_PILOTS, _FEWEST_SAMPLED = 4, 8
#: What an access, an op of lowered IR, and a program's start are worth in those instructions.
_ACCESS_WORK, _OP_WORK, _PROGRAM_WORK = 12, 8, 100
_MULTIPLY_ADD_BITS_PER_WORK = 1 << 14


class Counted(NamedTuple):
    plan: Plan
    grid: tuple[int, int, int]
    #: How many programs were counted. What follows is scaled to the whole grid.
    programs: int
    #: A row for each of the plan's meters.
    readings: np.ndarray
    #: The bytes of the sectors that were read, and of those that were written, each sector once.
    footprint: int
    worst: WorstRequests
    #: The start and the end of the memory that holds each array. Sectors are counted from the start.
    storages: list[tuple[int, int]]


class _Storages:
    """The memory that holds a launch's arrays, in the form of the machine's `Storage` records."""

    def __init__(self, job: Job, given: Iterable[Any]) -> None:
        starts = {arrays.describe(each).address: storage_start(each) for each in given}
        spans: dict[int, int] = {}
        for each in job.arrays:
            first, _, _, extent = arrays.footprint(each.array)
            own = first - (first - starts.get(each.array.address, 0)) % LINE_BYTES
            spans[own] = max(spans.get(own, 0), first + extent)
        # An array's first line may begin inside the array before it, which must then be found first.
        self.spans = sorted((start, end) for start, end in spans.items() if end > start)
        self._touched = [
            np.zeros((-((start - end) // SECTOR_BYTES), 2), np.uint8) for start, end in self.spans
        ]
        rows = [(*span, own.ctypes.data) for span, own in zip(self.spans, self._touched, strict=True)]
        self.records = np.array([*rows, (0, 0, 0)], np.int64)

    def footprint(self, scale: float) -> int:
        """A sample's is scaled, but never past the size of an array."""
        return SECTOR_BYTES * sum(
            min(len(way), round(scale * np.count_nonzero(way))) for own in self._touched for way in own.T
        )


def storage_start(array: Any) -> int:
    """A GPU's allocator would align this, whatever NumPy's has done."""
    if hasattr(array, "untyped_storage"):
        return int(array.untyped_storage().data_ptr())
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return arrays.footprint(arrays.describe(array)).start


class _CountingRun(Run):
    def __init__(self, build: Build, job: Job, storages: _Storages, chosen: Sequence[int] | None) -> None:
        super().__init__(build, job, Printer(print), None if chosen is None else range(len(chosen)))
        self._storages, self._chosen = storages, np.array(chosen or (), np.int64)
        self._places = np.array([meter.offset // WORD for meter in build.plan.meters], np.int64)
        if chosen is not None:
            Launch(ctypes.addressof(self._shared)).chosen = Words(self._chosen.ctypes.data)

    def _new_core(self) -> Core:
        core, settings = super()._new_core(), self.build.plan.meters
        for name in _SETTINGS:
            self._notes(core)[self._field(name)] = [int(getattr(meter, name)) for meter in settings]
        self._notes(core)[self._field("storages")] = self._storages.records.ctypes.data
        return core

    def _notes(self, core: Core) -> np.ndarray:
        return as_array(core.get("notes"), self.build.plan.notes // WORD, np.uint64)

    def _field(self, name: str) -> np.ndarray:
        return self._places + fields_of(Meter)[name][0] // WORD

    def readings(self, worst: WorstRequests) -> np.ndarray:
        plan, total = self.build.plan, np.zeros((len(self._places), len(READINGS)), np.uint64)
        if faulted := self.first("fault"):
            if faulted.machine.fault == Fault.UNDECIDED:
                cause = (
                    "an index is negative or overflows where a wide access takes for granted that it does not"
                )
                raise plan.sites[faulted.machine.fault_site].error(f"cannot be profiled: {cause}")
            raise faults.explain(faulted, plan)
        if stuck := self.residents.stuck:
            raise faults.spinning(stuck, plan, self.residents.live, self.unstarted())
        close = ctypes.CFUNCTYPE(None, ctypes.c_int64)(linking.address_of(counters.close))
        for core in self.residents.cores:
            for meter in plan.meters:
                close(core.get("notes") + meter.offset)
            total += np.stack([self._notes(core)[self._field(name)] for name in READINGS], 1)
            worst.take_from(self._notes(core))
        return total.astype(np.int64)


def count(
    launcher: Launcher, grid: Any, arguments: Sequence[Any], sample: Any = True, **options: Any
) -> Counted:
    """`sample` is True to sample a large grid, False to run every program, or about how many to run."""
    if not isinstance(sample, int) or (sample is not False and sample < 1):
        raise launcher.signature.error(f"sample must be True, False or a number of programs, not {sample!r}")
    for name, what in ("races", "look for races"), ("keep", "keep its arguments"):
        if options.pop(name, False):
            raise launcher.signature.error(f"a profiled launch does not {what}: launch it again for that")
    job, build = launcher.job(grid, arguments, races=False, **options), launcher.rebuild(Care.COUNTING)
    given = [each for each in map(array_of, arguments) if hasattr(each, "__dlpack__")]
    total, storages, worst = math.prod(job.grid), _Storages(job, given), WorstRequests(build.plan)

    def run(chosen: Sequence[int] | None, worst: WorstRequests) -> np.ndarray:
        if chosen is not None and not chosen:
            return np.zeros((len(build.plan.meters), len(READINGS)), np.int64)
        running = _CountingRun(build, job, storages, chosen)
        with running:
            return running.readings(worst)

    # A program that waits for another would wait for ever if that were left out.
    if sample is False or build.plan.may_spin or total <= (2 * _FEWEST_SAMPLED if sample is True else sample):
        readings = run(None if total else [], worst)
        return Counted(build.plan, job.grid, total, readings, storages.footprint(1), worst, storages.spans)
    pilots: dict[int, tuple[np.ndarray, WorstRequests]] = {}
    if sample is True:
        # These tell what a program costs. No program may run twice, since it may update an array.
        for number in sample_of(job.grid, _PILOTS):
            own = WorstRequests(build.plan)
            pilots[number] = run([number], own), own
        work = _work(build.plan, np.mean([readings for readings, _ in pilots.values()], 0))
        sample = max(_FEWEST_SAMPLED, _MOST_WORK // work)
    chosen = range(total) if pilots and total <= 2 * sample else sample_of(job.grid, sample)
    readings = run([number for number in chosen if number not in pilots], worst)
    for more, own in (pilot for number, pilot in pilots.items() if number in chosen):
        readings += more
        worst.merge(own)
    scale = total / len(chosen)
    footprint = storages.footprint(scale)
    return Counted(build.plan, job.grid, len(chosen), readings * scale, footprint, worst, storages.spans)


def _work(plan: Plan, readings: np.ndarray) -> int:
    """It is reckoned from counts, and not timed, so that a launch is always sampled alike."""
    worth = {
        meters.INSTRUCTIONS: 1,
        meters.RUNS: _OP_WORK,
        meters.MULTIPLY_ADD_BITS: 1 / _MULTIPLY_ADD_BITS_PER_WORK,
    }
    requests, amounts = (readings[:, READINGS.index(name)].tolist() for name in ("requests", "amount"))
    accesses = sum(own for own, meter in zip(requests, plan.meters, strict=True) if meter.kind != Kind.TALLY)
    marked = sum(worth.get(mark.counter, 0) * mark.times * amounts[mark.meter] for mark in plan.marks)
    return int(_PROGRAM_WORK + _ACCESS_WORK * accesses + marked)
