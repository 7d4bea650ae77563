"""AMD's GPUs. Kernels are compiled and assembled for them, but not launched."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench.errors import Error

if TYPE_CHECKING:
    from workbench.ir.graph import Graph
    from workbench.passes.lowering.target import Target


def target(architecture: str, graph: Graph, **options: Any) -> Target:
    # The CPU imports this package for its table of matrix instructions alone.
    from workbench.targets.hip.chips import chip_named
    from workbench.targets.hip.primitives import Hip

    chip = chip_named(architecture)
    if options:
        raise Error(f"the target hip:{chip.name} has no option '{next(iter(options))}'")
    return Hip(chip, graph)
