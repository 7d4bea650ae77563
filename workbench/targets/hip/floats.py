"""The float instructions that AMD's GPUs have of their own. All else is left to the shared rules."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.hardware import Gpu
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import Reg

#: LLVM builds the last two from `v_exp_f32`, and keeps subnormal results.
_INTRINSICS = {"fast_exp2": "amdgcn.exp2", "fast_log2": "amdgcn.log", "exp2": "exp2", "exp": "exp"}
_ON_HALVES = {"add": "fadd", "sub": "fsub", "mul": "fmul"}


def function(b: Builder, name: str, args: Sequence[Reg]) -> Reg | None:
    type_ = args[0].type
    if type_ == "f16" and name in _ON_HALVES:
        return b.binary(_ON_HALVES[name], *args)
    if type_ == "f16" and name == "fma":
        return b.call("llvm.fma.f16", args, type_, pure=True)
    if type_ == "f32" and name in _INTRINSICS:
        return b.call(f"llvm.{_INTRINSICS[name]}.f32", args, type_, pure=True)
    if type_ == "f32" and name == "fast_div":
        return b.binary("fmul", args[0], b.call("llvm.amdgcn.rcp.f32", args[1:], type_, pure=True))
    return None


def conversion(
    b: Builder, gpu: Gpu, values: Sequence[Reg], source: str, destination: str, rounding: str
) -> list[Reg] | None:
    if (gpu.architecture, source, destination, rounding) == ("CDNA 4", "f32", "bf16", "rtne"):
        return [b.bitcast(b.cast("fptrunc", value, "bf16"), "i16") for value in values]
    for name, element in gpu.fp8_formats.items():
        if (source, destination) == (element, "f32"):
            widen = f"llvm.amdgcn.cvt.f32.{name}"
            return [b.call(widen, [b.resize(value, "i32"), b.i32(0)], "f32", pure=True) for value in values]
    return None
