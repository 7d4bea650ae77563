"""Leaves each MMAv5 op as `tcgen05.mma` is: asynchronous, and with its scales in tensor memory.

It mirrors Triton's MMALowering, after which it finds nothing to do.
"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.ir.attributes import UNIT, Attribute
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import TENSOR_MEMORY, MemDescType, memdesc
from workbench.layouts import TensorMemoryScales
from workbench.passes.inserting import Site
from workbench.passes.memory import mbarriers
from workbench.passes.memory.allocation.sizes import is_shared
from workbench.passes.pipelining.load_latencies import MMAS
from workbench.passes.plans.tensor_core import BLOCK_LINES, SCALED
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

_SCALES = ("a_scale", "b_scale")


@compiler_pass
def lower_mma(graph: Graph) -> Iterator[Step]:
    """Run it before `allocate-shared-memory`, since it adds mbarriers."""
    for mma in mmas_to_lower(graph):
        sources = [mma.operand(name) for name in _shared_scales(mma)]
        for name in _shared_scales(mma):
            yield _copy_scales(mma, name)
        if _is_synchronous(mma):
            yield _wait_for(mma, sources)


def mmas_to_lower(graph: Graph) -> list[Op]:
    return [mma for mma in graph.ops(*MMAS) if _is_synchronous(mma) or _shared_scales(mma)]


def _is_synchronous(mma: Op) -> bool:
    """From 3.5, Gluon's ops never pass through MMALowering, and their kernel has to commit and wait itself.

    Only those give a token without taking one.
    """
    is_gluons = mma.results and not mma.operand_group("acc_dep") and _has_is_async(mma.graph)
    return not (mma.attr("is_async") or mma.operand_group("barriers") or is_gluons)


def _has_is_async(graph: Graph) -> bool:
    return not graph.syntax or graph.syntax.release >= "3.5"


def _shared_scales(mma: Op) -> list[str]:
    return [name for name in _SCALES if mma.name == SCALED and is_shared(mma.operand(name).type)]


def _copy_scales(mma: Op, name: str) -> Step:
    graph, source, total = mma.graph, mma.operand(name), mma.operand("d").type
    assert isinstance(source.type, MemDescType) and isinstance(total, MemDescType)
    lines, given = total.shape[-1 if name == "b_scale" else 0], source.type
    lines = given.shape[0] if given.rank == 2 and given.shape[0] >= lines else max(lines, BLOCK_LINES)
    type_ = memdesc(
        (lines, max(1, given.size // lines)), given.element, TensorMemoryScales(), TENSOR_MEMORY, True
    )
    scales = graph.create("ttng.tmem_alloc", (), [type_], before=mma, result_name=name).result
    copy = graph.create("ttng.tmem_copy", [source, scales], before=mma)
    # The scales follow the two factors, the accumulator and its token.
    mma.set_operand(3 + len(mma.operand_group("acc_dep")) + _SCALES.index(name), scales)
    why = (
        "The tensor core reads scales only from tensor memory, and copies in order with its multiplications."
    )
    return Step("copy-scales", why, [mma, copy], [scales], "copied to tensor memory")


def _wait_for(mma: Op, sources: list[Value]) -> Step:
    """The wait depends on the sources of copies, which keeps their bytes from being given out before it."""
    mbarrier, after = mbarriers.allocate(Site(mma), "done"), Site(mma.next or mma)
    report_to(mma, mbarrier)
    wait = mbarriers.wait(after, mbarrier, Site(mma).constant(0), mma.operand("pred"), sources)
    mbarriers.retire(after, mbarrier)
    why = "The tensor core can only report to an mbarrier, so the op gets one, and a wait for it."
    return Step("wait", why, [mma, wait], [mbarrier], "made asynchronous")


def report_to(mma: Op, mbarrier: Value) -> None:
    """Make a synchronous MMA asynchronous: it arrives at the mbarrier when it is done."""
    enabled = mma.operand("pred")
    if SEGMENTS in mma.attrs:
        mma.set_attr(SEGMENTS, [*mma.attr(SEGMENTS)[:-2], 1, 1])
    mma.set_operands([*mma.operands, mbarrier, enabled])
    if _has_is_async(mma.graph):
        mma.set_attr("is_async", Attribute(UNIT))
