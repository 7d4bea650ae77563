"""AMD's own ops give their meaning on the CPU, and compile for a chip."""

import re

import numpy as np
import pytest

import workbench as wb
from tests.backend.random_ir import Kernel, random_array, tensor

ROWS = "#ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [8, 8], warpsPerCTA = [2, 1], order = [1, 0]}>"
SHARED = "#ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 4, order = [1, 0]}>"


def run(kernel, *arguments):
    """Gives the assembly."""
    module = wb.parse(str(kernel))
    wb.compile(module, "cpu")[1](*arguments, races=True)
    return wb.compile(module, "hip:gfx950").asm


def test_slices_are_cut_and_put_together_in_another_order():
    kernel, whole, part = Kernel(2, 64), tensor((32, 64), "i32", ROWS), tensor((16, 32), "i32", ROWS)
    source = kernel.load((32, 64), "i32", ROWS)
    corners = [[16, 0], [0, 32], [0, 0], [16, 32]]
    parts = [kernel.op(f"amdgpu.extract_slice {source} {corner} : {whole} to {part}") for corner in corners]
    joined = kernel.op(f"amdgpu.concat {', '.join(parts)} : {', '.join([part] * 4)} -> {whole}")
    kernel.store(joined, (32, 64), "i32", ROWS)
    x, out = random_array(0, (32, 64), "i32"), np.zeros((32, 64), np.int32)
    run(kernel, x, out)
    np.testing.assert_array_equal(out, np.block([[x[16:, :32], x[:16, 32:]], [x[:16, :32], x[16:, 32:]]]))


@pytest.mark.parametrize("element", ["i8", "f16", "bf16", "f32", "f64"])
def test_buffer_accesses_are_masked_without_a_branch(element):
    kernel, shape = Kernel(2, 64), (8, 32)  # The second warp holds copies.
    type_, integers = tensor(shape, element, ROWS), tensor(shape, "i32", ROWS)
    (source, _), (result, _) = kernel.pointers((), element, ROWS), kernel.pointers((), element, ROWS)
    offsets = kernel.row_major(shape, ROWS)
    limits = [kernel.op(f"arith.constant dense<{limit}> : {integers}") for limit in (100, 202)]
    masks = [kernel.op(f"arith.cmpi slt, {offsets}, {limit} : {integers}") for limit in limits]
    other = kernel.op(f"arith.constant dense<{7 if element == 'i8' else 7.0}> : {type_}")
    loaded = kernel.op(f"amdgpu.buffer_load {source}[{offsets}], {masks[0]}, {other} : {type_}")
    kernel.op(f"amdgpu.buffer_store {loaded}, {result}[{offsets}], {masks[1]} : {type_}", results=0)
    x = random_array(0, 100, element)
    out = np.zeros(202, x.dtype)
    asm = run(kernel, x, out)
    np.testing.assert_array_equal(out.astype(float), [*x.astype(float), *[7] * 102])
    assert "buffer_load" in asm and "buffer_store" in asm and "s_cbranch" not in asm


def test_buffer_atomics():
    kernel, shape = Kernel(2, 64), (16, 16)
    type_, (cells, _) = tensor(shape, "i32", ROWS), kernel.pointers((), "i32", ROWS)
    offsets, given = kernel.row_major(shape, ROWS), kernel.load(shape, "i32", ROWS)
    old = kernel.op(f"amdgpu.buffer_atomic_rmw add, acq_rel, gpu, {given}, {cells}[{offsets}] : {type_}")
    kernel.op(f"amdgpu.buffer_atomic_cas acq_rel, gpu, {old}, {offsets}, {cells}[{offsets}] : {type_}")
    start, added = random_array(0, shape, "i32"), random_array(1, shape, "i32") % 2
    cells = start.copy()
    asm = run(kernel, cells, added)
    np.testing.assert_array_equal(cells, np.where(added, start + 1, np.arange(256).reshape(shape)))
    assert "atomic_add" in asm and "atomic_cmpswap" in asm


