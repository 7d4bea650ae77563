"""A kernel that Triton fits is not refused, and a number that is called Triton's is Triton's."""

import functools
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests import needs, oracle
from tests.allocation import programs
from tests.backend.test_histograms import SUM, loop
from workbench.dumps.jobs import Job, run_jobs
from workbench.dumps.loading import read_log
from workbench.widgets.subject import subject_of

HOPPER, ADA, MI300 = 232_448, 101_376, 65_536
MATMUL = dict.fromkeys("ABC", "*fp16:16") | {"K": "i32:16", "tiles": "i32"}


@functools.cache
def compiled_by_triton(name, release, target):
    signature = MATMUL if name == "persistent_matmul" else dict.fromkeys("XY", "*fp32:16")
    file, options = str(Path(__file__).with_name("kernels.py")), {"num_warps": 8, "num_stages": 4}
    job = Job(file, name, signature, {}, target, options, {"MLIR_ENABLE_DUMP": "1"}, last_stage="llir")
    [outcome] = run_jobs([job], needs.triton_wheel(release))
    return outcome


def totals(trace):
    return [step.facts for step in trace.steps if step.rule == "function-total"][-1]


@pytest.mark.parametrize("release", ["3.9", None])
def test_a_matmul_that_nearly_fills_hopper_is_compiled(release):
    theirs = compiled_by_triton("persistent_matmul", "3.9", "cuda:90")
    kernel = wb.compile(wb.parse(theirs.stages["ttgir"], release=release))
    assert kernel.signature.shared_bytes == theirs.metadata["shared"] == 229_376
    assert totals(kernel.trace)["triton_total"] == 229_376


def test_the_same_matmul_is_refused_in_the_release_that_refuses_it():
    theirs = compiled_by_triton("persistent_matmul", "3.4", "cuda:90")
    assert theirs.metadata["shared"] > HOPPER
    with pytest.raises(wb.Error, match=f"needs {theirs.metadata['shared']:,} bytes"):
        wb.compile(wb.parse(theirs.stages["ttgir"], release="3.4"))


def converting(source, destination, shape, warps=4):
    old, new = (f"tensor<{shape}, {each}>" for each in (source, destination))
    body = f"tt.func public @f(%x: {old}) {{\n%y = ttg.convert_layout %x : {old} -> {new}\ntt.return\n}}"
    return programs.module_text(body, warps, 32, target="cuda:89")


def blocked(each, lanes, warps, order):
    fields = f"sizePerThread = {each}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}, order = {order}"
    return f"#ttg.blocked<{{{fields}}}>"


#: Its size differs among the releases, and its text fits them all.
EITHER_RELEASE = converting(
    blocked([16, 4], [8, 4], [4, 1], [1, 0]), blocked([1, 1], [8, 4], [4, 1], [1, 0]), "1024x256xi64"
)


def tritons(text, release, target="cuda:89"):
    return oracle.run_passes([text], programs.tritons_passes(release, target), release)[0].text


def test_an_unknown_release_is_taken_as_the_newest_unless_only_another_fits():
    sizes = {each: programs.allocation_of(tritons(EITHER_RELEASE, each))[1] for each in ("3.4", "3.9")}
    assert sizes["3.4"] <= ADA < sizes["3.9"]
    module = wb.parse(EITHER_RELEASE)
    assert totals(module.run("allocate-shared-memory"))["total"] == sizes["3.9"]
    chosen = totals(module.run("choose-lowerings", "allocate-shared-memory"))
    assert (chosen["total"], chosen["allocator"]) == (sizes["3.4"], "Triton 3.4 for cuda:89")


@pytest.mark.parametrize("release", ["3.4", "3.9"])
def test_offsets_that_triton_wrote_tell_its_release(release):
    theirs = tritons(EITHER_RELEASE, release)
    again = wb.parse(theirs).run("allocate-shared-memory").module
    assert programs.allocation_of(str(again)) == programs.allocation_of(theirs)


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.6"])
def test_conversions_shrink_where_amds_pass_shrinks_them(release):
    theirs = compiled_by_triton("transpose", release, "hip:gfx942")
    module = wb.parse(theirs.stages["ttgir"], release=release)
    assert theirs.metadata["shared"] <= MI300 < totals(module.run("allocate-shared-memory"))["total"]
    kernel = wb.compile(module)
    assert kernel.signature.shared_bytes <= MI300 and totals(kernel.trace)["triton_total"] is None

    x = np.arange(256 * 128, dtype=np.float32).reshape(256, 128)
    y = np.zeros((128, 256), np.float32)
    wb.compile(module.run("choose-lowerings").module, "cpu")[1](x, y)
    np.testing.assert_array_equal(y, x.T)


