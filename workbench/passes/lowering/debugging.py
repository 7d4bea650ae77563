"""`tt.print` and `tt.assert`."""

from __future__ import annotations

from workbench.ir.graph import Op, Value
from workbench.ir.types import F64, ScalarType, element_of
from workbench.passes.lowering.arithmetic.floats import convert
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers


def _printable(cx: Lowering, value: Value, *, in_hex: bool, is_signed: bool) -> tuple[str, list[Reg]]:
    """printf's conversion for a value, and the registers as its arguments."""
    b, element, registers = cx.b, element_of(value.type), cx[value]
    if not isinstance(element, ScalarType):
        return "0x%llx", registers
    if element.is_float and not in_hex:
        return "%f", convert(cx, registers, element, F64)
    width = WIDTHS[registers[0].type]
    is_signed = is_signed and not in_hex and width > 1
    length, type_ = ("ll", "i64") if width > 32 else ("", "i32")
    conversion = f"0x%0{max(1, width // 4)}{length}x" if in_hex else f"%{length}{'i' if is_signed else 'u'}"
    return conversion, [b.resize(b.bitcast(x, f"i{width}"), type_, is_signed=is_signed) for x in registers]


@lowers("tt.print")
def print_(cx: Lowering, op: Op) -> None:
    """Each element's first owner prints one line, with the program's id and the element's index."""
    b, prefix = cx.b, op.attr("prefix").replace("%", "%%")
    program = [cx.target.program_id(b, axis) for axis in range(3)]
    if not op.operands:
        with b.when(cx.none_of(cx.warp_size * cx.num_warps - 1)):
            cx.target.print(b, f"pid (%u, %u, %u){prefix}", program)
    signs = op.attr("isSigned")
    if len(signs) != len(op.operands):
        raise op.error(f"has {len(op.operands)} operands, but {len(signs)} entries in isSigned")
    for position, (value, is_signed) in enumerate(zip(op.operands, signs, strict=True)):
        layout = cx.layout(value)
        conversion, registers = _printable(cx, value, in_hex=op.attr("hex"), is_signed=bool(is_signed))
        index = ", ".join(f"%{len(str(size))}u" for size in layout.shape)
        which = f"(operand {position}) " if len(op.operands) > 1 else ""
        line = f"pid (%u, %u, %u) idx ({index}){prefix}{which}{conversion}"
        coordinates = [cx.coordinates(layout, dim) for dim in range(len(layout.shape))]
        with b.when(cx.owns(layout)):
            for at in layout.distinct:
                cx.target.print(b, line, [*program, *(along[at] for along in coordinates), registers[at]])


@lowers("tt.assert")
def assert_(cx: Lowering, op: Op) -> None:
    """A thread fails if any of its elements is false. The others wait, so none acts on what was refused."""
    b, (condition,) = cx.b, op.operands
    if holds := b.all_of(*dict.fromkeys(cx[condition])):
        with b.when(b.not_(holds)):
            cx.target.fail(b, op.attr("message"))
    if cx.layout(condition).shape:
        cx.target.barrier(b)