@pytest.mark.parametrize("operand", [0, 1])
def test_a_packed_transposed_load_pairs_nibbles_along_k(operand):
    kernel = Kernel(2, 64)
    mfma = "#ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 1], instrShape = [32, 32], isTransposed = true}>"
    encoding = f"#ttg.dot_op<{{opIdx = {operand}, parent = {mfma}, kWidth = 16}}>"
    nibbles = np.random.default_rng(0).integers(0, 16, (64, 128) if operand == 0 else (128, 64), np.uint8)
    by_rows, by_columns = nibbles[::2] | nibbles[1::2] << 4, nibbles[:, ::2] | nibbles[:, 1::2] << 4
    stored, expected = (by_rows, by_columns) if operand == 0 else (by_columns, by_rows)
    order = [operand, 1 - operand]
    shared = f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = {order}}}>"
    view = f"!ttg.memdesc<{stored.shape[0]}x{stored.shape[1]}xi8, {shared}, #ttg.shared_memory>"
    tile = kernel.load(stored.shape, "i8", ROWS)
    buffer = kernel.op(f"ttg.local_alloc {tile} : ({tensor(stored.shape, 'i8', ROWS)}) -> {view}")
    types = f"{view} -> {tensor(expected.shape, 'i8', encoding)}"
    kernel.store(
        kernel.op(f"amdgpu.local_load_packed_tranposed {buffer} : {types}"), expected.shape, "i8", encoding
    )
    out = np.zeros_like(expected)
    run(kernel, stored.view(np.int8), out.view(np.int8))
    np.testing.assert_array_equal(out, expected)


def test_ping_pong_keeps_its_hints_and_its_waves_in_step():
    kernel = Kernel(2, 64)
    thread, wave = kernel.op("rocdl.workitem.id.x : i32"), kernel.op("arith.constant 64 : i32")
    first = kernel.op(f"arith.cmpi slt, {thread}, {wave} : i32")
    hints = ["rocdl.s.setprio 2", "rocdl.sched.barrier 0", "rocdl.s.barrier", "rocdl.s.waitcnt -7937"]
    for line in (f"amdgpu.cond_barrier {first}", *hints):
        kernel.op(line, results=0)
    kernel.store(kernel.load((16, 16), "i32", ROWS), (16, 16), "i32", ROWS)
    x, out = random_array(0, (16, 16), "i32"), np.zeros((16, 16), np.int32)
    asm = run(kernel, x, out)
    np.testing.assert_array_equal(out, x)
    assert "s_setprio 2" in asm and len(re.findall(r"\ts_barrier", asm)) == 1


def test_print_and_assert_write_to_the_message_log(tmp_path):
    kernel = Kernel(2, 64)
    values, type_ = kernel.load((16, 16), "f32", ROWS), tensor((16, 16), "f32", ROWS)
    kernel.op(f'tt.print "seen: " {{hex = false, isSigned = array<i32: 0>}} : {values} : {type_}', results=0)
    ordered = kernel.op(f"arith.cmpf ord, {values}, {values} : {type_}")
    kernel.op(f'tt.assert {ordered}, "no NaN" : {tensor((16, 16), "i1", ROWS)}', results=0)
    compiled = wb.compile(wb.parse(str(kernel)), "hip:gfx942")
    compiled.save(tmp_path / "kernel.o")
    assert "s_trap" in compiled.asm
    assert all(
        words in (tmp_path / "kernel.o").read_bytes()
        for words in (b"workbench_messages", b"seen: ", b"no NaN")
    )


def test_what_cannot_be_done_is_refused_by_name(tmp_path):
    module = wb.example("histogram_gfx942")
    kernel = wb.compile(module)
    with pytest.raises(wb.Error, match=r"hip:gfx942 is compiled but cannot be run.*cpu"):
        kernel[1](np.zeros(4, np.int32), np.zeros(64, np.int32), 4)
    with pytest.raises(wb.Error, match="cannot be written: there is no folder"):
        kernel.save(tmp_path / "missing" / "kernel.o")
    with pytest.raises(wb.Error, match=r"unknown target 'hip:gfx9000'.*hip:gfx950"):
        wb.compile(module, "hip:gfx9000")
    with pytest.raises(wb.Error, match="warps of 64 lanes"):
        wb.compile(wb.example("matmul_gfx950"), "hip:gfx1100")


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100"])
def test_every_float_conversion_compiles(chip):
    lanes = 32 if chip == "gfx1100" else 64
    line = (
        f"#ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [{lanes}], warpsPerCTA = [1], order = [0]}}>"
    )
    kernel = Kernel(1, lanes)
    elements = ["f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f16", "bf16", "f32", "f64"]
    for source in elements:
        values = kernel.load((64,), source, line)
        for result in (each for each in elements if each != source):
            types = f"{tensor((64,), source, line)} -> {tensor((64,), result, line)}"
            kernel.store(kernel.op(f"tt.fp_to_fp {values}, rounding = rtne : {types}"), (64,), result, line)
    asm = wb.compile(wb.parse(str(kernel)), f"hip:{chip}").asm
    assert "s_swappc" not in asm
    assert ("v_cvt_f32_fp8" in asm) == (chip in ("gfx942", "gfx950"))