def histogram_beside(spare, body):
    """A loop of histograms over 64 bins, while another buffer leaves `spare` bytes of Hopper's."""
    buffer = programs.buffer_type(128).replace("128x", f"{(HOPPER - spare) // 128}x128x")
    text = loop(body).replace("%zero =", f"%big = ttg.local_alloc : () -> {buffer}\n%zero =")
    return text.replace("tt.return", f"ttg.local_dealloc %big : {buffer}\ntt.return").replace("512x", "8192x")


@pytest.mark.parametrize("body", [SUM, "%next = arith.maxsi %sum, %h : !b"], ids=["kept", "not kept"])
def test_copies_of_the_bins_are_given_up_before_the_kernel_is(body):
    tight = histogram_beside(256, body)
    assert programs.allocation_of(tritons(tight, "3.9", "cuda:90"))[1] == HOPPER
    assert wb.compile(wb.parse(tight), "cuda:90").signature.shared_bytes == HOPPER

    roomy = wb.compile(wb.parse(histogram_beside(64 * 32 * 4, body)), "cuda:90")
    assert roomy.signature.shared_bytes == HOPPER and totals(roomy.trace)["triton_total"] is None


def test_bins_are_not_kept_through_a_loop_that_needs_their_bytes():
    other = "%g = tt.histogram %x : !x -> !b  %most = arith.maxsi %g, %first : !b\n" + SUM
    text = histogram_beside(256, other)
    assert programs.allocation_of(tritons(text, "3.9", "cuda:90"))[1] == HOPPER
    assert totals(wb.compile(wb.parse(text), "cuda:90").trace)["triton_total"] == HOPPER


def memory_shown(history, snapshot):
    number = next(at for at, record in enumerate(history.passes, 1) if record.after is snapshot)
    return subject_of(history).memory(number)


def test_the_view_of_a_log_has_tritons_own_numbers():
    theirs = compiled_by_triton("persistent_matmul", "3.4", "cuda:90")
    history = read_log(theirs.log.encode(), "dump.log")
    total = theirs.metadata["shared"]
    for snapshot in (
        history.named("convert-scf-to-cf")[0].before,
        history.named("allocate-shared-memory")[0].after,
    ):
        shown = memory_shown(history, snapshot)
        assert shown["functions"][0]["total"] == total and shown["recorded"] == total


def test_the_view_of_a_folder_has_tritons_own_total(tmp_path):
    (tmp_path / "k.ttir").write_bytes(wb.example_path("matmul_ttir").read_bytes())
    (tmp_path / "k.ttgir").write_bytes(wb.example_path("matmul_sm80").read_bytes())
    (tmp_path / "k.json").write_text('{"shared": 123456}')
    history = wb.load_dump(tmp_path)
    assert memory_shown(history, history.stages["ttgir"])["recorded"] == 123456


def test_the_view_keeps_offsets_that_our_pass_would_not_give():
    moved = tritons(EITHER_RELEASE, "3.9").replace("allocation.offset = 0", "allocation.offset = 512")
    [buffer] = subject_of(wb.parse(moved)).memory(0)["functions"][0]["buffers"]
    assert buffer["offset"] == 512


@pytest.mark.parametrize("release", ["3.4", "3.5", "3.9"])
def test_a_layouts_own_answer_names_whose_it_is(release):
    [op] = wb.parse(EITHER_RELEASE).graph.ops("ttg.convert_layout")
    cost = wb.layout(op.operands[0]).convert_to(wb.layout(op.result), target="cuda:89", release=release)
    assert cost.scratch_bytes() == programs.allocation_of(tritons(EITHER_RELEASE, release))[1]
    assert f"Triton {release} for cuda:89: {cost.scratch_bytes():,} bytes" in repr(cost)
