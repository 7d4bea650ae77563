"""NVIDIA's own float instructions: the approximate ones that Triton uses, and conversions of pairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.hardware import Gpu
from workbench.passes.lowering.arithmetic.maths.exponential import LN2, tanh_given
from workbench.passes.lowering.arithmetic.maths.special import erf
from workbench.passes.lowering.arithmetic.number import Number
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg

_APPROXIMATE = {
    "div": "div.full",
    "fast_div": "div.approx.f",
    "exp2": "ex2.approx.ftz.f32",
    "sqrt": "sqrt.approx.f",
    "rsqrt": "rsqrt.approx.f",
    "rcp": "rcp.approx.ftz.f",
    "fast_exp2": "ex2.approx.f32",
    "fast_log2": "lg2.approx.f",
    "fast_sin": "sin.approx.f",
    "fast_cos": "cos.approx.f",
}
#: The 16-bit types, as they are spelt in the name of an intrinsic.
_HALVES = {"f16": "f16", "bf16": "bf16", "vector<2xf16>": "v2f16", "vector<2xbf16>": "v2bf16"}
_FP8 = {"f8E4M3FN": "e4m3x2", "f8E5M2": "e5m2x2"}
_ROUNDINGS = {"rtne": "rn", "rtz": "rz"}


def _nvvm(b: Builder, name: str, args: Sequence[Reg], result: str) -> Reg:
    return b.call(f"llvm.nvvm.{name}", args, result, pure=True)


def native_float(b: Builder, name: str, args: Sequence[Reg]) -> Reg | None:
    x = args[0]
    if name.startswith("fpto"):
        # PTX's conversion saturates by itself, but makes the lowest integer of some NaNs.
        cast, _, type_ = name.partition(".")
        return b.cast(cast, x, type_) if (x.type, type_) == ("f32", "i32") else None
    if x.type in _HALVES:
        if name in ("fma", "maximumnum", "minimumnum", "maximum", "minimum"):
            return b.call(f"llvm.{name}.{_HALVES[x.type]}", args, x.type, pure=True)
        return b.binary(f"f{name}", *args) if name in ("add", "sub", "mul") else None
    if x.type != "f32":
        return None
    if name in _COMPOSED:
        return _COMPOSED[name](Number(b, x)).reg
    return _nvvm(b, _APPROXIMATE[name], args, "f32") if name in _APPROXIMATE else None


def _approximately(name: str, x: Number) -> Number:
    return Number(x.b, _nvvm(x.b, _APPROXIMATE[name], [x.reg], "f32"))


def _tanh(x: Number) -> Number:
    return tanh_given(x, _approximately("rcp", _approximately("exp2", abs(x) * (2 / LN2)) + 1).fma(-2, 1))


#: These are short enough to need no call, which ptxas would not inline.
_COMPOSED: dict[str, Callable[[Number], Number]] = {
    "exp": lambda x: _approximately("fast_exp2", x * (1 / LN2)),
    "fast_exp": lambda x: _approximately("fast_exp2", x * (1 / LN2)),
    "fast_log": lambda x: _approximately("fast_log2", x) * LN2,
    "erf": lambda x: erf(x, lambda power: _approximately("exp2", power)),
    "tanh": _tanh,
}


def _in_groups(values: Sequence[Reg], size: int, convert: Callable[..., list[Reg]]) -> list[Reg]:
    """Neighbours are converted together, which packs them for a store or a matrix instruction."""
    padded = [*values, *[values[-1]] * (-len(values) % size)]
    return [x for at in range(0, len(padded), size) for x in convert(*padded[at : at + size])][: len(values)]


def native_conversion(
    b: Builder, gpu: Gpu, values: Sequence[Reg], source: str, destination: str, rounding: str
) -> list[Reg] | None:
    def packed(name: str, args: Sequence[Reg], result: str, element: str) -> list[Reg]:
        return b.unpack(b.bitcast(_nvvm(b, name, args, result), f"vector<2x{element}>"))

    if source == "f32" and destination in ("f16", "bf16") and rounding in _ROUNDINGS:
        name, element = f"ff2{destination}x2.{_ROUNDINGS[rounding]}", destination.replace("bf", "i")
        result = f"vector<2x{destination}>"
        return _in_groups(values, 2, lambda low, high: packed(name, [high, low], result, element))
    if (source, destination) == ("f8E5M2", "f16"):
        return _in_groups(values, 4, lambda *four: _spread_bytes(b, b.words(four)[0]))
    if not gpu.has_fp8:
        return None
    if source in _FP8 and destination == "f16":
        name = f"{_FP8[source]}.to.f16x2.rn"
        return _in_groups(values, 2, lambda *pair: packed(name, b.words(pair, "i16"), "vector<2xf16>", "f16"))
    if destination in _FP8 and rounding == "rtne" and source == "f32":
        name = f"ff.to.{_FP8[destination]}.rn"
        return _in_groups(values, 2, lambda low, high: packed(name, [high, low], "i16", "i8"))
    if destination in _FP8 and rounding == "rtne" and source == "f16":
        name = f"f16x2.to.{_FP8[destination]}.rn"
        return _in_groups(values, 2, lambda *pair: packed(name, [b.pack(pair)], "i16", "i8"))
    return None


def _spread_bytes(b: Builder, word: Reg) -> list[Reg]:
    """An E5M2 is the upper byte of an f16."""
    pairs = [_nvvm(b, "prmt", [word, b.i32(0), b.i32(bytes_)], "i32") for bytes_ in (0x1404, 0x3424)]
    return b.words(pairs, "f16")
