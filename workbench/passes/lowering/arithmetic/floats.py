"""Conversions between number types. Each rounds once, however many instructions it takes."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.graph import Op
from workbench.ir.ops import enum_name
from workbench.ir.types import F16, F32, F64, Type, element_of, named
from workbench.number_types import E8M0
from workbench.passes.lowering.arithmetic.float_formats import (
    E2M1,
    decode,
    decode_scale,
    encode,
    format_of,
    nearest_bf16,
)
from workbench.passes.lowering.arithmetic.number import Number, call, where
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Reg
from workbench.passes.lowering.context import Context, Lowering, lowers
from workbench.passes.plans.registers import register_type

_ARITH_ROUNDINGS = {
    None: "rtne",
    "to_nearest_even": "rtne",
    "toward_zero": "rtz",
    "upward": "up",
    "downward": "down",
    "to_nearest_away": "away",
}


def working_type(element: Type) -> Type:
    """The type in which arithmetic on this one is done."""
    return F64 if element is F64 else F32


def convert(
    cx: Context, values: Sequence[Reg], source: Type, destination: Type, rounding: str = "rtne"
) -> list[Reg]:
    """From one of the IR's float types to another. See `float_formats.encode` for `rounding`."""
    if source is destination:
        return list(values)
    if source.text == E8M0:
        scales = [decode_scale(Number(cx.b, value)).reg for value in values]
        return convert(cx, scales, F32, destination, rounding)
    format_of(source.text), format_of(destination.text)
    distinct = list(dict.fromkeys(values))
    converted = cx.target.native_conversion(cx.b, distinct, source.text, destination.text, rounding)
    if converted is None:
        converted = _convert(cx, distinct, source, destination, rounding)
    by_source = dict(zip(distinct, converted, strict=True))
    return [by_source[value] for value in values]


def _convert(cx: Context, values: list[Reg], source: Type, destination: Type, rounding: str) -> list[Reg]:
    b = cx.b
    if source in (F32, F64):
        return [_narrow(cx, value, destination, rounding) for value in values]
    # Widening is exact, so it may take several steps. Machines widen fp8 to f16, if at all.
    if source is not F16 and (halves := _as_halves(cx, values, source)):
        return convert(cx, halves, F16, destination, rounding)
    if destination is not F32:
        return convert(cx, convert(cx, values, source, F32), F32, destination, rounding)
    if source is F16 and cx.target.has_halves:
        return [b.cast("fpext", value, "f32") for value in values]
    if source.text == "bf16":
        return [_from_bf16(b, value) for value in values]
    narrow = format_of(source.text)
    return [call(b, f"from_{source}", [value], "f32", lambda x: decode(x.bits(), narrow)) for value in values]


def _as_halves(cx: Context, values: list[Reg], source: Type) -> list[Reg] | None:
    if values[0].type != "i8":
        return None
    b = cx.b
    halves = cx.target.native_conversion(b, values, source.text, "f16", "rtne")
    if halves is None and source.text == "f8E5M2":
        return [b.bitcast(b.shl(b.resize(value, "i16"), 8), "f16") for value in values]
    return halves


def _from_bf16(b: Builder, value: Reg) -> Reg:
    if value.origin and value.origin[0].type == "vector<2xi16>":
        pair, position = value.origin
        word = b.bitcast(pair, "i32")
        return b.bitcast(b.and_(word, 0xFFFF0000) if position else b.shl(word, 16), "f32")
    return b.bitcast(b.shl(b.resize(value, "i32"), 16), "f32")


def _narrow(cx: Context, value: Reg, destination: Type, rounding: str) -> Reg:
    b, x, to = cx.b, Number(cx.b, value), format_of(destination.text)
    if destination is F64 or (destination is F32 and rounding == "rtne"):
        return x.to(destination.text).reg
    if value.type == "f32" and rounding == "rtne":
        if destination is F16 and cx.target.has_halves:
            return x.to("f16").reg
        if destination.text == "bf16":
            return nearest_bf16(x).reg
    stored = f"i{to.width}"
    bits = call(
        b, f"to_{destination}_{rounding}", [value], stored, lambda x: encode(x, to, rounding).to(stored)
    )
    return b.bitcast(bits, register_type(destination))


