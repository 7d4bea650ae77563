"""The child process of `dot`: answers each request on standard input with (output, failure)."""

from __future__ import annotations

import marshal
import signal
import sys

import pygraphviz


def lay_out(source: str, format_: str, seconds: int) -> bytes:
    """Graphviz cannot be interrupted, so the alarm ends the process."""
    signal.alarm(seconds)
    try:
        return pygraphviz.AGraph(string=source).draw(format=format_, prog="dot")
    finally:
        signal.alarm(0)


def main() -> None:
    requests = open(sys.stdin.fileno(), "rb")  # noqa: SIM115 (it is read until the process ends)
    while requests.peek(1):
        sys.stdout.buffer.write(marshal.dumps((lay_out(*marshal.load(requests)), "")))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
