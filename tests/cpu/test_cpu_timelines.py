"""A fault's timeline has each access on the right side of each barrier."""

import pickle

import numpy as np
import pytest

import workbench as wb
from tests import needs
from tests.cpu.test_cpu_checks import (
    MBARRIER,
    VECTOR,
    VIEW,
    cells,
    edited,
    failure,
    kernel_of,
    module_of,
    overlap,
    without,
)
from workbench.course import edit, try_on_cpu
from workbench.emulator import residents
from workbench.widgets import timeline_data

ROW, ROWS = VIEW.replace("128x", "32x"), VIEW.replace("128x", "4x32x")
#: Each warp stores its row, and then all load the row of warp 0.
STORE = f"""
    %all = ttg.local_alloc : () -> {VIEW}
    ttg.local_store %range, %all : {VECTOR} -> {VIEW}"""
LOAD = f"""
    %rows = ttg.memdesc_reinterpret %all : {VIEW} -> {ROWS}
    %row = ttg.memdesc_index %rows[%zero] : {ROWS} -> {ROW}
    %seen = ttg.local_load %row : {ROW} -> tensor<32xi32, #b>"""
BARRIERS = """
    %one = arith.constant 1 : i32
    scf.for %i = %zero to %n step %one : i32 {
      gpu.barrier
    }"""


def fault(kernel, *arguments, grid=1, **options):
    with pytest.raises(wb.Error) as caught:
        kernel[grid](*arguments, **options)
    return caught.value


def labels(timeline):
    return {column.name: [mark.label for mark in column.marks.values()] for column in timeline.columns}


def rows_of(timeline, kind):
    return [row for each in timeline.columns for row, mark in each.marks.items() if mark.kind == kind]


@pytest.fixture(scope="module")
def racy():
    return kernel_of(f"{BARRIERS}{STORE}{LOAD}\ngpu.barrier", skip=["insert-barriers"])


def test_both_accesses_follow_the_barrier_that_came_before_them(racy):
    fault(racy, cells(), 5)  # nothing of an earlier launch may be left
    timeline = pickle.loads(pickle.dumps(fault(racy, cells(), 1))).timeline
    assert labels(timeline) == {
        "warp 0": ["barrier", "writes", "waiting"],
        "warp 1": ["barrier", "reads"],
        "warps 2 to 3": ["barrier", "not yet run further"],
    }
    assert rows_of(timeline, "barrier") == [0, 0, 0] and rows_of(timeline, "access") == [1, 2]


@pytest.mark.parametrize(("count", "gap"), [(50, "48 more events"), (1000, "more events")])
def test_a_long_past_is_folded(racy, count, gap):
    timeline = fault(racy, cells(), count).timeline
    assert labels(timeline)["warp 1"] == [gap, "barrier", "barrier", "reads"]


@pytest.mark.parametrize("expected", [["writes", "waits"], ["waits", "writes"]])
def test_an_access_is_on_its_own_side_of_a_wait(expected):
    steps = {"writes": STORE, "waits": f"\nttng.wait_barrier %bar, %n : {MBARRIER}"}
    start = f"%bar = ttg.local_alloc : () -> {MBARRIER}\nttng.init_barrier %bar, 1 : {MBARRIER}\ngpu.barrier"
    end = f"\ngpu.barrier\nttng.inval_barrier %bar : {MBARRIER}"
    kernel = kernel_of(f"{start}{''.join(map(steps.get, expected))}{LOAD}{end}", skip=["insert-barriers"])
    assert labels(fault(kernel, cells(), 1).timeline)["warp 0"][-3:-1] == expected


def test_barriers_lie_between_an_asynchronous_read_and_the_copy_that_overwrites_it():
    timeline = try_on_cpu(edit(wb.example("matmul_sm90"), "pendings = 1", "pendings = 3")).error.timeline
    marks = list(timeline.columns[0].marks.values())
    assert [mark.label for mark in marks[-5:]] == ["reads", "barrier", "barrier", "barrier", "copies"]
    assert marks[-5].site.name == "ttng.warp_group_dot" and "its own wait" in marks[-1].detail


def test_a_deadlock_links_each_wait_to_its_arrivals():
    kernel = kernel_of(f"""
        %bar = ttg.local_alloc : () -> {MBARRIER}
        ttng.init_barrier %bar, 1 : {MBARRIER}
        ttng.arrive_barrier %bar, 1 : {MBARRIER}
        ttng.wait_barrier %bar, %zero : {MBARRIER}
        ttng.wait_barrier %bar, %n : {MBARRIER}""")
    timeline = fault(kernel, cells(), 1).timeline
    assert timeline.title == "A deadlock in program (0, 0, 0)"
    assert max(rows_of(timeline, "arrive")) < min(rows_of(timeline, "pass"))
    scene = timeline_data.scene(timeline)
    ends = [[scene["boxes"][at]["who"] for at in link["ends"]] for link in scene["links"]]
    assert ends == [["warp 0", "warps 1 to 3"]]
    assert "phase 1 of the mbarrier" in scene["boxes"][scene["selected"]]["detail"]


def test_a_program_that_polls_for_ever(monkeypatch):
    monkeypatch.setattr(residents, "MOST_RESIDENT", 2)
    kernel = wb.compile(wb.load(needs.CASES / "wrong/grid_barrier.ttgir"), "cpu")
    timeline = fault(kernel, np.zeros(4, np.int32), grid=3, cores=1).timeline
    assert "polls" in repr(timeline)


