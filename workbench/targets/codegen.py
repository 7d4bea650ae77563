"""LLVM's code generator, in a child process: it aborts on IR that it cannot select, and the notebook must live."""

from __future__ import annotations

import atexit
import marshal
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, NamedTuple

from workbench.errors import Error


class Machine(NamedTuple):
    """`level` is that of the code generator; `passes` names the methods of llvmlite's pass manager to run first."""

    triple: str
    cpu: str
    features: str = ""
    level: int = 2
    passes: tuple[str, ...] = ()


class _Child:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self.log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # A session of its own keeps Ctrl-C away from it: the parent decides when it stops.
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("codegen_child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,
        )

    def ask(self, request: tuple[object, ...]) -> bytes:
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
        if failure:
            raise Error(f"LLVM could not generate code: {failure.strip()}")
        return output

    def stop(self) -> None:
        if self.owner == os.getpid() and not self.log.closed:
            self.process.kill()
            self.process.communicate()
            self.log.close()


_child: _Child | None = None
_lock = threading.RLock()


def start() -> _Child:
    """Have the child running. Calling this early lets it load LLVM while the passes run."""
    global _child
    with _lock:
        if _child is None or _child.owner != os.getpid() or _child.process.poll() is not None:
            _stop()
            _child = _Child()
        return _child


@atexit.register
def _stop() -> None:
    if _child:
        _child.stop()


def assembly(llvm: str, machine: Machine) -> str:
    with _lock:
        return start().ask(("assembly", llvm, *machine)).decode()


def object_code(llvm: str, machine: Machine) -> bytes:
    with _lock:
        return start().ask(("object", llvm, *machine))
