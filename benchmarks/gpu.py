"""Our code beside Triton's on a Hopper GPU, both compiled from the same TTGIR.

The GPU's machine needs torch and CuPy, but no MLIR and no wheels. Run this topic where those are, which
compiles both sides into build/gpu, and then with that folder on the GPU's machine. BENCHMARKS_ONLY is a
regular expression that picks rows.
"""

import importlib.util
import json
import math
import os
import re
import runpy
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from benchmarks.harness import Measurement, seconds
from support.gpu import from_gpu, has_gpu, to_gpu
from support.kernels import CASES, Case, Launch, ir_texts
from support.kernels.hopper import HOPPER
from support.wheels import ROOT, Unavailable, in_child
from workbench import runtime
from workbench.runtime import tensor_maps
from workbench.signature import TENSOR_MAP_BYTES, Parameter, Signature

FOLDER = ROOT / "build" / "gpu"
LAUNCHES, WARM_ROUNDS, ROUNDS = 10, 10, 61


@dataclass(frozen=True)
class Trial:
    """`peers` gives, for each release of Triton, how many times faster than it we aim to be."""

    case: Case
    size: int
    peers: dict[str, float]
    gpu: str = "sm90"
    one_value: bool = False
    programs: int = 0

    @property
    def name(self) -> str:
        return f"{self.case.name}_{self.gpu}"


class Named(Protocol):
    @property
    def name(self) -> str:
        """What its files in `FOLDER` start with."""


def trials() -> Iterator[Trial]:
    for name in ("add", "softmax", "layer_norm", "transpose", "scan"):
        for size in (2**26, 3 * 2**23 + 4096):
            yield Trial(CASES[name], size, {"3.9": 0.95})
    for bins in (32, 256, 1024, 4096):
        case = CASES["histogram"].variant(f"histogram_{bins}_bins", BINS=bins, BLOCK=2048)
        yield Trial(case, 2**26, {"3.9": 0.95} | ({"3.5": 2} if bins >= 256 else {"3.5": 1}))
    # Two programs for each multiprocessor are all resident at once. The other grid shows what a second,
    # partly filled wave costs when each program holds 32 KB of bins.
    resident = CASES["histogram_bytes"].variant("histogram_of_bytes", num_warps=16, BLOCK=32768)
    yield Trial(resident, 2**28, {"3.9": 1.8}, programs=264)
    yield Trial(resident, 2**28, {"3.9": 1}, programs=264, one_value=True)
    in_waves = CASES["histogram_bytes"].variant("histogram_of_bytes_8_warps", num_warps=8, BLOCK=16384)
    yield Trial(in_waves, 2**28, {"3.9": 1.8}, programs=1024)
    yield Trial(in_waves, 2**28, {"3.9": 1}, programs=1024, one_value=True)
    wide = CASES["attention"].variant("attention_128", num_warps=8, WIDTH=128)
    for gpu in ("sm90", "sm80"):
        for case in (
            CASES["matmul"],
            CASES["matmul_grouped"],
            CASES["attention"],
            CASES["attention_causal"],
            wide,
        ):
            for size in (4096, 2560):
                yield Trial(case, size, {"3.9": 0.9}, gpu)
    for case in HOPPER.values():
        for size in (2048, 1280) if case.name == "grouped_gemm" else (4096, 2560):
            yield Trial(case, size, {"3.9": 0.95})


def compile_with_triton(texts: dict[str, str], release: str) -> None:
    """Runs in a child that has this release. IR for sm80 is compiled for Hopper too, as ours is."""
    import triton
    from triton.backends.compiler import GPUTarget

    for name, text in texts.items():
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, f"{name}.ttgir")
            source.write_text(text.replace('"cuda:80"', '"cuda:90"'), "utf-8")
            kernel = triton.compile(str(source), target=GPUTarget("cuda", 90, 32))
        (FOLDER / f"{name}.{release}.cubin").write_bytes(kernel.asm["cubin"])
        wanted = "name", "shared", "num_warps", "global_scratch_size"
        facts = {key: getattr(kernel.metadata, key) for key in wanted}
        (FOLDER / f"{name}.{release}.json").write_text(json.dumps(facts), "utf-8")


def compile_both(chosen: list[Trial]) -> None:
    import workbench as wb

    FOLDER.mkdir(parents=True, exist_ok=True)
    for release in ("3.5", "3.9"):
        wanted = {trial.name: trial for trial in chosen if release in trial.peers}
        texts = {
            name: ir_texts(release, trial.gpu, kernels=[trial.case])[trial.case.name]
            for name, trial in wanted.items()
        }
        in_child("benchmarks.gpu:compile_with_triton", texts, release, release=release)
    for name, text in texts.items():
        wb.compile(wb.parse(text), "cuda:90").save(FOLDER / f"{name}.ptx")


