"""Child processes for libraries that may abort. Each is a script that answers marshalled requests."""

from __future__ import annotations

import atexit
import marshal
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

from workbench import forks


class _Child:
    def __init__(self, script: Path, options: tuple[str, ...]) -> None:
        self.log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # A session of its own keeps Ctrl-C away from it: the parent decides when it stops.
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(script), *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,
        )

    def ask(self, request: tuple[Any, ...]) -> tuple[bytes, str]:
        assert self.process.stdin and self.process.stdout
        start = self.log.seek(0, os.SEEK_END)
        try:
            self.process.stdin.write(marshal.dumps(request))
            self.process.stdin.flush()
            output, failure = marshal.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            self.process.wait()
            self.log.seek(start)
            output, failure = (
                b"",
                self.log.read(2000).decode(errors="replace") or "it crashed with no message",
            )
        except BaseException:
            self.stop()
            raise
        return output, failure.strip()

    def stop(self) -> None:
        if not self.log.closed:
            self.process.kill()
            self.process.communicate()
            self.log.close()

    def disown(self) -> None:
        """In a fork, where part of a request may lie in the pipe's buffer, and must never be sent."""
        with open(os.devnull, "r+b") as nothing:
            for pipe in (self.process.stdin, self.process.stdout):
                if pipe and not pipe.closed:
                    os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)
        self.process.returncode = 0


_children: dict[tuple[Path, tuple[str, ...]], _Child] = {}
_lock = threading.RLock()


def start(script: Path, options: tuple[str, ...] = ()) -> _Child:
    """Have a child running. Calling this early lets it load its libraries meanwhile."""
    with _lock:
        child = _children.get((script, options))
        if child is None or child.process.poll() is not None:
            if child:
                child.stop()
            with forks.postponed:
                child = _children[script, options] = _Child(script, options)
        return child


def ask(script: Path, options: tuple[str, ...], request: tuple[Any, ...]) -> tuple[bytes, str]:
    """The child's output, and why it failed if it did."""
    with _lock:
        return start(script, options).ask(request)


@atexit.register
def _stop_all() -> None:
    for child in _children.values():
        child.stop()


def _start_afresh() -> None:
    global _lock
    _lock = threading.RLock()
    while _children:
        _children.popitem()[1].disown()


os.register_at_fork(after_in_child=_start_afresh)
