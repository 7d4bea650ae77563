"""The IR that each release of Triton makes of our kernels."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import workbench as wb
from support.kernels import CASES, ir_texts
from support.kernels.ir import job_for
from tests import needs, oracle
from tests.syntax.corpus import plain_lines
from workbench.dumps.jobs import Job, run_jobs

TARGETS = ("sm80", "sm90", "sm100", "gfx942", "gfx950", "gfx1100")
KERNELS = [
    *("argmax", "scan", "collatz", "atomics", "noinline_call", "histogram", "matmul", "attention_causal"),
    *("matmul_descriptor", "matmul_warp_specialized", "scaled_dot"),
]


def texts_of(release):
    needs.triton_wheel(release)
    stages = [(target, "ttgir") for target in TARGETS] + [("sm90", "source"), ("sm90", "ttir")]
    found = [text for target, stage in stages for text in ir_texts(release, target, stage, KERNELS).values()]
    assert len(found) > 60
    return found


@pytest.mark.parametrize("release", needs.RELEASES)
def test_it_prints_as_it_came(release):
    for text in texts_of(release):
        module = wb.parse(text)
        assert release in module.possible_releases
        assert plain_lines(str(module)) == plain_lines(text)


@pytest.mark.parametrize("release", needs.RELEASES)
def test_generic_form_both_ways(release):
    texts = texts_of(release)
    originals = [answer.text for answer in oracle.reprint(texts, release)]
    ours = [wb.parse(text, release=release).text(generic=True) for text in texts]
    theirs = [answer.text for answer in oracle.reprint(texts, release, generic=True)]
    ours_from_theirs = [wb.parse(text, release=release).text(generic=False) for text in theirs]
    for printed in (ours, ours_from_theirs):
        for answer, original in zip(oracle.reprint(printed, release), originals, strict=True):
            assert answer.text is not None, answer.message
            assert answer.text == original


@pytest.mark.parametrize("release", needs.RELEASES)
def test_every_stage_on_the_way_to_llvm(release):
    chosen = [("matmul_warp_specialized", "sm100"), ("atomics", "gfx950")]
    jobs = [job_for(CASES[kernel], target) for kernel, target in chosen]
    jobs = [replace(job, last_stage="llir", environment={"MLIR_ENABLE_DUMP": "1"}) for job in jobs]
    log = "".join(outcome.log for outcome in run_jobs(jobs, needs.triton_wheel(release)))
    # A snapshot runs from its header to the first line that is not IR, such as a warning.
    snapshots = re.findall(r"(?m)^// -----// IR Dump.*\n((?:(?:[#} ]|module).*\n)+)", log)
    by_ops = {frozenset(re.findall(r"(?m)^ *(?:%\S+ = )?(\w+\.[\w.]+)", text)): text for text in snapshots}
    assert any("llvm.func" in ops for ops in by_ops)
    for text in by_ops.values():
        assert plain_lines(str(wb.parse(text))) == plain_lines(text)


@pytest.mark.parametrize("release", needs.RELEASES[2:])
def test_gluon(release):
    file = str(Path(__file__).with_name("gluon_kernels.py"))
    targets = {
        "views": "cuda:80",
        "warp_group_mma": "cuda:90",
        "specialised": "cuda:100",
        "buffers": "hip:gfx950",
    }
    jobs = [Job(file, name, {"x": "*fp16:16"}, {}, target) for name, target in targets.items()]
    for outcome in run_jobs(jobs, needs.triton_wheel(release)):
        assert outcome.error is None
        assert "ttgir" in outcome.stages
        for text in outcome.stages.values():
            module = wb.parse(text)
            assert release in module.possible_releases
            assert plain_lines(str(module)) == plain_lines(text)
