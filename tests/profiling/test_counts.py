"""What a profile counts is what Nsight Compute counted on a GPU."""

import numpy as np
import pytest

import workbench as wb
from support import access_probes
from support.kernels import CASES, ir_text
from support.kernels.ptx import cache_folders
from tests import needs
from tests.profiling.profiled import COUNTS, EXACT, assert_counts, folder_of, profile_of, tritons_profile
from workbench.hardware import find_gpu
from workbench.hardware.occupancy import programs_allowed

#: In percent, where the wavefronts miss the 5%. docs/profiling.md says why.
MISSES = {
    **dict.fromkeys(("matmul_fp8", "matmul_fp8e4", "matmul_int8"), 5.3),
    **{"matmul_persistent": 7.6, "matmul_tf32": -9.5, "column_max": -9.1, "locked_sum": -71.4},
}
ON_HOPPER = [case for name, case in CASES.items() if f"3.9/{name}" in COUNTS]
GOOD = ("add", "softmax", "layer_norm", "transpose", "casts", "embedding", "scan", "matmul", "attention")


@pytest.mark.parametrize("case", ON_HOPPER, ids=lambda case: case.name)
def test_the_kernel_set(case):
    profile = tritons_profile(case, among=ON_HOPPER, cores=1)
    assert_counts(profile, f"3.9/{case.name}", MISSES.get(case.name))
    assert all(
        profile.totals[f"ideal_{name}"] <= profile.totals[name] for name in (*EXACT, "shared_wavefronts")
    )
    if case.name in GOOD:
        assert not profile.findings


@pytest.mark.parametrize("name", ["matmul_f32", "recurrence", "row_sum"])
def test_loads_that_ptxas_joins_drops_or_skips(name):
    counted = tritons_profile(CASES[name], "3.6").totals.shared_wavefronts
    assert counted == COUNTS[f"3.6/{name}"]["shared_wavefronts"]


@pytest.mark.parametrize("name", access_probes.PROBES)
def test_single_instructions(name):
    """A copy's wavefronts are held exactly only where one of its sides is in order."""
    kernel = wb.emulate(access_probes.probe(name))
    for pattern, arguments in access_probes.launches(name).items():
        totals, theirs = kernel[(1,)](*arguments, profile=True).totals, COUNTS[f"probe/{name}/{pattern}"]
        is_modelled = not name.startswith("copy") or (
            pattern.startswith("consecutive") and "scatter" not in pattern
        )
        for counter in EXACT + ["shared_wavefronts"] * is_modelled:
            assert totals[counter] == theirs[counter], (pattern, counter)


def lowered(name, target="sm90", to="cpu"):
    needs.triton_wheel("3.9")
    return wb.compile(wb.parse(ir_text(name, "3.9", target), release="3.9"), to)


@pytest.mark.parametrize(
    ("name", "target"), [("softmax", "sm90"), ("matmul", "sm80"), ("matmul_descriptor", "sm90")]
)
def test_our_lowering_counts_as_its_ptx_does(name, target):
    on_cpu = profile_of(lowered(name, target), CASES[name])
    as_ptx = profile_of(lowered(name, target, f"cuda:{target[2:]}"), CASES[name])
    assert (on_cpu.code, as_ptx.code) == ("workbench's lowering", "workbench's PTX")
    # In a kernel with TMA, LLVM hoists the shuffle that gives a warp its number out of the loop.
    shuffles = ["shuffles"] * (not on_cpu.totals.tma_bytes)
    for counter in (*EXACT, "shared_wavefronts", *shuffles, "matrix_instructions", "tma_bytes"):
        assert on_cpu.totals[counter] == as_ptx.totals[counter], counter
    assert on_cpu.least_time == as_ptx.least_time
    assert on_cpu.totals.shared_wavefronts


def test_amd_has_its_registers_from_the_code_object():
    profile = profile_of(lowered("matmul", "gfx942"), CASES["matmul"])
    resources = profile.resources
    assert f".vgpr_count:     {resources.registers}\n" in lowered("matmul", "gfx942", "hip:gfx942").asm
    assert resources.source == "workbench's code object"
    assert resources.programs_per_multiprocessor and profile.totals.matrix_instructions


