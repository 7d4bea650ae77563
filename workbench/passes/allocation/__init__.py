"""Shared memory: how much each op needs, for how long, and where it goes."""

from workbench.passes.allocation.buffers import OFFSET, TOTAL, Buffer, placed_buffers
from workbench.passes.allocation.limits import check_fits, shared_memory_limit
from workbench.passes.allocation.liveness import allocations_behind
from workbench.passes.allocation.sizes import SCRATCH, Size, conversion_of

__all__ = [
    "OFFSET",
    "SCRATCH",
    "TOTAL",
    "Buffer",
    "Size",
    "allocations_behind",
    "check_fits",
    "conversion_of",
    "placed_buffers",
    "shared_memory_limit",
]
