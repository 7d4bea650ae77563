"""Functions of integers, and of the bits of floats."""

from __future__ import annotations

from workbench.passes.lowering.arithmetic.maths.tools import function
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import WIDTHS, Reg


def _zeros(name: str, x: Number) -> Number:
    return x.intrinsic(name, Number(x.b, x.b.const(0, "i1")))


@function("i", inline=True)
def abs_(x: Number) -> Number:
    return abs(x)


@function("i", inline=True)
def clz(x: Number) -> Number:
    return _zeros("ctlz", x)


@function("i", inline=True)
def ffs(x: Number) -> Number:
    return where(x.equals(0), 0, _zeros("cttz", x) + 1)


@function("i", inline=True)
def popc(x: Number) -> Number:
    return x.intrinsic("ctpop")


@function("i", inline=True)
def brev(x: Number) -> Number:
    return x.intrinsic("bitreverse")


@function("ii", inline=True)
def hiloint2double(high: Number, low: Number) -> Number:
    return _joined(high, low).as_float()


def _joined(high: Number, low: Number) -> Number:
    return high.to("i64") << 32 | low.to("i64", is_signed=False)


@function(inline=True)
def double2hiint(x: Number) -> Number:
    return x.bits().to("i64") >> 32


@function(inline=True)
def float_as_int(x: Number) -> Number:
    return x.bits()


@function("i", inline=True)
def int_as_float(x: Number) -> Number:
    return x.to("i64" if x.type == "i64" else "i32").as_float()


@function("iii")
def byte_perm(x: Number, y: Number, selector: Number) -> Number:
    both, result = _joined(y, x), x.like(0)
    for at in range(4):
        index = selector.to("i64") >> 4 * at & 7
        result |= (both >> index * 8 & 255).to(x.type) << 8 * at
    return result


def high_product(x: Number, y: Number, *, is_signed: bool) -> Number:
    width = WIDTHS[x.type]
    wide = f"i{max(16, 2 * width)}"
    return (x.to(wide, is_signed=is_signed) * y.to(wide, is_signed=is_signed)).shift_down(width).to(x.type)


@function("ii", inline=True)
def mulhi(x: Number, y: Number) -> Number:
    return high_product(x, y, is_signed=True)


@function("ii", inline=True)
def umulhi(x: Number, y: Number) -> Number:
    return high_product(x, y, is_signed=False)


@function("ii", inline=True)
def mul24(x: Number, y: Number) -> Number:
    return (x << 8 >> 8) * (y << 8 >> 8)


@function("ii", inline=True)
def umul24(x: Number, y: Number) -> Number:
    return (x & 0xFFFFFF) * (y & 0xFFFFFF)


@function("ii", inline=True)
def hadd(x: Number, y: Number) -> Number:
    return (x & y) + ((x ^ y) >> 1)


@function("ii", inline=True)
def uhadd(x: Number, y: Number) -> Number:
    return (x & y) + (x ^ y).shift_down(1)


@function("ii", inline=True)
def rhadd(x: Number, y: Number) -> Number:
    return (x | y) - ((x ^ y) >> 1)


@function("ii", inline=True)
def urhadd(x: Number, y: Number) -> Number:
    return (x | y) - (x ^ y).shift_down(1)


@function("iii", inline=True)
def sad(x: Number, y: Number, total: Number) -> Number:
    return where(x < y, y - x, x - y) + total


@function("iii", inline=True)
def usad(x: Number, y: Number, total: Number) -> Number:
    return where(x.compare("ult", y), y - x, x - y) + total


@function("ii")
def ipowi(x: Number, n: Number) -> Number:
    """By repeated squaring. A negative power is 0, unless x is 1 or -1."""
    b = x.b

    def step(carried: list[Reg]) -> tuple[Reg, list[Reg]]:
        result, square, rest = (Number(b, reg) for reg in carried)
        result = where((rest & 1).equals(0), result, result * square)
        rest = rest >> 1
        return (rest > 0).reg, [result.reg, (square * square).reg, rest.reg]

    result, *_ = b.repeat([x.like(1).reg, x.reg, where(n < 0, n & 1, n).reg], step)
    return where((n < 0) & abs(x).differs(1), 0, Number(b, result))
