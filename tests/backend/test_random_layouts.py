"""Seeded random layouts, against NumPy. RANDOM_LAYOUTS sets how many seeds each test takes."""

import os
import random

import numpy as np
import pytest

from tests.backend.random_ir import (
    DTYPES,
    Kernel,
    random_array,
    random_encoding,
    random_shape,
    sliced,
    tensor,
)
from tests.machines import BOTH

pytestmark = [BOTH, pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_LAYOUTS", 24))))]


class Draw:
    """A kernel to fill in, and a shape and a layout for it."""

    def __init__(self, machine, seed, rank=None, most_bits=11):
        self.rng = rng = random.Random(seed)
        lanes = rng.choice([32, 64])
        self.kernel = Kernel(rng.choice([1, 2, 4, 4, 8, 16]), lanes if machine.name == "cpu" else 32)
        self.shape = random_shape(rng, most_bits, rank)
        self.encoding = self.another(self.shape)
        self.axis = rng.randrange(len(self.shape))

    def another(self, shape):
        return random_encoding(self.rng, shape, self.kernel.warps, self.kernel.lanes)


@pytest.mark.parametrize("padded", [False, True])
def test_conversion_keeps_every_element(machine, seed, padded):
    draw = Draw(machine, seed + 1000 * padded, most_bits=12)
    kernel, shape, old = draw.kernel, draw.shape, draw.encoding
    element, new = draw.rng.choice(list(DTYPES)), draw.another(shape)
    scheme = "{amdgpu.use_padded_scratch_shmem}" * padded
    types = f"{tensor(shape, element, old)} -> {tensor(shape, element, new)}"
    kernel.store(
        kernel.op(f"ttg.convert_layout {kernel.load(shape, element, old)} {scheme} : {types}"),
        shape,
        element,
        new,
    )
    x = random_array(seed, shape, element)
    out = np.zeros_like(x)
    machine.run(str(kernel), 1, x, out)
    np.testing.assert_array_equal(out, x)


def test_conversion_within_a_warp(machine, seed):
    rng = random.Random(seed)
    bases = [[1 << bit] for bit in range(8)]
    rng.shuffle(bases)
    register, lane = bases[:3], bases[3:]
    old = f"#ttg.linear<{{register = {register}, lane = {lane}, warp = [], block = []}}>"
    register[0], lane[0] = lane[0], register[0]
    new = (
        f"#ttg.linear<{{register = {rng.sample(register, 3)}, lane = {rng.sample(lane, 5)}, warp = [], "
        f"block = []}}>"
    )
    kernel, element = Kernel(1), rng.choice(list(DTYPES))
    types = f"{tensor([256], element, old)} -> {tensor([256], element, new)}"
    kernel.store(
        kernel.op(f"ttg.convert_layout {kernel.load([256], element, old)} : {types}"), [256], element, new
    )
    compiled = machine.compile(str(kernel))
    assert compiled.signature.shared_bytes == 0
    x = random_array(seed, 256, element)
    out = np.zeros_like(x)
    machine.launch(compiled, 1, x, out)
    np.testing.assert_array_equal(out, x)


def test_slice_of_a_shared_buffer(machine, seed):
    draw = Draw(machine, seed, rank=2, most_bits=12)
    rng, kernel, shape = draw.rng, draw.kernel, draw.shape
    element, order = rng.choice(list(DTYPES)), rng.sample(range(2), 2)
    vec, per_phase, max_phase = (rng.choice([1, 2, 4, 8]) for _ in range(3))
    swizzled = (
        f"#ttg.swizzled_shared<{{vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}, "
        f"order = {order}}}>"
    )
    shared = rng.choice(
        [swizzled, swizzled, f"#ttg.padded_shared<[{8 * vec}:+{per_phase}] {{order = {order}}}>"]
    )
    part = tuple(max(1, size // rng.choice([1, 2])) for size in shape)
    starts = [rng.randrange(0, size, step) for size, step in zip(shape, part, strict=True)]
    whole = f"!ttg.memdesc<{shape[0]}x{shape[1]}x{element}, {shared}, #ttg.shared_memory>"
    view = f"!ttg.memdesc<{part[0]}x{part[1]}x{element}, {shared}, #ttg.shared_memory, {shape[0]}x{shape[1]}>"
    reader = draw.another(part)
    value = kernel.load(shape, element, draw.encoding)
    value = kernel.op(f"ttg.local_alloc {value} : ({tensor(shape, element, draw.encoding)}) -> {whole}")
    value = kernel.op(f"ttg.memdesc_subslice {value}{starts} : {whole} -> {view}")
    kernel.store(
        kernel.op(f"ttg.local_load {value} : {view} -> {tensor(part, element, reader)}"),
        part,
        element,
        reader,
    )
    x = random_array(seed, shape, element)
    out = np.zeros(part, x.dtype)
    machine.run(str(kernel), 1, x, out)
    np.testing.assert_array_equal(out, x[starts[0] :, starts[1] :][: part[0], : part[1]])


def test_reduction_of_two_operands(machine, seed):
    draw = Draw(machine, seed)
    kernel, shape, encoding, axis = draw.kernel, draw.shape, draw.encoding, draw.axis
    small, large = draw.rng.choice(["i8", "i16", "i32"]), draw.rng.choice(["i32", "i64"])
    rest, rows = shape[:axis] + shape[axis + 1 :], sliced(encoding, axis)
    results = [tensor(rest, element, rows) if rest else element for element in (small, large)]
    peak, total = kernel.op(
        f""""tt.reduce"({kernel.load(shape, small, encoding)}, {kernel.load(shape, large, encoding)})
          <{{axis = {axis} : i32}}> ({{
        ^bb0(%a: {small}, %b: {large}, %c: {small}, %d: {large}):
          %peak = arith.maxsi %a, %c : {small}
          %sum = arith.addi %b, %d : {large}
          tt.reduce.return %peak, %sum : {small}, {large}
        }}) : ({tensor(shape, small, encoding)}, {tensor(shape, large, encoding)})
          -> ({", ".join(results)})""",
        results=2,
    )
    kernel.store(peak, rest, small, rows)
    kernel.store(total, rest, large, rows)
    x, y = random_array(seed, shape, small), random_array(seed + 1, shape, large)
    peaks, totals = np.zeros(rest or 1, x.dtype), np.zeros(rest or 1, y.dtype)
    machine.run(str(kernel), 1, x, y, peaks, totals)
    np.testing.assert_array_equal(peaks, x.max(axis))
    np.testing.assert_array_equal(totals, y.sum(axis))


def test_scan_that_does_not_commute(machine, seed):
    """Composes the maps t -> a t + b, modulo 2^32."""
    draw = Draw(machine, seed, most_bits=10)
    kernel, shape, encoding, axis = draw.kernel, draw.shape, draw.encoding, draw.axis
    reverse, type_ = draw.rng.random() < 0.5, tensor(shape, "i32", encoding)
    _, states = kernel.op(
        f""""tt.scan"({kernel.load(shape, "i32", encoding)}, {kernel.load(shape, "i32", encoding)})
          <{{axis = {axis} : i32, reverse = {str(reverse).lower()}}}> ({{
        ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
          %gain = arith.muli %a, %c : i32
          %scaled = arith.muli %b, %c : i32
          %state = arith.addi %scaled, %d : i32
          tt.scan.return %gain, %state : i32, i32
        }}) : ({type_}, {type_}) -> ({type_}, {type_})""",
        results=2,
    )
    kernel.store(states, shape, "i32", encoding)
    gains, inputs = random_array(seed, shape, "i32") | 1, random_array(seed + 1, shape, "i32")
    out, expected = np.zeros_like(inputs), inputs.copy()
    machine.run(str(kernel), 1, gains, inputs, out)
    a, b = (np.moveaxis(each, axis, 0)[:: -1 if reverse else 1, None] for each in (gains, expected))
    for at in range(1, shape[axis]):
        b[at] += a[at] * b[at - 1]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("same_layout", [False, True])
def test_gather(machine, seed, same_layout):
    draw = Draw(machine, seed, most_bits=9)
    kernel, shape, encoding, axis = draw.kernel, draw.shape, draw.encoding, draw.axis
    picked = shape if same_layout else (*shape[:axis], draw.rng.choice([1, 4, 16]), *shape[axis + 1 :])
    element, layout = draw.rng.choice(list(DTYPES)), encoding if same_layout else draw.another(picked)
    source, indices = kernel.load(shape, element, encoding), kernel.load(picked, "i32", layout)
    types = (
        f"({tensor(shape, element, encoding)}, "
        f"{tensor(picked, 'i32', layout)}) -> {tensor(picked, element, layout)}"
    )
    kernel.store(
        kernel.op(f"tt.gather {source}[{indices}] {{axis = {axis} : i32}} : {types}"), picked, element, layout
    )
    x, picks = random_array(seed, shape, element), random_array(seed + 1, picked, "i32") % shape[axis]
    out = np.zeros(picked, x.dtype)
    machine.run(str(kernel), 1, x, picks, out)
    np.testing.assert_array_equal(out, np.take_along_axis(x, picks, axis))


@pytest.mark.parametrize("algorithm", ["ballots", "atomics"])
def test_histogram_drops_what_is_masked_or_out_of_range(machine, seed, algorithm):
    draw = Draw(machine, seed, rank=1, most_bits=12)
    kernel, shape, encoding = draw.kernel, draw.shape, draw.encoding
    element, bins = draw.rng.choice(["i8", "i16", "i32", "i64"]), 2 ** draw.rng.randint(0, 7)
    flags, layout = tensor(shape, "i8", encoding), draw.another([bins])
    values, wanted = kernel.load(shape, element, encoding), kernel.load(shape, "i8", encoding)
    mask = kernel.op(
        f"arith.cmpi sgt, {wanted}, {kernel.op(f'arith.constant dense<-50> : {flags}')} : {flags}"
    )
    types = f"{tensor(shape, element, encoding)} -> {tensor([bins], 'i32', layout)}"
    kernel.store(kernel.op(f"tt.histogram {values}, {mask} : {types}"), [bins], "i32", layout)
    x, keep = random_array(seed, shape, "i32") % (bins + 8) - 4, random_array(seed + 1, shape, "i8")
    x = x.astype(DTYPES[element])
    if element == "i64":
        x[::5] += 2**32
    counts = np.full(bins, -1, np.int32)
    machine.run(str(kernel), 1, x, keep, counts, histogram=algorithm)
    np.testing.assert_array_equal(
        counts, np.bincount(x[(keep > -50) & (x >= 0) & (x < bins)], minlength=bins)
    )


def test_atomic_acts_once_and_gives_every_owner_the_old_value(machine, seed):
    draw = Draw(machine, seed, most_bits=8)
    kernel, shape, encoding = draw.kernel, draw.shape, draw.encoding
    element, reader = draw.rng.choice(["i32", "i64", "f16", "bf16", "f32", "f64"]), draw.another(shape)
    (pointers, pointer_type), type_ = (
        kernel.pointers(shape, element, encoding),
        tensor(shape, element, encoding),
    )
    add, amounts = "add" if element[0] == "i" else "fadd", kernel.load(shape, element, encoding)
    old = kernel.op(
        f"tt.atomic_rmw {add}, relaxed, gpu, {pointers}, {amounts} : ({pointer_type}, {type_}) -> {type_}"
    )
    kernel.store(
        kernel.op(f"ttg.convert_layout {old} : {type_} -> {tensor(shape, element, reader)}"),
        shape,
        element,
        reader,
    )
    x, y = random_array(seed, shape, element), random_array(seed + 1, shape, element)
    sums, before = x.copy(), np.zeros_like(x)
    machine.run(str(kernel), 1, sums, y, before)
    np.testing.assert_array_equal(sums, x + y)
    np.testing.assert_array_equal(before, x)


def test_dot_on_tensor_cores(machine, seed):
    rng = random.Random(seed)
    element, total, words = rng.choice(
        [
            ("f16", "f32", 2),
            ("f16", "f16", 2),
            ("bf16", "f32", 2),
            ("i8", "i32", 4),
            ("f32", "f32", 1),
            ("f64", "f64", 1),
        ]
    )
    m, n, width = rng.choice([8, 16, 64]), rng.choice([8, 16, 64]), words * rng.choice([1, 1, 2, 4])
    k, grid = rng.choice([4, 8, 16]) * width, rng.choice([[1, 1], [2, 2], [4, 1], [1, 2]])
    mma = (
        f"#ttg.nvidia_mma<{{versionMajor = 2, versionMinor = 0, warpsPerCTA = {grid}, instrShape = [16, 8]}}>"
    )
    kernel, operands = Kernel(grid[0] * grid[1]), []
    for index, shape in enumerate([(m, k), (k, n)]):
        writer, order = random_encoding(rng, shape, kernel.warps), rng.sample(range(2), 2)
        shared = f"#ttg.swizzled_shared<{{vec = 8, perPhase = 2, maxPhase = 2, order = {order}}}>"
        buffer = f"!ttg.memdesc<{shape[0]}x{shape[1]}x{element}, {shared}, #ttg.shared_memory>"
        type_ = tensor(shape, element, f"#ttg.dot_op<{{opIdx = {index}, parent = {mma}, kWidth = {width}}}>")
        value = kernel.op(
            f"ttg.local_alloc {kernel.load(shape, element, writer)} : "
            f"({tensor(shape, element, writer)}) -> {buffer}"
        )
        operands.append((kernel.op(f"ttg.local_load {value} : {buffer} -> {type_}"), type_))
    (a, a_type), (b, b_type) = operands
    start, types = kernel.load((m, n), total, mma), f"{a_type} * {b_type} -> {tensor((m, n), total, mma)}"
    kernel.store(kernel.op(f"tt.dot {a}, {b}, {start}, inputPrecision = tf32 : {types}"), (m, n), total, mma)
    left, right = random_array(seed, (m, k), "i32") % 5 - 2, random_array(seed + 1, (k, n), "i32") % 5 - 2
    first = random_array(seed + 2, (m, n), total)
    out = np.zeros_like(first)
    machine.run(str(kernel), 1, left.astype(DTYPES[element]), right.astype(DTYPES[element]), first, out)
    np.testing.assert_array_equal(out, left @ right + first)


def test_concatenation_keeps_each_element_once(machine, seed):
    draw = Draw(machine, seed, rank=1, most_bits=9)
    kernel, (size,), old = draw.kernel, draw.shape, draw.encoding
    new, halves = draw.another([2 * size]), [kernel.load([size], "i32", old) for _ in range(2)]
    types = f"{tensor([size], 'i32', old)} -> {tensor([2 * size], 'i32', new)}"
    kernel.store(kernel.op(f"tt.cat {', '.join(halves)} : {types}"), [2 * size], "i32", new)
    x, out = np.arange(2 * size, dtype=np.int32), np.zeros(2 * size, np.int32)
    machine.run(str(kernel), 1, x[:size], x[size:], out)
    np.testing.assert_array_equal(np.sort(out), x)
