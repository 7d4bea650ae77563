"""Corners in which a CPU would differ from a GPU, or a compiler from the IR. Each runs on both."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.backend.random_ir import DTYPES, Kernel, tensor
from tests.backend.test_unusual_kernels import ir_of
from tests.machines import BOTH

SIZE = 128
ROW = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"


def case(name):
    return (needs.CASES / "wrong" / f"{name}.ttgir").read_text()


def of_two(name, element):
    kernel, type_ = Kernel(4), tensor([SIZE], element, ROW)
    x, y = (kernel.load([SIZE], element, ROW) for _ in range(2))
    kernel.store(kernel.op(f"{name} {x}, {y} : {type_}"), [SIZE], element, ROW)
    return str(kernel)


@BOTH
def test_a_true_multiple_of_speaks_of_the_first_element_of_each_run(machine):
    out, i = np.zeros((32, 64), np.float32), np.arange(64)
    machine.run(case("true_hint"), 1, np.ones_like(out), out, 16, 256, 48)
    assert (out == ((16 + i[:32, None]) % 256 + i < 48)).all()


@BOTH
@pytest.mark.parametrize("name", ["truncated_index", "wrapping_index"])
def test_a_quotient_of_an_index_that_has_wrapped_round(machine, name):
    starts = np.array([3_000_000] if name == "truncated_index" else np.arange(4) * 1664525)
    out = np.zeros((len(starts), 1024), np.int32)
    machine.run(case(name), len(starts), out, *[3_000_000] * (name == "truncated_index"))
    assert (out == np.trunc((starts[:, None] * 1024 + np.arange(1024)).astype(np.int32) / 16)).all()


@BOTH
def test_an_atomic_that_releases_and_acquires_orders_the_whole_program(machine):
    x, y = np.zeros((2, SIZE), np.float32)
    machine.run(case("acquire_release"), 1, x, y, np.zeros(SIZE, np.int32))
    assert (y == np.arange(SIZE, 0, -1)).all()


@pytest.mark.parametrize(
    ("semantics", "expected"), [("relaxed", "a"), ("acquire", "ab"), ("release", "ba"), ("acq_rel", "bab")]
)
def test_the_barriers_round_an_atomic_are_those_of_triton_3_9(semantics, expected):
    ptx = wb.compile(wb.parse(case("acquire_release").replace("acq_rel", semantics))).asm
    assert "".join(word[0] for word in ptx.split() if word.startswith(("atom.", "bar"))) == expected


@BOTH
@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("name", ["shli", "shrui", "shrsi"])
def test_a_shift_by_the_width_or_more_shifts_every_bit_out(machine, name, element):
    bits, dtype = int(element[1:]), DTYPES[element]
    x, by = np.resize(np.array([77, -77, -1], dtype), SIZE), np.arange(SIZE, dtype=dtype)
    out = np.zeros_like(x)
    machine.run(of_two(f"arith.{name}", element), 1, x, by, out)
    given = (int(number) % 2**bits if name == "shrui" else int(number) for number in x)
    expected = [number << at if name == "shli" else number >> at for at, number in enumerate(given)]
    assert out.view(f"u{bits // 8}").tolist() == [number % 2**bits for number in expected]


@BOTH
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("name", ["minnumf", "maxnumf", "minimumf", "maximumf"])
def test_minus_zero_is_less_than_zero(machine, name, element):
    x = np.resize(np.array([0.0, -0.0], DTYPES[element]), SIZE)
    out = np.ones_like(x)
    machine.run(of_two(f"arith.{name}", element), 1, x, -x, out)
    assert not out.any() and (np.signbit(out) == name.startswith("min")).all()


@BOTH
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("kind", ["max", "min"])
def test_an_atomic_extreme_compares_floats(machine, kind, element):
    kernel = Kernel(4)
    (pointers, type_), values = kernel.pointers([SIZE], element, ROW), kernel.load([SIZE], element, ROW)
    row = tensor([SIZE], element, ROW)
    kernel.op(f"tt.atomic_rmw {kind}, relaxed, gpu, {pointers}, {values} : ({type_}, {row}) -> {row}")
    x, y = np.random.default_rng(0).standard_normal((2, SIZE)).astype(DTYPES[element])
    expected = {"max": np.maximum, "min": np.minimum}[kind](x, y)
    machine.run(str(kernel), 1, x, y)
    assert (x == expected).all()


def test_amds_atomic_maximum_of_floats():
    x = np.full(256, -1.0)
    wb.compile(wb.parse(case("float_atomic_max")), "cpu")[1](x, np.arange(-128.0, 128))
    assert (x == np.maximum(-1, np.arange(-128, 128))).all()
    assert (
        "global_atomic_max_f64" in (asm := wb.compile(wb.parse(case("float_atomic_max"))).asm)
        or "v_max_f64" in asm
    )


REDUCTIONS = {
    ("inc", "i32"): lambda old, new: np.where(old >= new, 0, old + 1),
    ("dec", "i32"): lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
    ("max", "f16"): np.maximum,
    ("min", "bf16"): np.minimum,
    ("max", "f32"): np.maximum,
}


def reduction(kind, element):
    block = f"tensor<{SIZE}x{element}>"
    return f"""tt.func public @reduce(%x: !tt.tensordesc<{block}>, %y: !tt.tensordesc<{block}>) {{
      %zero = arith.constant 0 : i32
      %new = tt.descriptor_load %y[%zero] : !tt.tensordesc<{block}> -> {block}
      tt.descriptor_reduce {kind}, %x[%zero], %new : !tt.tensordesc<{block}>, {block}
      tt.return
    }}"""


@BOTH
@pytest.mark.parametrize(("kind", "element"), REDUCTIONS)
def test_every_kind_of_descriptor_reduction(machine, kind, element):
    x, y = (
        np.random.default_rng(0).integers(0 if element == "i32" else -5, 5, (2, SIZE)).astype(DTYPES[element])
    )
    expected = REDUCTIONS[kind, element](x, y)
    machine.run(reduction(kind, element), 1, x, y)
    assert (x == expected).all()


@pytest.mark.parametrize(("kind", "element"), REDUCTIONS)
def test_every_kind_of_descriptor_reduction_compiles_for_amd(kind, element):
    assert "global_atomic" in wb.compile(wb.parse(reduction(kind, element)), "hip:gfx942").asm


@BOTH
@pytest.mark.parametrize("target", ["cuda:80", "cuda:90"])
def test_a_tensor_core_cuts_f32_to_tf32(machine, target):
    a = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    b, out = np.diag(np.full(64, 1 + 2**-11, np.float32)), np.zeros_like(a)
    text = ir_of("added_product", "3.9", target, a="*fp32:16", b="*fp32:16", out="*fp32:16")
    machine.run(text, 1, a, b, out)
    assert (out.view(np.int32) == a.view(np.int32) & -(2**13)).all()


@BOTH
@pytest.mark.parametrize("target", ["cuda:80", "cuda:90"])
def test_mma_sync_saturates_after_each_instruction_and_wgmma_wraps(machine, target):
    """Triton's PTX has `.satfinite` on the one and not on the other."""
    a, b = np.full((2, 64, 64), 100, np.int8)
    a[:, 32:], a[1::2] = -50, -100
    out = np.full((64, 64), 2**31 - 1000, np.int32)
    out[1::2] = -(2**31) + 1000
    exact = out + a.astype(np.int64) @ b
    machine.run(ir_of("added_product", "3.9", target, a="*i8:16", b="*i8:16", out="*i32:16"), 1, a, b, out)
    if target == "cuda:90":
        assert (out == exact.astype(np.int32)).all()
    else:
        assert (out[::2] == 2**31 - 1 - 32 * 5000).all() and (out[1::2] == -(2**31)).all()


