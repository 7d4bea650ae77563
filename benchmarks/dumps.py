"""Opening a dump log, against the time that Triton took to write it."""

import gc
import tempfile
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import workbench as wb
from benchmarks.harness import Measurement, clock, seconds
from support.kernels import CASES
from support.kernels.ir import job_for
from support.wheels import wheel
from workbench.dumps.history import History
from workbench.dumps.jobs import Job, run_jobs


def write_log(job: Job, path: Path) -> float:
    """Have Triton compile with its dump on, and give the time, less that of starting it."""
    job = replace(job, last_stage="llir", environment={"MLIR_ENABLE_DUMP": "1"})
    start = clock()
    run_jobs([], wheel("3.9"))
    started = clock()
    [outcome] = run_jobs([job], wheel("3.9"))
    elapsed = (clock() - started) - (started - start)
    path.write_text(outcome.log, "utf-8")
    return elapsed


def first_diff(path: Path) -> tuple[History, str]:
    """What a view needs at first: whether each pass changed anything, the op counts, and one diff."""
    history = wb.load_dump(path)
    changed = [record for record in history.passes if record.changed and record.after.op_counts]
    return history, str(changed[0].diff)


def is_right(result: tuple[History, str], kernels: int = 1) -> bool:
    history, diff = result
    return len(history.kernels) == kernels and history.error is None and "tt.call" in diff


def blame(path: Path) -> int:
    return len(wb.load_dump(path).blame("tt.store"))


def peak_memory(path: Path) -> int:
    gc.collect()
    tracemalloc.start()
    first_diff(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def rows() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "dump.log")
        for kernel, target in [("softmax", "sm90"), ("matmul", "sm80"), ("attention", "sm90")]:
            written = write_log(job_for(CASES[kernel], target), path)
            length = path.stat().st_size
            size = f"{kernel}, {length / 1e6:.1f} MB"
            opened = seconds(partial(first_diff, path), is_right)
            goal = 10 if length > 10**7 else None
            yield Measurement(
                "Open a log and make its first diff", size, opened, written, "Triton 3.9 writing it", goal
            )
            yield Measurement(
                "Peak memory over the log's size", size, peak_memory(path) / length, limit=3, unit="x"
            )
            yield Measurement(
                "Open a log and find every op's origin", size, seconds(partial(blame, path), bool)
            )

        path.write_bytes(path.read_bytes() * 10)
        tenfold = seconds(partial(first_diff, path), partial(is_right, kernels=10), runs=3, budget=5)
        yield Measurement(
            "Time for ten times the log", f"{length / 1e5:.0f} MB", tenfold / opened, limit=12, unit="x"
        )
