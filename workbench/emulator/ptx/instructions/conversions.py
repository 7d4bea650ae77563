"""`cvt`, between integers and floats of every width."""

from __future__ import annotations

from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.forms import means, width_of
from workbench.emulator.ptx.instructions.integers import clamped
from workbench.emulator.ptx.numbers import NAN, bits_of, read_floats, rounded, write_floats
from workbench.emulator.ptx.syntax import Operand
from workbench.errors import Error
from workbench.passes.lowering.arithmetic.floats import exact_double, truncate
from workbench.passes.lowering.arithmetic.maths.exact import ceil, floor, rint, saturate, trunc
from workbench.passes.lowering.arithmetic.number import Number, where

_INTEGER, _FLOAT = "[su](8|16|32|64)", "(f64|f32|b?f16)"
_SMALL = "e(4m3|5m2|2m1|2m3|3m2)x2"
_TO_WHOLE = {"rni": rint, "rzi": trunc, "rmi": floor, "rpi": ceil}
_LARGEST = {"f16": 65504.0, "bf16": 2.0**128 - 2.0**120}
_TF32_DROPS = 13


@means("cvt", f"{_INTEGER} {_INTEGER}", "sat")
def between_integers(x: Execution, d: Operand, a: Operand) -> None:
    number, width, is_signed = x.integer(a), width_of(x.op.types[0]), x.op.types[0][0] == "s"
    if x.op.has("sat"):
        number = clamped(number.to("i128", is_signed=x.op.is_signed), width, is_signed)
    x.write(d, number.to(f"i{width}", is_signed=x.op.is_signed), is_signed)


@means("cvt.pack", "[su]16 s32|[su]8 s32 b32", "sat")
def pack_integers(x: Execution, d: Operand, a: Operand, b: Operand, c: Operand = 0) -> None:
    packed, width = x.integer(c), width_of(x.op.types[0])
    for each in a, b:
        packed = packed << width | clamped(x.integer(each), width, x.op.types[0][0] == "s") & (1 << width) - 1
    x.write(d, packed)


def _limited(x: Execution, number: Number) -> Number:
    if x.op.has("sat"):
        return saturate(number)
    if x.op.has("relu"):
        number = number.intrinsic("maximum", 0)
    if x.op.has("satfinite") and (largest := _LARGEST.get(x.op.types[0].removesuffix("x2"))):
        number = where(abs(number) > largest, number.like(largest).with_sign_of(number), number)
    return number


@means("cvt", f"{_FLOAT} {_INTEGER}", "r[nzmp] ftz sat")
def integer_to_float(x: Execution, d: Operand, a: Operand) -> None:
    to, rounding, is_signed = x.op.types[0], x.op.which("r[nzmp]"), x.op.is_signed
    whole = x.integer(a).to("i64" if x.op.width == 64 or not is_signed else "i32", is_signed=is_signed)
    is_signed |= x.op.width < 64
    if to == "f64" and not is_signed:
        # LLVM's own conversion takes several instructions, which are right only when rounding to the nearest.
        high, low = whole.shift_down(32).to("f64") * 2.0**32, (whole & 0xFFFFFFFF).to("f64")
        number = rounded("add", Number.__add__, rounding, high, low)
    elif to == "f64" or (to == "f32" and rounding == "rn"):
        number = rounded("cvt", lambda each: each.to(to, is_signed=is_signed), rounding, whole, type_=to)
    else:
        number = exact_double(whole, is_signed)
    write_floats(x, d, [_limited(x, number)], to, rounding)


def _source(x: Execution, operand: Operand) -> list[Number]:
    return read_floats(x, operand, x.op.type, x.op.has("ftz") and x.op.type == "f32")


@means("cvt", f"{_INTEGER} {_FLOAT}", "r[nzmp]i ftz sat")
def float_to_integer(x: Execution, d: Operand, a: Operand) -> None:
    """It saturates. A NaN gives 0, or the top bit alone if either type has 64 bits."""
    (number,), width, is_signed = _source(x, a), width_of(x.op.types[0]), x.op.types[0][0] == "s"
    rounding = x.op.which("r[nzmp]i")
    whole = number if rounding == "rzi" else _TO_WHOLE[rounding](number)
    result = Number(x.b, truncate(x, whole.reg, f"i{max(32, width)}", is_signed=is_signed or width < 32))
    if width < 32:
        result = clamped(result, width, is_signed).to(f"i{width}")
    x.write(
        d, where(number.is_nan(), 1 << width - 1, result) if 64 in (width, x.op.width) else result, is_signed
    )


@means("cvt", f"{_FLOAT} {_FLOAT}", "r[nzmp]i? ftz sat relu satfinite")
@means("cvt", f"b?f16x2 ({_SMALL}|ue8m0x2)", "rn relu satfinite")
@means("cvt", f"{_SMALL} b?f16x2", "rn relu satfinite")
def between_floats(x: Execution, d: Operand, a: Operand) -> None:
    numbers, rounding, to = _source(x, a), x.op.which("r[nzmp]i?", "rn"), x.op.types[0]
    if x.op.types == ("f32", "bf16") and not x.op.modifiers:
        x.write(d, x.integer(a).to("i32", is_signed=False) << 16)
        return
    if to == "f64" and x.op.has("ftz"):
        numbers = [Number(x.b, bits_of(x, each, "f32")).as_float() for each in numbers]
    if rounding in _TO_WHOLE:
        numbers, rounding = [_TO_WHOLE[rounding](each) for each in numbers], "rn"
    write_floats(
        x, d, [_limited(x, each) for each in numbers], to, rounding, flushes=x.op.has("ftz") and to == "f32"
    )


@means("cvt", "b?f16x2 f32", "rn rz relu satfinite")
@means("cvt", f"{_SMALL} f32", "rn relu satfinite")
def pack_floats(x: Execution, d: Operand, high: Operand, low: Operand = None) -> None:
    numbers = [_limited(x, *_source(x, each)) for each in (low, high)]
    write_floats(x, d, numbers, x.op.types[0], x.op.which("rn|rz"))


@means("cvt", "ue8m0x2 (f32|bf16x2)", "rz rp satfinite")
def to_scales(x: Execution, d: Operand, *sources: Operand) -> None:
    numbers, codes = [number for each in reversed(sources) for number in _source(x, each)], []
    if len(numbers) != 2:
        raise Error("needs two floats")
    for number in numbers:
        size = abs(number).bits()
        # The code 0 stands for 2^-127, which is half of the smallest normal f32.
        code = where(size > 1 << 22, size + (0x7FFFFF if x.op.has("rp") else 0), 0).shift_down(23)
        codes.append(where(number.is_nan(), 255, code.min(255 - x.op.has("satfinite"))))
    x.write(d, (codes[1] << 8 | codes[0]).to("i16"))


@means("cvt", "tf32 f32", "rna rn rz relu satfinite")
def to_tf32(x: Execution, d: Operand, a: Operand) -> None:
    number, unit = _limited(x, x.integer(a).as_float()), 1 << _TF32_DROPS
    bits, rounding = number.bits(), x.op.which("rna|rn|rz")
    to_even = (bits.shift_down(_TF32_DROPS) & 1) + (unit // 2 - 1)
    added = to_even if rounding == "rn" else bits.like(unit // 2 * (rounding == "rna"))
    result = where(number.is_nan(), bits if rounding == "rna" else NAN, bits + added) & -unit
    if x.op.has("satfinite"):
        result = where((result & NAN) >= 0x7F800000, result - unit, result)
    x.write(d, result)
