"""Each slow kernel's first finding gives the edit that was timed on a GPU."""

import shutil

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from support.kernels.slow import SLOW
from support.ptxas import assemble
from tests import needs
from tests.profiling.profiled import COUNTS, TIMES, assert_counts, folder_of, profile_of, tritons_profile
from workbench.course import with_tile

ALL = [slow.case for slow in SLOW.values()]
#: Their edits are promises or options.
CONFIRMED = ("odd", "masked", "pages", "one_stage", "large_tile", "long_row", "many_stages", "small_block")


@pytest.fixture
def with_triton(monkeypatch):
    """It is only found there, and runs in a child."""
    monkeypatch.syspath_prepend(needs.triton_wheel("3.6"))


@pytest.mark.parametrize("name", SLOW)
def test_a_slow_kernel(name, with_triton):
    slow = SLOW[name]
    profile, theirs = tritons_profile(slow.case, "3.6", ALL), COUNTS[f"3.6/{slow.case.name}"]
    assert_counts(profile, f"3.6/{slow.case.name}", {"many_stages": -6.6}.get(name))
    # Nsight Compute reports no fewer than 16.
    assert max(16, profile.resources.registers) == theirs["registers"]
    if profile.resources.limited_by == "shared memory":
        assert profile.resources.programs_per_multiprocessor == theirs["by_shared_mem"]
    first = profile.findings[0]
    assert first.kind == slow.kind and slow.edit in first.edit, first
    assert first.place.file == "slow.py" and first.line
    assert first.confirmed is (True if name.startswith(CONFIRMED) else None), first


def test_the_edits_were_quicker_on_the_gpu():
    times = TIMES["microseconds"]
    assert times.keys() == SLOW.keys() and len(times) == 20
    assert sum(slow > 1.1 * mended for slow, mended in times.values()) >= 16


def test_a_stride_is_named_with_its_value():
    (finding,) = tritons_profile(SLOW["odd_stride"].case, "3.6", ALL).findings
    assert (
        finding.cause
        == "`stride` = 2067 is not a multiple of 16; if it were, each load would take 8 elements"
    )
    assert "x + row * stride" in SLOW["odd_stride"].case.file.read_text().split("\n")[finding.line - 1]
    assert finding.confirmed is None and "Triton is not installed" in finding.confirmation


def test_a_conversion_has_its_bytes_and_how_often_it_runs():
    finding = tritons_profile(SLOW["two_layouts"].case, "3.6", ALL).findings[0]
    assert finding.cost.startswith("4,096 bytes (1024 f32) go through shared memory, 24 times a program")
    assert finding.cause.startswith("`tt.load` at slow.py:")


def stage_of(case, stage="ttgir"):
    return wb.load_dump(folder_of(case, "3.6", ALL)).stages[stage]


@pytest.mark.parametrize(
    "name", ["odd_stride", "pages", "column", "while", "branch", "unswizzled", "two_layouts"]
)
def test_with_ir_alone(name):
    (finding, *_) = [each for each in stage_of(SLOW[name].case).findings() if each.kind == SLOW[name].kind]
    assert SLOW[name].edit in finding.edit
    assert ("workbench's own analysis" in finding.cost) == (finding.kind in ("narrow", "uncoalesced"))


@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_good_ir_has_no_findings(stage):
    for name in "add", "softmax", "matmul", "attention", "transpose":
        assert not wb.load_dump(folder_of(CASES[name], "3.9")).stages[stage].findings(), name


def test_a_cubin_is_read_only_if_it_is_of_this_ptx(tmp_path):
    case = SLOW["large_tile"].case
    (ptx,) = shutil.copytree(folder_of(case, "3.6", ALL), tmp_path / "kernel").glob("*.ptx")
    report = assemble(ptx.read_text(), ptx.with_suffix(".cubin"), "3.6")
    resources = profile_of(wb.emulate(ptx.parent), case, sample=2).resources
    assert (resources.registers, resources.source) == (report.registers, "Triton's cubin")
    assert 0 < 4 * resources.spills <= report.spilled
    ptx.write_text(ptx.read_text() + "\n")
    assert profile_of(wb.emulate(ptx.parent), case, sample=2).resources.source != "Triton's cubin"


def test_a_saved_kernel_has_counts_but_no_ir_to_explain(tmp_path):
    wb.compile(wb.example("add"), "cuda:90").save(file := tmp_path / "add.ptx")
    x = np.ones(64, np.float32)
    profile = wb.emulate(file)[(1,)](x, x, x.copy(), 64, profile=True)
    assert profile.totals.global_store_sectors == 8 and not profile.findings
    assert "no line" in profile._repr_html_() and profile.table().line.isna().all()


def test_auto_encodings_are_resolved_first():
    assert wb.load(needs.CASES / "reports" / "auto_layout_through_reshape.mlir").findings() == []


@pytest.mark.parametrize("target", ["cpu", "cuda:90"])
@pytest.mark.parametrize("columns", [4, 8])
def test_from_ttir_a_narrow_tile_is_told_to_widen(target, columns):
    rows, x = 512 // columns, np.ones((256, 64), np.float32)
    kernel = wb.compile(with_tile("brighten_ttir", ROWS=rows, COLUMNS=columns), target)
    launch = (kernel if target == "cpu" else wb.emulate(kernel))[256 // rows, 64 // columns]
    edits = {finding.edit for finding in launch(x, x.copy(), *x.shape, profile=True).findings}
    assert edits == ({"make the tile at least 8 elements wide along dimension 1"} if columns < 8 else set())
