"""Undefined values and false promises are errors where they reach an output, and only there."""

import random
import re

import numpy as np
import pytest

import workbench as wb
from tests.backend.random_ir import Kernel, random_encoding, tensor
from tests.cpu.compiling import kernel_file, wrong

HARMLESS, HARMFUL = ("mask", "where", "times", "and"), ("sum", "atomic", "address", "histogram", "branch")
module = kernel_file(
    "value",
    "x,y,out,b,table,picks=*i32:16 a=*i32:16 cache=*i8:16 rows,stride,written,read,divisor=i32 n=i32:16",
    [f"divide_in_place(HOW={how})" for how in (*HARMLESS, *HARMFUL, "print")]
    + [f"promises(HOW={how})" for how in ("contiguous", "constant", "multiple")]
    + [
        "page",
        "assumes",
        "aligned_rows",
        "wrapped_columns",
        "ring_of_two",
        "reuses_memory",
        "product_of_quotients",
    ],
)


def kernel(call, **options):
    return wb.compile(module(call, **options), "cpu")


def ints(shape, value=0):
    return np.full(shape, value, np.int32)


def source_line(error):
    """The line of Python at which an error is placed."""
    place = error.notes[0].place
    with open(__file__.replace("test_cpu_undefined_values.py", place.file)) as source:
        return source.readlines()[place.line - 1]


@pytest.mark.parametrize("how", HARMLESS)
def test_a_quotient_by_zero_that_is_masked_away_is_no_error(how):
    """The launch is undone and run again to find that out, which must not divide twice."""
    x = ints(400, 63)
    kernel(f"divide_in_place(HOW={how})")[4](x, ints(400, 3), 400)
    assert x.tolist() == ([21] * 400 if how in ("mask", "and") else [21 * 128] * 384 + [21 * 16] * 16)


@pytest.mark.parametrize("how", HARMFUL)
def test_a_quotient_by_zero_that_matters_is_an_error_at_the_division(how):
    launch = kernel(f"divide_in_place(HOW={how})")
    launch[3](ints(400, 63), ints(400, 3), 384)
    with pytest.raises(wb.Error, match=r"'arith.divsi' divides by zero, .* in program \(3, 0, 0\)") as caught:
        launch[4](ints(400, 63), ints(400, 3), 400)
    assert "//" in source_line(caught.value)


def test_a_launch_that_is_run_again_prints_once(capsys):
    kernel("divide_in_place(HOW=print)")[4](ints(400, 63), ints(400, 3), 400)
    assert sorted(re.findall(r"program: (\d)", capsys.readouterr().out)) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("form", ["sm80", "sm90", "sm100", "gfx942"])
def test_an_undefined_row_of_a_factor_taints_that_row_of_the_product(form):
    launch, divisors, out = kernel("product_of_quotients", form=form)[1], ints((64, 64), 2), ints((64, 64))
    divisors[40, 5] = 0
    launch(ints((64, 64), 6), divisors, out, 40)
    assert (out[:40] == 3 * 64).all()
    with pytest.raises(wb.Error, match="divides by zero"):
        launch(ints((64, 64), 6), divisors, out, 41)


@pytest.mark.parametrize("seed", range(12))
def test_a_taint_follows_its_element_through_any_change_of_layout(seed):
    rng, shape = random.Random(seed), (16, 32)
    built, element = Kernel(rng.choice([1, 4])), rng.choice(["i8", "i16", "i32", "i64"])
    first, second = (random_encoding(rng, shape, built.warps) for _ in range(2))
    old, new = tensor(shape, element, first), tensor(shape, element, second)
    quotient = built.op(
        f"arith.divsi {built.load(shape, element, first)}, {built.load(shape, element, first)} : {old}"
    )
    moved, choices = (
        built.op(f"ttg.convert_layout {quotient} : {old} -> {new}"),
        built.load(shape, element, second),
    )
    is_kept = built.op(f"arith.cmpi ne, {choices}, {built.op(f'arith.constant dense<0> : {new}')} : {new}")
    chosen = built.op(f"arith.select {is_kept}, {moved}, {choices} : {tensor(shape, 'i1', second)}, {new}")
    built.store(chosen, shape, element, second)
    launch = wb.compile(wb.parse(str(built)), "cpu")[1]

    divisors = np.random.default_rng(seed).integers(0, 3, shape).astype(f"int{element[1:]}")
    dividends, kept, out = np.full_like(divisors, 6), divisors.copy(), np.empty_like(divisors)
    launch(dividends, divisors, kept, out)
    assert (out == np.choose(divisors, [0, 6, 3])).all()
    kept[tuple(rng.choice(np.argwhere(divisors == 0)))] = 1
    with pytest.raises(wb.Error, match="divides by zero"):
        launch(dividends, divisors, kept, out)


def test_shared_memory_that_nothing_has_written():
    with pytest.raises(wb.Error, match=r"'ttg.local_load' reads memory that nothing has written"):
        wrong("unwritten_shared")[1](ints(256))
    with pytest.raises(wb.Error, match="nothing has written"):
        kernel("ring_of_two")[1](ints(128), 0, 1)


