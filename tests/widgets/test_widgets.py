import base64
import json
import re
import subprocess
import sys
from itertools import pairwise, product
from xml.etree import ElementTree

import numpy as np
import pytest

import workbench as wb
from workbench.widgets.questions import answer
from workbench.widgets.subject import subject_of

BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [2, 2], order = [1, 0]}>"
)
SHARED = "#ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
PADDING = "#ttg.padded_shared<[32:+4] {order = [1, 0], shape = [8, 32]}>"
PADDED = f"!ttg.memdesc<8x32xf32, {PADDING}, #ttg.shared_memory>"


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
    assert "warp 3" in picture_text(layout)
    assert "BankConflicts" in picture_text(wb.bank_conflicts(layout, SHARED, "f32"))
    assert "Conversion" in picture_text(layout.convert_to(layout, "f32"))
    assert "differ" in picture_text(wb.compare(trace, wb.example("gluon").run()))


def fills_and_keys(shown):
    """The colour of each cell in a still picture's first grid, by its corner, and the legend's colours."""
    root = ElementTree.fromstring(shown.picture().svg())
    grid = next(each for each in root.iter() if each.get("transform", "").startswith("translate(12 "))
    boxes = [
        (path.get("fill"), *map(int, box))
        for path in grid.findall("{*}path")
        for box in re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", path.get("d"))
    ]
    keys = {key.text: box.get("fill") for box, key in pairwise(root.iter()) if box.get("width") == "11"}
    return boxes, keys


