"""Compile kernels with Triton, which always runs in a child process (`child.py`)."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from workbench.dumps.metadata import Metadata, read_metadata
from workbench.errors import Error

CHILD = Path(__file__).with_name("child.py")


@dataclass(frozen=True)
class Job:
    """One kernel to compile. In `signature`, a type such as `*fp32:16` also promises a multiple of 16."""

    file: str
    function: str
    signature: Mapping[str, Any]
    constants: Mapping[str, Any]
    target: str
    options: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    last_stage: str = "ttgir"
    small_buffers: bool = False  # every array is under 2 GB, which lets AMD use buffer instructions
    bare_file_names: bool = False
    timeout: int = 300


@dataclass(frozen=True)
class Outcome:
    """What Triton recorded, the text of each stage that it reached, what it printed, and any failure."""

    metadata: Metadata
    stages: dict[str, str]
    log: str
    error: str | None


def run_jobs(jobs: Sequence[Job], wheel: Path | None = None, script: Path = CHILD) -> list[Outcome]:
    """Run the jobs in one child. `wheel` is a folder to import Triton from, in place of the installed one."""
    search_path = [str(wheel)] if wheel else sys.path
    with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in jobs]
        requests = [asdict(job) | {"folder": str(folder)} for job, folder in zip(jobs, folders, strict=True)]
        child = subprocess.run(
            [sys.executable, "-P", str(script)],
            input=json.dumps(requests),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
            capture_output=True,
            text=True,
        )
        if child.returncode:
            raise Error(f"Triton did not start:\n{child.stderr[-2000:]}")
        return [_read_outcome(folder) for folder in folders]


def run_live(job: Job, kernel: Any) -> Outcome:
    """Run one job on a kernel of this process, which has therefore imported Triton already."""
    from workbench.dumps.child import run_forked

    with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
        run_forked(vars(job), Path(scratch), kernel)
        return _read_outcome(Path(scratch))


def _read_outcome(folder: Path) -> Outcome:
    files = {path.name: path.read_text("utf-8", "replace") for path in folder.iterdir()}
    metadata, log, error = files.pop("metadata", ""), files.pop("log", ""), files.pop("error", None)
    return Outcome(read_metadata(metadata), files, log, error)
