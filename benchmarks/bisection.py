"""Finding the pass that breaks a kernel, and shrinking the kernel for a bug report."""

import os
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.harness import CPU_CLOCK, Measurement
from benchmarks.harness import clock as usual_clock
from support.kernels.reports import REPORTS
from support.wheels import Unavailable, in_child, wheel
from workbench import children
from workbench.dumps.loading import read_log

RELEASE = "3.6"
#: Batches, heads, tokens and the width of a head.
SHAPE = 1, 2, 1024, 64
PLANTED = ("tritongpu-coalesce", "tritongpu-pipeline")
FAULTS = {
    "crash": "3.8",
    "empty_inner_loop": "3.8",
    "running_totals": "3.6",
    "sum_over_last_axis": "3.6",
    "index_used_late": "3.5",
    "operand_with_second_user": "3.9",
}


def clock() -> float:
    """A child's processor time is counted only once it has ended."""
    if os.environ.get(CPU_CLOCK):
        children._stop_all()
    return usual_clock()


def attention_times(tutorial: str) -> list[float]:
    """Of `launch.bisect()`, which has Triton compile again; then with a fault planted in a pass."""
    import torch

    with wb.intercept("cuda:90") as launches:
        attention = runpy.run_path(tutorial)["attention"]
        attention(*torch.randn(3, *SHAPE, dtype=torch.float16, device="cuda"), True, 0.5, False)
    [launch] = launches
    start = clock()
    found = launch.bisect()
    times = [clock() - start]
    assert [each.kind for each in found.outcomes] == ["right", "right"]
    log = launch.compilation.log
    for name in PLANTED:
        cut = log.index("IR Dump Before", log.index(f"({name})"))
        wrong = log[:cut] + log[cut:].replace("1.44269502", "1.5")
        start = clock()
        found = read_log(wrong.encode(), "planted.log", RELEASE).bisect(launch.grid, *launch.arguments)
        times.append(clock() - start)
        assert found.culprit == name, found
    return times


def reduction(name: str) -> tuple[float, int, int]:
    """The seconds that it takes, and the ops before and after."""
    report = REPORTS[name]
    history = report.history(FAULTS[name])
    subject = history if history.error else history.bisect(report.grid, *report.arguments())
    sys.path.insert(0, str(wheel(FAULTS[name])))
    start = clock()
    result = wb.reduce(subject)
    return clock() - start, len(result.original.graph.ops()), len(result.module.graph.ops())


def rows() -> Iterator[Measurement]:
    for name in FAULTS:
        taken, before, after = in_child("benchmarks.bisection:reduction", name)
        assert after <= max(25, before // 2), f"{name} still has {after} of {before} ops"
        yield Measurement("Reduce", f"{name}, {before} ops to {after}", taken, limit=60)

    tutorial = Path(os.environ.get("TRITON_PYTHON", ""), "tutorials", "06-fused-attention.py").resolve()
    if not tutorial.is_file():
        raise Unavailable("TRITON_PYTHON does not name a folder with Triton's tutorials")
    with tempfile.TemporaryDirectory() as empty:
        caches = {"TRITON_CACHE_DIR": empty, "XDG_CACHE_HOME": empty}
        times = in_child(
            "benchmarks.bisection:attention_times", str(tutorial), release=RELEASE, torch=True, **caches
        )
    for taken, fault in zip(times, ("no fault", *(f"a fault in {name}" for name in PLANTED)), strict=True):
        yield Measurement(
            "Bisect the tutorial's attention", f"{'x'.join(map(str, SHAPE))}, {fault}", taken, limit=10
        )
