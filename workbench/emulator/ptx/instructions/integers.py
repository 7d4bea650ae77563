"""Integer arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.machine.state import Taint
from workbench.emulator.plan import Care
from workbench.emulator.ptx.code import CARRY
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import means
from workbench.emulator.ptx.syntax import Operand
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import WIDTHS

INTEGER, PAIR = "[su](16|32|64)", "[su]16x2"
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_SUMS = {"add": operator.add, "sub": operator.sub}


def widened(x: Execution, number: Number) -> Number:
    return number.to(f"i{2 * WIDTHS[number.type]}", is_signed=x.op.is_signed)


def clamped(number: Number, width: int, is_signed: bool) -> Number:
    """A signed number, held to the range of a narrower type."""
    return number.max(-(is_signed << width - 1)).min((1 << width - is_signed) - 1)


def wrapping(x: Execution, compute: Callable[..., Number], *operands: Number) -> Number:
    """The careful build that blames an address on an overflow marks the first result that wraps."""
    result, b = compute(*operands), x.b
    if not (isinstance(b, Coroutine) and b.plan.care == Care.OVERFLOW and result.type == "i32"):
        return result
    wraps = compute(*(each.to("i64") for each in operands)).differs(result.to("i64"))
    is_first = b.and_(wraps.reg, b.compare("eq", b.taint_of(result.reg), 0))
    return Number(b, *b.tainted_where([is_first], [result.reg], Taint.OVERFLOW, "overflows 32 bits"))


def _each_half(x: Execution, d: Operand, compute: Callable[..., Number], *operands: Operand) -> None:
    b, width = x.b, x.op.width
    columns = [b.words([x.read(each, width)], f"i{16 if 'x' in x.op.type else width}") for each in operands]
    results = [compute(*(Number(b, each) for each in row)).reg for row in zip(*columns, strict=True)]
    x.write(d, b.words(results, f"i{width}")[0])


def _with_carry(x: Execution, first: Number, second: Number) -> Number:
    """For a subtraction, the flag is the borrow."""
    combine, wide = _SUMS.get(x.op.name[:3], operator.add), f"i{2 * x.op.width}"
    total = combine(first.to(wide, is_signed=False), second.to(wide, is_signed=False))
    if x.op.name.endswith("c"):
        total = combine(total, x.integer(CARRY, 1).to(wide))
    if x.op.has("cc"):
        x.write(CARRY, total.shift_down(x.op.width).to("i1"))
    return total.to(first.type)


@means("add sub addc subc", f"{INTEGER}|{PAIR}", "cc sat")
def add(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    combine = _SUMS[x.op.name[:3]]
    if x.op.has("cc") or x.op.name.endswith("c"):
        x.write(d, _with_carry(x, x.integer(a), x.integer(b)))
    elif x.op.has("sat"):
        x.write(d, clamped(combine(x.integer(a, 32).to("i64"), x.integer(b, 32).to("i64")), 32, True))
    else:
        _each_half(x, d, lambda *pair: wrapping(x, combine, *pair), a, b)


def _product(x: Execution, a: Operand, b: Operand) -> Number:
    first, second, part = x.integer(a), x.integer(b), x.op.which("lo|hi|wide")
    if "24" in x.op.name:
        first, second = (each << 8 >> 8 if x.op.is_signed else each & 0xFFFFFF for each in (first, second))
    if part != "lo":
        whole = widened(x, first) * widened(x, second)
        return (
            whole
            if part == "wide"
            else whole.shift_down(16 if "24" in x.op.name else x.op.width).to(first.type)
        )
    product = wrapping(x, operator.mul, first, second)
    # LLVM makes a remainder of a quotient times its divisor, whose zero must not clean it.
    for quotient in x.quotients & {first.reg, second.reg}:
        product = Number(x.b, x.thread.with_taint(product.reg, x.thread.taint_of(quotient)))
    return product


@means("mul", INTEGER, "lo hi wide")
@means("mul24", "[su]32", "lo hi")
def multiply(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    x.write(d, _product(x, a, b))


@means("mad", INTEGER, "lo hi wide")
@means("mad madc", "[su](32|64)", "lo hi cc")
@means("mad24", "[su]32", "lo hi")
def multiply_add(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    product = _product(x, a, b)
    term = x.integer(c, WIDTHS[product.type])
    carries = x.op.has("cc") or x.op.name == "madc"
    x.write(d, _with_carry(x, product, term) if carries else wrapping(x, operator.add, product, term))


@means("div rem", INTEGER)
def divide(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    divisor, thread = x.integer(b), x.b
    result = x.target.divide(x.b, x.op.type[0] + x.op.name, x.integer(a).reg, divisor.reg)
    if isinstance(thread, Coroutine):
        is_zero = thread.all_of(divisor.equals(0).reg, x.mask) or thread.const(1, "i1")
        (result,) = thread.tainted_where([is_zero], [result], Taint.UNDEFINED, "divides by zero")
        x.quotients.update([result] * (thread.plan.is_careful and is_zero.const != 0))
    x.write(d, result)


@means("abs neg", "s(16|32|64)")
def change_sign(x: Execution, d: Operand, a: Operand) -> None:
    x.write(d, getattr(operator, x.op.name)(x.integer(a)))


def extreme(name: str, is_signed: bool, first: Number, second: Number) -> Number:
    return first.intrinsic(f"{'s' if is_signed else 'u'}{name}", second)


def combined(name: str, is_signed: bool, first: Number, second: Number) -> Number:
    """By an operation that `redux` and the atomics both have."""
    if name in ("min", "max"):
        return extreme(name, is_signed, first, second)
    return first + second if name == "add" else LOGIC[name](first, second)


@means("min max", f"{INTEGER}|{PAIR}", "relu")
def minimum_or_maximum(x: Execution, d: Operand, a: Operand, b: Operand) -> None:
    def compute(first: Number, second: Number) -> Number:
        found = extreme(x.op.name, x.op.is_signed, first, second)
        return found.max(0) if x.op.has("relu") else found

    _each_half(x, d, compute, a, b)


@means("sad", INTEGER)
def add_distance(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    first, second = x.integer(a), x.integer(b)
    is_less = first.compare(f"{x.op.type[0]}lt", second)
    x.write(d, x.integer(c) + where(is_less, second - first, first - second))


@means("dp4a", "[su]32 [su]32")
@means("dp2a", "[su]32 [su]32", "lo hi")
def dot_product(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand) -> None:
    first, second = (
        [
            Number(x.b, part).to("i32", is_signed=type_[0] == "s")
            for part in x.b.words([x.read(each, 32)], piece)
        ]
        for each, type_, piece in zip(
            (a, b), x.op.types, ("i8" if "4" in x.op.name else "i16", "i8"), strict=True
        )
    )
    pairs = zip(first, second[2 * x.op.has("hi") :], strict=False)
    x.write(d, sum((one * other for one, other in pairs), x.integer(c)))
