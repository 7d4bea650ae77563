"""Races in global memory, and programs that wait for each other."""

import random
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest

import workbench as wb
from tests.cpu.compiling import kernel_file, wrong
from workbench.emulator import residents

THREADS = "threadsPerWarp = [32], warpsPerCTA = [4], order = [0]"
ALIGNED = "{tt.divisibility = 16 : i32}"
HANDS = [f"hand_on(RELEASE={a} ACQUIRE={b})" for a in ("release", "relaxed") for b in ("acquire", "relaxed")]
module = kernel_file(
    "ordering",
    "x,out,count,data,flags,awaited,parts,done,locks,total,flag=*i32:16 "
    "table=*i64 n,step,apart,tries,stride=i32",
    [
        *HANDS,
        "shift",
        "store_and_load",
        "bytes_of_words",
        "through_table",
        "touch_far_apart",
        "wait_a_while",
        "read_back(BARRIER=0)",
        "read_back(BARRIER=1)",
        "clear_and_count",
        "under_locks",
        "count_in_scope(SCOPE=cta)",
        "count_in_scope(SCOPE=gpu)",
        "last_one_sums(SEM=acq_rel)",
        "last_one_sums(SEM=relaxed)",
    ],
)


def kernel(call, **options):
    return wb.compile(module(call, **options), "cpu")


def ints(*shape):
    return np.zeros(shape, np.int32)


def race(launch, *arguments, **options):
    with pytest.raises(wb.Error, match="in global memory, in a race with") as caught:
        launch(*arguments, **options)
    return caught.value


def test_a_race_between_warps_names_both_accesses_and_the_barrier():
    x = np.arange(512, dtype=np.int32)
    error = race(kernel("read_back(BARRIER=0)")[1], x.copy(), ints(512))
    assert "'tt.load' reads element 64 of the argument x" in error.cause and "with 'tt.store'" in error.cause
    assert [note.place.line for note in error.notes if note.place and note.place.file.endswith(".py")] == [
        13,
        10,
    ]
    assert "writes it in warp 0" in str(error) and "tl.debug_barrier" in str(error)
    kernel("read_back(BARRIER=0)")[1](x.copy(), ints(512), races=False)
    out = ints(512)
    kernel("read_back(BARRIER=1)")[1](x.copy(), out)
    assert (out == x // 2 * 2).all()


def test_a_counter_that_one_warp_raises_while_others_read_it():
    race(wrong("step_counter")[1], ints(4) + 5, ints(512))


@pytest.mark.parametrize("form", ["sm80", "gfx942"])
def test_warps_that_only_hold_copies_do_not_race_with_an_update_in_place(form):
    x, count = np.arange(32, dtype=np.int32), ints(4) + 3
    kernel("update_small(SPREADS=0)", form=form)[1](x, count, ints(512))
    assert (x == np.arange(32) + 496).all() and count[0] == 0
    race(kernel("update_small(SPREADS=1)", form=form)[1], x, count, ints(512))


@pytest.mark.parametrize("cores", [1, 2])
def test_programs_race_through_arguments_that_overlap(cores):
    shift, memory = kernel("shift"), np.arange(1024, dtype=np.int32)
    error = race(shift[4], memory, memory[:512], cores=cores)
    assert "in program (" in error.notes[1].text and "releases" in str(error)
    shift[3](memory, memory[512:], cores=cores)


def test_stores_of_equal_values_are_no_race():
    launch, out = kernel("store_and_load")[50], ints(50)
    launch(ints(4), out, 0)
    assert (out == 7).all()
    race(launch, ints(4), out, 1)
    race(launch, ints(4) + 7, out, 1, cores=1)  # the first store changes nothing, but the second does


def test_atomics_race_only_with_plain_accesses_or_outside_their_scope():
    count = ints(4)
    kernel("count_in_scope(SCOPE=gpu)")[100](count)
    assert count[0] == 100
    assert "scope" in str(race(kernel("count_in_scope(SCOPE=cta)")[2], count))
    kernel("count_in_scope(SCOPE=cta)")[1](count)
    relaxed = wb.parse(str(module("clear_and_count")).replace("acq_rel", "relaxed"))
    race(wb.compile(relaxed, "cpu")[2], count)


@pytest.mark.parametrize("call", HANDS)
def test_only_a_release_and_an_acquire_together_order_programs(call):
    """Each program also reads the first one's row, which it knows of only through the whole chain."""
    data, arguments = ints(300, 128), (ints(300), np.arange(-1, 299, dtype=np.int32))
    if "relaxed" in call:
        race(kernel(call)[300], data, *arguments)
    else:
        kernel(call)[300](data, *arguments)
        assert (np.arange(1, 301) == data.T).all()


def test_acquiring_another_flag_orders_nothing():
    awaited = np.array([0, 0, 1, 1], np.int32)
    error = race(kernel(HANDS[0])[4], ints(4, 128), ints(4), awaited, cores=1)
    assert "program (3, 0, 0)" in error.cause and "program (2, 0, 0)" in str(error)


def test_the_last_program_to_finish_may_read_what_all_wrote():
    out = ints(128)
    kernel("last_one_sums(SEM=acq_rel)")[500](ints(500, 128), ints(4), out)
    assert (out == 500 * np.arange(128) + 500 * 501 // 2).all()
    race(kernel("last_one_sums(SEM=relaxed)")[500], ints(500, 128), ints(4), out)


def test_one_lock_protects_and_two_do_not():
    total = ints(128)
    kernel("under_locks")[1000](ints(4), total, 1)
    assert (total == 1000).all()
    race(kernel("under_locks")[4], ints(4), total, 2)


def test_different_bytes_of_a_word_do_not_conflict():
    x = ints(128)
    kernel("bytes_of_words")[4](x, 1)
    assert (x == 0x04030201).all()
    race(kernel("bytes_of_words")[2], ints(128), 0)


def test_a_race_through_a_table_of_pointers():
    x = ints(4)
    race(kernel("through_table")[2], np.array([x.ctypes.data]), reachable=[x])


def test_tma_stores_that_overlap():
    tiles = kernel("tiles_by_descriptor", form="sm90")
    tiles[4](ints(64, 32), 16)
    assert "async_tma_copy_local_to_global" in race(tiles[2], ints(64, 32), 8).cause


def test_the_checks_take_memory_for_the_bytes_touched_not_for_the_array(tmp_path):
    (tmp_path / "far.ttgir").write_text(str(module("touch_far_apart")))
    script = """
import resource, sys, numpy as np, workbench as wb
kernel = wb.compile(wb.load(sys.argv[1]), "cpu")
x = np.memmap(sys.argv[1] + ".data", np.int32, "w+", shape=2**30)
kernel[1](x, 1)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
kernel[1](x, 2**23)
print(x[127 * 2**23], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)"""
    said = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "far.ttgir"], capture_output=True, check=True
    )
    stored, growth = map(int, said.stdout.split())
    assert stored == 1 and growth < 400 * (2**20 if sys.platform == "darwin" else 2**10)


