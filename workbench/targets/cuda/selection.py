"""Instructions that LLVM selects only when it optimises."""

from __future__ import annotations

from workbench.passes.lowering.code import Function, Reg

_WIDENING = {"llvm.sext %s : i32 to i64": "s32", "llvm.zext %s : i32 to i64": "u32"}
_WIDE_PRODUCT = 'llvm.inline_asm "mul.wide.{} $0, $1, {};", "=l,r" %s : (i32) -> i64'
#: So many addresses take half of a thread's registers.
_MANY_ADDRESSES = 64


def select_wide_products(function: Function) -> None:
    """In a kernel with many addresses, an index that is extended and scaled becomes one `mul.wide`.

    ptxas merges that into the addition of a base, and so keeps the 32-bit index rather than the address.
    Where registers suffice it does harm: a matmul that made its few addresses anew was 13% slower.
    """
    live = function.live_values()
    scaled = [reg for block in function.blocks for reg in block.code if reg in live and _is_scaled_index(reg)]
    if len(scaled) < _MANY_ADDRESSES:
        return
    for reg in scaled:
        wide, by = reg.args
        reg.template, reg.args = _WIDE_PRODUCT.format(_WIDENING[wide.template], 1 << by.offset), wide.args


def _is_scaled_index(reg: Reg) -> bool:
    if reg.template != "llvm.shl %s, %s : i64":
        return False
    wide, by = reg.args
    return wide.template in _WIDENING and by.const is not None and by.const < 31
