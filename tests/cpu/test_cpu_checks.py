"""The CPU catches what a GPU would let pass, names the op, and lives on."""

import gc
import os
import re
import signal
import threading
import weakref

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from tests.cpu.compiling import module_of, own

AS_IT_STANDS = ["allocate-shared-memory", "insert-barriers"]
VECTOR = "tensor<128xi32, #b>"
VIEW = "!ttg.memdesc<128xi32, #s, #ttg.shared_memory, mutable>"
MBARRIER = "!ttg.memdesc<1xi64, #s, #ttg.shared_memory, mutable>"


def kernel_of(body, **options):
    """`body` has %x and %n, %range with each thread's id, and %cells, pointers to the elements of %x."""
    text = f"""
#b = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>
#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
module attributes {{"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32, ttg.target = "cuda:90"}} {{
  tt.func public @kernel(%x: !tt.ptr<i32>, %n: i32) {{
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %range = tt.make_range {{start = 0 : i32, end = 128 : i32}} : {VECTOR}
    %starts = tt.splat %x : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>, #b>
    %cells = tt.addptr %starts, %range : tensor<128x!tt.ptr<i32>, #b>, {VECTOR}
    {body.replace("CELLS", "tensor<128x!tt.ptr<i32>, #b>")}
    tt.return
  }}
}}"""
    return wb.compile(wb.parse(text), "cpu", **options)


def cells():
    return np.zeros(128, np.int32)


def edited(kernel, edit):
    """Compile a kernel's module again after an edit, with its offsets and its barriers left as they are."""

    @wb.compiler_pass
    def sabotage(graph):
        edit(graph)
        yield wb.Step("edit", "A test breaks the kernel.")

    return wb.compile(kernel.module, "cpu", passes=[sabotage], skip=AS_IT_STANDS)


def failure(kernel, name, **options):
    launch = CASES[name].launch()
    with pytest.raises(wb.Error) as caught:
        kernel[launch.grid](*launch.args, **options)
    return caught.value


# Global memory


def test_an_access_outside_an_array_names_op_line_program_and_thread():
    kernel = wb.compile(wb.example("add"), "cpu")
    x, y, out = np.ones((3, 4096), np.float32)
    with pytest.raises(wb.Error) as caught:
        kernel[4](x, y[:2576], out, 4096)
    error = caught.value
    assert "'tt.load' reads 16 bytes out of bounds at element 2,576, outside the argument y" in error.cause
    assert "program (2, 0, 0), thread 4 (warp 0, lane 4)" in error.cause
    assert "tt.load" in wb.example_path("add").read_text().splitlines()[error.line - 1]
    assert error.notes[0].place.file == "add.py"
    kernel[4](x, y, out, 4096)
    assert (out == 2).all()


def test_a_write_that_would_land_in_the_next_argument_is_refused():
    memory = np.ones(3 * 1024, np.float32)
    out, x = memory[:1024], memory[1024:]
    with pytest.raises(wb.Error, match=r"'tt.store' writes .* element 1,024, outside the argument out"):
        wb.compile(wb.example("add"), "cpu")[2](x, x, out, 2048)
    assert (x == 1).all()


def test_exactly_the_elements_of_a_view_may_be_accessed():
    kernel = kernel_of("%p = tt.addptr %x, %n : !tt.ptr<i32>, i32\n tt.store %p, %n : !tt.ptr<i32>")
    memory, numbers = np.zeros((3, 4, 5), np.int32), np.arange(60).reshape(3, 4, 5)
    for cut in np.s_[:, :, :3], np.s_[::-1, 1:3], np.s_[::2, ::-3, ::2], np.s_[1, :, 4], np.s_[:, ::2]:
        for view, held in (memory[cut], numbers[cut]), (memory[cut].T, numbers[cut].T):
            allowed = set()
            for number in range(-2, 62):
                try:
                    kernel[1](view, number - int(held.flat[0]))
                    allowed.add(number)
                except wb.Error as error:
                    assert "out of bounds" in error.cause
            assert allowed == set(held.flat)


