"""Launches that restate public reports of wrong results, and Triton's history of any kernel."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from support.kernels.case import SOURCES
from support.kernels.ir import CACHE, key_of
from support.wheels import wheel
from workbench.dumps.capture import DUMPING, history_of
from workbench.dumps.history import History
from workbench.dumps.jobs import Job, Outcome, run_jobs
from workbench.errors import Place
from workbench.files import write_file


def outcome_for(job: Job, release: str) -> Outcome:
    """With its dump. It is cached beside the kernel set."""
    last = "ptx" if job.target.startswith("cuda") else "llir"
    job = replace(job, last_stage=last, environment={**job.environment, **DUMPING})
    cached = CACHE / release / "histories" / key_of(job)
    if not cached.exists():
        [outcome] = run_jobs([job], wheel(release))
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_file(cached, pickle.dumps(outcome))
    return pickle.loads(cached.read_bytes())


def history_for(job: Job, release: str) -> History:
    """As `wb.capture` would give it under that release."""
    return history_of(outcome_for(job, release), job.function, Place(job.file))


class Report(NamedTuple):
    source: str  # "file.function"
    signature: dict[str, str]
    constants: dict[str, int]
    arguments: Callable[[], list[Any]]
    grid: int = 1
    num_warps: int = 4

    def history(self, release: str, target: str = "cuda:90") -> History:
        return history_for(self.job(target), release)

    def job(self, target: str) -> Job:
        group, _, function = self.source.partition(".")
        file, options = str(SOURCES / f"{group}.py"), {"num_warps": self.num_warps}
        return Job(file, function, self.signature, self.constants, target, options)


def _small(dtype: str, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def _zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


_F32, _F16, _I32 = "*fp32:16", "*fp16:16", "*i32:16"
REPORTS = {
    "empty_inner_loop": Report(
        "miscompiled.window_sums",
        {"src": _F32, "dst": _F32, "rows": "i32", "first": "i32", "last": "i32"},
        {"N": 128},
        lambda: [_zeros(8, 128) + 1, _zeros(3, 128) + 1, 3, 6, 2],
    ),
    "running_totals": Report(
        "miscompiled.running_totals",
        {"src": _F32, "before": _F32, "total": _F32, "chunks": "i32"},
        {"ROWS": 8, "COLS": 512},
        lambda: [_small("f4", 3, 8, 512), _zeros(3, 8), _zeros(8), 3],
    ),
    "sum_over_last_axis": Report(
        "miscompiled.outer_sum",
        {"a": _F32, "b": _F32, "dst": _F32},
        {"N": 16},
        lambda: [*_small("f4", 2, 16, 16), _zeros(16, 16)],
    ),
    "index_used_late": Report(
        "miscompiled.mark",
        {"slots": _I32, "dst": _I32, "enabled": "i32", "steps": "i32"},
        {},
        lambda: [np.arange(12, dtype=np.int32), np.zeros(12, np.int32), 2, 12],
    ),
    "operand_with_second_user": Report(
        "miscompiled.product_and_sums",
        {"a": _F16, "b": _F16, "dst": _F32, "sums": _F32, "steps": "i32"},
        {"T": 64},
        lambda: [*_small("f2", 2, 6, 64, 64), *_zeros(2, 64, 64), 6],
    ),
    "refill_after_wait": Report(
        "unordered.refill",
        {"a": _F16, "b": _F16, "dst": _F32, "steps": "i32"},
        {},
        lambda: [_small("f2", 128, 64), _small("f2", 3, 64, 64), _zeros(128, 64), 3],
        num_warps=8,
    ),
    "no_proxy_fence": Report(
        "unordered.gluon_wgmma",
        {"a": _F16, "b": _F16, "c": _F32},
        {},
        lambda: [*_small("f2", 2, 64, 64), _zeros(64, 64)],
    ),
    "read_back": Report(
        "miscompiled.scale_then_read_earlier",
        {"buf": _F32, "dst": _F32},
        {"N": 512},
        lambda: [np.arange(512, dtype=np.float32), _zeros(512)],
    ),
    "page_offset": Report(
        "miscompiled.read_page",
        {"cache": "*i8:16", "table": _I32, "dst": "*i8:16", "page_stride": "i32:16"},
        {"N": 128},
        lambda: [np.empty((2100, 2**20), np.int8), np.int32([3, 2090]), np.zeros((2, 128), np.int8), 2**20],
        grid=2,
    ),
    "tf32_product": Report(
        "miscompiled.square",
        {"a": _F32, "dst": _F32},
        {},
        lambda: [np.random.default_rng(0).normal(0, 10, (32, 32)).astype(np.float32), _zeros(32, 32)],
    ),
    "crash": Report("miscompiled.twin_sums", {"dst": "*i32", "n": "i32"}, {}, lambda: [np.int32([0]), 3]),
}
