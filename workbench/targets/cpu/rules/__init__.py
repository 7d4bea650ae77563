"""The ops that the CPU lowers in its own way, or by their meaning where no other target lowers them."""

from workbench.targets.cpu.rules import (
    accesses,
    mbarriers,
    multiplies,
    partitions,
    tensor_maps,
    tensor_memory,
)
from workbench.targets.cpu.rules.table import RULES

__all__ = ["RULES", "accesses", "mbarriers", "multiplies", "partitions", "tensor_maps", "tensor_memory"]
