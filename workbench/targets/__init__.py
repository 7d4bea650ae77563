"""The machines that a kernel compiles for. Each implements `passes.lowering.target.Target`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench.errors import Error, Place

if TYPE_CHECKING:
    from workbench.ir.graph import Graph
    from workbench.passes.lowering.target import Target

#: Each is a package here, with `target(architecture, graph, **options) -> Target`.
FAMILIES = ("cpu", "cuda", "hip")


def find_target(name: str | None, graph: Graph, **options: Any) -> Target:
    """The target `cpu`, `cuda:90`, `hip:gfx942`...; by default the module's own, or else the CPU."""
    name = name or graph.target or "cpu"
    family, _, architecture = str(name).partition(":")
    try:
        if family not in FAMILIES:
            raise Error(f"unknown target '{name}': give cpu, cuda:80 or later, or one such as hip:gfx942")
        return importlib.import_module(f"workbench.targets.{family}").target(architecture, graph, **options)
    except Error as error:
        error.place = error.place or graph.root.place or Place(graph.file)
        raise
