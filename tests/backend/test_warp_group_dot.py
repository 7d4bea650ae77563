"""`wgmma` with every swizzle, both majors, several warp groups, and its left operand in registers."""

import random

import ml_dtypes
import numpy as np
import pytest

from tests.backend.random_ir import DTYPES, Kernel, random_array, random_encoding, tensor
from tests.machines import BOTH

TYPES = DTYPES | {"f8E4M3FN": ml_dtypes.float8_e4m3fn}
KINDS = [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("f32", "f32"), ("i8", "i32"), ("f8E4M3FN", "f32")]


def in_shared_memory(kernel, rng, shape, element, k_is_first):
    size = np.dtype(TYPES[element]).itemsize
    # Only 16-bit operands may have m or n as their contiguous dimension.
    transposed = rng.random() < 0.5 if size == 2 else k_is_first
    swizzle = rng.choice([width for width in (32, 64, 128) if width <= size * shape[not transposed]])
    fields = (
        f"swizzlingByteWidth = {swizzle}, transposed = {str(transposed).lower()}, "
        f"elementBitWidth = {8 * size}"
    )
    buffer = (
        f"!ttg.memdesc<{shape[0]}x{shape[1]}x{element}, #ttg.nvmma_shared<{{{fields}}}>, #ttg.shared_memory>"
    )
    writer = random_encoding(rng, shape, kernel.warps)
    loaded = kernel.load(shape, element, writer)
    return kernel.op(f"ttg.local_alloc {loaded} : ({tensor(shape, element, writer)}) -> {buffer}"), buffer


@BOTH
@pytest.mark.parametrize("seed", range(24))
def test_product_is_exact(machine, seed):
    rng = random.Random(seed)
    (element, total), grid = KINDS[seed % len(KINDS)], rng.choice([[4, 1], [4, 1], [8, 1], [4, 2]])
    step = 32 // np.dtype(TYPES[element]).itemsize
    m, n, k = (
        16 * grid[0] * rng.choice([1, 2]),
        rng.choice([16, 64, 128]) * grid[1],
        step * rng.choice([1, 2, 8]),
    )
    mma = (
        f"#ttg.nvidia_mma<{{versionMajor = 3, versionMinor = 0, warpsPerCTA = {grid}, "
        f"instrShape = [16, {n // grid[1]}, {step}]}}>"
    )
    kernel = Kernel(grid[0] * grid[1])
    if rng.random() < 0.3:
        operand = f"#ttg.dot_op<{{opIdx = 0, parent = {mma}, kWidth = {step // 8}}}>"
        a, a_type = kernel.load((m, k), element, operand), tensor((m, k), element, operand)
    else:
        a, a_type = in_shared_memory(kernel, rng, (m, k), element, k_is_first=False)
    b, b_type = in_shared_memory(kernel, rng, (k, n), element, k_is_first=True)
    start, keep = kernel.load((m, n), total, mma), rng.random() < 0.7
    use = kernel.op(
        f"arith.cmpi sge, {kernel.load((), 'i32', None)}, {kernel.op('arith.constant 0 : i32')} : i32"
    )
    kernel.op("ttng.fence_async_shared {bCluster = false}", results=0)
    attributes = f"inputPrecision = 0 : i32, maxNumImpreciseAcc = {rng.choice([0, 64, 2**30])} : i32"
    types = f"{a_type} * {b_type} -> {tensor((m, n), total, mma)}"
    kernel.store(
        kernel.op(f"ttng.warp_group_dot {a}, {b}, {start}, {use} {{{attributes}}} : {types}"),
        (m, n),
        total,
        mma,
    )

    left, right = random_array(seed, (m, k), "i32") % 3 - 1, random_array(seed + 1, (k, n), "i32") % 5 - 2
    first, flag = random_array(seed + 2, (m, n), total), np.array([0 if keep else -1], np.int32)
    out = np.zeros_like(first)
    machine.run(str(kernel), 1, left.astype(TYPES[element]), right.astype(TYPES[element]), first, flag, out)
    np.testing.assert_array_equal(out, left @ right + first * keep)
