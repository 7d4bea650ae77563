"""The programs that are resident at once, and whose turn it is.

A program normally has a core to itself from start to end. One that spins, waiting for another, gives way. If
all spin, twice as many are made resident, so a barrier across the grid takes time in proportion to the grid.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from workbench.emulator.core import Core

MOST_RESIDENT = 1024
#: No further core is made once they take this much memory.
_MEMORY_BUDGET = 1 << 30
#: Seconds for which all must spin, with nothing stored: if others cannot start, and if there are no others.
_PATIENCE_WHEN_FULL, _PATIENCE = 0.5, 5.0
_STATES_REMEMBERED = 16


class Residents:
    """`unstarted` says how many programs have not begun. `stuck` becomes a core that would spin for ever."""

    def __init__(self, new_core: Callable[[], Core], unstarted: Callable[[], int]) -> None:
        self._new_core, self._unstarted = new_core, unstarted
        self.cores: list[Core] = []
        self.stuck: Core | None = None
        self.live = 0
        self._ready: deque[Core] = deque()
        self._idle: set[Core] = set()
        self._hopeless: set[Core] = set()
        self._states: dict[Core, deque[int]] = {}
        self._stores: dict[Core, int] = {}
        self._since = time.monotonic()
        self._lock = threading.Lock()

    def add(self, count: int) -> int:
        """Gives how many there was room for."""
        known = len(self.cores)
        while len(self.cores) < known + count and self._has_room():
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
        if not is_spinning or machine.moved:
            self._idle.clear()
            self._note_progress()
            return
        if self._stores.get(core) != machine.stores:
            self._stores[core] = machine.stores
            self._note_progress()
        self._idle.add(core)
        if len(self._idle) == self.live:
            self._idle.clear()
            self.add(min(self.live, self._unstarted()))
        if self._is_hopeless(core):
            self._hopeless.add(core)
            if len(self._hopeless) == self.live:
                self.stuck = min(self._hopeless, key=lambda each: each.machine.program)

    def _note_progress(self) -> None:
        self._since = time.monotonic()
        self._hopeless.clear()
        self._states.clear()

    def _is_hopeless(self, core: Core) -> bool:
        """A loop that counts its tries may yet end. So once all have begun, its state must repeat too."""
        waited = time.monotonic() - self._since
        if self._unstarted():
            return waited > _PATIENCE_WHEN_FULL and not self._has_room()
        if waited < _PATIENCE:
            return False
        earlier = self._states.setdefault(core, deque(maxlen=_STATES_REMEMBERED))
        earlier.append(core.fingerprint())
        return earlier.count(earlier[-1]) > 1

    def _has_room(self) -> bool:
        count = len(self.cores)
        return not count or (count < MOST_RESIDENT and count * self.cores[0].size <= _MEMORY_BUDGET)
