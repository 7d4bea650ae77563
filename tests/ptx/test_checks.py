"""Triton's PTX gets every check that IR gets, and shows the faults of Triton's own lowering."""

import numpy as np
import pytest

import workbench as wb
from support.kernels.ptx import cache_folders
from tests import needs
from tests.cpu import test_cpu_global_races as races
from tests.cpu import test_cpu_undefined_values as values
from tests.cpu.compiling import Own
from tests.cpu.test_cpu_undefined_values import ints, source_line


def emulated(source, signature, release, gpu="sm90", num_warps=4):
    needs.triton_wheel(release)
    case = Own(source.replace(".", "-"), source, signature, None, 0, num_warps=num_warps)
    return wb.emulate(cache_folders(release, gpu, [case])[case.name])


def counts(function, release, numbers, bins):
    emulated(f"lowering.{function}", {"x": "*i32:16", "out": "*i32:16"}, release)[1](
        numbers, out := ints(bins)
    )
    return out.tolist()


def test_triton_3_5_counts_values_outside_the_bins():
    numbers = ints(128, 1)
    numbers[:3] = 64, 67, -62
    assert counts("count", "3.5", numbers, 8) == [1, 125, 1, 1, 0, 0, 0, 0]
    assert counts("count", "3.9", numbers, 8) == [0, 125, 0, 0, 0, 0, 0, 0]


def test_triton_3_5_counts_a_threads_copies():
    numbers = np.arange(4, dtype=np.int32)
    assert counts("count_copies", "3.5", numbers, 32)[:5] == [2, 2, 2, 2, 0]
    assert counts("count_copies", "3.9", numbers, 32)[:5] == [1, 1, 1, 1, 0]


def test_triton_3_8_has_no_barrier_between_a_wait_and_a_refill():
    signature = {"a": "*fp16:16", "b": "*fp16:16", "sums": "*fp32:16", "n": "i32"}
    arguments = (
        np.ones((128, 64), np.float16),
        np.ones((3, 64, 64), np.float16),
        np.zeros((128, 64), np.float32),
        3,
    )
    with pytest.raises(wb.Error, match=r"writes shared memory .* in a race with 'wgmma.mma_async") as caught:
        emulated("lowering.share_and_refill", signature, "3.8", num_warps=8)[1](*arguments)
    assert "refilled.store" in source_line(caught.value)
    emulated("lowering.share_and_refill", signature, "3.9", num_warps=8)[1](*arguments)
    assert (arguments[2] == 3 * 65).all()


def test_a_skipped_check_leaves_the_others():
    signature, a = {"a": "*fp16:16", "out": "*fp32:16"}, np.ones((64, 64), np.float16)
    launch = emulated("value.unfenced_product", signature, "3.6")
    launch[1](a, out := np.zeros((64, 64), np.float32), skip="proxy-fences")
    assert (out == 64).all()
    # Each program reads what the other writes, after the fence that both lack.
    with pytest.raises(wb.Error, match="in global memory, in a race"):
        launch[2](out.view(np.float16)[:32], out, skip="proxy-fences", cores=1)


def test_triton_3_6_adds_no_proxy_fence():
    signature, a, out = (
        {"a": "*fp16:16", "out": "*fp32:16"},
        np.ones((64, 64), np.float16),
        np.zeros((64, 64), np.float32),
    )
    with pytest.raises(wb.Error, match=r"no proxy fence since 'st\.shared"):
        emulated("value.unfenced_product", signature, "3.6")[1](a, out)
    emulated("value.unfenced_product", signature, "3.9")[1](a, out)
    assert (out == 64).all()


@pytest.fixture
def as_ptx(monkeypatch):
    """The tests of the IR's checks then launch Triton's PTX."""
    for tests in races, values:
        monkeypatch.setattr(tests, "kernel", tests.module.emulated)


@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        *((values.test_a_quotient_by_zero_that_is_masked_away_is_no_error, [how]) for how in values.HARMLESS),
        *(
            (values.test_an_undefined_row_of_a_factor_taints_that_row_of_the_product, [gpu])
            for gpu in ("sm80", "sm90", "sm100")
        ),
        (values.test_a_stage_outside_its_ring_is_caught_inside_the_next_buffer, []),
        (values.test_a_false_assumption, []),
        (
            values.test_a_false_hint_is_an_error_at_the_hint,
            ["contiguous", np.arange(1024) + 3, "max_contiguous", 640],
        ),
        (
            values.test_a_false_hint_is_an_error_at_the_hint,
            ["multiple", np.arange(1024) * 8 % 1024, "multiple_of", 513],
        ),
        (values.test_a_hint_for_both_dimensions_speaks_of_the_rows, []),
        (races.test_programs_race_through_arguments_that_overlap, [2]),
        (races.test_warps_that_only_hold_copies_do_not_race_with_an_update_in_place, ["sm80"]),
    ],
    ids=lambda given: getattr(given, "__name__", None),
)
def test_a_check_of_the_ir_holds_for_its_ptx(as_ptx, test, arguments):
    test(*arguments)


@pytest.mark.parametrize("how", values.HARMFUL)
def test_a_quotient_by_zero_that_matters(how):
    with pytest.raises(wb.Error, match=r"'div.s32' divides by zero, .* in program \(3, 0, 0\)") as caught:
        values.module.emulated(f"divide_in_place(HOW={how})")[4](ints(400, 63), ints(400, 3), 400)
    assert "//" in source_line(caught.value)


def test_shared_memory_that_nothing_has_written():
    with pytest.raises(wb.Error, match=r"'ld.*shared.*' reads memory that nothing has written"):
        values.module.emulated("ring_of_two")[1](ints(128), 0, 1)


def test_an_overflow_is_named():
    arguments = np.zeros(4096, np.int8), np.array([0, 2090], np.int32), ints((2, 128)), 2**20
    with pytest.raises(wb.Error, match=r"out of bounds .* because 'mul.lo.s32' overflows 32 bits"):
        values.module.emulated("page")[2](*arguments)


def test_each_thread_prints_as_on_a_gpu(capsys):
    values.module.emulated("divide_in_place(HOW=print)")[2](ints(400, 63), ints(400, 3), 400)
    lines = capsys.readouterr().out.splitlines()
    assert lines == [
        f"pid ({program}, 0, 0) idx () program: {program}" for program in (0, 1) for _ in range(128)
    ]


def test_races_between_warps_and_between_programs():
    with pytest.raises(wb.Error, match=r"'ld\.global.* in a race with 'st\.global.*warp 1"):
        races.module.emulated("read_back(BARRIER=0)")[1](ints(1024, 1), ints(1024))
    races.module.emulated("read_back(BARRIER=1)")[1](ints(1024, 1), ints(1024))
    races.module.emulated("last_one_sums(SEM=acq_rel)")[4](ints(1024), ints(4), ints(1024))
    with pytest.raises(wb.Error, match="in a race with"):
        races.module.emulated("last_one_sums(SEM=relaxed)")[4](ints(1024), ints(4), ints(1024))
