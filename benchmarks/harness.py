"""What a topic is written with. A topic is a file `benchmarks/<topic>.py` with `rows() -> Iterator[Row]`."""

import gc
import os
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

CPU_CLOCK = "BENCHMARKS_CPU_CLOCK"  # in the environment, so that a peer in a child uses the same clock
T = TypeVar("T")


@dataclass(frozen=True)
class Measurement:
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


def geometric_mean(work: str, rows: Sequence[Measurement], target: float | None) -> Measurement:
    ours = statistics.geometric_mean(row.ours for row in rows)
    peer = statistics.geometric_mean(row.peer for row in rows if row.peer)
    return Measurement(work, f"geometric mean of {len(rows)}", ours, peer, rows[0].peer_name, target)
