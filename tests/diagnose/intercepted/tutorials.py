"""Triton's tutorials, from the folder that `TRITON_PYTHON` names, without their benchmarks."""

import runpy

import pytest
import torch
import triton

import workbench as wb
from tests import needs


@pytest.fixture
def tutorial(monkeypatch):
    monkeypatch.setattr(triton.testing.Mark, "run", lambda *_, **__: None)
    return lambda number: runpy.run_path(str(*needs.triton_python().glob(f"tutorials/{number:02}-*.py")))


@pytest.mark.parametrize(("number", "kernels"), [(3, 2), (4, 3), (5, 3), (8, 2)])
def test_one_that_checks_itself(number, kernels, tutorial, capsys):
    with wb.intercept() as launches:
        tutorial(number)
    assert len(launches) == kernels and "❌" not in capsys.readouterr().out


@pytest.mark.parametrize(("mode", "provider"), [("bwd", "triton-fp16"), ("fwd", "triton-fp8")])
def test_attention(mode, provider, tutorial):
    with wb.intercept() as launches:
        tutorial(6)["test_op"](1, 2, 128, 64, True, False, mode, provider)
    assert len(launches) == {"fwd": 1, "bwd": 3}[mode]


def test_persistent_matmuls(tutorial, capsys):
    with wb.intercept():
        tutorial(9)["validate"](256, 256, 128, torch.float16)
    printed = capsys.readouterr().out
    assert printed.count("✅") == 7 and "❌" not in printed


@pytest.mark.parametrize("kind", ["nvfp4", "mxfp8"])
def test_block_scaled_matmul(kind, tutorial, capsys):
    with wb.intercept("cuda:100"):
        tutorial(10)["validate_block_scaled"](256, 256, 512, kind)
    assert "Triton and cuBLAS" in capsys.readouterr().out
