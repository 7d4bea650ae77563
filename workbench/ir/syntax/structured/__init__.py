"""The custom forms of ops that span several lines."""

from workbench.ir.syntax.structured.base import Outline, Reading, Region, Structure
from workbench.ir.syntax.structured.control import ExecuteRegion, For, If, Switch, While
from workbench.ir.syntax.structured.functions import Function, LLVMFunction, ModuleBody
from workbench.ir.syntax.structured.warps import WarpGroup, WarpSpecialize

__all__ = [
    "ExecuteRegion",
    "For",
    "Function",
    "If",
    "LLVMFunction",
    "ModuleBody",
    "Outline",
    "Reading",
    "Region",
    "Structure",
    "Switch",
    "WarpGroup",
    "WarpSpecialize",
    "While",
]
