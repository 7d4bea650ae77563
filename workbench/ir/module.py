"""A module of IR. It never changes: running passes gives a trace, which holds new modules."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.display import Shown
from workbench.ir.graph import Graph

if TYPE_CHECKING:
    from workbench.passes.registry import PassLike
    from workbench.passes.trace import Trace


class Module(Shown):
    """IR held as a module of upstream MLIR (`mlir`), with safe handles on it (`graph`)."""

    def __init__(self, graph: Graph) -> None:
        graph.frozen = True
        self.graph = graph

    @classmethod
    def from_llvm_dialect(cls, text: str, file: str) -> Module:
        """A module that MLIR reads and prints unaided. Its graph is built only if someone asks for it."""
        raise NotImplementedError

    @cached_property
    def mlir(self) -> Any:
        """The verified `mlir.ir.Module`."""
        raise NotImplementedError

    def verify(self) -> None:
        """Run our checks and MLIR's on the whole module; raises `Error`."""

    def run(self, *passes: PassLike) -> Trace:
        """Run passes on a copy. Each is a name, `name=option=value,...`, or a function."""
        from workbench.passes.driver import run_passes

        return run_passes(self, passes)


def parse(text: str, *, release: str | None = None, file: str = "<string>") -> Module:
    raise NotImplementedError


def load(path: str | os.PathLike[str], *, release: str | None = None) -> Module:
    raise NotImplementedError
