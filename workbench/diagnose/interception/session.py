"""What one `wb.intercept` does with each launch: runs it, and keeps it if it is the first or if it fails."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from workbench.arguments import as_list, expect
from workbench.diagnose import checks, memory
from workbench.diagnose.compilation import Compilation
from workbench.diagnose.launch import Launch, Launches
from workbench.diagnose.profiling.request import request_in_hand
from workbench.errors import Error, Place
from workbench.hardware import Gpu
from workbench.runtime.binding import Array

#: A launch is said to come from the innermost line outside these packages.
_PLUMBING = ("workbench", "triton", "torch", "contextlib", "None")


class Call(NamedTuple):
    """A launch that is about to run. `values` are the IR's arguments: numbers, arrays and descriptors."""

    compilation: Compilation
    grid: tuple[int, int, int]
    constants: Mapping[str, str]
    skip: tuple[str, ...]
    names: Sequence[str] = ()
    values: Sequence[Any] = ()
    reachable: Sequence[Array] = ()
    storages: Mapping[int, int] = {}


class Session:
    def __init__(self, gpu: Gpu, all_configs: bool, skips: Mapping[str, Sequence[str]], keep: int) -> None:
        self.gpu, self.all_configs, self._skips, self._room = gpu, all_configs, skips, keep
        self.launches = Launches()
        #: While this is a list, launches are put in it instead of being run.
        self.deferred: list[Launch] | None = None
        self._first: dict[str, Launch] = {}

    def skipped_for(self, kernel: str) -> tuple[str, ...]:
        return tuple(
            kind for name, kinds in self._skips.items() if fnmatchcase(kernel, name) for kind in kinds
        )

    @contextmanager
    def deferring(self) -> Iterator[list[Launch]]:
        self.deferred = []
        try:
            yield self.deferred
        finally:
            self.deferred = None

    def run(self, call: Call) -> None:
        if self.deferred is not None:
            self.deferred.append(self._launch(call, always=True))
            return
        if not self.launches:  # they may have been cleared, to free their memory
            self._first.clear()
        key = call.compilation.metadata["hash"]
        first = None if key in self._first else self._launch(call)
        try:
            call.compilation.run(call.grid, call.values, call.reachable, call.skip)
        except Error as error:
            launch = first if first and first.memory else self._launch(call, always=True)
            raise self.failed(launch, launch.blamed_for(error)) from None
        if first:
            self._first[key] = first
            self.launches.append(first)
        else:
            self._first[key].count += 1

    def refused(self, call: Call, error: Error) -> Error:
        """A launch that cannot begin has not been checked, so it fails too, with no arguments."""
        launch = self._launch(call, always=True)
        return self.failed(launch, launch.blamed_for(error))

    def failed(self, launch: Launch, error: Error) -> Error:
        launch.error = error
        self.launches.append(launch)
        return error

    def _launch(self, call: Call, always: bool = False) -> Launch:
        kept = None
        size = memory.Spans(memory.arrays_among((*call.values, *call.reachable))).size
        if always or (size <= self._room and size + self._held() <= self._room):
            kept = memory.copy_of(
                call.names, call.values, call.reachable, call.compilation.follows_pointers, call.storages
            )
        return Launch(
            call.compilation,
            call.grid,
            call.constants,
            kept,
            call.skip,
            _caller(),
            kept and request_in_hand(),
        )

    def _held(self) -> int:
        return sum(len(buffer) for each in self.launches if each.memory for buffer in each.memory.buffers)


def checked_skips(skip: Mapping[str, str | Iterable[str]] | None) -> dict[str, Sequence[str]]:
    expect(skip, Mapping | None, "the checks to skip by kernel, such as {'scatter': 'global-races'}")
    return {str(kernel): checks.known(as_list(kinds)) for kernel, kinds in (skip or {}).items()}


def _caller() -> Place | None:
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING:
        frame = frame.f_back
    return frame and Place(frame.f_code.co_filename, frame.f_lineno)
