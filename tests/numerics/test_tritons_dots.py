"""Dots in the layouts that Triton chooses: they load, compile for their GPU, and give NumPy's answer."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.numerics.tritons_dots import Dot
from workbench.dumps.jobs import run_jobs

WRONG = needs.CASES / "wrong"
DOTS = {
    "3.5": [
        Dot("hip:gfx942", "bf16", "e4m3", scaled="b"),
        Dot("hip:gfx942", "e5m2", "fp16", scaled="a"),
        Dot("hip:gfx90a", "e4m3", "bf16", scaled="a", warps=1),
        Dot("cuda:90", "fp8e5", "fp8e4nv", "fp16", m=16),
    ],
    "3.9": [
        Dot("hip:gfx1100", "fp16", "fp16", batch=2, warps=1),
        Dot("hip:gfx1100", "i8", "i8", "i32", warps=1),
        Dot("hip:gfx1100", "e2m1", "e4m3", scaled="b", batch=2, n=16, k=32, warps=1),
        Dot("hip:gfx950", "e4m3", "e2m1", scaled="ab", batch=2),
    ],
}


@pytest.mark.parametrize("release", DOTS)
def test_dots_that_triton_compiled(release):
    outcomes = run_jobs([dot.job for dot in DOTS[release]], needs.triton_wheel(release))
    for dot, outcome in zip(DOTS[release], outcomes, strict=True):
        module = wb.parse(outcome.stages["ttgir"])
        dot.check(module)
        assert any(name in wb.compile(module).asm for name in ("v_mfma", "v_wmma", "mma.sync")), dot


def test_fp8_that_triton_widened_before_it_scaled():
    module, rng = wb.load(WRONG / "scaled_fp8_gfx942.ttgir"), np.random.default_rng(0)
    a = rng.integers(-4, 5, (32, 64)).astype(ml_dtypes.bfloat16)
    b = rng.integers(-4, 5, (64, 32)).astype(ml_dtypes.float8_e4m3fn)
    powers, c = rng.integers(-3, 4, (32, 2)), np.zeros((32, 32), np.float32)
    wb.compile(module, "cpu")[1](a, b.view(np.uint8), (127 + powers).astype(np.uint8), c)
    np.testing.assert_array_equal(c, a.astype(float) @ (b.astype(float) * 2.0 ** powers.repeat(32, 1).T))
    assert "v_mfma" in wb.compile(module).asm


def test_a_wmma_of_one_warp_takes_its_rank_from_its_tensors():
    text = (WRONG / "batched_dot_one_warp.ttgir").read_text()
    definition = "#ttg.amd_wmma<{version = 1, isTranspose = true, ctaLayout = {}}>"
    inline = text.replace(f"#mma = {definition}", "").replace("#mma", definition)
    a = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
    for module in wb.parse(text), wb.parse(inline), wb.parse(str(wb.parse(text))):
        c = np.zeros((2, 16, 16), np.float32)
        wb.compile(module, "cpu")[1](a, c)
        np.testing.assert_array_equal(c, a @ a)
        assert "v_wmma" in wb.compile(module).asm


def test_only_fp8_summed_in_f16_asks_for_a_later_ptx(tmp_path):
    text = (WRONG / "fp8_dot_f16_sum.ttgir").read_text()
    ptxas = needs.triton_wheel("3.9") / "triton/backends/nvidia/bin/ptxas"
    for ir, version in (text, "8.7"), (text.replace("f16", "f32"), "8.4"):
        kernel = wb.compile(wb.parse(ir), "cuda:90")
        assert f".version {version}" in kernel.asm and "m16n8k32" in kernel.asm
        kernel.save(tmp_path / "kernel.ptx")
        subprocess.run([ptxas, "-arch=sm_90a", "kernel.ptx"], cwd=tmp_path, check=True)
