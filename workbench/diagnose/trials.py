"""Runs one version of a kernel after another on the same arguments, which stay as they were.

Each launch is made in a fork. Aliased arguments and tables of pointers keep their addresses there, and a
miscompiled loop that never ends can be stopped.
"""

from __future__ import annotations

import os
import pickle
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.emulator import arrays
from workbench.errors import Error, Place
from workbench.ir.graph import Graph
from workbench.ir.module import Module
from workbench.ir.ops import row_of
from workbench.passes.registry import Pass
from workbench.passes.step import Step
from workbench.runtime.binding import bind, checked_grid
from workbench.runtime.descriptor import array_of
from workbench.signature import Signature
from workbench.targets.kernel import compile

#: An array of more bytes is copied only if the kernel writes to it.
_MOST_BYTES_COPIED_UNASKED = 64 << 20
#: The first launch may take this long. Later ones get a multiple of what it took, and time to compile again.
_FIRST_SECONDS, _SLOWDOWN, _SPARE_SECONDS = 600.0, 100, 30.0


class Trial(NamedTuple):
    """What one launch did. `outputs` has, by name, each array that it changed."""

    outputs: Mapping[str, np.ndarray] = {}
    #: Why the CPU cannot run this version.
    refusal: Error | None = None
    fault: Error | None = None
    #: A race in global memory. The other fields then tell of a second launch, with the accesses in order.
    race: Error | None = None
    #: What was launched.
    kernel: Any = None


class Rig:
    """One launch, to be tried on many versions of a kernel. `options` are those of a launch on the CPU."""

    def __init__(
        self, grid: Any, arguments: Sequence[Any], options: Mapping[str, Any], timeout: float | None = None
    ) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e8):
            raise Error(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self.grid, self.arguments, self.options = grid, tuple(arguments), {"keep": False, **options}
        self.timeout = timeout
        #: By name, the arrays that a launch might change, and what they hold.
        self.arrays: dict[str, np.ndarray] = {}
        self.initial: dict[str, np.ndarray] = {}
        #: The position of each array among the parameters of the first version that could be compiled.
        self.positions: dict[str, int] = {}
        self._is_bound = False

    def run(self, module: Module) -> Trial:
        try:
            # TTIR is the reference, so it must not rest on the promises that a pipeliner takes.
            kernel = compile(module, "cpu", skip=["lay-out-descriptors", "pipeline"])
        except Error as error:
            return Trial(refusal=error)
        if not self._is_bound:
            self._bind(kernel.signature, module.graph)
        trial = self.launch(kernel)
        if trial.fault and is_global_race(trial.fault):
            ordered = self.launch(compile(module, "cpu", passes=[Pass("order-accesses", _order_accesses)]))
            return ordered._replace(race=trial.fault)
        return trial

    def launch(self, kernel: Any, prepare: Callable[[], None] | None = None, **options: Any) -> Trial:
        """`prepare` may change the `arrays` first, for this launch only."""

        def work() -> Trial:
            if prepare:
                prepare()
            before = {name: array.copy() for name, array in self.arrays.items()} if prepare else self.initial
            try:
                kernel[self.grid](*self.arguments, **self.options | options)
            except Error as error:
                error.trace = None
                is_fault = error.place and not error.cause.startswith("cannot launch")
                return Trial(fault=error) if is_fault else Trial(refusal=error)
            return Trial({name: self.arrays[name] for name in self._changed_from(before)})

        start, limit = time.monotonic(), self.timeout or _FIRST_SECONDS
        try:
            trial = _forked(work, limit, kernel.signature.place)
        finally:
            # A fork shares the memory of a mapped file, and of a tensor that torch shares between processes.
            for name in self._changed_from(self.initial):
                self.arrays[name][...] = self.initial[name]
        self.timeout = self.timeout or _SPARE_SECONDS + _SLOWDOWN * (time.monotonic() - start)
        return trial._replace(kernel=kernel)

    def _changed_from(self, before: Mapping[str, np.ndarray]) -> list[str]:
        return [
            name for name, old in before.items() if not np.array_equal(bits(old), bits(self.arrays[name]))
        ]

    def _bind(self, signature: Signature, graph: Graph) -> None:
        """Mistakes in the launch are raised here, where they cannot be taken for faults of a snapshot."""
        checked_grid(signature, self.grid)
        bind(signature, self.arguments, arrays.describe)
        others = self.options.get("reachable", ())
        others = others if isinstance(others, list | tuple) else [others]
        passed = [(at, each) for at, each in enumerate(signature.parameters) if each.kind != "derived"]
        named = [
            (parameter.name, array_of(argument), parameter.written)
            for (_, parameter), argument in zip(passed, self.arguments, strict=True)
        ] + [(f"reachable[{number}]", other, True) for number, other in enumerate(others)]
        for name, argument, written in named:
            if not hasattr(argument, "__dlpack__"):
                continue
            array = arrays.as_numpy(argument)
            if array.flags.writeable and (written or array.nbytes <= _MOST_BYTES_COPIED_UNASKED):
                self.arrays[name], self.initial[name] = array, array.copy()
        self.positions = {parameter.name: at for at, parameter in passed}
        if any(row_of(op).atomic for op in graph.ops()):
            self.options.setdefault("cores", 1)  # so that programs reach each atomic in the same order
        self._is_bound = True


def bits(array: np.ndarray) -> np.ndarray:
    """As integers, in which a NaN equals itself."""
    return array.view(f"u{array.itemsize}") if array.itemsize <= 8 else array


def is_global_race(fault: Error) -> bool:
    return "in global memory, in a race" in fault.cause


def without_numbers(message: str) -> str:
    """Offsets, threads and sizes change from one version of a kernel to the next, while its fault lasts."""
    return re.sub(r"\d[\d,]*", "", message)


def _order_accesses(graph: Graph) -> Iterator[Step]:
    """With a barrier before each, a program's accesses happen as its source reads, whatever the layouts."""
    for op in graph.ops():
        if row_of(op).reads_global or row_of(op).writes_global:
            graph.create("gpu.barrier", before=op)
            yield Step("order", "It comes after every earlier access of this program.", [op])


def _forked(work: Callable[[], Trial], seconds: float, place: Place | None) -> Trial:
    reading, writing = os.pipe()
    if (worker := os.fork()) == 0:
        try:
            os.close(reading)
            _answer(work, seconds, writing)
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(worker, signal.SIGKILL)
        raise
    finally:
        code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    if code == -signal.SIGALRM:
        return Trial(fault=Error(f"the kernel does not end within {seconds:.3g} s (see timeout=)", place))
    if code or not answer:
        cause = signal.strsignal(-code) if code < 0 else "it gave no answer"
        return Trial(refusal=Error(f"the launch ended its process ({cause})", place))
    result = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


def _answer(work: Callable[[], Trial], seconds: float, descriptor: int) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    with open(os.devnull, "w") as sys.stdout, open(descriptor, "wb") as pipe:  # a kernel may print
        result: Trial | Exception
        try:
            result = work()
        except Exception as failure:
            result = failure
        signal.setitimer(signal.ITIMER_REAL, 0)
        pickle.dump(result, pipe)