def test_a_table_of_pointers_may_lead_only_into_known_arrays():
    kernel = own("sum_through_table", "table=*i64:16 out=*fp32:16")
    arrays, out = [np.full(64, value, np.float32) for value in (1, 2)], np.zeros(2, np.float32)
    table = np.array([array.ctypes.data for array in arrays])
    kernel[2](table, out, reachable=arrays)
    assert out.tolist() == [64, 128]
    with pytest.raises(wb.Error, match=r"(?s)outside every argument's array, in program \(1, .*reachable="):
        kernel[2](table, out, reachable=arrays[:1])
    with pytest.raises(wb.Error, match="out of bounds at address 0x0,"):
        kernel[1](np.zeros_like(table), out)
    big = np.ones(66, np.float32)
    kernel[1](np.array([big[2:].ctypes.data]), big)
    assert big[0] == 64


def test_a_false_promise_of_alignment_is_an_error():
    kernel = own("falsely_aligned", "x,out=*fp32:16 skip=i32")
    x, out = np.arange(600, dtype=np.float32), np.zeros(512, np.float32)
    kernel[1](x, out, 16)
    assert out[0] == 16
    with pytest.raises(wb.Error, match=r"'tt.load' reads 16 bytes .* misaligned"):
        kernel[1](x, out, 1)


def test_the_lanes_of_a_warp_access_memory_together():
    x = np.arange(64, dtype=np.int32)
    own("rotate_in_place", "x=*i32:16", num_warps=1)[1](x)
    assert x.tolist() == [(lane + shift) % 32 for shift in (1, 2) for lane in range(32)]


# Shared memory


def test_fresh_shared_memory_holds_garbage():
    x = cells()
    body = f"%v = ttg.local_alloc : () -> {VIEW}\n %r = ttg.local_load %v : {VIEW} -> {VECTOR}\n"
    kernel_of(body + "tt.store %cells, %r : CELLS")[1](x, 0, races=False)
    assert np.isnan(x.view(np.float32)).all()


@pytest.mark.parametrize("index", [-1, 2, 2**21])
def test_an_access_outside_shared_memory(index):
    stages = VIEW.replace("128x", "2x128x")
    kernel = kernel_of(f"""
        %all = ttg.local_alloc : () -> {stages}
        %one = ttg.memdesc_index %all[%n] : {stages} -> {VIEW}
        ttg.local_store %range, %one : {VECTOR} -> {VIEW}""")
    kernel[1](cells(), 1)
    with pytest.raises(wb.Error, match=r"'ttg.local_store' writes .* outside the program's 1,024 bytes"):
        kernel[1](cells(), index)


@pytest.mark.parametrize(
    ("release", "form", "wait", "count"),
    [
        ("3.5", "sm80", "ttg.async_wait", "num"),
        ("3.9", "sm90", "ttg.async_wait", "num"),
        ("3.9", "sm100", "ttg.async_wait", "num"),
        ("3.5", "gfx950", "amdg.async_wait", "num_inst"),
        ("3.9", "gfx950", "ttg.async_wait", "num"),
    ],
)
def test_a_wait_count_raised_by_one(release, form, wait, count):
    module = module_of("matmul", release, form)
    kernel = wb.compile(module, "cpu", passes=["update-async-wait-count"] * (wait == "amdg.async_wait"))

    def raise_counts(graph):
        for op in graph.ops(wait):
            op.set_attr(count, op.attr(count) + 1)

    error = failure(edited(kernel, raise_counts), "matmul")
    assert "where an async copy has not landed" in error.cause
    assert re.search(r"_to_local' is still in flight", str(error))


