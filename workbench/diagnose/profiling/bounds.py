"""The least time that a GPU's bandwidth and its tensor cores allow. No other time is predicted."""

from __future__ import annotations

from typing import NamedTuple

from workbench.hardware import Gpu

_HALF_BITS = 16


class LeastTime(NamedTuple):
    """In seconds, at the vendor's peak figures for `product`. Where we lack a figure, its time is None."""

    product: str
    #: Each sector that the launch reads or writes counts once, as with perfect caches that start cold.
    bytes: int
    bandwidth: float | None
    tensor_cores: float | None

    @property
    def seconds(self) -> float:
        return max(self.bandwidth or 0, self.tensor_cores or 0)

    @property
    def bound(self) -> str:
        return "tensor cores" if (self.tensor_cores or 0) > (self.bandwidth or 0) else "bandwidth"

    def __str__(self) -> str:
        if self.bandwidth is None:
            return "unknown, since workbench has no figures for this GPU"
        parts = [f"{self.bytes:,} bytes take {_duration(self.bandwidth)}"]
        if self.tensor_cores != 0:
            took = _duration(self.tensor_cores) if self.tensor_cores else "an unknown time"
            parts.append(f"the matrix instructions {took}")
        return f"{_duration(self.seconds)} on the {self.product}, bound by {self.bound} ({'; '.join(parts)})"


def least_time(gpu: Gpu, footprint: int, multiply_add_bits: float) -> LeastTime:
    """A tensor core is at best twice as quick on factors of half the bits."""
    operations = 2 * multiply_add_bits / _HALF_BITS
    tensor_cores = operations / gpu.tensor_flops if gpu.tensor_flops else None if operations else 0.0
    return LeastTime(
        gpu.product, footprint, footprint / gpu.bandwidth if gpu.bandwidth else None, tensor_cores
    )


def _duration(seconds: float) -> str:
    scale, unit = next(
        (each for each in ((1, "s"), (1e3, "ms"), (1e6, "us")) if seconds * each[0] >= 1), (1e9, "ns")
    )
    return f"{seconds * scale:.1f} {unit}"