def test_the_other_program_has_a_column_of_its_own():
    kernel = kernel_of(f"""
        %program = tt.get_program_id x : i32
        %values = tt.splat %program : i32 -> {VECTOR}
        tt.store %cells, %values : CELLS""")
    timeline = fault(kernel, cells() - 1, 0, grid=2, cores=1).timeline
    assert labels(timeline) == {
        "program (0, 0, 0), warp 0": ["writes"],
        "warp 0": ["writes"],
        "warps 1 to 3": ["not yet started"],
    }


def test_ptx_has_a_timeline_with_the_kernels_python():
    kernel = wb.emulate(wb.compile(wb.example("matmul_sm80"), "cuda:80", skip=["insert-barriers"]))
    a, b, c = (np.ones(shape, np.float16) for shape in ((128, 128), (128, 64), (128, 64)))
    scene = timeline_data.scene(fault(kernel, a, b, c, 64, 128).timeline)
    first, second = (box["name"] for box in scene["boxes"] if box["kind"] == "access")
    assert first.startswith("cp.async") and second.startswith("ldmatrix")
    assert [source["title"] for source in scene["sources"]] == ["matmul.py"]


def test_a_saved_launch_has_one():
    with pytest.raises(wb.Error) as caught:
        wb.load_launch(needs.CASES / "saved/read_back_format_1.launch").run()
    assert labels(caught.value.timeline)["warp 1"] == ["reads"]


def test_the_view_names_no_folder():
    kernel = edited(wb.compile(wb.load(wb.example_path("matmul_sm80")), "cpu"), without("gpu.barrier"))
    timeline = fault(kernel, *np.ones((3, 128, 128), np.float16), 64, 128).timeline
    assert "matmul_sm80.ttgir:" in (text := str(timeline_data.scene(timeline))) and "examples" not in text


def test_another_fault_has_none():
    assert fault(kernel_of("tt.store %cells, %range : CELLS"), cells()[:64], 0).timeline is None


@pytest.mark.parametrize("races", [True, False])
def test_a_copy_that_has_not_landed_is_drawn_where_it_started(races):
    kernel = kernel_of(
        f"""
        %all = ttg.local_alloc : () -> {VIEW}
        gpu.barrier
        %token = ttg.async_copy_global_to_local %cells, %all : CELLS -> {VIEW}
        {BARRIERS}
        %seen = ttg.local_load %all : {VIEW} -> {VECTOR}
        tt.store %cells, %seen : CELLS""",
        skip=["insert-barriers"],
    )
    timeline = fault(kernel, cells(), 2, races=races).timeline
    assert timeline.title == "A copy that has not landed in program (0, 0, 0)"
    assert ["barrier", "copies", "barrier", "barrier", "reads"] in labels(timeline).values()
    old = fault(kernel, cells(), 1000, races=races).timeline
    assert ["copies", "earlier events not kept"] in [own[:2] for own in labels(old).values()]


def test_a_tma_copy_that_is_not_awaited():
    kernel = edited(
        wb.compile(module_of("matmul_descriptor", "3.9", "sm90"), "cpu"), without("ttng.wait_barrier")
    )
    boxes = timeline_data.scene(failure(kernel, "matmul_descriptor").timeline)["boxes"]
    accesses = [box["name"] for box in boxes if box["kind"] == "access"]
    assert accesses == ["ttng.async_tma_copy_global_to_local", "ttng.warp_group_dot"]


def test_a_missing_fence_has_the_store_before_the_barrier_and_the_mma_after_it():
    kernel = wb.compile(wb.example("matmul_ttir"), "cpu", num_stages=1)
    a, b, c = (np.ones(shape, np.float16) for shape in ((128, 128), (128, 64), (128, 64)))
    timeline = fault(edited(kernel, without("ttng.fence_async_shared")), a, b, c, 64, 128).timeline
    assert timeline.title == "A missing proxy fence in program (0, 0, 0)"
    store, mma = sorted(rows_of(timeline, "access"))
    assert any(store < row < mma for row in rows_of(timeline, "barrier"))
    assert "writes (ttg.local_alloc)" in repr(timeline) and "reads (ttng.warp_group_dot)" in repr(timeline)


def test_an_overlap_has_the_store_to_the_other_buffer():
    kernel = kernel_of(f"""
        %first = ttg.local_alloc %range : ({VECTOR}) -> {VIEW}
        gpu.barrier
        %second = ttg.local_alloc %range : ({VECTOR}) -> {VIEW}
        gpu.barrier
        %back = ttg.local_load %first : {VIEW} -> {VECTOR}
        tt.store %cells, %back : CELLS""")
    timeline = fault(edited(kernel, overlap), cells(), 0).timeline
    assert timeline.title == "Two buffers that overlap in program (0, 0, 0)"
    assert ["barrier", "writes", "barrier", "reads"] in labels(timeline).values()


def test_barriers_round_the_kernels_body_go_by_the_kernel():
    kernel = wb.compile(module_of("matmul_warp_specialized", "3.9", "sm100"), "cpu")
    timeline = failure(edited(kernel, without("ttng.tc_gen5_commit")), "matmul_warp_specialized").timeline
    sites = {mark.site for column in timeline.columns for mark in column.marks.values() if mark.site}
    assert "tt.func" in {site.name for site in sites} and all(site.place for site in sites)
