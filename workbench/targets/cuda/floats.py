"""NVIDIA's own float instructions: the approximate ones that Triton uses, and conversions of pairs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg

_APPROXIMATE = {
    "div": "div.full",
    "fast_div": "div.approx.f",
    "exp2": "ex2.approx.ftz.f32",
    "sqrt": "sqrt.approx.f",
    "rsqrt": "rsqrt.approx.f",
    "fast_exp2": "ex2.approx.f32",
    "fast_log2": "lg2.approx.f",
    "fast_sin": "sin.approx.f",
    "fast_cos": "cos.approx.f",
}
_FP8 = {"f8E4M3FN": "e4m3x2", "f8E5M2": "e5m2x2"}
_ROUNDINGS = {"rtne": "rn", "rtz": "rz"}
_FIRST_WITH_FP8 = 89


def _nvvm(b: Builder, name: str, args: Sequence[Reg], result: str) -> Reg:
    return b.call(f"llvm.nvvm.{name}", args, result, pure=True)


def native_float(b: Builder, capability: int, name: str, args: Sequence[Reg]) -> Reg | None:
    x = args[0]
    if name.startswith("fpto"):
        # PTX's conversion saturates by itself, but makes the lowest integer of some NaNs.
        cast, _, type_ = name.partition(".")
        return b.cast(cast, x, type_) if (x.type, type_) == ("f32", "i32") else None
    if x.type in ("f16", "bf16"):
        if name in ("fma", "maxnum", "minnum", "maximum", "minimum"):
            return b.call(f"llvm.{name}.{x.type}", args, x.type, pure=True)
        return b.binary(f"f{name}", *args) if x.type == "bf16" and name in ("add", "sub", "mul") else None
    if x.type != "f32":
        return None
    if name == "exp":
        return _nvvm(
            b, _APPROXIMATE["fast_exp2"], [b.binary("fmul", x, b.real(1 / math.log(2), "f32"))], "f32"
        )
    return _nvvm(b, _APPROXIMATE[name], args, "f32") if name in _APPROXIMATE else None


def _in_groups(values: Sequence[Reg], size: int, convert: Callable[..., list[Reg]]) -> list[Reg]:
    """Neighbours are converted together, which packs them for a store or a matrix instruction."""
    padded = [*values, *[values[-1]] * (-len(values) % size)]
    return [x for at in range(0, len(padded), size) for x in convert(*padded[at : at + size])][: len(values)]


def native_conversion(
    b: Builder, capability: int, values: Sequence[Reg], source: str, destination: str, rounding: str
) -> list[Reg] | None:
    def packed(name: str, args: Sequence[Reg], result: str, element: str) -> list[Reg]:
        return b.unpack(b.bitcast(_nvvm(b, name, args, result), f"vector<2x{element}>"))

    if source == "f32" and destination in ("f16", "bf16") and rounding in _ROUNDINGS:
        name, element = f"ff2{destination}x2.{_ROUNDINGS[rounding]}", destination.replace("bf", "i")
        result = f"vector<2x{destination}>"
        return _in_groups(values, 2, lambda low, high: packed(name, [high, low], result, element))
    if (source, destination) == ("f8E5M2", "f16"):
        return _in_groups(values, 4, lambda *four: _spread_bytes(b, b.words(four)[0]))
    if capability < _FIRST_WITH_FP8:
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
