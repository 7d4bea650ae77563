"""One run of one build of a kernel over a grid. The cores work in threads, so that Python can hear Ctrl-C."""

from __future__ import annotations

import ctypes
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench import codegen
from workbench.emulator import linking, skipping
from workbench.emulator.core import Core, Reachable, chip_bytes
from workbench.emulator.machine import global_races, heap, pages, scheduler
from workbench.emulator.machine.state import Launch, Thread
from workbench.emulator.native import WORD, fields_of, size_of
from workbench.emulator.plan import ENTRY, Plan
from workbench.emulator.residents import Residents
from workbench.emulator.workers import Task
from workbench.errors import Error
from workbench.ir.module import Module
from workbench.ir.syntax.upstream import to_llvm_ir
from workbench.passes.lowering.code import Line
from workbench.signature import Signature

_Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Host = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_MOST_CHIP_BYTES = 16 << 20
_POLL_SECONDS = 0.1
_MOST_UNPRINTED_LINES = 10_000
_STACK_BYTES, _STACK_BYTES_PER_INSTRUCTION = 8 << 20, 64
#: A build keeps cores of up to this size for its next launch. Making a larger one is the least of its cost.
_MOST_SPARE_BYTES = 1 << 20
_NEXT, _END, _PAGES = (fields_of(Launch)[name][0] // WORD for name in ("next_program", "end", "pages"))
#: The launch's record, and after it the root of its table of pages.
_Shared = ctypes.c_int64 * (size_of(Launch) // WORD + pages.TABLE_WORDS)
#: It is told now and then how many programs have started, and of how many.
Progress = Callable[[int, int], None]


def to_llvm(lines: Sequence[Line], file: str) -> str:
    lowered = Module.from_llvm_dialect("\n".join([line.text for line in lines]), file)
    return to_llvm_ir(lowered.mlir)


class Build:
    """A kernel's code in this process. `code` is what LLVM makes of `llvm`, if that is known already."""

    def __init__(self, llvm: str, signature: Signature, plan: Plan, code: bytes = b"") -> None:
        self.llvm, self.signature, self.plan = llvm, signature, plan
        self.spare: list[Core] = []
        if chip_bytes(signature, plan) > _MOST_CHIP_BYTES:
            limits = f"{_MOST_CHIP_BYTES:,} bytes of shared and tensor memory"
            raise Error(
                f"{signature.name} is too large: a program on the CPU has at most {limits}", signature.place
            )
        imported = {name: linking.address_of(function) for name, function in plan.imports.items()}
        self.work, self.undo, self.give_back = (
            _Function(linking.address_of(function))
            for function in (scheduler.work, pages.undo, heap.give_back)
        )
        self.code = code or codegen.object_code(llvm, linking.for_kernels())
        self._library = linking.link(self.code, [ENTRY], imported)
        self.entry = self._library[ENTRY]


class Job(NamedTuple):
    """A launch whose arguments have been checked. `words` are the kernel's registers."""

    grid: tuple[int, int, int]
    words: Sequence[int]
    arrays: Sequence[Reachable]
    checks: bool
    cores: int | None
    #: The memory of the launch's own arrays.
    owned: Sequence[np.ndarray]
    #: Whether each run of it ends by putting back what it wrote, and whether one that fails does.
    is_undone: bool = False
    is_undone_by_faults: bool = False
    progress: Progress | None = None
    #: The kinds of check whose faults are not to be raised.
    skipped: Sequence[str] = ()
    #: Arrays that may be written, and what they held, where watching them will not tell.
    before: Sequence[tuple[np.ndarray, np.ndarray]] = ()


class Printer:
    """Shows what a kernel prints: program by program, and once, even if the launch is run again."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self.waiting: deque[tuple[int, str]] = deque()
        self._shown: dict[int, int] = {}
        self._seen: dict[int, int] = {}

    def start_again(self) -> None:
        for program, count in self._seen.items():
            self._shown[program] = max(count, self._shown.get(program, 0))
        self._seen.clear()

    def flush(self) -> None:
        if not self.waiting:
            return
        lines = []
        for program, line in [self.waiting.popleft() for _ in range(len(self.waiting))]:
            self._seen[program] = self._seen.get(program, 0) + 1
            if self._seen[program] > self._shown.get(program, 0):
                lines.append((program, line))
        if lines:
            self._show("\n".join(line for _, line in sorted(lines, key=lambda entry: entry[0])))


class Run:
    """Entering it runs the programs. What the machines remember lasts until it is left."""

    def __init__(self, build: Build, job: Job, printer: Printer, programs: range | None = None) -> None:
        self.build, self.job, self._printer = build, job, printer
        self.programs = programs or range(math.prod(job.grid))
        shared = self._shared = _Shared()
        shared[_NEXT], shared[_END] = self.programs.start, self.programs.stop
        shared[_PAGES] = ctypes.addressof(shared) + ctypes.sizeof(shared) - pages.TABLE_WORDS * WORD
        self._host: Any = None
        self.residents = Residents(self._new_core, self.unstarted)
        self._tasks: list[Task] = []
        self._halted = False
        self._failure: Exception | None = None

    def __enter__(self) -> Run:
        self._printer.start_again()
        self._host = _Host(self._serve) if self.build.plan.services else None
        # Unoptimised code keeps a stack slot for nearly every value.
        stack = _STACK_BYTES + (_STACK_BYTES_PER_INSTRUCTION * self.build.plan.instructions >> 20 << 20)
        try:
            try:
                for _ in range(self.residents.add(min(self.job.cores or usable_cores(), self.unstarted()))):
                    self._tasks.append(Task(self._work))
                    self._tasks[-1].start(stack)
                self._supervise()
            finally:
                self._stop()
            self._printer.flush()
            if self._failure:
                raise self._failure
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, failure: object = True, *_: object) -> None:
        if all([task.is_done for task in self._tasks]):  # noqa: C419 (a generator is slower)
            cores = self.residents.cores
            if self.job.is_undone or (self.job.is_undone_by_faults and self.has_failed()):
                self.undo()
            for core in cores:
                self.build.give_back(core.machine.address)
            if cores and not failure and cores[0].size <= _MOST_SPARE_BYTES:
                self.build.spare = cores[: len(self._tasks)]
            # They refer back to this run, which would keep the caller's arrays until the next collection.
            del self.residents, self._host

    def unstarted(self) -> int:
        return max(0, self._shared[_END] - self._shared[_NEXT])

    def first(self, field: str) -> Core | None:
        """Of the cores whose machine has this field set, the one with the earliest program."""
        found = [core for core in self.residents.cores if core.get(field)]
        return min(found, key=lambda core: core.machine.program) if found else None

    def has_failed(self) -> bool:
        return bool(self.residents.stuck or self.first("fault"))

    def undo(self) -> None:
        """Put back what the watched arrays held."""
        for core in self.residents.cores:
            self.build.undo(core.machine.address)
        restore(self.job.before)

    def _new_core(self) -> Core:
        build, job = self.build, self.job
        try:
            core = self._spare_core() or Core(build.signature, build.plan, len(job.arrays), job.checks)
        except (MemoryError, OSError):
            raise build.signature.error("there is not enough memory to simulate a program") from None
        core.load(job.grid, job.words, job.arrays)
        core.set(
            entry=build.entry,
            skipped=skipping.mask_of(job.skipped),
            launch=ctypes.addressof(self._shared),
            program_bits=min((math.prod(job.grid) - 1).bit_length(), global_races.MOST_PROGRAM_BITS),
            host=(self._host and ctypes.cast(self._host, ctypes.c_void_p).value) or 0,
        )
        return core

    def _spare_core(self) -> Core | None:
        try:
            core = self.build.spare.pop()
        except IndexError:
            return None
        return core if core.checks == self.job.checks and core.capacity >= len(self.job.arrays) else None

    def _work(self) -> None:
        core = None
        try:
            while (core := self.residents.next(core)) and not self._halted:
                self.build.work(core.machine.address)
                if core.get("fault"):
                    self._shared[_NEXT] = self._shared[_END]
        except Exception as failure:
            self._failure = failure

    def _supervise(self) -> None:
        """After a fault, earlier programs get a moment to finish, so that the first to fail is reported."""
        failed = False
        for task in self._tasks:
            while not task.wait(_POLL_SECONDS):
                if failed:
                    return
                failed = bool(self._failure or any(core.get("halted") for core in [*self.residents.cores]))
                self._printer.flush()
                if self.job.progress:
                    self.job.progress(len(self.programs) - self.unstarted(), len(self.programs))

    def _stop(self) -> None:
        self._halted = True
        for core in list(self.residents.cores):
            core.set(halted=1)
        for task in self._tasks:
            if task.take():
                task.end()
            while not task.wait(_POLL_SECONDS):
                pass

    def _serve(self, address: int, service: int, data: int) -> None:
        thread = Thread(address)
        try:
            line = None if thread.machine.halted else self.build.plan.services[service](thread, data)
        except Exception as failure:
            # No exception can pass through native code, so it is raised once that has stopped.
            self._failure, thread.machine.halted, line = failure, 1, None
        if line is not None:
            self._printer.waiting.append((thread.machine.program, line))
        while len(self._printer.waiting) > _MOST_UNPRINTED_LINES and not thread.machine.halted:
            time.sleep(_POLL_SECONDS / 10)


def restore(contents: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    for array, content in contents:
        if array.flags.writeable:
            array[...] = content


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
