"""Logs that each release writes."""

import pytest

from support.kernels import ir_text
from tests import needs
from workbench.dumps.loading import read_log

RUNS = [("attention_causal", "gfx950"), ("matmul_warp_specialized", "sm100"), ("noinline_call", "gfx942")]


@pytest.mark.parametrize("release", needs.RELEASES)
def test_kernels_in_one_log(release):
    needs.triton_wheel(release)
    logs = [ir_text(kernel, release, target, "log") for kernel, target in RUNS]
    history = read_log("".join(logs + logs[-1:]).encode(), "dump.log")
    names = ["attention", "matmul_descriptor", "noinline_call", "noinline_call"]
    assert [kernel.name for kernel in history.kernels] == names
    assert history.error is None
    for kernel in history.kernels[:3]:
        assert kernel.passes[0].name == "inline"
        [converting] = kernel.named("convert-triton-to-tritongpu")
        assert "#ttg.blocked" not in str(converting.before) and "#ttg.blocked" in str(converting.after)
        for record in kernel.passes:
            assert record.changed == bool(record.diff), record


@pytest.mark.parametrize("release", needs.RELEASES)
def test_the_reader_takes_every_snapshot(release):
    needs.triton_wheel(release)
    for kernel, target in RUNS:
        history = read_log(ir_text(kernel, release, target, "log").encode(), f"{kernel}.log")
        refused = {
            record.name: str(record.after.refusal) for record in history.passes if record.after.refusal
        }
        assert not refused


def test_blame_has_no_rows_once_triton_has_removed_every_conversion():
    history = read_log(ir_text("add", "3.9", "sm90", "log").encode(), "add.log")
    assert history.op_counts()["ttg.convert_layout"].max() > 0
    assert "convert_layout" not in ir_text("add", "3.9", "sm90") and history.blame().empty


def test_a_real_crash():
    needs.triton_wheel("3.5")
    history = read_log(ir_text("matmul_persistent", "3.5", "gfx950", "log").encode(), "dump.log")
    assert history.passes[-1].name == "tritonamdgpu-update-async-wait-count"
    assert "Assertion `!ifOp" in str(history.error)
