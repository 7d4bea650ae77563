"""Emulates inline PTX, for targets that cannot pass it on: straight-line arithmetic on registers.

Triton writes such text itself, for tf32x3, and kernels use it for bit tricks and approximate math. Every
register is kept as an integer of its width, and each instruction reads the bits as its type says.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce

from workbench.errors import Error
from workbench.ir.types import F16, F32, F64, Type, bit_width, named
from workbench.passes.lowering.arithmetic.float_arithmetic import fma_to_odd
from workbench.passes.lowering.arithmetic.float_formats import E2M1, decode, encode
from workbench.passes.lowering.arithmetic.floats import convert
from workbench.passes.lowering.arithmetic.maths.rules import evaluate
from workbench.passes.lowering.arithmetic.maths.tools import FUNCTIONS
from workbench.passes.lowering.arithmetic.number import Number, where
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.plans.registers import register_type

_FLOATS = {"f16": "f16", "bf16": "bf16", "f32": "f32", "e4m3": "f8E4M3FN", "e5m2": "f8E5M2"}
_OPERATORS: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": operator.abs,
    "min": Number.min,
    "max": Number.max,
}
_OF_FLOATS: dict[str, Callable[..., Number]] = dict(
    _OPERATORS, fma=Number.fma, div=operator.truediv, rcp=lambda x: 1 / x
)
_OF_INTEGERS = _OPERATORS | {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_OF_INTEGERS |= {"not": operator.invert, "mad": lambda x, y, z: x * y + z}
_LIBRARY = {"ex2": "exp2", "lg2": "log2"} | {name: name for name in ("sqrt", "rsqrt", "sin", "cos", "tanh")}
_OPERAND_COUNTS = dict.fromkeys(("mov", "cvt", "not", "neg", "abs", "rcp", *_LIBRARY), 1)
_OPERAND_COUNTS |= {"fma": 3, "mad": 3, "prmt": 3, "shf": 3, "bfe": 3, "lop3": 4}

_INTEGER = r"[bsu](?:8|16|32|64)"
_ARITHMETIC = re.compile(r"(\w+)(?:\.(?:rn|approx|full))?(\.ftz)?\.(f16|bf16|f32)(x2)?")
_CONVERSION = re.compile(
    r"cvt(?:\.rn)?\.(f16|bf16|f32|satfinite\.e4m3|satfinite\.e5m2)(x2)?\.(f16|bf16|f32|e4m3|e5m2)(x2)?"
)
_INTEGER_CONVERSION = re.compile(rf"cvt\.(?:({_INTEGER})|rn\.f32)\.({_INTEGER})")
_BITS = re.compile(rf"(\w+|m(?:ul|ad)\.lo|shf\.[lr]\.wrap)\.({_INTEGER})")
_STATEMENT = re.compile(r"([\w.]+)\s+(.+)", re.DOTALL)
_LITERAL = re.compile(r"(?:0[fF]([\da-fA-F]{8})|(-?(?:0[xX][\da-fA-F]+|0[bB][01]+|[1-9]\d*|0))U?)")
#: Launches do not overlap, so there is no earlier one to wait for.
_NO_CODE = (".reg", "griddepcontrol.", "nanosleep.")
_SMALLEST_NORMAL = 2.0**-126
_TF32_DROPS = 13


def run_ptx(cx: Lowering, text: str, registers: dict[str, Reg]) -> None:
    """Emit what the text does to `registers`, which are named `$0`, `$1`... as it names them."""
    for statement in re.sub(r"//.*", "", text).split(";"):
        statement = re.sub(r"^[\s{}]+", "", statement).strip()
        if statement and not statement.startswith(_NO_CODE):
            _Statement(cx, statement, registers).run()


class _Statement:
    def __init__(self, cx: Lowering, text: str, registers: dict[str, Reg]) -> None:
        self.cx, self.b, self.text, self.registers = cx, cx.b, text, registers
        parts = _STATEMENT.fullmatch(text)
        operands = re.findall(r"\{[^}]*\}|[^,\s]+", parts[2]) if parts else []
        if not parts or not operands:
            raise self.unknown()
        self.instruction, self.name = parts[1], parts[1].partition(".")[0]
        self.destination, *self.sources = operands

    def unknown(self) -> Error:
        return Error(f"its assembly '{self.text}' cannot be compiled for {self.cx.target.name}")

    def run(self) -> None:
        if match := _CONVERSION.fullmatch(self.instruction):
            result = self._convert_floats(match[1].rpartition(".")[2], match[2], match[3], match[4])
        elif self.instruction == "cvt.rn.satfinite.e2m1x2.f32" and len(self.sources) == 2:
            high, low = (encode(self._read(each, 32).as_float(), E2M1, "rtne") for each in self.sources)
            result = (high << 4 | low).reg
        elif len(self.sources) != _OPERAND_COUNTS.get(self.name, 2):
            raise self.unknown()
        elif self.instruction == "cvt.rna.tf32.f32":
            result = _nearest_tf32(self._read(self.sources[0], 32)).reg
        elif self.instruction == "cvt.rn.f16x2.e2m1x2":
            both = self._read(self.sources[0], 32)
            result = self._packed([decode(both >> shift, E2M1).reg for shift in (0, 4)], F16)
        elif match := _INTEGER_CONVERSION.fullmatch(self.instruction):
            x = self._read(self.sources[0], int(match[2][1:]))
            x = x.to(f"i{match[1][1:]}" if match[1] else "f32", is_signed=match[2][0] == "s")
            # A register that is wider than the result is filled with its sign.
            result = x.to("i64", is_signed=match[1][0] == "s").reg if match[1] else x.reg
        elif match := _ARITHMETIC.fullmatch(self.instruction):
            result = self._on_floats(named(match[3]), 2 if match[4] else 1, flushes=bool(match[2]))
        elif match := _BITS.fullmatch(self.instruction):
            result = self._on_integers(int(match[2][1:]), is_signed=match[2][0] == "s").reg
        else:
            raise self.unknown()
        names = _members(self.destination)
        parts = self.b.words([result], f"i{self._share(WIDTHS[result.type], len(names))}")
        self.registers.update(zip(names, parts, strict=True))

    def _share(self, width: int, count: int) -> int:
        """The bits of each register in a list such as `{a, b}`."""
        if width % (8 * count):
            raise self.unknown()
        return width // count

    def _read(self, operand: str, width: int) -> Number:
        b, type_ = self.b, f"i{width}"
        if len(names := _members(operand)) > 1:
            parts = [self._read(name, self._share(width, len(names))).reg for name in names]
            return Number(b, b.words(parts, type_)[0])
        if operand in self.registers:
            held = self.registers[operand]
            return Number(b, b.resize(b.bitcast(held, f"i{WIDTHS[held.type]}"), type_))
        if literal := _LITERAL.fullmatch(operand):
            return Number(b, b.const(int(literal[1], 16) if literal[1] else int(literal[2], 0), type_))
        if re.fullmatch(r"-?\d+\.\d*", operand) and self.instruction.endswith(".f32"):
            return Number(b, b.real(float(operand), "f32")).bits()
        raise self.unknown()

    def _floats(self, operand: str, element: Type, count: int) -> list[Reg]:
        """The one or two floats in a register, as f32, the low one first."""
        bits = self._read(operand, bit_width(element) * count).reg
        return convert(self.cx, self.b.words([bits], register_type(element)), element, F32)

    def _packed(self, values: Sequence[Reg], element: Type) -> Reg:
        return self.b.words(convert(self.cx, values, F32, element), f"i{bit_width(element) * len(values)}")[0]

    def _convert_floats(self, to: str, to_pair: str | None, from_: str, from_pair: str | None) -> Reg:
        source = named(_FLOATS[from_])
        values = [x for each in self.sources[::-1] for x in self._floats(each, source, 2 if from_pair else 1)]
        if len(values) != (2 if to_pair else 1):
            raise self.unknown()
        return self._packed(values, named(_FLOATS[to]))

    def _on_floats(self, element: Type, count: int, *, flushes: bool) -> Reg:
        if self.name == "mov":
            return self._read(self.sources[0], bit_width(element) * count).reg
        if self.name not in _OF_FLOATS and self.name not in _LIBRARY:
            raise self.unknown()
        smallest = 2.0**-14 if element.text == "f16" else _SMALLEST_NORMAL

        def flushed(x: Number) -> Number:
            return where(abs(x) < smallest, x.like(0).with_sign_of(x), x) if flushes else x

        def compute(row: Sequence[Reg]) -> Number:
            args = [flushed(Number(self.b, value)) for value in row]
            if self.name in _LIBRARY:
                return Number(self.b, evaluate(self.cx, FUNCTIONS[_LIBRARY[self.name]], [args[0].reg]))
            if self.name == "fma" and element is not F32:
                # Rounding to odd keeps the second rounding, to 16 bits, from seeing a false tie.
                exact = fma_to_odd(*(x.to("f64") for x in args)).reg
                return Number(
                    self.b, convert(self.cx, convert(self.cx, [exact], F64, element), element, F32)[0]
                )
            return _OF_FLOATS[self.name](*args)

        columns = [self._floats(operand, element, count) for operand in self.sources]
        return self._packed([flushed(compute(row)).reg for row in zip(*columns, strict=True)], element)

    def _on_integers(self, width: int, *, is_signed: bool) -> Number:
        args = [self._read(operand, width) for operand in self.sources]
        match self.name, args:
            case "mov", [x]:
                return x
            case "shl" | "shr", [x, _]:
                return _shifted(x, self._read(self.sources[1], 32), self.name == "shl", is_signed)
            case "shf", [low, high, by] if width == 32 and "wrap" in self.instruction:
                both, by = _pair(low, high), (by & 31).to("i64")
                return both.shift_down(32 - by if ".l." in self.instruction else by).to("i32")
            case "prmt", [low, high, selector] if width == 32:
                return _permuted(_pair(low, high), selector)
            case "bfe", [x, start, length] if start.reg.const is not None and length.reg.const:
                end = min(width, start.reg.const + length.reg.const)
                at_top = x << width - end
                return _shifted(
                    at_top, Number(self.b, self.b.i32(width - end + start.reg.const)), False, is_signed
                )
            case "lop3", [x, y, z, table] if table.reg.const is not None:
                return _looked_up(x, y, z, table.reg.const)
            case "min" | "max", [x, y] if not is_signed:
                return x.intrinsic(f"u{self.name}", y)
        if self.name not in _OF_INTEGERS:
            raise self.unknown()
        return _OF_INTEGERS[self.name](*args)


def _members(operand: str) -> list[str]:
    return [name.strip() for name in operand.strip("{}").split(",")]


def _nearest_tf32(bits: Number) -> Number:
    """Ties go away from zero."""
    rounded = where(bits.as_float().is_nan(), 0x7FFFFFFF, bits + (1 << _TF32_DROPS - 1))
    return rounded & -(1 << _TF32_DROPS)


def _pair(low: Number, high: Number) -> Number:
    return high.to("i64") << 32 | low.to("i64", is_signed=False)


def _shifted(x: Number, by: Number, left: bool, is_signed: bool) -> Number:
    """A shift by the width or more leaves nothing but the sign."""
    width = WIDTHS[x.type]
    within = by.compare("ult", width)
    by = where(within, by, width - 1).to(x.type)
    if is_signed and not left:
        return x >> by
    return where(within, x << by if left else x.shift_down(by), 0)


def _permuted(source: Number, selector: Number) -> Number:
    """Each four bits of the selector pick one of eight bytes, or, with the fourth bit, its sign."""
    result = selector.like(0)
    for position in range(4):
        choice = selector.shift_down(4 * position)
        byte = source.shift_down(((choice & 7) << 3).to("i64")).to("i8")
        byte = where((choice & 8).equals(0), byte, byte >> 7)
        result |= byte.to("i32", is_signed=False) << 8 * position
    return result


def _looked_up(x: Number, y: Number, z: Number, table: int) -> Number:
    """Bit 4x + 2y + z of the table, for each bit of the operands."""
    terms = (
        (x if row & 4 else ~x) & (y if row & 2 else ~y) & (z if row & 1 else ~z)
        for row in range(8)
        if table >> row & 1
    )
    return reduce(operator.or_, terms, x.like(0))
