"""The ops that the CPU lowers in its own way, or emulates where no other target lowers them."""

import importlib

from workbench.targets.cpu.rules.table import RULES

#: Importing one adds its rules to the table.
FAMILIES = (
    "accesses",
    "launch_control",
    "mbarriers",
    "multiplies",
    "packed",
    "partitions",
    "tensor_maps",
    "tensor_memory",
)
for family in FAMILIES:
    importlib.import_module(f"{__package__}.{family}")

__all__ = ["RULES"]
