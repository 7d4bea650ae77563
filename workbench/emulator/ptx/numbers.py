"""Floats in PTX's registers. One that is narrower than f32 is worked on as an f32."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import width_of
from workbench.emulator.ptx.syntax import Operand
from workbench.ir.types import named
from workbench.passes.lowering.arithmetic.float_formats import (
    E2M1,
    E2M3,
    E3M2,
    FORMATS,
    decode,
    decode_scale,
    encode,
)
from workbench.passes.lowering.arithmetic.floats import convert, working_type
from workbench.passes.lowering.arithmetic.number import Number, call, where
from workbench.passes.lowering.code import Reg
from workbench.passes.plans.registers import register_type

#: Each with the name that `float_formats` gives it, and its number for `llvm.set.rounding`.
ROUNDINGS = {"rn": ("rtne", 1), "rz": ("rtz", 0), "rp": ("up", 2), "rm": ("down", 3)}
SMALL_FORMATS = {
    "e4m3": FORMATS["f8E4M3FN"],
    "e5m2": FORMATS["f8E5M2"],
    "e2m1": E2M1,
    "e2m3": E2M3,
    "e3m2": E3M2,
}
#: The one NaN that the GPU's arithmetic gives for f32.
NAN = 0x7FFFFFFF


def smallest_normal(element: str) -> float:
    return 2.0 ** (1 - FORMATS[element].bias)


def flushed(number: Number, element: str = "") -> Number:
    if (
        number.reg.const is not None
        and number.reg.const >> FORMATS[number.type].mantissa & 127
        and not element
    ):
        return number
    return where(abs(number) < smallest_normal(element or number.type), number * 0, number)


def read_floats(x: Execution, operand: Operand, type_: str, flushes: bool = False) -> list[Number]:
    """The low one first."""
    b, (element, _, count) = x.b, type_.partition("x")
    bits, size = x.read(operand, width_of(type_)), width_of(element)
    if element in FORMATS:
        own = named(element)
        parts = [x.as_computed.get(part, part) for part in b.words([bits], f"i{size}")]
        stored = [b.bitcast(part, register_type(own)) for part in parts]
        numbers = [Number(b, each) for each in convert(x, stored, own, working_type(own))]
        return [flushed(each, element * (element == "f16")) for each in numbers] if flushes else numbers
    codes = [
        b.and_(b.resize(b.lshr(bits, size * at), "i32"), (1 << size) - 1) for at in range(int(count or 1))
    ]
    if element == "ue8m0":
        return [decode_scale(Number(b, code)) for code in codes]
    format_ = SMALL_FORMATS[element]
    return [
        Number(b, call(b, f"from_{element}", [each], "f32", lambda code: decode(code, format_)))
        for each in codes
    ]


def write_floats(
    x: Execution,
    d: Operand,
    numbers: Sequence[Number],
    type_: str,
    rounding: str = "rn",
    *,
    flushes: bool = False,
) -> None:
    element = type_.partition("x")[0]
    parts = [bits_of(x, number, element, rounding, flushes) for number in numbers]
    if element in FORMATS:
        x.write(d, x.b.words(parts, f"i{width_of(type_)}")[0])
    else:
        low, high = (Number(x.b, part) for part in parts)
        x.write(d, (high << width_of(element) | low).to(f"i{width_of(type_)}"))


def bits_of(x: Execution, number: Number, element: str, rounding: str = "rn", flushes: bool = False) -> Reg:
    b, how = x.b, ROUNDINGS[rounding][0]
    if element in SMALL_FORMATS:
        format_ = SMALL_FORMATS[element]
        return call(b, f"to_{element}", [number.reg], "i32", lambda each: encode(each, format_, "rtne"))
    (narrow,) = convert(x, [number.reg], named(number.type), named(element), how)
    bits = Number(b, b.bitcast(narrow, f"i{width_of(element)}"))
    if element == "f64":
        return (flushed(number).bits() if flushes else bits).reg
    nan = bits.like(NAN >> 32 - width_of(element))
    if number.type == "f64" and x.op.name == "cvt":
        nan = _narrowed_nan(number, element).to(bits.type)
    if flushes:
        format_ = FORMATS[element]
        bits = where((bits & format_.sign - (1 << format_.mantissa)).equals(0), bits & format_.sign, bits)
    canonical = where(number.is_nan(), nan, bits).reg
    x.as_computed[canonical] = bits.reg
    return canonical


def _narrowed_nan(number: Number, element: str) -> Number:
    """That of an f64 keeps its sign, and as much of its payload as fits."""
    format_, bits = FORMATS[element], quieted(number).bits()
    return (
        bits.shift_down(64 - format_.width) & format_.sign | bits >> 52 - format_.mantissa & format_.sign - 1
    )


def quieted(number: Number) -> Number:
    return (number.bits() | 1 << 51).as_float()


def last_nan(result: Number, operands: Sequence[Number]) -> Number:
    """Arithmetic on f64 passes on the payload of a NaN among its operands: here, of the last."""
    passed = result
    for each in operands:
        passed = where(each.is_nan(), each, passed)
    return where(result.is_nan(), passed, result)


def rounded(
    name: str, compute: Callable[..., Number], rounding: str, *operands: Number, type_: str = ""
) -> Number:
    """One instruction, under a rounding mode of its own. `type_` is that of the result, if it differs."""
    if rounding == "rn":
        return compute(*operands)

    def in_mode(*given: Number) -> Number:
        b = given[0].b
        slot = b.in_place("llvm.alloca %s x i64 : (i32) -> !llvm.ptr", "!llvm.ptr", b.i32(1))

        def pinned(number: Number) -> Number:
            """LLVM would move arithmetic across a change of mode, but not a volatile access."""
            b.store(slot, number.reg, 8, volatile=True)
            return Number(b, b.load(slot, number.type, 8, volatile=True))

        b.call("llvm.set.rounding", [b.i32(ROUNDINGS[rounding][1])])
        result = pinned(compute(*map(pinned, given)))
        b.call("llvm.set.rounding", [b.i32(ROUNDINGS["rn"][1])])
        return result

    b, args = operands[0].b, [each.reg for each in operands]
    return Number(b, call(b, f"{name}_{rounding}_{type_}", args, type_ or operands[0].type, in_mode))
