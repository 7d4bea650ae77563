"""The ops that set up, await and retire mbarriers, singly or one for each slot of a ring."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.graph import Op, Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import I64, MemDescType, memdesc
from workbench.layouts import SwizzledShared
from workbench.passes.inserting import Site


def allocate(site: Site, called: str, slots: int = 0) -> Value:
    """Each of them expects one arrival in a phase."""
    type_ = memdesc((slots, 1) if slots else (1,), I64, SwizzledShared(1, 1, 1, (0,)), mutable=True)
    made = site.value(called, "ttg.local_alloc", [], type_)
    for mbarrier in _each(site, made):
        site.create("ttng.init_barrier", [mbarrier], count=1)
    return made


def wait(
    site: Site, mbarrier: Value, phase: Value, when: Value | None = None, keeps: Sequence[Value] = ()
) -> Op:
    """The buffers in `keeps` stay allocated until then."""
    condition = [when] if when else []
    sizes = {SEGMENTS: [1, 1, len(condition), len(keeps)]}
    return site.create("ttng.wait_barrier", [mbarrier, phase, *condition, *keeps], **sizes)


def retire(site: Site, allocated: Value) -> None:
    for mbarrier in _each(site, allocated):
        site.create("ttng.inval_barrier", [mbarrier])


def _each(site: Site, allocated: Value) -> list[Value]:
    assert isinstance(allocated.type, MemDescType)
    if allocated.type.rank == 1:
        return [allocated]
    return [site.slot(allocated, site.constant(index)) for index in range(allocated.type.shape[0])]
