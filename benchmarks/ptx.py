"""Triton's PTX on the CPU, with the default checks: beside Triton's interpreter, and beside its compiler."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.cpu import PEER, WORK, time_of
from benchmarks.harness import Measurement, clock, geometric_mean, seconds
from support.kernels import CASES
from support.kernels.ir import job_for
from support.kernels.ptx import cache_folders
from support.wheels import ROOT, in_child

RELEASE, RUNS = "3.9", 2
FIRST_LAUNCH = """
import sys, time, numpy as np, workbench as wb
module, x = wb.load(sys.argv[1]), np.ones(1024, np.float32)
start = time.perf_counter()
kernel = wb.compile(module, "cpu") if sys.argv[2] == "IR" else wb.emulate(sys.argv[2])
kernel[1](x, x, out := np.zeros_like(x), 1024)
assert (out == 2).all()
print(time.perf_counter() - start)
"""


def triton_seconds(names: list[str], gpu: str) -> list[float]:
    """From Python to a cubin, as a launch would compile it. This runs in a child that can import Triton."""
    from workbench.dumps import child

    def once(job: dict) -> float:
        kernel, start = child.load_kernel(job), clock()
        assert [name for name, *_ in child.stages(kernel, job)][-1] == "cubin"
        return clock() - start

    return [min(once(vars(job_for(CASES[name], gpu))) for _ in range(RUNS)) for name in names]


def translation_seconds(name: str, folder: Path) -> float:
    """Each run has a folder of its own, and so finds no build on disk."""
    launch = CASES[name].launch()

    def check(kernel):
        kernel[launch.grid](*launch.args)
        launch.check()

    with tempfile.TemporaryDirectory() as scratch:
        copies = [shutil.copytree(folder, Path(scratch, str(run))) for run in range(1 + RUNS)]
        return seconds(lambda: wb.emulate(copies.pop()), check, runs=RUNS)


def first_launches() -> Iterator[Measurement]:
    """Loading the module is not counted. The machine's code is on disk, and the kernel's is not."""
    folder = cache_folders(RELEASE, "sm90", ["add"])["add"]
    for form in "IR", "PTX":
        times = []
        for _ in range(5):
            with tempfile.TemporaryDirectory() as scratch:
                copy = shutil.copytree(folder, Path(scratch, "add"))
                command = [
                    sys.executable,
                    "-c",
                    FIRST_LAUNCH,
                    copy / "add.ttgir",
                    form if form == "IR" else copy,
                ]
                times.append(
                    float(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
                )
        yield Measurement(f"First launch in a process, from {form}", "vector add", min(times), limit=0.3)


def rows() -> Iterator[Measurement]:
    peers = in_child("benchmarks.cpu:interpreter_times", release=RELEASE, TRITON_INTERPRET="1")
    for gpu in "sm80", "sm90", "sm100":
        folders, timed = cache_folders(RELEASE, gpu, [case for case, _ in WORK]), []
        for (case, sizes), times in zip(WORK, peers, strict=True):
            kernel = wb.emulate(folders[case.name])
            for size, peer in zip(sizes, times, strict=True):
                ours = time_of(lambda launch, kernel=kernel: kernel[launch.grid](*launch.args), case, size)
                timed.append(Measurement(f"PTX {case.name}, {gpu}", f"{size:,}", ours, peer, PEER, target=1))
        yield from timed
        yield geometric_mean(f"PTX, {gpu}", timed, target=10)

    folders = cache_folders(RELEASE, "sm90")
    compiled = in_child(f"{__name__}:triton_seconds", list(folders), "sm90", release=RELEASE)
    timed = [
        Measurement(
            "Translating PTX", name, translation_seconds(name, folder), peer, f"Triton {RELEASE}", target=1
        )
        for (name, folder), peer in zip(folders.items(), compiled, strict=True)
    ]
    yield from timed
    yield geometric_mean("Translating PTX", timed, target=1)
    yield from first_launches()
