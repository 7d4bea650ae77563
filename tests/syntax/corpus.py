"""Triton's own tests, cut into the chunks that `// -----` separates."""

import re
from functools import cache
from typing import NamedTuple

from tests import needs, oracle


class Chunk(NamedTuple):
    name: str
    text: str


def chunks(verdict):
    """The chunks on which Triton 3.5.1 gives this verdict: `ok`, `unregistered` or `expected-error`."""
    return [chunk for chunk, given in _verdicts() if given == verdict]


@cache
def _verdicts():
    found = [
        Chunk(f"{name}:{number}", text)
        for name, path in needs.triton_test_files().items()
        for number, text in enumerate(re.split(r"(?m)^// -----$", path.read_text("utf-8")))
    ]
    answers = oracle.reprint([chunk.text for chunk in found])
    return [(chunk, _verdict(chunk, answer)) for chunk, answer in zip(found, answers, strict=True)]


def _verdict(chunk, answer):
    if answer.text is not None:
        return "ok" if re.sub(r"(?m)//.*|^#\w+ = .*", "", chunk.text).strip() else "empty"
    return "unregistered" if "unregistered dialect" in answer.message else "expected-error"


def plain_lines(text):
    """Without the comments and doubled spaces that MLIR's printer adds."""
    return [" ".join(line.partition("  // ")[0].split()) for line in text.strip().split("\n")]


def in_function(body, arguments="%a: i32, %c: i1"):
    return f"tt.func @f({arguments}) {{\n{body}\ntt.return\n}}\n"
