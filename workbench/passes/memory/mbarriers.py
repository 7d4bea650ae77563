"""The ops that set up, await and retire mbarriers, singly or one for each slot of a ring."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.graph import Op, Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import I64, MemDescType, memdesc
from workbench.layouts import SwizzledShared
from workbench.passes.inserting import Site

#: On an arrival that counts one for each warp: each may arrive for itself, and so needs no barrier first.
#: Triton ignores the mark. One of its threads then arrives for all, which means the same.
BY_WARPS = "workbench.by_warps"


def allocate(site: Site, called: str, slots: int = 0, arrivals: int = 1) -> Value:
    type_ = memdesc((slots, 1) if slots else (1,), I64, SwizzledShared(1, 1, 1, (0,)), mutable=True)
    made = site.value(called, "ttg.local_alloc", [], type_)
    for mbarrier in _each(site, made):
        site.create("ttng.init_barrier", [mbarrier], count=arrivals)
    return made


def wait(
    site: Site, mbarrier: Value, phase: Value, when: Value | None = None, keeps: Sequence[Value] = ()
) -> Op:
    """The buffers in `keeps` stay allocated until then."""
    condition = [when] if when else []
    sizes = {SEGMENTS: [1, 1, len(condition), len(keeps)]}
    return site.create("ttng.wait_barrier", [mbarrier, phase, *condition, *keeps], **sizes)


def arrive_by_warps(site: Site, mbarrier: Value, warps: int, *when: Value) -> Op:
    return site.create("ttng.arrive_barrier", [mbarrier, *when], count=warps, **{BY_WARPS: True})


def arrives_by_warps(op: Op) -> bool:
    return op.name == "ttng.arrive_barrier" and BY_WARPS in op.attrs


def retire(site: Site, allocated: Value) -> None:
    for mbarrier in _each(site, allocated):
        site.create("ttng.inval_barrier", [mbarrier])


def _each(site: Site, allocated: Value) -> list[Value]:
    assert isinstance(allocated.type, MemDescType)
    if allocated.type.rank == 1:
        return [allocated]
    return [site.slot(allocated, site.constant(index)) for index in range(allocated.type.shape[0])]
