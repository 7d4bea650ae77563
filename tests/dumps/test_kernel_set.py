"""The kernel set and the benchmark runner, on which other tests and all figures rest."""

import pytest

from benchmarks import report
from benchmarks.harness import Row, geometric_mean, in_child, seconds
from benchmarks.kernels import CASES, Unsupported, ir_text
from tests import needs, oracle

#: The interpreter has no libdevice and no arithmetic on bf16, and its host descriptors need PyTorch.
BEYOND_THE_INTERPRETER = {"library_math", "casts", "matmul_bf16", "matmul_host_descriptor"}


def test_the_references_agree_with_tritons_interpreter():
    needs.triton_wheel("3.9")
    names = sorted(CASES.keys() - BEYOND_THE_INTERPRETER)
    assert in_child("benchmarks.kernels.interpreter:faults", names, release="3.9", TRITON_INTERPRET="1") == {}


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_that_does_nothing_fails_its_check(name):
    launch = CASES[name].launch()
    assert list(launch.arguments) == list(CASES[name].signature)
    for argument, kind in CASES[name].signature.items():
        if kind == "i32:16":
            assert launch.arguments[argument] % 16 == 0
    with pytest.raises(AssertionError):
        launch.check()


def test_a_variant_has_ir_of_its_own():
    needs.triton_wheel("3.5")
    assert "tensor<32xi32" in ir_text(CASES["histogram"].variant("histogram_32_bins", BINS=32), "3.5", "sm80")
    with pytest.raises(Unsupported, match="leaves this target out"):
        ir_text("matmul_warp_specialized", "3.5", "sm80")


def test_the_oracle_goes_on_after_a_text_that_triton_refuses():
    needs.triton_wheel("3.5")
    text = ir_text("add", "3.5", "sm80")
    refused, accepted = oracle.reprint(["nonsense", text], generic=True)
    assert refused.text is None and "nonsense" in refused.message
    assert '"tt.load"(' in accepted.text and "Invalid" not in accepted.text


def test_a_wrong_result_is_not_timed():
    with pytest.raises(AssertionError, match="wrong"):
        seconds(lambda: 1, lambda result: result == 2)


def test_rows_are_judged_against_their_goals(tmp_path):
    rows = [Row("a", "", 0.001, 0.008, "peer", target=2), Row("b", "", 0.002, 0.001, "peer", target=1)]
    rows += [geometric_mean("both", rows, 2.5), Row("c", "", 0.5, limit=1)]
    assert rows[2].ratio == pytest.approx(2)
    assert [report.table_line(row).split()[-2] for row in rows] == ["met", "MISSED", "MISSED", "met"]
    assert "| 1 ms | 8 ms (peer) | 8x | at least 2x |" in report.table_line(rows[0])
    report.plot({"topic": rows}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
