"""The table of MFMA and WMMA instructions, against Triton's layouts, LLVM's assembler and NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.backend.random_ir import DTYPES, Kernel, tensor
from tests.hip.chips import CHIPS

TYPES = DTYPES | {
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
}
#: Each instruction once, on the first chip that has it.
EVERY = {each: chip for chip in reversed(CHIPS) for each in CHIPS[chip].matrix_instructions}


def label(instruction):
    return f"{instruction.name}-{'-'.join(instruction.types[:2])}-k{instruction.size('k')}"


def bases(names, dims):
    return [[int(name[1:]) if name[0] == dim else 0 for dim in dims] for name in names]


def shape_of(fragment, dims):
    return tuple(1 << sum(name[0] == dim for name in fragment.register + fragment.lane) for dim in dims)


def tritons_encodings(instruction, chip):
    """Those of a dot of one tile, as Triton 3.6 spells them."""
    rows, columns = shape_of(instruction.total, "mn")
    if version := CHIPS[chip].mfma_version:
        width = ", elementBitWidth = 64" * (instruction.types[2] == "f64")
        total = (
            f"#ttg.amd_mfma<{{version = {version}, warpsPerCTA = [1, 1], "
            f"instrShape = {[rows, columns, instruction.size('k')]}, isTransposed = false{width}}}>"
        )
    else:
        total = "#ttg.amd_wmma<{version = 1, isTranspose = false, warpsPerCTA = [1, 1]}>"
    run = min(16, 1 << len(instruction.left.register))
    return [*(f"#ttg.dot_op<{{opIdx = {at}, parent = {total}, kWidth = {run}}}>" for at in (0, 1)), total]


@pytest.mark.parametrize("instruction", [each for each in EVERY if "0" not in each.left.lane[:3]], ids=label)
def test_it_has_tritons_register_maps_assembles_and_multiplies(instruction):
    chip = EVERY[instruction]
    kernel, encodings = Kernel(1, CHIPS[chip].warp_size), tritons_encodings(instruction, chip)
    fragments = list(zip(instruction[2:5], ("mk", "kn", "mn"), strict=True))
    shapes = [shape_of(*each) for each in fragments]
    for (fragment, dims), encoding, shape in zip(fragments, encodings, shapes, strict=True):
        theirs = wb.layout(encoding, shape).bases
        assert (theirs["register"], theirs["lane"]) == tuple(bases(names, dims) for names in fragment)

    operands = list(zip(shapes, instruction.types, encodings, strict=True))
    values, (a, b, c) = [kernel.load(*each) for each in operands], [tensor(*each) for each in operands]
    precision = ", inputPrecision = tf32" * ("xf32" in instruction.name)
    kernel.store(kernel.op(f"tt.dot {', '.join(values)}{precision} : {a} * {b} -> {c}"), *operands[2])
    module = wb.parse(str(kernel))
    compiled = wb.compile(module, f"hip:{chip}")
    assert f"llvm.amdgcn.{instruction.name}" in compiled.llvm
    assert re.search(r"\d+x\d+x\d+", instruction.name)[0] in compiled.asm

    rng = np.random.default_rng(0)
    x, y, z = (rng.integers(-3, 4, shape).astype(TYPES[element]) for shape, element, _ in operands)
    out = np.zeros_like(z)
    wb.compile(module, "cpu")[1](x, y, z, out)
    np.testing.assert_array_equal(out.astype(float), x.astype(float) @ y.astype(float) + z.astype(float))


@pytest.mark.parametrize("target", ["hip:gfx90a", "hip:gfx1100", "cuda:80"])
@pytest.mark.parametrize(("factors", "total"), [("f8E5M2", "f32"), ("f8E4M3FN", "f16"), ("f16", "f16")])
def test_types_that_a_chip_lacks_are_widened(target, factors, total):
    a, c = f"tensor<32x32x{factors}>", f"tensor<32x32x{total}>"
    module = wb.parse(f"""
    tt.func public @square(%x: !tt.ptr<{factors}>, %out: !tt.ptr<{total}>) {{
      %line = tt.make_range {{start = 0 : i32, end = 1024 : i32}} : tensor<1024xi32>
      %at = tt.reshape %line : tensor<1024xi32> -> tensor<32x32xi32>
      %xs = tt.splat %x : !tt.ptr<{factors}> -> tensor<32x32x!tt.ptr<{factors}>>
      %from = tt.addptr %xs, %at : tensor<32x32x!tt.ptr<{factors}>>, tensor<32x32xi32>
      %a = tt.load %from : tensor<32x32x!tt.ptr<{factors}>>
      %zero = arith.constant dense<0.0> : {c}
      %c = tt.dot %a, %a, %zero : {a} * {a} -> {c}
      %outs = tt.splat %out : !tt.ptr<{total}> -> tensor<32x32x!tt.ptr<{total}>>
      %to = tt.addptr %outs, %at : tensor<32x32x!tt.ptr<{total}>>, tensor<32x32xi32>
      tt.store %to, %c : tensor<32x32x!tt.ptr<{total}>>
      tt.return
    }}""")
    compiled = wb.compile(module, target)
    assert re.search(r"v_mfma|v_wmma|mma\.sync", compiled.asm)
    x, out = np.random.default_rng(0).integers(-3, 4, (32, 32)), np.zeros((32, 32), TYPES[total])
    wb.compile(module.run(f"assign-layouts=target={target}").module, "cpu")[1](x.astype(TYPES[factors]), out)
    np.testing.assert_array_equal(out, x @ x)
