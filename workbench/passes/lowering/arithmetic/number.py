"""Registers with Python's operators, so that a numerical method reads as its formulas do.

Nothing here is fused or reordered: each operator is one correctly rounded instruction, on every target.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg


class Number:
    """A float, a signed integer or a truth value. A Python number beside it takes its type."""

    def __init__(self, b: Builder, reg: Reg) -> None:
        self.b, self.reg, self.type = b, reg, reg.type
        self.is_float = reg.type[0] == "f"

    def like(self, other: Operand) -> Number:
        if isinstance(other, Number):
            return other
        return self._new(
            self.b.real(other, self.type) if self.is_float else self.b.const(int(other), self.type)
        )

    def _new(self, reg: Reg) -> Number:
        return Number(self.b, reg)

    def _arithmetic(self, name: str, other: Operand) -> Number:
        y = self.like(other).reg
        return self._new(
            self.b.binary(f"f{name}", self.reg, y) if self.is_float else getattr(self.b, name)(self.reg, y)
        )

    def __add__(self, other: Operand) -> Number:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Number:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Operand) -> Number:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Number:
        return self._arithmetic("div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Number:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Number:
        return self.like(other) / self

    def __neg__(self) -> Number:
        return self._new(negated(self.b, self.reg)) if self.is_float else 0 - self

    def __abs__(self) -> Number:
        return self.intrinsic("fabs") if self.is_float else self.max(-self)

    def __and__(self, other: Operand) -> Number:
        return self._arithmetic("and_", other)

    def __or__(self, other: Operand) -> Number:
        return self._arithmetic("or_", other)

    def __xor__(self, other: Operand) -> Number:
        return self._arithmetic("xor", other)

    def __invert__(self) -> Number:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Number:
        return self._arithmetic("shl", other)

    def __rshift__(self, other: Operand) -> Number:
        """Copies of the sign come in; see `shift_down`."""
        return self._arithmetic("ashr", other)

    def shift_down(self, other: Operand) -> Number:
        """Zeros come in."""
        return self._arithmetic("lshr", other)

    def compare(self, predicate: str, other: Operand) -> Number:
        return self._new(self.b.compare(predicate, self.reg, self.like(other).reg))

    def __lt__(self, other: Operand) -> Number:
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> Number:
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> Number:
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> Number:
        return self.compare("oge" if self.is_float else "sge", other)

    def equals(self, other: Operand) -> Number:
        return self.compare("oeq" if self.is_float else "eq", other)

    def differs(self, other: Operand) -> Number:
        return self.compare("une" if self.is_float else "ne", other)

    def is_nan(self) -> Number:
        return self.compare("uno", self)

    def __bool__(self) -> bool:
        raise TypeError("a register has no value until the kernel runs: use `where` or `branch`")

    def intrinsic(self, name: str, *others: Operand) -> Number:
        args = [self.reg, *(self.like(other).reg for other in others)]
        return self._new(self.b.call(f"llvm.{name}.{self.type}", args, self.type, pure=True))

    def fma(self, factor: Operand, term: Operand) -> Number:
        """self x factor + term, rounded once."""
        return self.intrinsic("fma", factor, term)

    def min(self, other: Operand) -> Number:
        """Of a NaN and a number, the number. -0 is less than +0, which `minnum` would leave to the target."""
        return self.intrinsic("minimumnum" if self.is_float else "smin", other)

    def max(self, other: Operand) -> Number:
        return self.intrinsic("maximumnum" if self.is_float else "smax", other)

    def with_sign_of(self, other: Number) -> Number:
        return self.intrinsic("copysign", other)

    def bits(self) -> Number:
        return self._new(self.b.bitcast(self.reg, f"i{WIDTHS[self.type]}"))

    def as_float(self) -> Number:
        """The inverse of `bits`."""
        return self._new(self.b.bitcast(self.reg, f"f{WIDTHS[self.type]}"))

    def to(self, type_: str, *, is_signed: bool = True) -> Number:
        """The same number in another type. A float must fit the integer type, and a truth value is 0 or 1."""
        is_signed &= self.type != "i1"
        if self.type == type_ or not (self.is_float or type_[0] == "f"):
            return self._new(self.b.resize(self.reg, type_, is_signed=is_signed))
        if not self.is_float:
            cast = "sitofp" if is_signed else "uitofp"
        elif type_[0] == "i":
            cast = "fptosi"
        else:
            cast = "fpext" if WIDTHS[type_] > WIDTHS[self.type] else "fptrunc"
        return self._new(self.b.cast(cast, self.reg, type_))


Operand = Number | float


def negated(b: Builder, x: Reg) -> Reg:
    if x.const is not None:
        return b.const(x.const ^ 1 << WIDTHS[x.type] - 1, x.type)
    return b.pure(f"llvm.fneg %s : {x.type}", x.type, x)


def where(condition: Number, if_true: Operand, if_false: Operand) -> Number:
    """Both are computed, and one is chosen. At least one is a register."""
    typed = if_true if isinstance(if_true, Number) else if_false
    assert isinstance(typed, Number)
    return Number(typed.b, typed.b.select(condition.reg, typed.like(if_true).reg, typed.like(if_false).reg))


def branch(
    condition: Number, then: Callable[[], Sequence[Number]], otherwise: Callable[[], Sequence[Number]]
) -> list[Number]:
    """Only one is computed."""
    b = condition.b
    chosen = b.choose(condition.reg, lambda: [x.reg for x in then()], lambda: [x.reg for x in otherwise()])
    return [Number(b, reg) for reg in chosen]


def call(b: Builder, name: str, args: Sequence[Reg], result: str, body: Callable[..., Number]) -> Reg:
    """Call a function that `body(*numbers)` defines once for the whole kernel."""
    symbol = "_".join(["__wb", name, *dict.fromkeys(arg.type for arg in args)])
    return b.subroutine(
        symbol, args, result, lambda inner, *params: body(*(Number(inner, param) for param in params)).reg
    )
