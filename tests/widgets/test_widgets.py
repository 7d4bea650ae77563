import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import workbench as wb
from workbench.widgets.questions import answer
from workbench.widgets.subject import subject_of

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [2, 2], order = [1, 0]}>"
)
SHARED = "#ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>"


@pytest.fixture(scope="module")
def trace():
    return wb.example("gluon").run("resolve-auto-encodings", "allocate-shared-memory")


def picture_text(shown):
    data, _ = shown._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in data
    image = base64.b64decode(re.search(r"base64,([^\"]+)", data["text/html"])[1])
    return " ".join(ElementTree.fromstring(image).itertext())


def test_everything_that_is_shown_has_a_picture(trace):
    layout = wb.layout(BLOCKED, (16, 32))
    assert "tt.make_range" in picture_text(wb.example("add"))
    assert "step 1 of" in picture_text(trace)
    assert "inline" in picture_text(wb.load_dump(wb.example_path("matmul_dump")))
    assert "4 warps" in picture_text(layout)
    assert "BankConflicts" in picture_text(wb.bank_conflicts(layout, SHARED, "f32"))
    assert "Conversion" in picture_text(layout.convert_to(layout, "f32"))
    assert "differ" in picture_text(wb.compare(trace, wb.example("gluon").run()))


def test_markup_stays_text_in_a_picture():
    assert "<b>&amp;" in picture_text(
        wb.parse('tt.func @f() {\n tt.return {note = "<b>&amp;"}\n}', file="<i>")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pannel": "layout"}, "no option 'pannel'"),
        ({"panel": "map"}, "no panel 'map'"),
        ({"at": "cse"}, "no pass 'cse'"),
        ({"at": 3}, "no pass 3"),
        ({"at": 1, "step": 999}, "no step 999"),
        ({"select": "%nothing"}, "no value or op '%nothing'"),
    ],
)
def test_a_wrong_option_is_named(trace, options, message):
    with pytest.raises(wb.Error, match=message):
        trace.show(**options)


def test_the_front_end_can_call_only_topics(trace):
    with pytest.raises(wb.Error, match="cannot answer 'files'"):
        answer(["files"], subject_of(trace))


def test_a_dump_parses_only_the_snapshots_that_it_shows():
    history = wb.load_dump(wb.example_path("matmul_dump"))
    history.show()
    snapshots = {side for record in history.passes for side in (record.before, record.after)}
    assert sum("graph" in vars(snapshot) for snapshot in snapshots) == 2


def test_a_comparison_finds_the_first_difference():
    module = wb.example("transpose")
    one = module.run("cse", "allocate-shared-memory", "dce")
    assert wb.compare(one, one).first_difference is None
    assert wb.compare(one, module.run("cse", "dce")).first_difference == "allocate-shared-memory (A only)"


def test_showing_a_module_imports_nothing_heavy():
    code = "import sys, workbench as wb; wb.example('add').show(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"mlir", "pandas", "llvmlite", "triton"} & set(loaded)
