"""The kernel set, on which other tests and all figures rest."""

import pytest

from support.kernels import CASES, Unsupported, ir_text
from support.wheels import in_child
from tests import needs, oracle

#: The interpreter has no libdevice and no arithmetic on bf16, and its host descriptors need PyTorch.
BEYOND_THE_INTERPRETER = {"library_math", "casts", "matmul_bf16", "matmul_host_descriptor"}


def test_the_references_agree_with_tritons_interpreter():
    needs.triton_wheel("3.9")
    names = sorted(CASES.keys() - BEYOND_THE_INTERPRETER)
    assert in_child("support.kernels.interpreter:faults", names, release="3.9", TRITON_INTERPRET="1") == {}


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
