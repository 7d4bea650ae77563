"""Shared memory: how much each op needs, for how long, and where it goes."""

from workbench.passes.memory.allocation.allocators import (
    allocator_of,
    conversion_of,
    placed_buffers,
    scratch_of,
)
from workbench.passes.memory.allocation.buffers import OFFSET, TOTAL, Buffer
from workbench.passes.memory.allocation.limits import check_fits, shared_memory_limit, would_fit
from workbench.passes.memory.allocation.liveness import allocations_behind
from workbench.passes.memory.allocation.sizes import RESERVED, SCRATCH, Size

__all__ = [
    "OFFSET",
    "RESERVED",
    "SCRATCH",
    "TOTAL",
    "Buffer",
    "Size",
    "allocations_behind",
    "allocator_of",
    "check_fits",
    "conversion_of",
    "placed_buffers",
    "scratch_of",
    "shared_memory_limit",
    "would_fit",
]
