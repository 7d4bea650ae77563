"""The ops that the CPU lowers in its own way, or by their meaning where no other target lowers them."""

from workbench.targets.cpu.rules import accesses
from workbench.targets.cpu.rules.table import RULES

__all__ = ["RULES", "accesses"]
