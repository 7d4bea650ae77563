"""The IR that Triton's wheels make of the kernel set, cached under `build/kernels/<release>/<target>/`.

Each wheel is a folder `<release>/` under `TRITON_WHEELS`. `python -m support.kernels` fills the cache.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from support.kernels.case import Case
from support.kernels.table import CASES
from support.wheels import ROOT, wheel
from workbench.dumps.jobs import Job, run_jobs

CACHE = ROOT / "build" / "kernels"
RELEASES = ("3.5", "3.9", "3.4", "3.6", "3.7", "3.8")
TARGETS = {
    "sm80": "cuda:80",
    "sm90": "cuda:90",
    "sm100": "cuda:100",
    "gfx942": "hip:gfx942",
    "gfx950": "hip:gfx950",
    "gfx1100": "hip:gfx1100",
    "gfx90a": "hip:gfx90a",
}
STAGES = (
    "source",
    "ttir",
    "ttgir",
)  # "source" is the front end's output; the stage "log" is a dump of all three


class Unsupported(Exception):
    """This release of Triton does not compile this kernel for this target."""


def job_for(case: Case, target: str) -> Job:
    """CDNA 3 and 4 get buffer instructions, and gfx950 async copies; the other AMD targets stay plain."""
    stages = {"num_stages": case.num_stages} if case.num_stages else {}
    return Job(
        str(case.file),
        case.function,
        case.signature,
        case.constants,
        TARGETS[target],
        options={"num_warps": case.num_warps, **stages},
        environment={"TRITON_HIP_USE_ASYNC_COPY": "1"} if target == "gfx950" else {},
        small_buffers=target in ("gfx942", "gfx950"),
        bare_file_names=True,
    )


def ir_texts(
    release: str, target: str, stage: str = "ttgir", kernels: Iterable[str | Case] | None = None
) -> dict[str, str]:
    """By name, the text of each kernel (by default all) that this release compiles for the target."""
    cases = [CASES[kernel] if isinstance(kernel, str) else kernel for kernel in kernels or CASES]
    cases = [case for case in cases if not case.targets or target in case.targets]
    folder = CACHE / release / target
    _fill(folder, release, {case.name: job_for(case, target) for case in cases}, stage == "log")
    paths = {case.name: folder / f"{case.name}.{stage}" for case in cases}
    return {name: path.read_text("utf-8") for name, path in paths.items() if path.exists()}


def ir_text(kernel: str | Case, release: str, target: str, stage: str = "ttgir") -> str:
    name = kernel if isinstance(kernel, str) else kernel.name
    texts = ir_texts(release, target, stage, [kernel])
    if name not in texts:
        error = CACHE / release / target / f"{name}.error"
        cause = error.read_text("utf-8") if error.exists() else "the table leaves this target out"
        raise Unsupported(f"{name} for {target} with Triton {release}: {cause}")
    return texts[name]


def _fill(folder: Path, release: str, jobs: dict[str, Job], dump: bool) -> None:
    """Compile, in one child, the kernels whose source or settings differ from those last cached."""
    keys = {name: key_of(job) for name, job in jobs.items()}
    stamps = {name: folder / ".keys" / (f"{name}.log" if dump else name) for name in jobs}
    stale = [name for name in jobs if not stamps[name].exists() or stamps[name].read_text() != keys[name]]
    if not stale:
        return
    (folder / ".keys").mkdir(parents=True, exist_ok=True)
    logging = {"MLIR_ENABLE_DUMP": str(int(dump))}
    batch = [replace(jobs[name], environment={**jobs[name].environment, **logging}) for name in stale]
    for name, outcome in zip(stale, run_jobs(batch, wheel(release)), strict=True):
        files = {stage: outcome.stages.get(stage) for stage in STAGES}
        files["error"] = outcome.error and f"{outcome.error}\n{outcome.log[-4000:]}"
        if dump:
            files["log"] = outcome.log
        for suffix, text in files.items():
            store(folder / f"{name}.{suffix}", text)
        store(stamps[name], keys[name])


def key_of(job: Job) -> str:
    return hashlib.sha256(Path(job.file).read_bytes() + repr(replace(job, file="")).encode()).hexdigest()


def store(path: Path, text: str | None) -> None:
    """Replace the file in one move, since several test processes share the cache."""
    if text is None:
        path.unlink(missing_ok=True)
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text, "utf-8")
    draft.replace(path)