def peer_words(parameter: Parameter, argument: Any) -> list[Any]:
    """Triton's kernel takes a host descriptor as a tensor map by value, and then its shape and strides."""
    if parameter.kind == "scalar":
        return [np.float32(argument) if isinstance(argument, float) else np.int32(argument)]
    if not parameter.tensor_map:
        return [np.uint64(argument.data_ptr())]
    shape, strides = argument.shape, argument.stride()
    words = argument.data_ptr(), *shape, *strides, 0
    raw = tensor_maps.encode(parameter.tensor_map, argument.element_size(), words)
    by_value = np.frombuffer(raw, [("bytes", np.uint8, TENSOR_MAP_BYTES)]).copy()
    return [by_value, *map(np.int32, shape), *map(np.int64, strides)]


def peer_launcher(trial: Named, release: str, signature: Signature) -> Callable[..., None]:
    import cupy
    import torch

    facts = json.loads((FOLDER / f"{trial.name}.{release}.json").read_text("utf-8"))
    kernel = cupy.RawModule(path=str(FOLDER / f"{trial.name}.{release}.cubin")).get_function(facts["name"])
    kernel.max_dynamic_shared_size_bytes = facts["shared"]
    parameters = [each for each in signature.parameters if each.kind != "derived"]

    def launch(grid: tuple[int, ...], *arguments: Any) -> None:
        words = [word for pair in zip(parameters, arguments, strict=True) for word in peer_words(*pair)]
        # Two more pointers follow: to global scratch, and to that of Triton's profiler.
        scratch = torch.empty(facts["global_scratch_size"] * math.prod(grid), dtype=torch.int8, device="cuda")
        words += np.uint64(scratch.data_ptr()), np.uint64(0)
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            kernel(grid, (32 * facts["num_warps"],), tuple(words), shared_mem=facts["shared"])

    return launch


def checked_graph(launcher: Callable[..., None], run: Launch) -> Any:
    """Check one launch against NumPy, and record many."""
    arguments = {
        name: to_gpu(each) if isinstance(each, np.ndarray) else each for name, each in run.arguments.items()
    }
    launcher(run.grid, *arguments.values())
    run.check({name: from_gpu(arguments[name], run.arguments[name]) for name in run.reference()})
    return recorded(lambda: launcher(run.grid, *arguments.values()))


def recorded(launch: Callable[[], object]) -> Any:
    """Launches in a CUDA graph, so that Python is not timed; and the function, which keeps their arrays."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            launch()
    return graph, launch


def median_seconds(graphs: list[Any], rounds: int = ROUNDS) -> list[float]:
    """The sides take turns, so that a change of clock speed falls on all of them.

    The order is random, so that no side always finds the GPU as one other leaves it.
    """
    import torch

    rng = np.random.default_rng(0)
    turns = np.concatenate([rng.permutation(len(graphs)) for _ in range(WARM_ROUNDS + rounds)])
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(turns) + 1)]
    events[0].record()
    for side, event in zip(turns, events[1:], strict=True):
        graphs[side][0].replay()
        event.record()
    events[-1].synchronize()
    times = np.array([start.elapsed_time(end) for start, end in pairwise(events)]) / 1000 / LAUNCHES
    return [float(np.median(times[turns == side][WARM_ROUNDS:])) for side in range(len(graphs))]


def measure(trial: Trial) -> Iterator[Measurement]:
    run = trial.case.launch(trial.size)
    if trial.one_value:
        run.arguments["x"][:] = 7
    run = replace(run, grid=(trial.programs,) if trial.programs else run.grid, reference=cache(run.reference))
    ours = runtime.load(FOLDER / f"{trial.name}.ptx")
    launchers = [lambda grid, *arguments: ours[grid](*arguments)]
    launchers += [peer_launcher(trial, release, ours.signature) for release in trial.peers]
    own, *others = median_seconds([checked_graph(launcher, run) for launcher in launchers])
    size = (
        f"{trial.size:,}"
        + f", {trial.programs} programs" * bool(trial.programs)
        + ", one value" * trial.one_value
    )
    for (release, target), peer in zip(trial.peers.items(), others, strict=True):
        yield Measurement(trial.name, size, own, peer, f"Triton {release}", target)


def launch_overhead() -> Measurement:
    """Python's time for one launch, beside the Triton that came with torch."""
    import torch
    import triton

    theirs, ours = runpy.run_path(str(CASES["add"].file))["add"], runtime.load(FOLDER / "add_sm90.ptx")
    x, out = torch.ones(16, device="cuda"), torch.zeros(16, device="cuda")

    def each(launch: Callable[[], object]) -> float:
        out.zero_()
        return seconds(lambda: [launch() for _ in range(500)], lambda _: bool(out.eq(2).all())) / 500

    times = each(lambda: ours[1](x, x, out, 16)), each(lambda: theirs[(1,)](x, x, out, 16, BLOCK=1024))
    return Measurement("launch from Python", "add", *times, f"Triton {triton.__version__}", 1)


def rows() -> Iterator[Measurement]:
    chosen = [trial for trial in trials() if re.search(os.environ.get("BENCHMARKS_ONLY", ""), trial.name)]
    if importlib.util.find_spec("mlir"):
        compile_both(chosen)
    if not has_gpu():
        raise Unavailable("there is no GPU with torch here; both sides are compiled in build/gpu")
    for trial in chosen:
        yield from measure(trial)
    if any(trial.name == "add_sm90" for trial in chosen):
        yield launch_overhead()
