"""The computer that Python runs on, as a GPU that checks the kernel. It runs IR made for any GPU."""

from __future__ import annotations

from typing import Any

from workbench.errors import Error
from workbench.ir.graph import Graph
from workbench.targets.cpu.processor import Cpu

_OPTIONS = ("races", "strict_division")


def target(architecture: str, graph: Graph, **options: Any) -> Cpu:
    if architecture:
        raise Error(f"unknown target 'cpu:{architecture}': the CPU is just 'cpu'")
    for name in options:
        if name not in _OPTIONS:
            raise Error(f"the target cpu has no option '{name}' (its options: {', '.join(_OPTIONS)})")
    return Cpu(graph, **options)
