"""Moves, logic, shifts and fields of bits."""

from __future__ import annotations

import operator
from functools import reduce

from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import means
from workbench.emulator.ptx.instructions.integers import LOGIC, wrapping
from workbench.emulator.ptx.syntax import Operand
from workbench.passes.lowering.arithmetic.maths.bits import brev, clz, popc
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import WIDTHS

_BITS = "pred|b(16|32|64)"
#: The four selectors of each mode of `prmt`.
_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@means("mov", "pred|[bsu](8|16|32|64)|b128|f(32|64)")
def move(x: Execution, d: Operand, a: Operand) -> None:
    x.write(d, x.lazily(a, x.op.width))


@means("and or xor", _BITS)
def logic(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    x.write(d, LOGIC[x.op.name](x.integer(a), x.integer(b)))


@means("not cnot", _BITS)
def invert(x: Execution, d: Operand, a: Operand) -> None:
    x.write(d, ~x.integer(a) if x.op.name == "not" else x.integer(a).equals(0))


@means("lop3", "b32")
def look_up(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand, table: Operand) -> None:
    """Bit 4a + 2b + c of the table, for each bit of the operands."""
    first, second, third = map(x.integer, (a, b, c))
    terms = (
        (first if row & 4 else ~first) & (second if row & 2 else ~second) & (third if row & 1 else ~third)
        for row in range(8)
        if x.constant(table) >> row & 1
    )
    x.write(d, reduce(operator.or_, terms, first.like(0)))


def _shifted(number: Number, by: Number, is_left: bool, is_signed: bool = False) -> Number:
    """A shift by the width or more leaves nothing but the sign."""
    width = WIDTHS[number.type]
    within = by.compare("ult", width)
    by = where(within, by, width - 1).to(number.type)
    if is_signed:
        return number >> by
    return where(within, number << by if is_left else number.shift_down(by), 0)


@means("shl", "b(16|32|64)")
def shift_left(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    x.write(d, wrapping(x, lambda number: _shifted(number, x.integer(b, 32), True), x.integer(a)))


@means("shr", "[bsu](16|32|64)")
def shift_right(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    x.write(d, _shifted(x.integer(a), x.integer(b, 32), False, x.op.is_signed))


def _pair(x: Execution, low: Operand, high: Operand) -> Number:
    return x.integer(high).to("i64", is_signed=False) << 32 | x.integer(low).to("i64", is_signed=False)


def _count(x: Execution, operand: Operand) -> Number:
    count = x.integer(operand)
    return count & 31 if x.op.which("wrap|clamp") == "wrap" else where(count.compare("ult", 32), count, 32)


@means("shf", "b32", "l r wrap clamp")
def funnel_shift(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    both, by = _pair(x, a, b), _count(x, c).to("i64")
    x.write(d, ((both << by).shift_down(32) if x.op.which("l|r") == "l" else both.shift_down(by)).to("i32"))


@means("prmt", "b32", " ".join(_MODES))
def permute(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    """Each four bits of the selector pick one of eight bytes, or, with the fourth bit, its sign."""
    selector, bytes_ = x.integer(c), []
    if mode := x.op.which(".+", ""):
        table = selector.to("i64").like(sum(each << 16 * at for at, each in enumerate(_MODES[mode])))
        selector = table.shift_down(((selector & 3) << 4).to("i64")).to("i32")
    for position in range(4):
        choice = selector.shift_down(4 * position) & 15
        if (known := choice.reg.const) is None:
            byte = _pair(x, a, b).shift_down(((choice & 7) << 3).to("i64")).to("i32") & 255
        else:
            byte = x.integer(b if known & 4 else a).shift_down(8 * (known & 3)) & 255
        bytes_.append(where((choice & 8).equals(0), byte, byte.shift_down(7) * 255) << 8 * position)
    x.write(d, reduce(operator.or_, bytes_))


def _ones(like: Number, count: Number) -> Number:
    return ~_shifted(like.like(-1), count, True)


def _sign_extended(field: Number, length: Number) -> Number:
    spare = where(length.compare("ult", WIDTHS[field.type]), WIDTHS[field.type] - length, 0)
    return _shifted(_shifted(field, spare, True), spare, False, True)


def _place(x: Execution, operand: Operand) -> Number:
    """The manual has only its low byte count, but for 64 bits the hardware takes it whole."""
    return x.integer(operand, 32) & (255 if x.op.width == 32 else -1)


@means("bfe", "[su](32|64)")
def extract_field(x: Execution, d: Operand, a: Operand, start: Operand, length: Operand) -> None:
    moved, count = _shifted(x.integer(a), _place(x, start), False, x.op.is_signed), _place(x, length)
    x.write(d, _sign_extended(moved, count) if x.op.is_signed else moved & _ones(moved, count))


@means("bfi", "b(32|64)")
def insert_field(x: Execution, d: Operand, a: Operand, b: Operand, start: Operand, length: Operand) -> None:
    field, by = x.integer(a), _place(x, start)
    mask = _shifted(_ones(field, _place(x, length)), by, True)
    x.write(d, x.integer(b) & ~mask | _shifted(field, by, True) & mask)


@means("szext", "[su]32", "wrap clamp")
def extend(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    number, count = x.integer(a), _count(x, b)
    x.write(d, _sign_extended(number, count) if x.op.is_signed else number & _ones(number, count))


@means("bmsk", "b32", "wrap clamp")
def make_mask(x: Execution, d: Operand, start: Operand, length: Operand) -> None:
    count = _count(x, length)
    x.write(d, _shifted(_ones(count, count), _count(x, start), True))


@means("popc clz brev", "b(32|64)")
def count_or_reverse(x: Execution, d: Operand, a: Operand) -> None:
    x.write(d, {"popc": popc, "clz": clz, "brev": brev}[x.op.name](x.integer(a)))


@means("bfind", "[su](32|64)", "shiftamt")
def find_highest_bit(x: Execution, d: Operand, a: Operand) -> None:
    number, top = x.integer(a), x.op.width - 1
    number = number ^ number >> top if x.op.is_signed else number
    zeros = clz(number).to("i32")
    x.write(d, where(number.equals(0), -1, zeros if x.op.has("shiftamt") else top - zeros))