@lowers("arith.extf", "arith.truncf", "tt.fp_to_fp")
def float_conversion(cx: Lowering, op: Op) -> None:
    """The machine's instruction where it has one for these types and this rounding; else work on the bits."""
    rounding = "rtne"
    if op.name == "tt.fp_to_fp":
        rounding = enum_name(op, "rounding") or rounding
    elif op.name == "arith.truncf":
        rounding = _ARITH_ROUNDINGS[enum_name(op, "roundingmode")]
    (source,) = op.operands
    cx[op.result] = convert(cx, cx[source], element_of(source.type), element_of(op.result.type), rounding)


@lowers("ttg.fp4_to_fp")
def unpack_fp4(cx: Lowering, op: Op) -> None:
    """A byte holds two neighbours along the axis, the first in its low half. Both stay in its thread."""
    b, (source,) = cx.b, op.operands
    old, new = cx.layout(source), cx.layout(op.result)
    low = new.shift(op.attr("axis"))

    def byte_of(element: int) -> int:
        return element >> low + 1 << low | element & (1 << low) - 1

    registers = [old.register_of.get(byte_of(element)) for element in new.elements]
    split = any(basis >> low & 1 for basis in new.thread)
    if split or None in registers or tuple(map(byte_of, new.thread)) != old.thread:
        raise op.error("has layouts that would move elements between threads: convert the layout first")
    codes = [
        b.lshr(b.resize(cx[source][register or 0], "i32"), 4 * (element >> low & 1))
        for register, element in zip(registers, new.elements, strict=True)
    ]
    values = [decode(Number(b, code), E2M1).reg for code in codes]
    cx[op.result] = convert(cx, values, F32, element_of(op.result.type))


def exact_double(x: Number, is_signed: bool) -> Number:
    """An integer as an f64 that rounds to any narrower float as the integer does."""
    if x.type == "i64":
        # Bits that an f64 would drop are gathered in one, so that a near tie does not become a tie.
        fits = (x + (1 << 53)).compare("ult", 1 << 54) if is_signed else x.compare("ult", 1 << 53)
        x = where(fits, x, (x | (x & 0x7FF) + 0x7FF) & ~0x7FF)
    return x.to("f64", is_signed=is_signed)


@lowers("arith.sitofp", "arith.uitofp")
def integer_to_float(cx: Lowering, op: Op) -> None:
    """One instruction to f32 or f64. Narrower floats are reached through a type that loses nothing."""
    b, values, element = cx.b, cx[op.operands[0]], element_of(op.result.type)
    is_signed, width = op.name == "arith.sitofp", WIDTHS[values[0].type]
    # An integer that an f32 has to round is far beyond an f16 or an fp8, but not beyond a bf16.
    if element.text == "bf16" and width > 16:
        wide = [exact_double(Number(b, value), is_signed).reg for value in values]
    else:
        cast, type_ = op.name.removeprefix("arith."), working_type(element).text
        if width < 16:
            values = [b.resize(value, "i32", is_signed=is_signed) for value in values]
        wide = [b.cast(cast, value, type_) for value in values]
    cx[op.result] = convert(cx, wide, named(wide[0].type), element)


def truncate(cx: Context, x: Reg, type_: str, *, is_signed: bool = True) -> Reg:
    """An f32 or f64 as an i32 or i64. Beyond the integer's range it saturates, and NaN gives 0."""
    name = "fptosi" if is_signed else "fptoui"
    return cx.target.native_float(cx.b, f"{name}.{type_}", [x]) or cx.b.call(
        f"llvm.{name}.sat.{type_}.{x.type}", [x], type_, pure=True
    )


@lowers("arith.fptosi", "arith.fptoui")
def float_to_integer(cx: Lowering, op: Op) -> None:
    """Rounds towards zero, to 32 or 64 bits, saturating. A narrower integer keeps the low bits of that."""
    (source,), type_ = op.operands, register_type(op.result.type)
    element = element_of(source.type)
    is_signed, whole = op.name == "arith.fptosi" or WIDTHS[type_] < 32, f"i{max(32, WIDTHS[type_])}"
    cx[op.result] = [
        cx.b.resize(truncate(cx, x, whole, is_signed=is_signed), type_)
        for x in convert(cx, cx[source], element, working_type(element))
    ]
