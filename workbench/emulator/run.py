"""One run of one build of a kernel over a grid. The cores work in threads, so that Python can hear Ctrl-C."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench import codegen, forks
from workbench.emulator import linking
from workbench.emulator.core import Core, Reachable, chip_bytes
from workbench.emulator.machine import global_races, heap, pages, scheduler
from workbench.emulator.machine.state import Launch, Thread
from workbench.emulator.native import WORD, size_of
from workbench.emulator.plan import ENTRY, Plan
from workbench.emulator.residents import Residents
from workbench.errors import Error
from workbench.ir.module import Module
from workbench.passes.lowering.code import Line
from workbench.signature import Signature

_Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Host = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_MOST_CHIP_BYTES = 16 << 20
_POLL_SECONDS = 0.1
_MOST_UNPRINTED_LINES = 10_000
_STACK_BYTES, _STACK_BYTES_PER_INSTRUCTION = 8 << 20, 64


def to_llvm(lines: Sequence[Line], file: str) -> str:
    from mlir.dialects.llvm import translate_module_to_llvmir

    lowered = Module.from_llvm_dialect("\n".join([line.text for line in lines]), file)
    return translate_module_to_llvmir(lowered.mlir.operation)


class Build:
    """A kernel's code in this process."""

    def __init__(self, llvm: str, signature: Signature, plan: Plan) -> None:
        self.llvm, self.signature, self.plan = llvm, signature, plan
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
        self._library = linking.link(codegen.object_code(llvm, linking.for_kernels()), [ENTRY], imported)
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


class Printer:
    """Shows what a kernel prints: program by program, and once, even if the launch is run again."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self.waiting: deque[tuple[int, str]] = deque()
        self._shown, self._seen = Counter[int](), Counter[int]()

    def start_again(self) -> None:
        self._shown |= self._seen
        self._seen.clear()

    def flush(self) -> None:
        lines = []
        for program, line in [self.waiting.popleft() for _ in range(len(self.waiting))]:
            self._seen[program] += 1
            if self._seen[program] > self._shown[program]:
                lines.append((program, line))
        if lines:
            self._show("\n".join(line for _, line in sorted(lines, key=lambda entry: entry[0])))


class Run:
    """Entering it runs the programs. What the machines remember lasts until it is left."""

    def __init__(self, build: Build, job: Job, printer: Printer, programs: range | None = None) -> None:
        self.build, self.job, self._printer = build, job, printer
        self.programs = programs or range(math.prod(job.grid))
        self._shared = np.zeros(size_of(Launch) // WORD + pages.TABLE_WORDS, np.int64)
        self._launch = Launch(self._shared.ctypes.data)
        self._launch.next_program, self._launch.end = self.programs.start, self.programs.stop
        self._launch.pages = pages.Words(self._launch.address + size_of(Launch))
        self._host: Any = None
        self.residents = Residents(self._new_core, self.unstarted)
        #: For each thread, set once it stops. After Ctrl-C in `Thread.join`, a thread seems stopped too soon.
        self._stopped: list[threading.Event] = []
        self._halted = False
        self._failure: Exception | None = None

    def __enter__(self) -> Run:
        self._printer.start_again()
        self._host = _Host(self._serve)
        try:
            try:
                for _ in range(self.residents.add(min(self.job.cores or _usable_cores(), self.unstarted()))):
                    self._start_thread()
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

    def __exit__(self, *_: object) -> None:
        if all(stopped.is_set() for stopped in self._stopped):
            for core in self.residents.cores:
                self.build.give_back(core.machine.address)
            # They refer back to this run, which would keep the caller's arrays until the next collection.
            del self.residents, self._host

    def unstarted(self) -> int:
        return max(0, self._launch.end - self._launch.next_program)

    def first(self, field: str) -> Core | None:
        """Of the cores whose machine has this field set, the one with the earliest program."""
        found = (core for core in self.residents.cores if getattr(core.machine, field))
        return min(found, key=lambda core: core.machine.program, default=None)

    def undo(self) -> None:
        """Put back what the watched arrays held."""
        for core in self.residents.cores:
            self.build.undo(core.machine.address)

    def _new_core(self) -> Core:
        build, job = self.build, self.job
        try:
            core = Core(build.signature, build.plan, job.arrays, job.checks)
        except (MemoryError, OSError):
            raise build.signature.error("there is not enough memory to simulate a program") from None
        core.set(
            entry=build.entry,
            arguments=core.words(job.words),
            grid=core.words(job.grid),
            launch=self._launch.address,
            program_bits=min((math.prod(job.grid) - 1).bit_length(), global_races.MOST_PROGRAM_BITS),
            host=ctypes.cast(self._host, ctypes.c_void_p).value or 0,
        )
        return core

    def _start_thread(self) -> None:
        stopped = threading.Event()
        # Unoptimised code keeps a stack slot for nearly every value.
        stack = _STACK_BYTES + (_STACK_BYTES_PER_INSTRUCTION * self.build.plan.instructions >> 20 << 20)
        with forks.postponed:
            usual = threading.stack_size(stack)
            try:
                threading.Thread(target=self._work, args=[stopped], daemon=True).start()
                self._stopped.append(stopped)
            finally:
                threading.stack_size(usual)

    def _work(self, stopped: threading.Event) -> None:
        core = None
        try:
            while (core := self.residents.next(core)) and not self._halted:
                self.build.work(core.machine.address)
                if core.machine.fault:
                    self._launch.next_program = self._launch.end
        except Exception as failure:
            self._failure = failure
        finally:
            stopped.set()

    def _supervise(self) -> None:
        """After a fault, earlier programs get a moment to finish, so that the first to fail is reported."""
        while running := next((stopped for stopped in self._stopped if not stopped.is_set()), None):
            failed = self._failure or any(core.machine.halted for core in list(self.residents.cores))
            if running.wait(_POLL_SECONDS):
                continue
            if failed:
                return
            self._printer.flush()

    def _stop(self) -> None:
        self._halted = True
        for core in list(self.residents.cores):
            core.machine.halted = 1
        for stopped in self._stopped:
            stopped.wait()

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


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