def multiply_add(element):
    kernel, type_ = Kernel(4), tensor([SIZE], element, ROW)
    x, y = (kernel.load([SIZE], element, ROW) for _ in range(2))
    total = kernel.op(f"arith.addf {kernel.op(f'arith.mulf {x}, {x} : {type_}')}, {y} : {type_}")
    kernel.store(total, [SIZE], element, ROW)
    return str(kernel)


@BOTH
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("fuses", [True, False])
def test_fusing_into_fmas_can_be_set(machine, element, fuses):
    """(1 + e)^2 - (1 + 2e) is e^2 if it is rounded once, and else 0."""
    dtype = DTYPES[element]
    small = 2.0 ** -(ml_dtypes.finfo(dtype).nmant // 2 + 2)
    x, y, out = (np.full(SIZE, number, dtype) for number in (1 + small, -1 - 2 * small, 1))
    machine.run(multiply_add(element), 1, x, y, out, enable_fp_fusion=fuses)
    assert (out == dtype(small**2 * fuses)).all()


@pytest.mark.parametrize("fuses", [True, False])
def test_fusing_is_taken_from_a_cache_folder(tmp_path, fuses):
    (tmp_path / "k.ttgir").write_text(multiply_add("f32"))
    (tmp_path / "k.json").write_text(f'{{"enable_fp_fusion": {str(fuses).lower()}}}')
    module = wb.load_dump(tmp_path).stages["ttgir"].run("cse").module
    for target in "cpu", "cuda:90", "hip:gfx942":
        assert ("fma" in wb.compile(module, target).asm.replace("fmadd", "fma")) == fuses, target


@BOTH
def test_a_load_whose_width_is_guarded(machine):
    x, out = np.arange(96, dtype=np.int32), np.zeros((3, 1024), np.int32)
    machine.run(ir_of("remainders", "3.9", x="*i32:16", out="*i32:16", n="i32:16"), 3, x, out, 48)
    assert (out.ravel() == np.arange(3072) % 48).all()
