"""Loads a kernel's code, and runs its programs on the cores."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import Error
from workbench.runtime.signature import Signature
from workbench.targets import codegen
from workbench.targets.cpu import arrays, faults, linking
from workbench.targets.cpu.core import FIRST_TAG, Core, Reachable, tagged
from workbench.targets.cpu.machine import scheduler
from workbench.targets.cpu.machine.state import Thread
from workbench.targets.cpu.plan import Plan

_Function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_Host = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_OPTIONS = ("races", "cores", "reachable", "keep")
#: A launch on arrays of up to this many bytes is kept unasked, so that it can be watched.
_MOST_KEPT_BYTES = 2 << 20
_MOST_PROGRAMS = 2**62
#: As many programs as a GPU might hold at once, for kernels whose programs wait for each other.
_MOST_RESIDENT = 256
_MOST_WARPS, _MOST_CHIP_BYTES = 128, 16 << 20
#: No further core is started once the simulated ones take this much memory.
_MEMORY_BUDGET = 512 << 20
_POLL_SECONDS = 0.1
_MOST_UNPRINTED_LINES = 10_000
_STACK_BYTES, _STACK_BYTES_PER_INSTRUCTION = 8 << 20, 64
_stack_size_lock = threading.Lock()


class Launcher:
    """A kernel's code in this process."""

    def __init__(self, llvm: str, signature: Signature, plan: Plan) -> None:
        self.llvm, self.signature, self.plan = llvm, signature, plan
        if (
            signature.num_warps > _MOST_WARPS
            or signature.shared_bytes + plan.tensor_memory > _MOST_CHIP_BYTES
        ):
            limits = f"{_MOST_WARPS} warps, and {_MOST_CHIP_BYTES:,} bytes of shared and tensor memory"
            raise Error(
                f"{signature.name} is too large: a program on the CPU has at most {limits}", signature.place
            )
        imported = {name: linking.address_of(function) for name, function in plan.imports.items()}
        self.work = _Function(linking.address_of(scheduler.work))
        self._library = linking.link(
            codegen.object_code(llvm, linking.for_kernels()), plan.coroutines, imported
        )
        self.last: KeptLaunch | None = None
        self.entry = self._library[plan.coroutines[0]]
        self.frame_bytes = max(_Function(self._library[name])(0) for name in plan.coroutines)

    @cached_property
    def asm(self) -> str:
        return codegen.assembly(self.llvm, linking.for_kernels())

    def save(self, path: str | os.PathLike[str]) -> None:
        raise Error("only a kernel for an NVIDIA GPU can be saved: compile it for a target such as cuda:90")

    def launch(self, grid: Any, arguments: Sequence[Any], keep: bool | None = None, **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                raise self.signature.error(
                    f"the CPU has no option '{name}' (its options: {', '.join(_OPTIONS)})"
                )
        run, self.last = Run(self, grid, arguments, **options), None
        given = [arrays.as_numpy(each) for each in (*arguments, *run.others) if hasattr(each, "__dlpack__")]
        if sum(array.nbytes for array in given) <= _MOST_KEPT_BYTES if keep is None else keep:
            self.last = KeptLaunch(grid, arguments, run.others, _contents(given))
        run.finish()


class KeptLaunch(NamedTuple):
    """A launch, and what its arrays held before it."""

    grid: Any
    arguments: Sequence[Any]
    reachable: Sequence[Any]
    before: list[tuple[np.ndarray, np.ndarray]]

    def repeat(self, code: Launcher) -> None:
        """Run other code as that launch was run, in the same memory, which is then put back as it is now.

        A fault ends it quietly, since that launch has raised it already.
        """
        now = _contents([array for array, _ in self.before])
        try:
            _restore(self.before)
            Run(code, self.grid, self.arguments, reachable=self.reachable).run(lambda lines: None)
        finally:
            _restore(now)


def _contents(given: Iterable[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(array, array.copy()) for array in given if array.flags.writeable]


def _restore(contents: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    for array, content in contents:
        if array.flags.writeable:
            array[...] = content


class Run:
    """One launch. The cores work in threads of their own, so that this one can print, and hear Ctrl-C."""

    def __init__(
        self,
        code: Launcher,
        grid: Any,
        arguments: Sequence[Any],
        races: bool | None = None,
        cores: int | None = None,
        reachable: Any = (),
    ) -> None:
        self.code, signature = code, code.signature
        self.races = code.plan.races if races is None else races
        self.grid = signature.grid(grid)
        self.programs = math.prod(self.grid)
        if self.programs > _MOST_PROGRAMS:
            raise signature.error(f"the grid {self.grid} has too many programs to count")
        if cores is not None and not (isinstance(cores, int) and 1 <= cores <= _MOST_RESIDENT):
            raise signature.error(f"cores must be a number from 1 to {_MOST_RESIDENT}, not {cores!r}")
        self.core_count = cores or _usable_cores()
        self.words, bound = signature.bind(arguments, arrays.describe)
        self.arrays = [
            Reachable(f"the argument {parameter.name}", array) for parameter, array in bound.values()
        ]
        for tag, position in enumerate(bound, FIRST_TAG):
            self.words[position] = tagged(self.words[position], tag)
        self.others = list(reachable) if isinstance(reachable, list | tuple) else [reachable]
        for number, other in enumerate(self.others):
            try:
                self.arrays.append(Reachable(f"reachable[{number}]", arrays.describe(other)))
            except Error as error:
                raise signature.error(f"reachable[{number}] {error.cause}") from None
        self.next_program = ctypes.c_int64()
        self.cores: list[Core] = []
        #: For each core, set once it stops. After Ctrl-C in `Thread.join`, a thread seems stopped too soon.
        self.stopped: list[threading.Event] = []
        self.lines: deque[tuple[int, str]] = deque()
        self.failure: Exception | None = None

    def run(self, show: Callable[[str], None]) -> None:
        """`show` is given what the kernel prints."""
        host = _Host(self._serve)
        try:
            self._add_cores(min(self.core_count, self.programs), host)
            self._supervise(host, show)
        finally:
            self._stop()
        self._flush(show)

    def finish(self) -> None:
        self.run(partial(print, flush=True))
        if self.failure:
            raise self.failure
        if failed := [core for core in self.cores if core.machine.fault]:
            raise faults.explain(min(failed, key=lambda core: core.machine.program), self.code.plan)

    def _add_cores(self, count: int, host: Any) -> None:
        code = self.code
        for _ in range(count):
            if self.cores and len(self.cores) * self.cores[0].size > _MEMORY_BUDGET:
                return
            try:
                core = Core(code.signature, code.plan, code.frame_bytes, self.arrays)
                if self.races:
                    core.look_for_races(code.plan)
            except MemoryError:
                raise code.signature.error("there is not enough memory to simulate a program") from None
            core.set(
                entry=code.entry,
                arguments=core.words(self.words),
                grid=core.words(self.grid),
                next_program=ctypes.addressof(self.next_program),
                host=ctypes.cast(host, ctypes.c_void_p).value or 0,
            )
            self.cores.append(core)
            stopped = threading.Event()
            # Unoptimised code keeps a stack slot for nearly every value.
            stack = _STACK_BYTES + (_STACK_BYTES_PER_INSTRUCTION * code.plan.instructions >> 20 << 20)
            with _stack_size_lock:
                usual = threading.stack_size(stack)
                try:
                    threading.Thread(target=self._work, args=(core, host, stopped), daemon=True).start()
                    self.stopped.append(stopped)
                finally:
                    threading.stack_size(usual)

    def _work(self, core: Core, host: Any, stopped: threading.Event) -> None:
        """The arguments keep alive what the native code uses."""
        self.code.work(core.machine.address)
        if core.machine.fault:
            self.next_program.value = self.programs
        stopped.set()

    def _supervise(self, host: Any, show: Callable[[str], None]) -> None:
        """After a fault, earlier programs get a moment to finish, so that the first to fail is reported."""
        while running := next((stopped for stopped in self.stopped if not stopped.is_set()), None):
            started, failed = self.next_program.value, any(core.machine.halted for core in self.cores)
            if running.wait(_POLL_SECONDS):
                continue
            if failed:
                return
            self._flush(show)
            if self.code.plan.may_spin and started == self.next_program.value:
                waiting = self.programs - started
                self._add_cores(min(waiting, len(self.cores), _MOST_RESIDENT - len(self.cores)), host)

    def _stop(self) -> None:
        for core in self.cores:
            core.machine.halted = 1
        for stopped in self.stopped:
            stopped.wait()

    def _serve(self, address: int, service: int, data: int) -> None:
        thread = Thread(address)
        try:
            line = None if thread.machine.halted else self.code.plan.services[service](thread, data)
        except Exception as failure:
            # No exception can pass through native code, so it is raised once that has stopped.
            self.failure, thread.machine.halted, line = failure, 1, None
        if line is not None:
            self.lines.append((thread.machine.program, line))
        while len(self.lines) > _MOST_UNPRINTED_LINES and not thread.machine.halted:
            time.sleep(_POLL_SECONDS / 10)

    def _flush(self, show: Callable[[str], None]) -> None:
        lines = [self.lines.popleft() for _ in range(len(self.lines))]
        if lines:
            show("\n".join(line for _, line in sorted(lines, key=lambda entry: entry[0])))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
