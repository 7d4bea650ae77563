"""The kernel set as Triton's cache holds it, with PTX, under `build/kernels/<release>/<target>/<name>/`."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from support.kernels.case import Case
from support.kernels.ir import CACHE, job_for, key_of, store
from support.kernels.table import CASES
from support.wheels import wheel
from workbench.dumps.jobs import Job, run_jobs

_STAGES = ("ttir", "ttgir", "ptx")


def cache_folders(release: str, target: str, kernels: Iterable[str | Case] | None = None) -> dict[str, Path]:
    """By name, the folder of each kernel (by default all) that this release compiles for `sm80`, `sm90`..."""
    cases = [CASES[kernel] if isinstance(kernel, str) else kernel for kernel in kernels or CASES]
    jobs = {
        case.name: replace(job_for(case, "sm80"), target=f"cuda:{target[2:]}")
        for case in cases
        if not case.targets or target in case.targets
    }
    return compiled(release, CACHE / release / target, jobs)


def compiled(release: str, parent: Path, jobs: dict[str, Job]) -> dict[str, Path]:
    """Compile, in one child, the jobs that differ from those last cached under their names."""
    jobs = {name: replace(job, last_stage="ptx") for name, job in jobs.items()}
    stamps = {name: parent / name / ".key" for name in jobs}
    stale = [name for name, job in jobs.items() if not _holds(stamps[name], key_of(job))]
    outcomes = run_jobs([jobs[name] for name in stale], wheel(release)) if stale else []
    for name, outcome in zip(stale, outcomes, strict=True):
        files = {stage: outcome.stages.get(stage) for stage in _STAGES}
        files |= {"json": json.dumps(outcome.metadata), "error": outcome.error}
        stamps[name].parent.mkdir(parents=True, exist_ok=True)
        for suffix, text in files.items():
            store(parent / name / f"{jobs[name].function}.{suffix}", text)
        store(stamps[name], key_of(jobs[name]))
    return {
        name: parent / name for name, job in jobs.items() if (parent / name / f"{job.function}.ptx").exists()
    }


def _holds(file: Path, text: str) -> bool:
    return file.exists() and file.read_text() == text
