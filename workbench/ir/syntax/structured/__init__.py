"""The custom forms of ops that span several lines."""

from workbench.ir.syntax.structured.base import Outline, Reading, Region, Structure
from workbench.ir.syntax.structured.control import ExecuteRegion, For, If, Switch, While
from workbench.ir.syntax.structured.functions import Function, LLVMFunction, ModuleBody
from workbench.ir.syntax.structured.warps import WarpGroup, WarpSpecialize

__all__ = ["STRUCTURES", "Outline", "Reading", "Region"]

STRUCTURES: dict[str, Structure] = {
    "builtin.module": ModuleBody(),
    "tt.func": Function(),
    "func.func": Function(),
    "llvm.func": LLVMFunction(),
    "llvm.switch": Switch(),
    "scf.for": For(),
    "scf.if": If(),
    "scf.while": While(),
    "scf.execute_region": ExecuteRegion(),
    "ttg.warp_specialize": WarpSpecialize(),
    "nvws.warp_group": WarpGroup(),
}
