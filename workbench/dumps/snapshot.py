"""A module as Triton printed it, which is parsed only if someone asks for its ops."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from workbench.dumps.metadata import Metadata, release_in
from workbench.errors import Error, Place
from workbench.files import anchored
from workbench.ir.graph import Graph
from workbench.ir.module import Module, parse
from workbench.ir.outline import Outline

_OP_NAME = re.compile(r'\n[ \t]*+(?:%[^=\n]*+= )?"?([a-z_]\w*+\.[\w.]++)')


class Snapshot(Module):
    """`printed` starts on line `first_line` of `file`. A late stage has another `language`, such as PTX.

    `metadata` is what Triton recorded of the compilation. It names the release, unless `release` does.
    """

    def __init__(
        self,
        printed: str,
        file: str,
        first_line: int = 1,
        release: str | None = None,
        language: str = "MLIR",
        metadata: Metadata | None = None,
    ) -> None:
        self.printed = printed
        self.first_line = first_line
        self.language = language
        self.metadata: Metadata = metadata or {}
        #: The names of the passes that Triton has run so far, if a log tells.
        self.passes_run: frozenset[str] | None = None
        self._release = release_in(self.metadata) if release is None else release
        self.file, self.path = file, anchored(file)

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        if self.language != "MLIR":
            raise Error(f"this stage is {self.language}, not MLIR: `str` gives its text", Place(self.file))
        graph = parse(self.printed, release=self._release, file=self.file, line=self.first_line).graph
        graph.syntax.options, graph.syntax.passes_run = self.metadata, self.passes_run
        return graph

    @cached_property
    def refusal(self) -> Error | None:
        """Why it has no `graph`, if it has none. It still has its text, its op counts and its diffs."""
        try:
            _ = self.graph
        except Error as error:
            return error
        return None

    @cached_property
    def op_counts(self) -> Counter[str]:
        """How many of each op are printed. An empty `scf.yield` is not."""
        return Counter(_OP_NAME.findall("\n" + self.printed) if self.language == "MLIR" else ())

    def outline(self) -> Outline:
        return Outline(self.printed.split("\n"))

    def __str__(self) -> str:
        return self.printed

    def __repr__(self) -> str:
        return f"<Snapshot at {self.file}:{self.first_line}>"
