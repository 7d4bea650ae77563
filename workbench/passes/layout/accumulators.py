"""Turns a `tt.dot` into a `tcgen05` MMA, whose accumulator is in tensor memory and not in registers."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.hardware.tensor_memory import LANES
from workbench.ir.graph import Op, Value
from workbench.ir.ops.row import SEGMENTS
from workbench.ir.types import I1, TENSOR_MEMORY, MemDescType, TensorType, memdesc
from workbench.layouts import TensorMemory
from workbench.passes.control_flow import is_zero
from workbench.passes.inserting import Site
from workbench.passes.plans.tensor_core import MOST_COLUMNS
from workbench.passes.rewriting import remove_carried
from workbench.passes.step import Step


def accumulator_type(dot: Op) -> MemDescType:
    total = dot.result.type
    assert isinstance(total, TensorType)
    encoding = TensorMemory(min(LANES, total.shape[0]), min(MOST_COLUMNS, total.shape[1]))
    return memdesc(total.shape, total.element, encoding, TENSOR_MEMORY, mutable=True)


def use_tensor_memory(dot: Op) -> Iterator[Step]:
    """The dot's factors are in shared memory already."""
    (a, b, addend), total, site = dot.operands, dot.result, Site(dot)
    loop = dot.block.parent if dot.block.parent.name == "scf.for" else None
    outside = Site(loop or dot)
    buffer = outside.value(total.name, "ttng.tmem_alloc", [], accumulator_type(dot))
    true = outside.constant(1, I1)

    def store(at: Site, value: Value) -> None:
        at.create("ttng.tmem_store", [buffer, value, true])

    def load(at: Site, value: Value) -> None:
        value.replace_all_uses_with(at.value(value.name, "ttng.tmem_load", [buffer], value.type))

    stays = loop is not None and _only_accumulates(loop, dot)
    if not stays and not is_zero(addend):
        store(site, addend)
    adds = site.constant(0, I1) if is_zero(addend) else true
    mma = site.create("ttng.tc_gen5_mma", [a, b, buffer, adds, true], **{SEGMENTS: [1, 1, 1, 0, 1, 1, 0, 0]})
    if loop and stays:
        store(outside, loop.operands[2 + addend.index])
        load(Site(loop.next or loop), loop.results[addend.index - 1])
        dot.replace_with(addend)
        remove_carried(loop, addend)
        why = "Nothing else in the loop uses the sums, so they stay in tensor memory until it ends."
    else:
        load(site, total)
        dot.erase()
        why = "Other ops use the sums, so threads load them from tensor memory after each product."
    yield Step("accumulator", why, [mma], [buffer], "stays through the loop" if stays else "loaded at once")


def _only_accumulates(loop: Op, dot: Op) -> bool:
    addend = dot.operands[2]
    is_carried = addend.owner is loop.body and addend.uses == [(dot, 2)]
    return is_carried and dot.result.uses == [(loop.body.terminator, addend.index - 1)]
