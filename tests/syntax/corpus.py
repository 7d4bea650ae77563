"""Triton's own tests, cut into the chunks that `// -----` separates."""

import csv
import re
from typing import NamedTuple

from tests import needs


class Chunk(NamedTuple):
    name: str
    text: str


def chunks(verdict):
    """The chunks on which Triton 3.5.1 gives this verdict: `ok`, `unregistered` or `expected-error`."""
    root = needs.triton_tests().parent
    with (root / "chunks.tsv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["3.5.1"] == verdict]
    files = {name: (root / name).read_text("utf-8") for name in {row["file"] for row in rows}}
    pieces = {name: re.split(r"(?m)^// -----$", text) for name, text in files.items()}
    return [Chunk(f"{row['file']}:{row['chunk']}", pieces[row["file"]][int(row["chunk"])]) for row in rows]


def plain_lines(text):
    """Without the comments and doubled spaces that MLIR's printer adds."""
    return [" ".join(line.partition("  // ")[0].split()) for line in text.strip().split("\n")]


def in_function(body, arguments="%a: i32, %c: i1"):
    return f"tt.func @f({arguments}) {{\n{body}\ntt.return\n}}\n"
