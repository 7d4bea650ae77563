"""Measures what the profiler counts, with Nsight Compute on a Hopper GPU.

`python -m support.nsight pack FILE RELEASE...` needs Triton's wheels and no GPU: it assembles the kernels.
`python -m support.nsight count FILE RESULT` needs only the GPU, torch and `ncu`, and so does `time`.
"""

import csv
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from support import access_probes
from support.gpu import to_gpu
from support.kernels import CASES, Case
from support.kernels.ptx import cache_folders
from support.kernels.slow import SLOW
from support.ptxas import assemble
from workbench.diagnose.profiling.assembler import tritons_options
from workbench.runtime.cuda import CudaKernel
from workbench.signature import Parameter

METRICS = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_wavefronts": "memory_l1_wavefronts_shared",
    "registers": "launch__registers_per_thread",
    **{
        f"by_{name}": f"launch__occupancy_limit_{name}"
        for name in ("registers", "shared_mem", "warps", "blocks")
    },
}
#: The kernels that are counted, by name.
COUNTED = CASES | {slow.case.name: slow.case for slow in SLOW.values()}
_SCRATCH = tuple(Parameter(name, "scalar", "i64", ("i64",)) for name in ("scratch", "profiler"))


def _assembled(kernel: CudaKernel, release: str) -> CudaKernel:
    with tempfile.TemporaryDirectory() as folder:
        assemble(kernel.ptx, cubin := Path(folder, "kernel.cubin"), release, *tritons_options(release, {}))
        kernel.cubin = cubin.read_bytes()
    return kernel


def pack(file: str, *releases: str) -> None:
    """For each name, the kernel and the scratch that each of its programs needs."""
    from workbench.diagnose.emulation import as_triton_launches
    from workbench.dumps.loading import load_dump

    packed = {
        f"probe/{name}": (_assembled(access_probes.probe(name), "3.6"), 0) for name in access_probes.PROBES
    }
    for release in releases:
        cases = [*COUNTED.values(), *(slow.mended for slow in SLOW.values())]
        for name, folder in cache_folders(release, "sm90", cases).items():
            stages = load_dump(folder).stages
            own = as_triton_launches(stages["ttgir"], stages["ttgir"].graph)
            signature = own._replace(parameters=own.parameters + _SCRATCH, scratch_bytes=0)
            kernel = CudaKernel(stages["ptx"].printed, signature, "cuda:90", own.name)
            packed[f"{release}/{name}"] = _assembled(kernel, release), own.scratch_bytes
    Path(file).write_bytes(pickle.dumps(packed))


def _on_gpu(value: Any) -> Any:
    return to_gpu(value) if isinstance(value, np.ndarray) else value


def _launcher(kernel: CudaKernel, scratch: int, case: Case, size: int | None = None) -> Callable[[], None]:
    launch = case.launch(size)
    arguments = [*map(_on_gpu, launch.args)]
    memory = to_gpu(np.zeros(1 + scratch * int(np.prod(launch.grid)), np.uint8))
    return lambda: kernel[launch.grid](*arguments, memory.data_ptr(), 0)


def _launches(file: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for key, (kernel, scratch) in sorted(pickle.loads(Path(file).read_bytes()).items()):
        group, name = key.split("/")
        for pattern, arguments in access_probes.launches(name).items() if group == "probe" else ():
            given = [*map(to_gpu, arguments)]
            yield f"{key}/{pattern}", lambda kernel=kernel, given=given: kernel[(1,)](*given)  # type: ignore[misc]
        if group != "probe" and name in COUNTED:
            yield key, _launcher(kernel, scratch, COUNTED[name])


def launch_all(file: str, names: str) -> None:
    """What `ncu` watches. It launches no other kernel, so that the two lists are in one order."""
    import torch

    with open(names, "w", buffering=1) as launched:
        for name, launch in _launches(file):
            try:
                launch()
            except Exception as error:
                print(name, error, flush=True)
            else:
                torch.cuda.synchronize()
                print(name, file=launched)


def count(file: str, result: str) -> None:
    """The report stays beside the result, for a look at single instructions."""
    names, report = f"{result}.names", f"{result}.ncu-rep"
    watched = [sys.executable, "-m", "support.nsight", "launch_all", file, names]
    metrics = ",".join([*METRICS.values(), "inst_executed"])
    options = ["--clock-control", "none", "--cache-control", "none", "--metrics", metrics, "-fo", report]
    subprocess.run(["ncu", *options, *watched], check=True)
    shown = ["ncu", "-i", report, "--csv", "--page", "raw", "--print-units", "base"]
    _, *rows = csv.DictReader(subprocess.check_output(shown, text=True).splitlines())
    counts = {
        name: {ours: int(float(row[theirs].split()[0].replace(",", ""))) for ours, theirs in METRICS.items()}
        for name, row in zip(Path(names).read_text().split(), rows, strict=True)
    }
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in counts.items())
    Path(result).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _microseconds(launch: Callable[[], None], flushed: Any) -> float:
    """Clearing the cache also gives Python time to queue the launch."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    flushed.zero_()
    start.record()
    launch()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end))


def time(file: str, result: str, release: str = "3.6") -> None:
    """Of each slow kernel and its mended form, which take turns: the median of 21 launches."""
    import torch

    packed, times = pickle.loads(Path(file).read_bytes()), {}
    flushed = torch.empty(1 << 30, dtype=torch.int8, device="cuda")
    for name, slow in SLOW.items():
        pair = [_launcher(*packed[f"{release}/{case.name}"], case, slow.timed_size) for case in slow[:2]]
        rounds = [[_microseconds(launch, flushed) for launch in pair] for _ in range(24)][3:]
        times[name] = [round(statistics.median(side), 1) for side in zip(*rounds, strict=True)]
        print(name, *times[name], flush=True)
    Path(result).write_text(json.dumps({"gpu": torch.cuda.get_device_name(), "microseconds": times}))


if __name__ == "__main__":
    {each.__name__: each for each in (pack, count, time, launch_all)}[sys.argv[1]](*sys.argv[2:])
