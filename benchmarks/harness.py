"""What a topic is written with. A topic is a file `benchmarks/<topic>.py` with `rows() -> Iterator[Row]`."""

import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).parents[1]
CPU_CLOCK = "BENCHMARKS_CPU_CLOCK"  # in the environment, so that a peer in a child uses the same clock
T = TypeVar("T")


class Unavailable(Exception):
    """A topic needs something that this machine lacks. The runner says so and goes on."""


@dataclass(frozen=True)
class Row:
    """One cost, where less is better. `target` is the least `peer / ours`; `limit` is the most `ours`."""

    work: str
    size: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    target: float | None = None
    limit: float | None = None
    unit: str = "s"  # or "B", or "x"

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer / self.ours

    @property
    def margin(self) -> float | None:
        """How many times better than its goal it is; under 1 is a miss."""
        if self.target is not None and self.ratio is not None:
            return self.ratio / self.target
        return None if self.limit is None else self.limit / self.ours


def clock() -> float:
    if not os.environ.get(CPU_CLOCK):
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(
    work: Callable[[], T], check: Callable[[T], object], *, runs: int = 7, budget: float = 2
) -> float:
    """Check one run's result (`check` raises, or returns False), then give the best of several runs."""
    if check(work()) is False:
        raise AssertionError("the result is wrong, so it is not timed")
    times: list[float] = []
    while len(times) < runs and sum(times) < budget:
        gc.collect()
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def geometric_mean(work: str, rows: Sequence[Row], target: float) -> Row:
    ours = statistics.geometric_mean(row.ours for row in rows)
    peer = statistics.geometric_mean(row.peer for row in rows if row.peer)
    return Row(work, f"geometric mean of {len(rows)}", ours, peer, rows[0].peer_name, target)


def wheel(release: str) -> Path:
    """The folder that holds this release of Triton."""
    folder = Path(os.environ.get("TRITON_WHEELS", ".wheels"), release).resolve()
    if not (folder / "triton").is_dir():
        raise Unavailable(f"Triton {release} is not under TRITON_WHEELS (run `make wheels`)")
    return folder


def in_child(function: str, *arguments: Any, release: str | None = None, **environment: str) -> Any:
    """Call `package.module:function` in a fresh process that can import this release. Data goes as JSON."""
    script = (
        "import json, pkgutil, sys; out, sys.stdout = sys.stdout, sys.stderr; "
        "json.dump(pkgutil.resolve_name(sys.argv[1])(*json.load(sys.stdin)), out)"
    )
    folders = [ROOT, wheel(release)] if release else [ROOT]
    child = subprocess.run(
        [sys.executable, "-c", script, function],
        input=json.dumps(arguments).encode(),
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(child.stdout)
