"""AMD's GPUs. Kernels are compiled and assembled for them, but not launched."""

from __future__ import annotations

from typing import Any

from workbench.errors import Error
from workbench.hardware import compiled_gpu
from workbench.ir.graph import Graph
from workbench.targets.hip.primitives import Hip


def target(architecture: str, graph: Graph, **options: Any) -> Hip:
    gpu = compiled_gpu(f"hip:{architecture}")
    if options:
        raise Error(f"the target {gpu} has no option '{next(iter(options))}'")
    return Hip(gpu, graph)
