"""Shared memory: how much each op needs, for how long, and where it goes."""

from workbench.passes.allocation.buffers import OFFSET, TOTAL, Buffer, placed_buffers
from workbench.passes.allocation.limits import check_fits, shared_memory_limit
from workbench.passes.allocation.liveness import allocations_behind
from workbench.passes.allocation.sizes import RESERVED, SCRATCH, Size, conversion_of, scratch_of

__all__ = [
    "OFFSET",
    "RESERVED",
    "SCRATCH",
    "TOTAL",
    "Buffer",
    "Size",
    "allocations_behind",
    "check_fits",
    "conversion_of",
    "placed_buffers",
    "scratch_of",
    "shared_memory_limit",
]
