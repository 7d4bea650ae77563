"""The rules for NVIDIA's own ops. They emit PTX as text, so they serve any target that can run that."""

from __future__ import annotations

from workbench.hardware import Gpu
from workbench.passes.lowering.context import Rule
from workbench.targets.cuda import (
    launch_control,
    mbarriers,
    packed,
    partitions,
    tcgen05,
    tensor_maps,
    tensor_memory,
    tma,
    warp_group,
)


def rules_for(gpu: Gpu) -> dict[str, Rule]:
    """A target that takes these also needs `partitions.run_kernel` and `partitions.barrier`."""
    tables = [
        (mbarriers.RULES | partitions.RULES | warp_group.FENCES, True),
        (mbarriers.HOPPER_RULES | tensor_maps.RULES | tma.RULES, gpu.has_async_proxy),
        (tma.GATHER, gpu.has_tma_gather),
        (tma.SCATTER, gpu.has_tma_scatter),
        (warp_group.RULES, gpu.has_wgmma),
        (tensor_memory.RULES | tcgen05.RULES, gpu.has_tensor_memory),
        (launch_control.RULES, gpu.has_launch_control),
        (packed.RULES, gpu.has_packed_f32),
    ]
    return {name: rule for table, has_it in tables if has_it for name, rule in table.items()}
