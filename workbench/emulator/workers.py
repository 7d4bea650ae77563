"""Threads for native code. Starting one costs as much as a small launch, so they stay for a moment."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from queue import Empty, SimpleQueue

from workbench import forks

_IDLE_SECONDS = 1.0


class Task:
    """`work` must raise nothing. After Ctrl-C in `Thread.join`, a thread would seem stopped too soon."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work, self.is_done, self._running = work, False, threading.Lock()
        self._running.acquire()
        self._taken = threading.Lock()

    def start(self, stack_bytes: int) -> None:
        try:
            inbox = _idle[stack_bytes].pop()
        except IndexError:
            inbox = _new_worker(stack_bytes)
        inbox.put(self)

    def wait(self, seconds: float) -> bool:
        return self.is_done or self._running.acquire(timeout=seconds)

    def take(self) -> bool:
        """Whoever takes it first must `end` it: a thread, or else the caller, to call it off."""
        return self._taken.acquire(blocking=False)

    def end(self) -> None:
        del self.work
        self.is_done = True
        self._running.release()


#: The inboxes of the threads that have no work, by the size of their stacks.
_idle: defaultdict[int, list[SimpleQueue[Task]]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle.clear)


def _new_worker(stack_bytes: int) -> SimpleQueue[Task]:
    inbox: SimpleQueue[Task] = SimpleQueue()
    with forks.postponed:
        usual = threading.stack_size(stack_bytes)
        try:
            threading.Thread(target=_serve, args=[inbox, _idle[stack_bytes]], daemon=True).start()
        finally:
            threading.stack_size(usual)
    return inbox


def _serve(inbox: SimpleQueue[Task], idle: list[SimpleQueue[Task]]) -> None:
    while True:
        try:
            task = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                return idle.remove(inbox)
            except ValueError:
                continue  # it has just been taken, and its task is on the way
        if is_ours := task.take():
            task.work()
        idle.append(inbox)
        if is_ours:
            task.end()
