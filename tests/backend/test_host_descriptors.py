"""Descriptors that are passed to a launch: their shape, padding and rounding, in each form of the IR."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.backend import mock_gpu
from tests.machines import BOTH, GPU_ONLY
from workbench import runtime
from workbench.dumps.jobs import Job, run_jobs
from workbench.emulator.arrays import describe
from workbench.signature import TensorMapShape

KERNEL = str(Path(__file__).with_name("descriptor_kernel.py"))
JOB = Job(KERNEL, "corner", {"source": "tensordesc<fp32[8, 32]>", "out": "*fp32:16"}, {}, "cuda:90")
FORMS = {"descriptor": ("cuda:90", "ttir"), "spelt out": ("cuda:80", "ttgir"), "TMA": ("cuda:90", "ttgir")}
SAVED = needs.CASES / "saved"


@cache
def compiled(release, target):
    return run_jobs([replace(JOB, target=target)], needs.triton_wheel(release))[0].stages


def ir(release, form):
    target, stage = FORMS[form]
    return compiled(release, target)[stage]


def padded(values, padding):
    return np.pad(values, [(0, 8 - values.shape[0]), (0, 32 - values.shape[1])], constant_values=padding)


def check_settings(machine, kernel, rounding):
    x, out = np.random.default_rng(0).normal(size=(5, 20)).astype(np.float32), np.ones((8, 32), np.float32)
    x[0, :4] = 1 + 2**-11, 1 + 3 * 2**-11, -np.inf, np.nan
    like_tritons = SimpleNamespace(base=x.reshape(-1), shape=[3, 7], strides=[24, 1], padding="nan")
    cases = [
        (x, padded(x, 0)),
        (wb.TensorDescriptor(x), padded(x, 0)),
        (wb.TensorDescriptor(x, padding="nan"), padded(x, np.nan)),
        (like_tritons, padded(x.reshape(-1)[:72].reshape(3, 24)[:, :7], np.nan)),
    ]
    if rounding:
        fraction, exponent = np.frexp(x)
        nearest = np.ldexp(np.rint(fraction * 2048) / 2048, exponent)
        cases.append((wb.TensorDescriptor(x, round_f32_to_tf32=True), padded(nearest, 0)))
    for argument, expected in cases:
        machine.launch(kernel, 1, argument, out)
        np.testing.assert_array_equal(out, expected)


@BOTH
@pytest.mark.parametrize("form", ["descriptor", "spelt out"])
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_a_launch_sets_shape_padding_and_rounding(machine, release, form):
    kernel = machine.compile(lambda: ir(release, form))
    check_settings(machine, kernel, rounding=(release, form) != ("3.5", "spelt out"))


@BOTH
@pytest.mark.parametrize("release", ["3.5", "3.9"])
def test_tma_copies_follow_them_too(machine, release):
    kernel = machine.compile(lambda: ir(release, "TMA"))
    assert machine.name == "cpu" or "cp.async.bulk.tensor" in kernel.asm
    check_settings(machine, kernel, rounding=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"padding": "NaN"}, "'zero' or 'nan', not 'NaN'"),
        ({"shape": [8]}, "2 dimensions"),
        ({"shape": [8, -1]}, "sizes go from 0"),
        ({"shape": [8, 1.5]}, "list of integers"),
        ({"strides": [30, 1]}, "multiple of 16 bytes"),
        ({"round_f32_to_tf32": True}, "no argument for"),
    ],
)
def test_wrong_settings_are_named(settings, cause):
    x = np.zeros((8, 32), np.float32)
    with pytest.raises(wb.Error, match=rf"argument 1 \(source\) .*{cause}"):
        wb.compile(wb.parse(ir("3.5", "spelt out")), "cpu")[1](wb.TensorDescriptor(x, **settings), x)


def words_launched(kernel, monkeypatch, *arguments):
    """What the driver would be handed, were these arrays on a GPU."""
    driver = mock_gpu.install(monkeypatch, kernel)
    monkeypatch.setattr(runtime.dlpack, "describe", lambda array, *_: describe(array))
    kernel[1](*arguments)
    return driver.launched[0].words


def test_formats_1_and_2_of_a_saved_kernel_take_the_same_arguments(monkeypatch, tmp_path):
    wb.compile(wb.parse(ir("3.9", "descriptor")), "cuda:90").save(tmp_path / "new.ptx")
    files = [SAVED / f"corner_format_{version}.ptx" for version in (1, 2)]
    old, new = map(runtime.load, files)
    assert [old.asm, new.asm] == [file.read_text() for file in files]
    assert (tmp_path / "new.ptx").read_text().partition("\n")[0] == new.asm.partition("\n")[0]
    x, out = np.zeros((5, 20), np.float32), np.zeros((8, 32), np.float32)
    before, after = [x.ctypes.data, 5, 20, 20, 1], [5, 20, 20, 1, out.ctypes.data]
    with_nan = wb.TensorDescriptor(x, padding="nan")
    assert words_launched(old, monkeypatch, x, out) == [*before, *after]
    assert words_launched(new, monkeypatch, x, out) == [*before, 0, *after]
    assert words_launched(new, monkeypatch, with_nan, out) == [*before, 1, *after]
    with pytest.raises(wb.Error, match="compile and save the kernel again"):
        words_launched(old, monkeypatch, with_nan, out)


@BOTH
@pytest.mark.parametrize("version", [1, 2])
def test_a_kernel_that_an_earlier_release_saved_runs(machine, version):
    x, out = np.arange(100, dtype=np.float32).reshape(5, 20), np.ones((8, 32), np.float32)
    load = wb.emulate if machine.name == "cpu" else runtime.load
    machine.launch(load(SAVED / f"corner_format_{version}.ptx"), 1, x, out)
    np.testing.assert_array_equal(out, padded(x, 0))


def test_a_kernel_with_a_tensor_map_is_saved_in_format_3(tmp_path):
    kernel = wb.compile(wb.parse(ir("3.9", "TMA")), "cuda:90")
    kernel.save(tmp_path / "new.ptx")
    loaded = runtime.load(tmp_path / "new.ptx")
    assert '"version": 3' in kernel.asm and loaded.asm == kernel.asm
    assert loaded.signature.parameters == kernel.signature.parameters
    assert loaded.signature.parameters[0].tensor_map == TensorMapShape((8, 32), 128, 7)


@GPU_ONLY
def test_an_array_that_no_tensor_map_describes_is_named(machine):
    kernel, x = machine.compile(lambda: ir("3.9", "TMA")), np.zeros((8, 32), np.float32)
    for settings, cause in (
        ({"shape": [0, 32]}, "cannot be empty"),
        ({"strides": [2**40, 1]}, "no tensor map"),
    ):
        with pytest.raises(wb.Error, match=f"argument source .*{cause}"):
            machine.launch(kernel, 1, wb.TensorDescriptor(x, **settings), x)