def test_what_an_earlier_buffer_left_behind_counts_as_unwritten():
    launch = kernel("reuses_memory")
    assert launch.signature.shared_bytes == 512
    launch[1](ints(256), 0)
    with pytest.raises(wb.Error, match="nothing has written"):
        launch[1](ints(256), 16)


def test_a_stage_outside_its_ring_is_caught_inside_the_next_buffer():
    launch, out = kernel("ring_of_two")[1], ints(128)
    launch(out, 1, 1)
    assert (out == 2 * np.arange(128)).all()
    with pytest.raises(
        wb.Error, match=r"(?s)'ttg.local_load' uses stage 2 of a ring of 2.*'ttg.memdesc_index'"
    ):
        launch(out, 1, 2)


@pytest.mark.parametrize("index", [130, 128, -1])
def test_a_gather_index_out_of_range(index):
    x, picks = np.arange(128, dtype=np.float32), ints(128, 127)
    wrong("gather_index")[1](x, picks, x.copy())
    picks[77] = index
    with pytest.raises(wb.Error, match=rf"'tt.gather' has the index {index}, out of range"):
        wrong("gather_index")[1](x, picks, x.copy())


@pytest.mark.parametrize("step", [0, -1])
def test_a_step_that_is_not_positive(step):
    launch, out = wrong("negative_step")[1], ints(4, 9)
    with pytest.raises(wb.Error, match=rf"'scf.for' has the step {step}, which is not positive"):
        launch(out, 10, step)
    launch(out, 10, step, races=False)
    assert out[0] == 0


def test_a_false_assumption():
    kernel("assumes")[1](ints(128), 16)
    with pytest.raises(wb.Error, match="false condition") as caught:
        kernel("assumes")[1](ints(128), -16)
    assert "tl.assume" in source_line(caught.value)


@pytest.mark.parametrize(
    ("how", "true", "hint"),
    [
        ("contiguous", np.arange(1024) + 3, "max_contiguous"),
        ("constant", np.arange(1024) // 256, "max_constancy"),
        ("multiple", np.arange(1024) * 8 % 1024, "multiple_of"),
    ],
)
@pytest.mark.parametrize("start", [513, 640])
def test_a_false_hint_is_an_error_at_the_hint(how, true, hint, start):
    """From 640 on, a whole warp's part of a run is off."""
    launch, x, picks, out = (
        kernel(f"promises(HOW={how})")[1],
        -np.arange(2048, dtype=np.int32),
        true.astype(np.int32),
        ints(1024),
    )
    launch(x, picks, out, 1024)
    assert (out == -picks).all()
    picks[start:768] += 1
    with pytest.raises(wb.Error, match=rf"'tt.load' breaks its promise of tl.{hint}"):
        launch(x, picks, out, 1024)
    if how != "multiple":
        launch(x, picks, out, 512)


def test_a_hint_for_both_dimensions_speaks_of_the_rows():
    launch, x, out = kernel("aligned_rows")[1], np.arange(1024, dtype=np.int32), ints((16, 32))
    launch(x, out, 36)
    assert (out == x[:576].reshape(16, 36)[:, :32]).all()
    with pytest.raises(wb.Error, match=r"(?s)multiple_of\(16\).*misaligned"):
        launch(x, out, 34)


def test_an_access_out_of_bounds_names_the_op_that_overflowed():
    launch, cache, out = kernel("page")[2], np.zeros(4096, np.int8), ints((2, 128))
    with pytest.raises(wb.Error, match=r"out of bounds .* because 'arith.muli' overflows 32 bits") as caught:
        launch(cache, np.array([0, 2090], np.int32), out, 2**20)
    assert "tl.int64" in str(caught.value)
    with pytest.raises(wb.Error, match="out of bounds") as caught:
        launch(cache, np.array([0, 2040], np.int32), out, 2**20)
    assert "overflow" not in str(caught.value)


@pytest.mark.parametrize("races", [True, False])
@pytest.mark.parametrize("divisor", [1, -1])
def test_a_load_is_wide_where_that_is_likely_right_and_right_where_it_is_not(divisor, races):
    launch, x, out = kernel("wrapped_columns"), np.arange(96, dtype=np.int32), ints((3, 1024), 1000)
    assert set(launch.trace.table("vectorise").decision) == {"2 x 16 bytes"}
    launch[3](x, out, divisor, 48, races=races)
    assert (out == 1048 + np.fmod(np.arange(3)[:, None] * divisor * 1024 + np.arange(1024), 48)).all()


def test_a_gpu_stops_rather_than_load_the_wrong_elements():
    ptx = wb.compile(module("wrapped_columns"), "cuda:80").asm
    assert "ld.global.v4" in ptx and "trap;" in ptx and "call" not in ptx
    assert "trap;" not in wb.compile(wb.example("matmul_sm80")).asm
