"""`workbench opt`."""

import io
import sys

import pytest

import workbench as wb
from tests.syntax.corpus import in_function
from workbench.cli import main

GOOD = in_function("%dead = arith.addi %a, %a : i32")
BAD = in_function("%0 = arith.addf %a, %a : i32")


@pytest.fixture
def opt(monkeypatch, capsys):
    def run(text, *words):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        status = main(["opt", *words])
        return status, *capsys.readouterr()

    return run


def test_it_prints_what_the_passes_leave(opt, tmp_path):
    assert opt(GOOD) == (0, str(wb.parse(GOOD)), "")
    (tmp_path / "in.mlir").write_text(GOOD)
    assert opt("", str(tmp_path / "in.mlir"), "-p", "dce", "-o", str(tmp_path / "out.mlir")) == (0, "", "")
    assert (tmp_path / "out.mlir").read_text() == str(wb.parse(in_function("")))


def test_generic_form_and_release(opt):
    assert '"arith.addi"(%a, %a)' in opt(GOOD, "--generic")[1]
    assert "amdg.cond_barrier" in opt(in_function("amdgpu.cond_barrier %c"), "--release", "3.9")[1]


def test_a_failing_section_does_not_stop_the_others(opt):
    status, out, err = opt(f"// RUN: x\n// -----\n{BAD}// -----\n{GOOD}", "--split-input-file")
    assert (status, out.count("tt.func"), out.count("// -----")) == (1, 1, 2)
    assert err.startswith("error: <stdin>:4:1: 'arith.addf'")


def test_a_failure_leaves_the_output_file_alone(opt, tmp_path):
    (tmp_path / "out.mlir").write_text("kept")
    assert opt(BAD, "-o", str(tmp_path / "out.mlir"))[0] == 1
    assert (tmp_path / "out.mlir").read_text() == "kept"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (BAD.replace("%0", "// expected-error @+1 {{any words}}\n%0"), 0),
        (BAD.replace("%0", "// expected-error @below {{a}}\n// expected-note @below {{b}}\n%0"), 0),
        (BAD.replace(": i32\n", ": i32 // expected-error {{a}}\n"), 0),
        (BAD.replace("%0", "// expected-error @+2 {{a}}\n%0"), 1),
        (BAD, 1),
        (GOOD.replace("%dead", "// expected-error @+1 {{a}}\n%dead"), 1),
        (GOOD, 0),
    ],
)
def test_verify_diagnostics(opt, text, status):
    assert opt(f"{GOOD}// -----\n{text}", "--split-input-file", "--verify-diagnostics")[0] == status
