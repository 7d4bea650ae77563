"""The addresses that a profile draws are those of the run that it counted."""

import numpy as np
import pytest

import workbench as wb
from support import access_probes
from support.kernels import CASES
from tests.profiling.profiled import COUNTS, tritons_profile
from workbench.widgets import heat_data

GATHER = """
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [LANES], warpsPerCTA = [2], order = [0]}>
!numbers = tensor<BLOCKxi32, #one>
!pointers = tensor<BLOCKx!tt.ptr<i32>, #one>
module attributes {"ttg.num-warps" = 2 : i32, "ttg.threads-per-warp" = LANES : i32} {
  tt.func public @gather(%table: !tt.ptr<i32>, %x: !tt.ptr<i32>) {
    %program = tt.get_program_id x : i32
    %size = arith.constant BLOCK : i32
    %start = arith.muli %program, %size : i32
    %own = tt.addptr %table, %start : !tt.ptr<i32>, i32
    %owns = tt.splat %own : !tt.ptr<i32> -> !pointers
    %range = tt.make_range {start = 0 : i32, end = BLOCK : i32} : !numbers
    %entries = tt.addptr %owns, %range : !pointers, !numbers
    %index = tt.load %entries : !pointers loc("gather.py":3:0)
    %xs = tt.splat %x : !tt.ptr<i32> -> !pointers
    %from = tt.addptr %xs, %index : !pointers, !numbers
    %found = tt.load %from : !pointers loc("gather.py":4:0)
    tt.store %entries, %found : !pointers loc("gather.py":5:0)
    tt.return
  }
}"""


def gather(lanes=32, target="cpu"):
    kernel = wb.compile(
        wb.parse(GATHER.replace("LANES", str(lanes)).replace("BLOCK", str(2 * lanes))), target
    )
    return kernel if target == "cpu" else wb.emulate(kernel)


def drawings(profile):
    return [access for line in heat_data.scene(profile)["lines"] for access in line["accesses"]]


def drawn(access):
    if "lines" in access:
        return sum(sector is not None for line in access["lines"] for sector in line["sectors"])
    return sum(max(map(len, phase["banks"])) for phase in access["phases"])


def offsets(access):
    return {lane: address.offset for lane, address in access.addresses.items()}


@pytest.mark.parametrize(("lanes", "target"), [(32, "cpu"), (64, "cpu"), (32, "cuda:90")])
@pytest.mark.parametrize("cores", [1, 3])
def test_the_worst_request_of_a_gather_is_numpys(lanes, target, cores):
    """The kernel overwrites its table, so a second run would have other addresses."""
    rng, skew = np.random.default_rng(0), 3
    table = np.array([rng.permutation(4 * lanes)[:lanes] for _ in range(24)], np.int32)
    table[[15, 21]] = rng.permutation(lanes * 64)[:lanes]
    x = np.zeros(lanes * 64 + skew, np.int32)[skew:]
    profile = gather(lanes, target)[12](table.copy(), x, profile=True, cores=cores)
    (access,) = (each for each in profile.accesses() if each.array == "x")
    sectors = [len(np.unique((row + skew) // 8)) for row in table]
    assert (access.program, access.warp) == ((7, 0, 0), 1)
    assert offsets(access) == dict(enumerate(4 * table[15]))
    assert (access.cost, access.ideal, access.total) == (sectors[15], lanes // 8, sum(sectors))
    (drawing,) = (each for each in drawings(profile) if each["kind"] == "global load: x")
    lines = np.unique((table[15] + skew) // 32) * 128 - 4 * skew
    assert [line["label"] for line in drawing["lines"]] == [
        f"x {'-+'[int(at >= 0)]} {abs(at):,}" for at in lines
    ]
    assert drawn(drawing) == sectors[15]


@pytest.mark.parametrize("sample", [True, 5])
def test_a_sampled_profile_draws_a_program_that_it_counted(sample):
    programs = 1 << 16
    table = (
        np.tile(np.arange(64, dtype=np.int32), (programs, 1)) + np.arange(programs, dtype=np.int32)[:, None]
    )
    profile = gather()[programs](
        ran := table.copy(), np.full(programs + 64, -1, np.int32), profile=True, sample=sample
    )
    (access,) = (each for each in profile.accesses() if each.array == "x")
    assert profile.sampled and (ran[access.program[0]] == -1).all()
    assert [*offsets(access).values()] == [*4 * table[access.program[0]].reshape(2, 32)[access.warp]]


@pytest.mark.parametrize("name", access_probes.PROBES)
def test_what_is_drawn_of_single_instructions_is_what_nsight_compute_counted(name):
    kernel, (size, _) = wb.emulate(access_probes.probe(name)), access_probes.PROBES[name]
    for pattern, arguments in access_probes.launches(name).items():
        profile, theirs = kernel[(1,)](*arguments, profile=True), COUNTS[f"probe/{name}/{pattern}"]
        sources, targets = (
            {lane: size * at for lane, at in enumerate(half) if at >= 0}
            for half in arguments[0].reshape(2, 32).tolist()
        )
        for access in profile.accesses():
            if access.array != "table" and access.kind != "matrix rows":
                assert offsets(access) == (sources if access.unit == "sectors" else targets), pattern
        if name.startswith("copy"):
            assert all(bool(each["note"]) == (drawn(each) != each["cost"]) for each in drawings(profile))
            continue
        totals = dict.fromkeys(("sectors", "wavefronts"), 0)
        for each in drawings(profile):
            assert drawn(each) == each["cost"]
            totals[each["unit"]] += each["total"]
        assert totals["wavefronts"] == theirs["shared_wavefronts"]
        assert totals["sectors"] == theirs["global_load_sectors"] + theirs["global_store_sectors"]


@pytest.mark.parametrize("name", ["transpose", "softmax", "matmul", "attention", "histogram"])
def test_in_tritons_kernels_each_drawing_shows_its_cost_and_all_sectors_have_an_access(name):
    profile = tritons_profile(CASES[name])
    shown = drawings(profile)
    assert all(drawn(each) == each["cost"] for each in shown if not each["kind"].startswith("copy"))
    sectors = sum(profile.totals[f"global_{way}_sectors"] for way in ("load", "store", "atomic"))
    assert sum(each["total"] for each in shown if each["unit"] == "sectors") == sectors > 0


def test_amds_banks_are_drawn_as_they_are_counted():
    a, out = np.ones((128, 128), np.float16), np.zeros((128, 128), np.float16)
    kernel = wb.compile(wb.example("matmul_gfx950"), "cpu")
    shown = drawings(kernel[1, 1](a, a, out, 128, 128, profile=True))
    loads = [each for each in shown if each["kind"] == "shared load"]
    assert loads and all(
        drawn(each) == each["cost"] and len(each["phases"][0]["banks"]) == (64 if each["size"] >= 8 else 32)
        for each in loads
    )


def test_the_view_opens_at_the_line_that_is_asked_for():
    profile = gather()[1](np.arange(64, dtype=np.int32) * 8, np.zeros(512, np.int32), profile=True)
    assert "global load: x by warp 0" in profile.show().picture().svg()
    assert "global store: table" in profile.show(line=5).picture().svg()
    with pytest.raises(wb.Error, match="no line 9: those with counts are 3, 4, 5"):
        profile.show(line=9)


def test_an_empty_grid_has_a_view():
    profile = gather()[0](np.zeros(64, np.int32), np.zeros(1, np.int32), profile=True)
    assert profile.accesses() == [] and "Nothing was counted" in profile.show().picture().svg()
