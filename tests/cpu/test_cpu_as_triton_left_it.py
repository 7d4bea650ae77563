"""The CPU adds the barriers and fences that Triton would still add, and no others."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from support.kernels.ir import job_for
from tests import needs
from tests.cpu.compiling import Own, kernel_file, module_of, wrong
from workbench.dumps.jobs import run_jobs
from workbench.dumps.loading import read_log

module = kernel_file("value", "a=*fp16:16 out=*fp32:16", [])


def run(chosen, name, **options):
    launch = CASES[name].launch()
    wb.compile(chosen, "cpu", **options)[launch.grid](*launch.args)
    launch.check()


def without(pattern, chosen, release):
    return wb.parse(re.sub(rf"(?m)^.*{pattern}.*\n", "", str(chosen)), release=release)


@cache
def history_of(name, form, release="3.9"):
    job = job_for(CASES[name], form)
    job = replace(job, last_stage="llir", environment={**job.environment, "MLIR_ENABLE_DUMP": "1"})
    (outcome,) = run_jobs([job], needs.triton_wheel(release))
    return read_log(outcome.log.encode(), "log", release)


def membar(history):
    return next(record for record in history.passes if record.name.endswith("membar"))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("softmax", "sm80"),
        ("layer_norm", "gfx942"),
        ("matmul_grouped", "sm90"),
        ("matmul_persistent", "sm100"),
    ],
)
def test_a_snapshot_is_run_with_tritons_barriers_once_it_has_them(name, form):
    record = membar(history_of(name, form))
    run(record.before, name)
    run(record.after, name)
    for release in "3.9", None:
        with pytest.raises(wb.Error, match=r"in a race|has not landed|deadlock"):
            run(without("ttg.barrier", record.after, release), name)


def test_text_from_just_before_tritons_barriers_says_how_to_add_them():
    text = wb.parse(str(membar(history_of("softmax", "sm80")).before))
    with pytest.raises(wb.Error, match=r'(?s)in a race.*"insert-barriers"'):
        run(text, "softmax")
    run(text, "softmax", passes=["insert-barriers"])
    assert "insert-barriers" in [record.name for record in wb.compile(text, "cuda:80").trace.passes]


def test_a_module_that_we_have_allocated_still_gets_barriers():
    for form in "sm80", "gfx942":
        run(module_of("softmax", "3.9", form).run("allocate-shared-memory").module, "softmax")


@pytest.mark.parametrize("release", ["3.5", "3.6", "3.7", "3.8", "3.9"])
def test_a_missing_proxy_fence_is_reported_where_triton_does_not_add_it(release):
    case = Own("unfenced", "value.unfenced_product", {"a": "*fp16:16", "out": "*fp32:16"}, None, 0)
    (outcome,) = run_jobs([replace(job_for(case, "sm90"), last_stage="ptx")], needs.triton_wheel(release))
    parsed = wb.parse(outcome.stages["ttgir"], release=release)
    a, out = np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32)
    if "fence.proxy.async" in outcome.stages["ptx"]:
        wb.compile(parsed, "cpu")[1](a, out)
        assert (out == 64).all()
    else:
        with pytest.raises(
            wb.Error, match=r"'ttng.warp_group_dot' .* no proxy fence since 'ttg.local_alloc'"
        ):
            wb.compile(parsed, "cpu")[1](a, out)
    ours = re.findall(r"st\.shared|fence\.proxy\.async|bar\S*\.sync|wgmma\.fence", wb.compile(parsed).asm)
    assert [word[:3] for word in ours[ours.index("wgmma.fence") - 3 :][:3]] == ["st.", "fen", "bar"]


def test_a_guess_of_the_release_does_not_excuse_a_missing_fence():
    guessed = wb.parse(str(module("unfenced_product", "3.6", "sm90")))
    with pytest.raises(wb.Error, match=r"(?s)no proxy fence.*release="):
        wb.compile(guessed, "cpu")[1](np.ones((64, 64), np.float16), np.zeros((64, 64), np.float32))


@pytest.mark.parametrize(
    ("name", "form", "reader"),
    [("matmul_descriptor", "sm90", "async_tma_copy_local_to_global"), ("attention", "sm100", "tc_gen5_mma")],
)
def test_every_engine_needs_the_fence(name, form, reader):
    with pytest.raises(wb.Error, match=rf"'ttng.{reader}' .* no proxy fence"):
        run(without("fence_async_shared", module_of(name, "3.5", form), "3.5"), name)
    run(without("fence_async_shared", module_of(name, "3.9", form), "3.9"), name)


def test_a_snapshot_from_before_tritons_fences_gets_them():
    (record,) = history_of("attention_causal", "sm90", "3.5").named("triton-nvidia-gpu-fence-insertion")
    assert record.changed
    run(record.before, "attention_causal")


def test_a_program_that_ends_with_a_tma_store_in_flight():
    broken = without("async_tma_store_wait", module_of("matmul_descriptor", "3.9", "sm90"), "3.9")
    with pytest.raises(wb.Error, match=r"local_to_global' is still in flight when the program ends"):
        run(broken, "matmul_descriptor")


def test_a_wait_whose_unit_is_in_doubt_gets_the_reading_that_finds_the_fault():
    x, out = np.arange(512, dtype=np.int32), np.zeros(256, np.int32)
    with pytest.raises(wb.Error, match=r"(?s)has not landed.*release="):
        wrong("no_commit_3.6")[1](x, out)
    wb.compile(wb.load(needs.CASES / "wrong/no_commit_3.6.ttgir", release="3.5"), "cpu")[1](x, out)
    assert (out == x[:256]).all()
