"""The programs that are resident at once, and whose turn it is.

A program normally has a core to itself from start to end. One that spins, waiting for another, gives way. If
all spin, twice as many are made resident, so a barrier across the grid takes time in proportion to the grid.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from workbench.targets.cpu.core import Core

MOST_RESIDENT = 1024
#: No further core is made once they take this much memory.
_MEMORY_BUDGET = 1 << 30
#: Seconds for which all must spin, with nothing stored: if others cannot start, and if there are no others.
_PATIENCE_WHEN_FULL, _PATIENCE = 0.5, 5.0


class Residents:
    """`unstarted` says how many programs have not begun. `stuck` becomes a core that would spin for ever."""

    def __init__(self, new_core: Callable[[], Core], unstarted: Callable[[], int]) -> None:
        self._new_core, self._unstarted = new_core, unstarted
        self.cores: list[Core] = []
        self.stuck: Core | None = None
        self.live = 0
        self._ready: deque[Core] = deque()
        self._idle: set[Core] = set()
        self._fingerprints: set[tuple[int, ...]] = set()
        self._stores, self._since = 0, time.monotonic()
        self._lock = threading.Lock()

    def add(self, count: int) -> int:
        """Gives how many there was room for."""
        known = len(self.cores)
        for _ in range(min(count, MOST_RESIDENT - known)):
            if self.cores and len(self.cores) * self.cores[0].size > _MEMORY_BUDGET:
                break
            self.cores.append(self._new_core())
            self._ready.append(self.cores[-1])
            self.live += 1
        return len(self.cores) - known

    def next(self, last: Core | None) -> Core | None:
        """Hand back the core that a thread has just run, and take another."""
        with self._lock:
            if last:
                self._put_back(last)
            return self._ready.popleft() if self._ready and not self.stuck else None

    def _put_back(self, core: Core) -> None:
        machine = core.machine
        is_spinning = machine.spinning and not machine.halted
        if is_spinning:
            self._ready.append(core)
        else:
            self.live -= 1
        if is_spinning and not machine.moved:
            self._idle.add(core)
        else:
            self._idle.clear()
            self._since = time.monotonic()
        if self._idle and len(self._idle) == self.live:
            self._idle.clear()
            if not self.add(min(self.live, self._unstarted())) and self._is_hopeless():
                self.stuck = min(self._ready, key=lambda each: each.machine.program)

    def _is_hopeless(self) -> bool:
        """A loop that counts its tries may yet end. So once all have begun, their state must repeat too."""
        stores = sum(core.machine.stores for core in self.cores)
        if stores != self._stores:
            self._stores, self._since = stores, time.monotonic()
        waited = time.monotonic() - self._since
        if self._unstarted():
            return waited > _PATIENCE_WHEN_FULL
        if waited < _PATIENCE or len(self._fingerprints) > MOST_RESIDENT:
            self._fingerprints.clear()
            return False
        fingerprint = tuple(sorted(core.fingerprint() for core in self._ready))
        repeats = len(self._ready) == self.live and fingerprint in self._fingerprints
        self._fingerprints.add(fingerprint)
        return repeats