def test_sectors_are_counted_from_the_start_of_the_storage():
    kernel, size = wb.emulate(folder_of(CASES["add"], "3.9")), 1024
    for shift in (0, 4):
        # Of two such buffers, just one starts on a sector.
        memory = np.zeros(size + 64, np.float32)
        storage = np.frombuffer(memory.data[-memory.ctypes.data % 32 // 4 + shift :], np.float32)
        for start, sectors in (0, 128), (4, 128 + 8):
            x = storage[start:][:size]
            totals = kernel[(1,)](x, x, np.zeros(size, np.float32), size, profile=True).totals
            assert (totals.global_load_sectors, totals.ideal_global_load_sectors) == (2 * sectors, 256)


def test_the_table_has_lines_and_ops_that_add_up_to_the_totals():
    profile = tritons_profile(CASES["softmax"])
    table, text = profile.table(), CASES["softmax"].file.read_text().split("\n")
    assert {name: table[name].sum() for name in profile.totals} == profile.totals
    (load,) = table[table.global_load_requests > 0].itertuples()
    assert load.op == "tt.load" and "tl.load" in text[load.line - 1]
    assert set(table[table.shuffles > 0].op) == {"tt.reduce"}


@pytest.mark.parametrize(
    ("name", "gpu"), [("matmul", "sm80"), ("matmul_host_descriptor", "sm100"), ("matmul", "sm90")]
)
def test_the_least_time(name, gpu):

    needs.triton_wheel("3.9")
    least = profile_of(wb.emulate(cache_folders("3.9", gpu, [name])[name]), CASES[name], 256).least_time
    peak = find_gpu(f"cuda:{gpu[2:]}")
    assert least.bytes == 3 * 2 * 256**2
    assert least.bandwidth == least.bytes / peak.bandwidth
    assert least.tensor_cores == pytest.approx(2 * 256**3 / peak.tensor_flops)
    assert least.bound == "bandwidth"


def test_a_sample_stands_for_a_causal_mask():
    kernel = wb.emulate(folder_of(case := CASES["attention_causal"], "3.9"))
    launch = case.launch(1024)
    full, sampled = (kernel[launch.grid](*launch.args, profile=True, sample=each) for each in (False, 8))
    assert (full.sampled, sampled.sampled, sampled.counted, sampled.programs) == (False, True, 8, 128)
    assert "sampled: 8 of 128 programs" in sampled.scope
    assert sampled.totals == pytest.approx(full.totals, rel=0.02)


def test_a_large_grid_is_sampled_unasked_though_its_first_programs_are_cheap(monkeypatch):
    monkeypatch.setattr("workbench.emulator.counting._MOST_WORK", 500_000)
    profile = tritons_profile(CASES["attention_causal"], size=1024)
    assert 8 <= profile.counted <= 32


def test_a_grid_that_is_not_sampled_after_all_runs_each_program_once():
    profile = tritons_profile(CASES["histogram"], size=100_000)
    assert profile.counted == profile.programs == 33


def test_programs_that_may_wait_for_each_other_are_all_run():
    assert not tritons_profile(CASES["locked_sum"], sample=2).sampled


def test_occupancy_by_registers_and_warps():
    for key, theirs in COUNTS.items():
        limits = programs_allowed(find_gpu("cuda:90"), 64 // theirs["by_warps"], theirs["registers"], 0)
        assert (limits["registers"], limits["programs"]) == (theirs["by_registers"], theirs["by_blocks"]), key


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (1024, {"sample": 0}, "sample must be True, False or a number"),
        (1024, {"races": True}, "does not look for races"),
        (1024, {"sampel": 2}, "no option 'sampel'"),
        (2048, {}, "outside the argument"),
    ],
)
def test_bad_launches(size, options, message):
    kernel, x = wb.emulate(folder_of(CASES["add"], "3.9")), np.zeros(1024, np.float32)
    with pytest.raises(wb.Error, match=message):
        kernel[(2,)](x, x, x.copy(), size, profile=True, **options)
