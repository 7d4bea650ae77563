"""How a load, a store or a copy is vectorised."""

from __future__ import annotations

from typing import NamedTuple

from workbench.hardware import WIDEST_ACCESS
from workbench.ir.graph import Op, Value
from workbench.layouts.gf2 import log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.plans.registers import element_size
from workbench.passes.plans.widths import Axes


class VectorPlan(NamedTuple):
    """The steps between the elements that one access moves together, and what allows no more."""

    steps: list[int]
    why: str


def plan_vectors(
    op: Op, layout: ThreadLayout, axes: Axes, pointer: Value, mask: Value | None, offsets: Value | None = None
) -> VectorPlan:
    """For a tensor of pointers, or for one pointer and a tensor of offsets."""
    # What Triton proved of the first registers, before it rewrote the addresses.
    promised = op.attr("contiguity", 1) if axes.takes_promises else 1
    most = WIDEST_ACCESS // element_size(pointer.type)
    best = VectorPlan([], "a thread holds no two neighbouring elements")
    for dim in reversed(range(len(layout.shape))):
        if (held := layout.run(dim)) == 1:
            continue
        width, why = axes.likely.vector_width(pointer, dim, mask, offsets)
        if width < promised and layout.register[0] == 1 << layout.shift(dim):
            width, why = promised, f"the op promises a contiguity of {promised}"
        if held < width:
            width, why = held, f"the layout gives a thread runs of {held} elements along dimension {dim}"
        if most <= width:
            width, why = most, f"addresses, mask and layout allow {WIDEST_ACCESS} bytes, the widest access"
        if not best.steps or log2(width) > len(best.steps):
            best = VectorPlan([1 << layout.shift(dim) + bit for bit in range(log2(width))], why)
    return best