def random_accesses(rng):
    """A kernel, and for each access its barriers so far, whether it writes, and which warp touches what."""
    lines, accesses, barriers = [], [], 0
    for step in range(rng.randint(2, 5)):
        if rng.random() < 0.4:
            lines.append("gpu.barrier")
            barriers += 1
        width, flip, start = (
            rng.choice([1, 2, 4]),
            rng.choice([0, 0, 0, 4, 128]),
            rng.choice([0, 0, 512, 1024]),
        )
        layout = f"#ttg.blocked<{{sizePerThread = [{width}], {THREADS}}}>"
        count, writes = 128 * width, rng.random() < 0.5
        numbers, pointers = f"tensor<{count}xi32, {layout}>", f"tensor<{count}x!tt.ptr<i32>, {layout}>"
        lines += [
            f"%r{step} = tt.make_range {{start = {start} : i32, end = {start + count} : i32}} : {numbers}",
            f"%f{step} = arith.constant dense<{flip}> : {numbers}",
            f"%i{step} = arith.xori %r{step}, %f{step} : {numbers}",
            f"%b{step} = tt.splat %own : !tt.ptr<i32> -> {pointers}",
            f"%p{step} = tt.addptr %b{step}, %i{step} : {pointers}, {numbers}",
            f"%n{step} = arith.constant {8 * step + 8} : i32",
            f"%u{step} = arith.addi %n{step}, %pid : i32",
            f"%v{step} = tt.splat %u{step} : i32 -> {numbers}",
            f"tt.store %p{step}, %v{step} : {pointers}"
            if writes
            else f"%l{step} = tt.load %p{step} : {pointers}",
        ]
        accesses.append((barriers, writes, {start + at ^ flip: at // (32 * width) for at in range(count)}))
    body = "\n".join(lines)
    text = f"""module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"}} {{
      tt.func public @k(%x: !tt.ptr<i32> {ALIGNED}, %apart: i32 {ALIGNED}) {{
        %pid = tt.get_program_id x : i32
        %moved = arith.muli %pid, %apart : i32
        %own = tt.addptr %x, %moved : !tt.ptr<i32>, i32
        {body}
        tt.return
      }}
    }}"""
    return text, accesses


@pytest.mark.parametrize("seed", range(40))
def test_it_reports_a_race_exactly_where_brute_force_finds_one(seed):
    text, accesses = random_accesses(random.Random(seed))
    launch = wb.compile(wb.parse(text), "cpu")[2]
    within = any(
        first == second
        and (writes or also)
        and any(theirs.get(at, warp) != warp for at, warp in ours.items())
        for (first, writes, ours), (second, also, theirs) in combinations(accesses, 2)
    )
    for apart in 64, 384, 2048:
        between = any(
            (writes or also) and any(at + apart in theirs for at in ours)
            for _, writes, ours in accesses
            for _, also, theirs in accesses
        )
        if within or between:
            race(launch, ints(4096), apart)
        else:
            launch(ints(4096), apart)


# Programs that wait for each other


@pytest.mark.parametrize("programs", [130, 257, residents.MOST_RESIDENT])
def test_a_barrier_across_the_grid(programs):
    count = ints(4)
    wrong("grid_barrier")[programs](count)
    assert count[0] == programs


def test_a_barrier_across_too_large_a_grid_is_refused():
    with pytest.raises(wb.Error, match=r"waits for other programs, but the CPU holds at most 1,024"):
        wrong("grid_barrier")[10**6](ints(4))


def test_a_lock_that_nobody_holds_is_a_deadlock_but_a_loop_that_gives_up_is_not(monkeypatch):
    monkeypatch.setattr(residents, "_PATIENCE", 0)
    with pytest.raises(wb.Error, match=r"'scf.while' waits for ever"):
        kernel("under_locks")[3](ints(4) + 1, ints(128), 1)
    out = ints(3)
    kernel("wait_a_while")[3](ints(4), 3000, out)
    assert (out == 3000).all()
