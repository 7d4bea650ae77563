"""Integer and pointer arithmetic, comparisons and selection: one instruction for each register."""

from __future__ import annotations

from collections.abc import Callable

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import TensorType
from workbench.layouts.gf2 import log2
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.plans.registers import element_size, register_type

_PLAIN: dict[str, Callable[[Builder, Reg, Reg], Reg]] = {
    "arith.addi": Builder.add,
    "arith.subi": Builder.sub,
    "arith.muli": Builder.mul,
    "arith.andi": Builder.and_,
    "arith.ori": Builder.or_,
    "arith.xori": Builder.xor,
}
_SHIFTS: dict[str, Callable[[Builder, Reg, Reg], Reg]] = {
    "arith.shli": Builder.shl,
    "arith.shrui": Builder.lshr,
    "arith.shrsi": Builder.ashr,
}
_EXTREMES = {"arith.maxsi": "smax", "arith.maxui": "umax", "arith.minsi": "smin", "arith.minui": "umin"}
_DIVISIONS = {"arith.divsi": "sdiv", "arith.divui": "udiv", "arith.remsi": "srem", "arith.remui": "urem"}


def for_each_register(cx: Lowering, op: Op, compute: Callable[..., Reg]) -> None:
    """Apply `compute` to the operands' registers, once for each run known to be constant."""
    layout, operands = cx.layout(op.result), [cx[value] for value in op.operands]
    same = 0
    if layout.count > 1:
        for dim, run in enumerate(cx.axes.proven[op.result].constancy):
            same |= (min(run, layout.run(dim)) - 1) << layout.shift(dim)
    if same:
        firsts = [layout.register_of[element & ~same] for element in layout.elements]
        computed = {first: compute(*[each[first] for each in operands]) for first in dict.fromkeys(firsts)}
        cx[op.result] = [computed[first] for first in firsts]
    else:
        # Broadcasts repeat registers, and equal operands give equal results.
        rows = list(zip(*operands, strict=True))
        known = {row: compute(*row) for row in dict.fromkeys(rows)}
        cx[op.result] = [known[row] for row in rows]


@lowers(*_PLAIN)
def integer_arithmetic(cx: Lowering, op: Op) -> None:
    """One instruction for each register, unless another register has the same value or a constant folds."""
    instruction, b = _PLAIN[op.name], cx.b
    for_each_register(cx, op, lambda x, y: instruction(b, x, y))


@lowers(*_SHIFTS)
def shift(cx: Lowering, op: Op) -> None:
    """One shift for each register. Past the width, NVIDIA shifts every bit out, and AMD wraps the amount."""
    instruction, b, width = _SHIFTS[op.name], cx.b, WIDTHS[register_type(op.result.type)]

    def compute(x: Reg, by: Reg) -> Reg:
        if by.may < width:
            return instruction(b, x, by)
        if cx.target.gpu.is_amd:
            return instruction(b, x, b.and_(by, width - 1))
        beyond = b.ashr(x, width - 1) if op.name == "arith.shrsi" else b.const(0, x.type)
        return b.select(b.compare("ult", by, width), instruction(b, x, b.and_(by, width - 1)), beyond)

    for_each_register(cx, op, compute)


@lowers(*_EXTREMES)
def extreme(cx: Lowering, op: Op) -> None:
    """LLVM's intrinsic, for each register."""
    intrinsic = f"llvm.{_EXTREMES[op.name]}.{register_type(op.result.type)}"
    for_each_register(cx, op, lambda x, y: cx.b.call(intrinsic, [x, y], x.type, pure=True))


def divide(cx: Lowering, name: str, x: Reg, y: Reg) -> Reg:
    b = cx.b
    if (
        y.const
        and y.const.bit_count() == 1
        and (name[0] == "u" or (b.is_non_negative(x) and b.is_non_negative(y)))
    ):
        return b.lshr(x, log2(y.const)) if name.endswith("div") else b.and_(x, y.const - 1)
    return cx.target.divide(b, name, x, y)


