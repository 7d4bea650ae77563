"""NVIDIA GPUs from Ampere on, through PTX."""

from __future__ import annotations

from typing import Any

from workbench.errors import Error
from workbench.ir.graph import Graph
from workbench.targets.cuda.primitives import PTX_VERSIONS, Cuda


def target(architecture: str, graph: Graph, **options: Any) -> Cuda:
    # LLVM would only warn of a GPU that it does not know, and emit PTX for it all the same.
    if architecture not in map(str, PTX_VERSIONS):
        known = ", ".join(f"cuda:{capability}" for capability in PTX_VERSIONS)
        raise Error(f"unknown target 'cuda:{architecture}': NVIDIA's are {known}")
    if options:
        raise Error(f"the target cuda:{architecture} has no option '{next(iter(options))}'")
    return Cuda(int(architecture))
