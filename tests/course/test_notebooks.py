"""Runs every notebook, and holds what it shows to what its text says."""

import importlib.util
import itertools
import re

import nbformat
import pytest

from support import notebooks as running
from tests import needs
from workbench.course.exercise import RIGHT

EACH = pytest.mark.parametrize("path", running.NOTEBOOKS, ids=lambda path: path.stem)
LESSONS = running.NOTEBOOKS[1:-2]

#: What each notebook's text tells the reader to expect, as patterns for its outputs, in their order.
CLAIMS = {
    "00_tour": [
        r"mlir.*Module'> verifies: True",
        r"resolve-auto-encodings, step 1 of",
        r"add equals NumPy: True",
        r"close to NumPy's: True",
        r"\[ballots\]",
        r"histogram equals NumPy: True",
        r"(.*ld\.global\.v4.*\n){4}(.*st\.global\.v4.*\n){2}",
    ],
    "01_ssa": [
        r"%index_0 = arith.muli %index, %c1024_i32",
        r"iter_args\(%total_1 = %cst\)",
        r"All 64 results equal",
        r"add up to 464",
        r"uses %total_10 where it is not defined",
        r"'tt.store' writes 16 bytes out of bounds",
    ],
    "02_layouts": [
        r"sizePerThread = \[1, 4\], threadsPerWarp = \[2, 16\], warpsPerCTA = \[4, 1\]",
        r"register +\[\[0, 1\], \[0, 2\], \[8, 0\], \[16, 0\], \[32, 0\]\]",
        r"row 17 column 5\n.*register=9, lane=17, warp=0",
        r"holds 1705",
        r"held 16 times",
        r"register=9, lane=17, warp=0",
        r"from one warp to another",
        r"4,032 of 4,096.*\n\[\[ +0\. +1\. +2\. +3\.\]",
    ],
    "03_banks": [
        r"vec = 8, perPhase = 2, maxPhase = 4",
        r"a row: 1\na column: 32",
        r"padded +row: 1 +column: 1\nswizzled +row: 1 +column: 1",
        r"\[2, 8\], \[4, 16\]",
        r"plain: 4\nas Triton stores it: 1",
        r"1\. All 8,192 results equal",
        r"2\. Wrong.*\n.*\[0, 1, 8, 9, 16, 17\]",
    ],
    "04_allocation": [
        r"local_alloc +16384.*\n.*local_alloc +8192.*\n.*convert_layout +16384",
        r"total: 24576 +most bytes live at once: 24576",
        r"needs 110,592 bytes",
        r"starts a copy to shared memory at offset 8,704 in a race with 'ttg.async_copy_global_to_local'",
        r"with no barrier in between\n +matmul.py:16:31",
    ],
    "05_propagation": [
        r"%total_21 +backward.*\n%total_22 +forward.*\n%cst +backward.*\n%total +seed",
        r"#ttg.slice<\{dim = 1, parent = #blocked\}>",
        r"no set_auto_layout reaches",
        r"conflicting encodings(.*\n)+.*path: %place_5 -> %column_3",
        r"converted: All 64",
        r"relabelled: Wrong",
    ],
    "06_waits": [
        r"0 All .*\n1 All .*\n2 All .*\n3 Stopped.*offset 16,384,.*\n4 Stopped.*offset 0,",
        r"in a race with",
        r"copy +\d+ +2 load instructions.*\ncopy +\d+ +1 load instruction",
        r"wait +\d+ +3 load instructions",
        r"\[wait\] .* through the loop",
        r"vmcnt\(3\)",
    ],
    "07_pipelining": [
        r"tt.load +latency 2",
        r"latency 1, self latency 1",
        r"latency 0, self latency 1",
        r"latency 1, self latency 1\n.*memdesc<3x128x64xf32",
        r"All 8,192 results equal",
        r"'ttg.async_copy_global_to_local' starts a copy .* race with 'ttng.tc_gen5_mma'",
        r"'ttng.tmem_load' reads tensor memory .* race with 'ttng.tc_gen5_mma'",
    ],
    "08_histogram": [
        r"bin 2: lanes 00101001, count 3",
        r"ballots: 28 +popcounts: 8",
        r"its 2 bin.*\n.*i32 @llvm.*ballot(.*\n)+.*its 1 bin.*\n.*i64 @llvm.*ballot",
        r"32 lanes: All 64.*\n64 lanes: All 64",
        r"cuda:90: atomics(.*\n)+hip:gfx942: ballots",
        r"Wrong: 1 of 64 .* at \[0\], is 84 and should be 36",
        r"'tt.histogram' reads shared memory .* race with 'tt.histogram'",
    ],
    "09_passes": [
        r"ops before: 20 +after: 21",
        r"%c1024_i32 -> erased",
        r"(.*, with [1-9] shifted: All .*\n){3}",
        r"cannot be erased(.*\n)+ +In\[\d+\]:4: .* `op.erase\(\)`",
        r"divided \[-2 -1 -1 -1 -1 +0 +0 +0 +0 .*\nshifted \[-2 -2 -2 -2 -1 -1 -1 -1 +0 ",
    ],
    "10_races": [
        r"read-after-write: .*\nwrite-after-read: .*\nwrite-after-write: ",
        r"'ttg.async_copy_global_to_local' starts a copy .* race with 'ttg.local_load'",
        r"warp 0: .*barrier \S+ reads \S+ copies",
        r"unchecked: \[1. 2. 3.\] \[1. 2. 3.\]",
        r"program \(0, 0, 0\), warp 0: writes.*\n +warp 0: reads",
        r"lacks 1 of 2 arrival",
        r"A deadlock in(.*\n)+.*waiting \(ttng.wait_barrier\)",
    ],
    "11_coalescing": [
        r"11 +index = row \* columns.*\n.*\n13 .*tl.load.*\n14 .*tl.store",
        r"sectors for each request: 32.0",
        r"brighten.py:13: uncoalesced\n.*131,072 sectors where 16,384 .*\n.*brighten.py:11 .*\n.*a tile",
        r"256 x 2 +2,048 +65,536\n128 x 4 +1,024 +32,768\n64 x 8 +1,024 +16,384\n(.*\n)+ideal +1,024 +16,384",
        r"No findings(.*\n)+.*sizePerThread = \[1, 4\], threadsPerWarp = \[4, 8\]",
        r"narrow\n.*4,096 requests where 1,024 would do, and 19,904 sectors.*\n.*\n.*edit: pad",
        r"requests: 1024 +ideal: 1024",
    ],
    "12_fast_matmul": [
        r"( {6}%\w+ = ttg.convert_layout .*\n){2}.*tt.dot.*\n {4}%\w+ = ttg.convert_layout",
        r"(.*ttg.local_alloc.*\n){2}.*ttng.warp_group_dot",
        r"mma +[4-9]\d,\d{3} .*\nwgmma +1?\d,\d{3} ",  # less than half are left
        r"latency 2(.*\n)+.*ring +3 slots.*\n.*fills slot 0.*\n.*fills slot 1.*\n.*refill",
        r"wgmma +\S+ +(\S+ +\S+) +32,768\n3 stages +\S+ +\1 +98,304",
        r"%total_28\w* = ttg.local_alloc .*3x128x64.*\n.*%total_29\w* = ttg.local_alloc .*3x64x128",
        r"\n( {6}\S+ = ttg.async_copy.*\n){4}(.*\n){2}.*pendings = 1 (.*\n){3} {4}%.*pendings = 0 ",
        r"'cp.async\S+' starts a copy .* in a race with\s+'wgmma",
        r"7 stages .* 32,768 bytes.* 232,448",
        r"async_tma_copy(.*\n)+TMA +\S+ +1,024 +0 ",
        r"producer warp +[\d,]+ +1,024 +0 ",
    ],
    "20_which_pass": [
        r"should be 0: \[1\. 1\. 1\.\]",
        r"12 +tt.load +12\n",
        r"'tritongpu-fuse-nested-loops' breaks window_sums.\nwindow_sums.py:13.* dst\[0, 0\] is 1.0, not 0.0",
        r"\+.*arith.subi %last, %first(.*\n)+\+.*arith.cmpi eq",
        r"ttg.local_alloc.*tritongpu-pipeline",
        r"ttg.convert_layout.*tritongpu-remove-layout-conversions",
        r"tritongpu-accelerate-matmul +7",
    ],
    "21_your_kernel": [
        r"0 +centre +\(4, 1, 1\) .* ok\n1 +centre .* ok",
        r"close to NumPy: True\nchecked: Triton's PTX",
        r"read_back.py:10:\d+: 'ld.global\S+ reads element 64 of the argument x .* in a race with 'st.global",
        r"warp 0: writes .*\n +warp 1: reads",
        r"No pass is to blame: read_back itself has a race",
        r"centre.py:10: narrow\n.*\n.*`columns` = 801 is not a multiple of 16",
        r"800 columns: 28 load requests, findings \[\]\n801 columns: 104 load requests",
    ],
}
WITH_TRITON = {"20_which_pass": "with your Triton: [0. 0. 0.]", "21_your_kernel": "confirmed: compiled again"}
#: Words that a lesson's outputs use, and that its text therefore has to explain first.
INTRODUCES = {
    "01_ssa": ["warp", "lane"],
    "02_layouts": ["shared memory"],
    "03_banks": ["memdesc", "BK"],
    "11_coalescing": ["request", "sector", "ideal", "finding", "multiprocessor", "cache"],
    "12_fast_matmul": [
        "TTIR",
        "PTX",
        "wgmma",
        "slot",
        "prologue",
        "TMA",
        "descriptor",
        "producer",
        "consumer",
    ],
}


