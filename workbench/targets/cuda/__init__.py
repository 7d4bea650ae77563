"""NVIDIA GPUs from Ampere on, through PTX."""

from __future__ import annotations

from typing import Any

from workbench.errors import Error
from workbench.hardware import compiled_gpu
from workbench.ir.graph import Graph
from workbench.targets.cuda.primitives import Cuda


def target(architecture: str, graph: Graph, **options: Any) -> Cuda:
    gpu = compiled_gpu(f"cuda:{architecture}")
    if options:
        raise Error(f"the target cuda:{architecture} has no option '{next(iter(options))}'")
    return Cuda(gpu)
