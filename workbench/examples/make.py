"""Has Triton produce the files in `ir/` from the kernels in this folder.

Run `python workbench/examples/make.py [FOLDER]` with Triton 3.5.1 installed, or installed into FOLDER.
"""

import gzip
import sys
from pathlib import Path

from workbench.catalog import CATALOG, Example
from workbench.dumps.jobs import Job, Outcome, run_jobs
from workbench.dumps.loading import read_log


def job_for(example: Example) -> Job:
    on_gfx950 = example.target == "hip:gfx950"
    return Job(
        str(example.source),
        *example.kernel,
        example.target,
        options={"num_stages": 3},
        environment={"MLIR_ENABLE_DUMP": "1", "TRITON_HIP_USE_ASYNC_COPY": str(int(on_gfx950))},
        bare_file_names=True,
    )


def text_of(example: Example, outcome: Outcome) -> str:
    if outcome.error:
        raise SystemExit(f"{example.file}: {outcome.error}{outcome.log[-2000:]}")
    if example.before:
        return read_log(outcome.log.encode(), example.file).named(example.before)[0].before.printed
    return outcome.log if ".log" in example.file else outcome.stages[example.path.suffix[1:]]


def produce(wheel: Path | None) -> dict[Path, str]:
    outcomes = run_jobs([job_for(example) for example in CATALOG.values()], wheel)
    pairs = zip(CATALOG.values(), outcomes, strict=True)
    return {example.path: text_of(example, outcome) for example, outcome in pairs}


if __name__ == "__main__":
    for path, text in produce(Path(sys.argv[1]) if sys.argv[1:] else None).items():
        path.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())
