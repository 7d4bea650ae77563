"""Instructions that LLVM selects only when it optimises."""

from __future__ import annotations

from workbench.passes.lowering.code import Function

_WIDENING = {"llvm.sext %s : i32 to i64": "s32", "llvm.zext %s : i32 to i64": "u32"}
_WIDE_PRODUCT = 'llvm.inline_asm "mul.wide.{} $0, $1, {};", "=l,r" %s : (i32) -> i64'


def select_wide_products(function: Function) -> None:
    """An index that is extended and scaled is one `mul.wide`.

    ptxas merges that into the addition of a base, and so keeps the 32-bit index rather than the address.
    """
    for block in function.blocks:
        for reg in block.code:
            if reg.template == "llvm.shl %s, %s : i64":
                wide, by = reg.args
                if wide.template in _WIDENING and by.const is not None and by.const < 31:
                    reg.template, reg.args = (
                        _WIDE_PRODUCT.format(_WIDENING[wide.template], 1 << by.const),
                        wide.args,
                    )