@pytest.mark.parametrize(
    ("shown", "options", "name"),
    [
        (wb.layout(BLOCKED, (16, 32)), {}, lambda owner: f"warp {owner.warp}"),
        (wb.layout(BLOCKED, (16, 32)), {"colour": "lane"}, lambda owner: f"lane {owner.lane}"),
        (wb.layout(BLOCKED, (16, 32)), {"colour": "register"}, lambda owner: f"register {owner.register}"),
        (wb.layout(PADDED), {}, lambda owner: f"banks {owner.offset & 28}-{owner.offset & 28 | 3}"),
        (
            wb.layout(PADDED),
            {"target": "hip:gfx950"},
            lambda owner: f"banks {owner.offset & 60}-{owner.offset & 60 | 3}",
        ),
    ],
)
def test_a_layouts_picture_has_the_colours_that_were_asked_for(shown, options, name):
    boxes, keys = fills_and_keys(shown.show(**options))
    assert len(set(keys.values())) == len(keys)
    size = max(x + width for _, x, _, width, _ in boxes) // shown.shape[1]
    for fill, x, y, width, height in boxes:
        for element in product(range(y // size, (y + height) // size), range(x // size, (x + width) // size)):
            assert keys[name(shown.owners(element)[0])] == fill


def test_a_conversions_picture_is_of_movement_unless_told_otherwise():
    other = BLOCKED.replace("[1, 4]", "[1, 2]").replace("[8, 4]", "[4, 8]")
    conversion = wb.layout(BLOCKED, (16, 32)).convert_to(other, "f32")
    boxes, keys = fills_and_keys(conversion.show())
    fills = {(y // 13, x // 13): fill for fill, x, y, _, _ in boxes}
    moves = ["stays in its thread", "moves within a warp", "crosses warps"]
    assert [fills[row, 0] for row in (0, 1, 4)] == [keys[move] for move in moves]
    assert "lane 31" in picture_text(conversion.show(colour="lane"))


@pytest.mark.parametrize(
    ("example", "options", "seen"),
    [
        ("add", {"select": "%total_5"}, "%index_0 muli"),
        ("transpose", {"select": "%tile_41", "panel": "layout"}, "64x64: 4 warps"),
        ("transpose", {"select": "ttg.convert_layout", "panel": "layout"}, "through shared memory"),
        ("matmul_sm80", {"panel": "memory"}, "%total: 16,384"),
        ("matmul_sm80", {"panel": "encodings"}, "fixed by dot"),
        ("matmul_sm100_unpipelined", {"select": "ttng.tc_gen5_mma"}, "Latency 1"),
        ("add", {"select": "tt.store", "panel": "source"}, "> tl.store"),
        ("histogram", {"panel": "histogram"}, "ballot, bit 5"),
    ],
)
def test_the_picture_is_of_the_open_panel(example, options, seen):
    assert seen in " ".join(picture_text(wb.example(example).show(**options)).split())


def test_the_picture_of_a_pass_is_the_panel_that_explains_it(trace):
    assert picture_text(trace.show(step=1)).split().count("auto") == 24
    assert picture_text(trace.show(step=7)).split().count("auto") == 18
    assert "Time runs across" in picture_text(trace.show(at="allocate-shared-memory"))


def test_banks_and_limits_are_those_of_the_gpu_compiled_for():
    subject = subject_of(wb.compile(wb.example("transpose"), "cuda:80"))
    assert subject.layouts.target == "cuda:80" != subject.graph(0).target
    assert subject.memory(0)["functions"][0]["limit"] == 166_912


def test_blame_counts_passes_as_the_stepper_does():
    history = wb.load_dump(wb.example_path("matmul_dump"))
    row = history.blame("ttg.local_alloc").iloc[0]
    assert subject_of(history).passes[row["pass number"]]["name"] == row["created by"]


def test_markup_stays_text_in_a_picture():
    assert "<b>&amp;" in picture_text(
        wb.parse('tt.func @f() {\n tt.return {note = "<b>&amp;"}\n}', file="<i>")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pannel": "layout"}, "no option 'pannel'"),
        ({"panel": "map"}, "no panel 'map'"),
        ({"fill": "all"}, "choose from listing, panel"),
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
    assert not {"mlir", "pandas", "llvmlite", "triton", "graphviz", "pygraphviz"} & set(loaded)


@pytest.mark.parametrize(
    ("count", "bins", "lanes", "warps"), [(0, 2, 32, 1), (200, 128, 32, 2), (300, 16, 64, 1)]
)
def test_the_histogram_view_counts_as_numpy_does(count, bins, lanes, warps):
    values = np.random.default_rng(count).integers(-2, bins + 2, count)
    view = wb.Histogram(values, bins=bins, lanes=lanes, warps=warps)
    run = json.loads(view.scene)["run"]
    expected = np.bincount(values[(values >= 0) & (values < bins)], minlength=bins)
    assert run["counts"] == expected.tolist()
    assert np.sum(run["popcounts"], axis=(0, 1)).T.ravel()[:bins].tolist() == run["counts"]
    assert "total" in picture_text(view)


@pytest.mark.parametrize("size", [2, 1024])
def test_contents_lie_on_the_layout_that_is_drawn(size):
    blocked = "#ttg.blocked<{sizePerThread=[4], threadsPerWarp=[32], warpsPerCTA=[4], order=[0]}>"
    op = f"%i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32, {blocked}>"
    module = wb.parse(f"tt.func public @f() {{\n {op}\n tt.return\n}}")
    kernel = wb.compile(module, "cpu")
    value = kernel.module.graph.ops("tt.make_range")[0].result
    assert "no launch" in subject_of(kernel).contents(value.id, value.type.text, 0, 0)["note"]
    kernel[1]()
    numbers = subject_of(kernel).contents(value.id, value.type.text, 0, 0)["numbers"]
    layout = wb.layout(value)
    assert numbers == [str(element) for thread in range(128) for (element,) in layout.held_by(thread)]


def test_passes_run_on_a_snapshot_of_a_dump_show_their_steps():
    trace = wb.load_dump(wb.example_path("matmul_dump")).module.run("allocate-shared-memory")
    assert len(subject_of(trace).listing(1)["steps"]) == len(trace.steps) > 0


def test_a_pass_that_returns_a_module_shows_that_module():
    @wb.compiler_pass
    def start_over(graph):
        yield wb.Step("replace", "Another kernel.")
        return wb.example("softmax")

    rows = subject_of(wb.example("add").run(start_over)).listing(1)["rows"]
    assert any("@softmax" in text and not died for text, _, _, died, *_ in rows)
    assert all(died for text, _, _, died, *_ in rows if "@add" in text)


def test_a_lowered_module_has_a_view():
    assert "llvm.func" in picture_text(wb.compile(wb.example("add"), "cuda:90").trace.module)


def test_the_picture_of_a_schedule_is_that_of_the_step():
    kernel = wb.compile(wb.example("matmul_ttir"), "cuda:90", num_warps=8, num_stages=4)
    assert "iter 7" in picture_text(kernel.show(panel="schedule"))
    early = picture_text(kernel.show(panel="schedule", step=4))
    assert "slot 0" in early and "slot 1" not in early