@lowers(*_DIVISIONS)
def division(cx: Lowering, op: Op) -> None:
    """A shift or a mask for a power of two and a dividend that is not negative; otherwise a division."""
    for_each_register(cx, op, lambda x, y: divide(cx, _DIVISIONS[op.name], x, y))


@lowers("arith.ceildivsi", "arith.ceildivui", "arith.floordivsi")
def rounded_division(cx: Lowering, op: Op) -> None:
    """A division towards zero, moved by one where something is left and it rounded the wrong way."""
    b, unsigned, up = cx.b, op.name.endswith("ui"), "ceil" in op.name

    def compute(x: Reg, y: Reg) -> Reg:
        quotient = divide(cx, "udiv" if unsigned else "sdiv", x, y)
        wrong = b.compare("ne", b.mul(quotient, y), x)
        if not unsigned:
            wrong = b.and_(wrong, b.compare("sge" if up else "slt", b.xor(x, y), 0))
        return b.select(wrong, b.add(quotient, 1 if up else -1), quotient)

    for_each_register(cx, op, compute)


@lowers("tt.mulhiui")
def high_product(cx: Lowering, op: Op) -> None:
    """The upper half of a product of twice the width."""
    b, type_ = cx.b, register_type(op.result.type)
    wide = f"i{max(8, 2 * WIDTHS[type_])}"

    def compute(x: Reg, y: Reg) -> Reg:
        x, y = (b.cast("zext", z, wide) if z.const is None else b.const(z.const, wide) for z in (x, y))
        return b.resize(b.lshr(b.binary("mul", x, y), WIDTHS[type_]), type_)

    for_each_register(cx, op, compute)


@lowers("math.absi", "math.ctlz", "math.cttz", "math.ctpop")
def bit_function(cx: Lowering, op: Op) -> None:
    """LLVM's intrinsic, for each register."""
    name = op.name.removeprefix("math.").replace("absi", "abs")
    defined_everywhere = [] if name == "ctpop" else [cx.b.const(0, "i1")]
    for_each_register(
        cx, op, lambda x: cx.b.call(f"llvm.{name}.{x.type}", [x, *defined_everywhere], x.type, pure=True)
    )


@lowers("arith.cmpi")
def comparison(cx: Lowering, op: Op) -> None:
    """One comparison for each run of registers on which the analysis knows the answer to be the same."""
    predicate = str(enum_name(op, "predicate"))
    for_each_register(cx, op, lambda x, y: cx.b.compare(predicate, x, y))


@lowers("arith.select")
def selection(cx: Lowering, op: Op) -> None:
    """A select for each register."""
    conditions, if_true, if_false = (cx[value] for value in op.operands)
    if not isinstance(op.operands[0].type, TensorType):
        conditions = conditions * len(if_true)
    cx[op.result] = [cx.b.select(*row) for row in zip(conditions, if_true, if_false, strict=True)]


@lowers("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def resize(cx: Lowering, op: Op) -> None:
    """Each register is extended or truncated."""
    type_, is_signed = register_type(op.result.type), not op.name.endswith("ui")
    for_each_register(cx, op, lambda x: cx.b.resize(x, type_, is_signed=is_signed))


@lowers("tt.bitcast", "arith.bitcast", "tt.int_to_ptr", "tt.ptr_to_int")
def reinterpret(cx: Lowering, op: Op) -> None:
    """The bits stay as they are. A pointer is already held as an integer."""
    type_ = register_type(op.result.type)
    cx[op.result] = [cx.b.bitcast(register, type_) for register in cx[op.operands[0]]]


def offset_address(b: Builder, address: Reg, index: Reg, size: int) -> Reg:
    return b.add(address, b.mul(b.resize(index, "i64", is_signed=index.type != "i1"), size))


@lowers("tt.addptr")
def add_pointer(cx: Lowering, op: Op) -> None:
    """The offset is extended to 64 bits, scaled to bytes and added. Constants are left to the access."""
    size = element_size(op.result.type)
    for_each_register(cx, op, lambda address, index: offset_address(cx.b, address, index, size))