@pytest.mark.parametrize(
    ("name", "form"),
    [("softmax", "sm80"), ("matmul_bf16", "sm80"), ("matmul_bf16", "sm90"), ("layer_norm", "gfx942")],
)
def test_a_removed_barrier_is_caught_or_was_not_needed_at_this_size(name, form):
    kernel = wb.compile(module_of(name, "3.9", form), "cpu")
    barriers = [op.id for op in kernel.module.graph.ops("gpu.barrier", "ttg.barrier")]
    caught = 0
    for barrier in barriers:
        launch = CASES[name].launch()
        try:
            edited(kernel, lambda graph, at=barrier: graph.op(at).erase())[launch.grid](
                *launch.args, races=True
            )
            launch.check()
        except wb.Error as error:
            assert "in a race with '" in error.cause or "has not landed" in error.cause
            caught += 1
    assert caught >= max(1, len(barriers) // 2)


@pytest.mark.parametrize("writer", range(4))
def test_a_race_is_found_whichever_warp_runs_first(writer):
    """One warp writes what all read, with no barrier. If it is the first, the values come out right."""
    spread = "tensor<32xi32, #b>"
    view, stages = VIEW.replace("128x", "32x"), VIEW.replace("128x", "4x32x")
    kernel = kernel_of(
        f"""
        %all = ttg.local_alloc : () -> {VIEW}
        ttg.local_store %range, %all : {VECTOR} -> {VIEW}
        %rows = ttg.memdesc_reinterpret %all : {VIEW} -> {stages}
        %row = ttg.memdesc_index %rows[%n] : {stages} -> {view}
        %seen = ttg.local_load %row : {view} -> {spread}""",
        skip=["insert-barriers"],
        races=True,
    )
    with pytest.raises(wb.Error, match="in a race with") as caught:
        kernel[1](cells(), writer)
    assert "'ttg.local_store'" in caught.value.cause and "'ttg.local_load'" in caught.value.cause
    kernel[1](cells(), writer, races=False)


def overlap(graph):
    first, second = graph.ops("ttg.local_alloc")[:2]
    second.set_attr("allocation.offset", first.attr("allocation.offset"))


def test_two_live_buffers_that_overlap_in_a_matmul():
    kernel = edited(wb.compile(module_of("matmul"), "cpu"), overlap)
    assert re.search("race|overlap", failure(kernel, "matmul", races=True).cause)


def test_an_overlap_is_caught_even_where_barriers_order_everything():
    kernel = kernel_of(f"""
        %twice = arith.addi %range, %range : {VECTOR}
        %first = ttg.local_alloc %range : ({VECTOR}) -> {VIEW}
        gpu.barrier
        %second = ttg.local_alloc %twice : ({VECTOR}) -> {VIEW}
        %back = ttg.local_load %first : {VIEW} -> {VECTOR}
        tt.store %cells, %back : CELLS""")
    kernel[1](cells(), 0, races=True)
    with pytest.raises(wb.Error, match=r"'ttg.local_load' .* 'ttg.local_alloc' has overwritten: two live"):
        edited(kernel, overlap)[1](cells(), 0, races=True)


# Hopper and Blackwell


def changed(name, attribute, by):
    def edit(graph):
        for op in graph.ops(name):
            op.set_attr(attribute, op.attr(attribute) + by)

    return edit


def without(name):
    return lambda graph: [op.erase() for op in graph.ops(name)]


@pytest.mark.parametrize(
    ("name", "form", "edit", "expected"),
    [
        ("matmul_descriptor", "sm90", changed("ttng.barrier_expect", "size", 16), "deadlock"),
        ("matmul_descriptor", "sm90", changed("ttng.barrier_expect", "size", -16384), "has not landed"),
        ("matmul_descriptor", "sm90", without("ttng.wait_barrier"), "has not landed"),
        ("matmul_descriptor", "sm90", without("ttng.init_barrier"), "finds no mbarrier"),
        ("matmul_warp_specialized", "sm100", changed("ttng.init_barrier", "count", 1), "deadlock"),
        ("matmul_warp_specialized", "sm100", without("ttng.tc_gen5_commit"), "deadlock"),
        ("matmul", "sm90", changed("ttng.warp_group_dot_wait", "pendings", 1), "'ttng.warp_group_dot'"),
        ("matmul", "sm100", without("ttng.wait_barrier"), "race with 'ttng.tc_gen5_mma'"),
    ],
)
def test_a_broken_pipeline(name, form, edit, expected):
    kernel = edited(wb.compile(module_of(name, "3.9", form), "cpu"), edit)
    assert expected in failure(kernel, name).cause


def test_a_deadlock_says_who_waits_for_what():
    kernel = kernel_of(f"""
        %bar = ttg.local_alloc : () -> {MBARRIER}
        ttng.init_barrier %bar, 2 : {MBARRIER}
        ttng.arrive_barrier %bar, 1 : {MBARRIER}
        ttng.wait_barrier %bar, %n : {MBARRIER}""")
    kernel[1](cells(), 1)
    with pytest.raises(
        wb.Error, match=r"(?s)'ttng.wait_barrier' waits for ever.*warps 0, 1, 2, 3.*lacks 1 of 2"
    ):
        kernel[1](cells(), 0)


@pytest.mark.parametrize(("count", "flag"), [(128, "{noIncrement}"), (1, "")])
def test_copies_that_report_to_an_mbarrier(count, flag):
    body = f"""
        %bar = ttg.local_alloc : () -> {MBARRIER}
        %view = ttg.local_alloc : () -> {VIEW}
        ttng.init_barrier %bar, {count} : {MBARRIER}
        %token = ttg.async_copy_global_to_local %cells, %view : CELLS -> {VIEW.removeprefix("!ttg.memdesc")}
        ttng.async_copy_mbarrier_arrive %bar {flag} : {MBARRIER}
        gpu.barrier
        {"" if flag else f"ttng.arrive_barrier %bar, 1 : {MBARRIER}"}
        ttng.wait_barrier %bar, %n : {MBARRIER}
        %copied = ttg.local_load %view : {VIEW} -> {VECTOR}
        %sum = arith.addi %copied, %range : {VECTOR}
        tt.store %cells, %sum : CELLS"""
    kernel, x = kernel_of(body, races=True), cells() + 7
    kernel[1](x, 0)
    assert x.tolist() == list(range(7, 135))
    with pytest.raises(wb.Error, match="has not landed"):
        kernel[1](x, 1)


# The rest


def test_division_never_traps():
    body = f"""
        %a = tt.load %cells : CELLS
        %b = tt.splat %n : i32 -> {VECTOR}
        %q = arith.divsi %a, %b : {VECTOR}
        tt.store %cells, %q : CELLS"""
    x = cells() + 7
    kernel_of(body)[1](x, 0, races=False)
    x[:] = -(2**31)
    strict = kernel_of(body, strict_division=True)
    strict[1](x, -1)
    assert (x == -(2**31)).all()
    with pytest.raises(wb.Error, match=r"'arith.divsi' divides by zero, in program \(0, 0, 0\), thread 0"):
        strict[1](x, 0)


def test_the_first_program_to_fail_an_assertion_is_named():
    kernel = kernel_of("""
        %id = tt.get_program_id y : i32
        %fine = arith.cmpi slt, %id, %n : i32
        tt.assert %fine, "too far" : i1""")
    with pytest.raises(wb.Error, match=r"'tt.assert' fails: .*too far.* in program \(0, 37, 0\)"):
        kernel[1, 10**6](cells(), 37)


def test_ctrl_c_stops_an_endless_kernel():
    kernel = kernel_of("""
        scf.while : () -> () {
          %again = arith.cmpi ne, %n, %zero : i32
          scf.condition(%again)
        } do {
          scf.yield
        }""")
    before = set(threading.enumerate())
    interrupt = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        kernel[8](cells(), 1)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    kernel[8](cells(), 0)


def test_programs_that_wait_for_each_other_all_get_to_run():
    arrived, out = np.zeros(4, np.int32), np.zeros(6, np.int32)
    own("wait_for_all", "arrived,out=*i32:16")[6](arrived, out, cores=1)
    assert out.tolist() == [6] * 6


def test_a_large_launch_keeps_nothing_alive():

    kernel, x = wb.compile(wb.example("add"), "cpu"), np.ones(2**20, np.float32)
    before = set(threading.enumerate())
    kernel[1024](x, x, x, len(x))
    assert (x == 2).all()
    held = weakref.ref(x), weakref.ref(kernel.executable)
    del x
    assert held[0]() is None
    del kernel
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
    gc.collect()
    assert held[1]() is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"race": True}, "no option 'race'"),
        ({"cores": 0}, "cores must be"),
        ({"reachable": [3]}, "NumPy array"),
    ],
)
def test_bad_options(options, expected):
    with pytest.raises(wb.Error, match=expected):
        kernel_of("")[1](cells(), 0, **options)