@EACH
def test_it_runs_and_shows_what_it_says(path, tmp_path):
    triton = needs.triton_wheel("3.9") if path in running.FOR_ENGINEERS else None
    notebook = running.with_solutions(path)
    assert running.execute(notebook, tmp_path, triton) < running.MOST_BYTES

    check_claims(notebook, path)
    assert WITH_TRITON.get(path.stem, "") in "".join(map(running.text_of, notebook.cells))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    for word in INTRODUCES.get(path.stem, ()):
        first = next(cell for cell in notebook.cells if word in cell.source + running.text_of(cell))
        assert re.search(f"[*`]{word}s?[*`]", first.source), f"{word} comes before its explanation"
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []

    for blank, solved in zip(notebook.cells, notebook.cells[1:], strict=False):
        if running.is_exercise(blank):
            assert re.match(
                r". Not yet\. \w" if "settle" in blank.source else r". Not answered", running.text_of(blank)
            )
            assert running.text_of(solved).startswith(RIGHT)
    if path in LESSONS:
        score = running.text_of(notebook.cells[-2]).splitlines()
        assert [line.partition(":")[0] for line in score] == [RIGHT] * len(running.solutions_of(path))


@EACH
def test_it_is_small_and_its_links_lead_somewhere(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 32_000
    assert not [cell for cell in notebook.cells if cell.get("outputs") or cell.get("execution_count")]
    for target in re.findall(r"\]\((\w[^)]+)\)", "\n".join(prose_of(notebook))):
        assert (path.parent / target).is_file()


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_asks_then_predicts_breaks_and_exercises(path):
    notebook = nbformat.read(path, 4)
    prose = "\n".join(prose_of(notebook))
    assert re.match(r"# .*\n\n\*\*.*\?\*\*", prose)
    assert "## Break it" in prose
    assert prose.count("**Predict.**") == prose.count("<details>") > 0
    assert sum(map(running.is_exercise, notebook.cells)) >= 3


@pytest.mark.parametrize("path", running.FOR_ENGINEERS, ids=lambda path: path.stem)
def test_without_triton_it_shows_the_same_from_saved_launches(path, tmp_path):
    notebook = nbformat.read(path, 4)
    if importlib.util.find_spec("triton"):
        notebook.cells.insert(0, nbformat.v4.new_code_cell("import sys; sys.modules['triton'] = None"))
    assert running.execute(notebook, tmp_path) < running.MOST_BYTES
    assert "pip install 'triton" in "".join(map(running.text_of, notebook.cells))
    check_claims(notebook, path)


def test_each_notebook_is_in_the_indexes_and_leads_to_the_next():
    tour, *others = running.NOTEBOOKS
    for index in (tour, running.ROOT / "docs" / "course.md"):
        assert not [path.name for path in others if f"{path.name})" not in index.read_text("utf-8")]
    for path, following in itertools.pairwise(others):
        assert re.search(rf"Next: .*\({following.name}\)$", prose_of(nbformat.read(path, 4))[-1])


def check_claims(notebook, path):
    shown, start = "".join(map(running.text_of, notebook.cells)), 0
    for claim in CLAIMS[path.stem]:
        found = re.compile(claim).search(shown, start)
        assert found, f"{claim} is not in:\n{shown[start:]}"
        start = found.end()


def prose_of(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
