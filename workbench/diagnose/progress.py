"""Says on standard error how far a long launch has got."""

from __future__ import annotations

import sys
import time

_QUIET_SECONDS = 2.0
#: Between updates: where a line can be written over, and in a log.
_SECONDS_IN_PLACE, _SECONDS_IN_A_LOG = 0.5, 15.0


class Progress:
    """Call it with the programs that have started and their total, and `end` it."""

    def __init__(self, name: str, unit: str = "program") -> None:
        self._name, self._unit, self._start = name, unit, time.monotonic()
        self._due, self._width = _QUIET_SECONDS, 0

    def __call__(self, started: int, total: int) -> None:
        if (seconds := time.monotonic() - self._start) < self._due:
            return
        line = f"workbench: {self._name} is at {self._unit} {started:,} of {total:,} after {seconds:.0f} s"
        in_place = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        print("\r" * in_place + line, end="" if in_place else "\n", file=sys.stderr, flush=True)
        self._due = seconds + (_SECONDS_IN_PLACE if in_place else _SECONDS_IN_A_LOG)
        self._width = max(self._width, len(line) * in_place)

    def end(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
