"""`module.run("triton:...")`, against what the same passes did in Triton's own pipeline."""

import sys

import pytest

import workbench as wb
from support.kernels.reports import REPORTS
from tests import needs
from workbench.cli import main
from workbench.ir.outline import Outline

CRASH = needs.CASES / "reports" / "crash_as_pasted.txt"


@pytest.fixture
def install(monkeypatch):
    return lambda release: monkeypatch.syspath_prepend(needs.triton_wheel(release))


def are_alike(*modules):
    left, right = (Outline(wb.Module(each.graph).text().split("\n")) for each in modules)
    return left.same_ops(right)


@pytest.mark.parametrize(
    ("release", "target"), [*((each, "cuda:90") for each in needs.RELEASES), ("3.6", "hip:gfx942")]
)
def test_a_pass_does_what_it_did_in_the_pipeline(install, release, target):
    install(release)
    history = REPORTS["tf32_product"].history(release, target)
    matmul = "tritongpu-accelerate-matmul" if target == "cuda:90" else "tritonamdgpu-accelerate-matmul"
    for name in ("convert-triton-to-tritongpu", matmul):
        [record] = history.named(name)
        [ours] = record.before.run(f"triton:{name}").passes
        assert ours.changed and are_alike(ours.after, record.after)
    assert "triton" not in sys.modules


def test_options_and_our_own_passes_go_with_them(install, capsys):
    install("3.8")
    trace = wb.load(CRASH).run("triton:convert-triton-to-tritongpu=num-warps=8", "dce", "triton:cse")
    assert (trace.module.graph.num_warps, trace.module.graph.target) == (8, "cuda:90")
    assert [record.changed for record in trace.passes] == [True, False, False]
    assert "num-warps=8" in trace.steps[0].why
    assert trace.show().position == [1, 1]
    assert main(["opt", str(CRASH), "-p", "triton:convert-triton-to-tritongpu{target=cuda:80}"]) == 0
    assert 'ttg.target = "cuda:80"' in capsys.readouterr().out


def test_a_lowered_module_is_still_there_as_text(install):
    install("3.6")
    [record] = REPORTS["tf32_product"].history("3.6").named("convert-triton-gpu-to-llvm")
    assert "llvm.func @square" in str(record.before.run("triton:convert-triton-gpu-to-llvm").module)


def test_a_pass_that_fails_or_aborts_is_an_error(install):
    install("3.8")
    with pytest.raises(
        wb.Error, match=r"(?s)fuse-nested-loops' of Triton 3.8.0 failed.*branch point"
    ) as raised:
        wb.load(CRASH).run("triton:cse", "triton:tritongpu-fuse-nested-loops")
    assert [bool(record.error) for record in raised.value.trace.passes] == [False, True]
    with pytest.raises(wb.Error, match=r"(?s)Expected a target attribute.*A signal was caught"):
        wb.load(CRASH).run("triton:tritongpu-accelerate-matmul")
    assert wb.load(CRASH).run("triton:cse").error is None


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (
            "triton:tritongpu-coalese",
            "3.8.0 has no pass 'tritongpu-coalese': did you mean 'tritongpu-coalesce'",
        ),
        ("triton:tritongpu-pipeline{stages=2}", "no option 'stages'.*num-stages"),
        ("triton:tritongpu-pipeline{num-stages=two}", "takes a number for 'num-stages'"),
        ("triton:canonicalize{top-down=false}", "only with top-down=true"),
        ("tritongpu-coalesce", "write triton:tritongpu-coalesce"),
    ],
)
def test_mistakes_are_named(install, wanted, message):
    install("3.8")
    with pytest.raises(wb.Error, match=message):
        wb.load(CRASH).run(wanted)


def test_ir_of_another_release_is_said_to_be_that(install):
    install("3.4")
    with pytest.raises(wb.Error, match=r"(?s)3\.4\.0 cannot read this module.*written for Triton 3\.9"):
        wb.parse("tt.func @f() {\n  ttg.barrier local\n  tt.return\n}", release="3.9").run("triton:cse")


def test_without_triton_it_says_what_to_install():
    with pytest.raises(wb.Error, match="pip install triton"):
        wb.load(CRASH).run("triton:cse")
