"""What a profile costs beside a checked run, and how near a sample comes to the full count."""

from collections.abc import Iterator

import numpy as np

import workbench as wb
from benchmarks.harness import Measurement, clock, seconds
from support.kernels import CASES, Case, Launch
from support.kernels.ptx import cache_folders

RELEASE = "3.9"
SIZES = {"add": 1 << 21, "softmax": 1 << 20, "transpose": 1 << 20, "matmul": 512, "attention": 512}
TOKENS, HEADS = 8192, 4


def _kernel(case: Case):
    return wb.emulate(cache_folders(RELEASE, "sm90", [case])[case.name])


def _beside_a_checked_run(name: str) -> Measurement:
    kernel, launch = _kernel(CASES[name]), CASES[name].launch(SIZES[name])
    run = kernel[launch.grid]
    checked = seconds(lambda: run(*launch.args), lambda _: launch.check())
    profiled = seconds(lambda: run(*launch.args, profile=True, sample=False), lambda _: launch.check())
    return Measurement(
        f"A profile of {name}", f"{SIZES[name]:,}", profiled, checked, "a checked run", target=0.5
    )


def _attention(case: Case) -> Launch:
    q = np.random.default_rng(0).standard_normal((HEADS, TOKENS, 64), np.float32).astype(np.float16)
    arguments = {"q": q, "k": q, "v": q, "out": np.zeros_like(q), "length": TOKENS, "scale": 0.125}
    return Launch((TOKENS // case.constants["BM"], HEADS), arguments, dict)


def _sampled(case: Case, launch: Launch, size: str) -> Iterator[Measurement]:
    """The first profile includes the counting build, unless that is on disk."""
    run, times = _kernel(case)[launch.grid], []
    for _ in range(2):
        start = clock()
        sampled = run(*launch.args, profile=True)
        times.append(clock() - start)
    yield Measurement(f"A sampled profile of {case.name}, the first", size, times[0], limit=3)
    yield Measurement(
        f"A sampled profile of {case.name}, again", f"{sampled.counted} programs", times[1], limit=3
    )
    full = run(*launch.args, profile=True, sample=False).totals
    ratios = [sampled.totals[name] / number for name, number in full.items() if number]
    worst = max(max(ratio, 1 / ratio) for ratio in ratios)
    yield Measurement(f"The worst count of that sample of {case.name}", size, worst, limit=1.02, unit="x")


def rows() -> Iterator[Measurement]:
    yield from map(_beside_a_checked_run, SIZES)
    causal, matmul = CASES["attention_causal"], CASES["matmul_grouped"]
    yield from _sampled(causal, _attention(causal), f"{HEADS} heads of {TOKENS:,} tokens")
    yield from _sampled(matmul, matmul.launch(4096), "4096^3")
