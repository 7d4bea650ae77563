"""`tt.gather`: elements chosen along one axis by a tensor of indices."""

from __future__ import annotations

import math

from workbench.ir.graph import Op
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.lowering.tensors.conversions import from_other_lanes
from workbench.passes.memory.allocation.sizes import is_warp_local_gather
from workbench.passes.plans.registers import bytes_of


@lowers("tt.gather")
def gather(cx: Lowering, op: Op) -> None:
    source, indices = op.operands
    b, axis, values = cx.b, op.attr("axis"), cx[source]
    layout, wanted = cx.layout(source), cx.layout(indices)
    if not is_warp_local_gather(op):
        cx.explain(
            "gather",
            "An index may name another warp's element, so the source goes to shared memory.",
            "shared",
        )
        buffer = Buffer.row_major(cx, cx.allocation(op), bytes_of(source.type), math.prod(layout.shape))
        buffer.store(layout, values)
        cx.target.barrier(b)
        elements = cx.indexed_elements(indices, layout.shape, axis)
        cx[op.result] = [
            cx.load_shared(buffer.address_of(element), values[0].type)[0] for element in elements
        ]
        return
    cx.explain(
        "gather", "A warp holds every element that its indices can name, so shuffles fetch them.", "warp"
    )
    owners = Span(layout.register + layout.lane)
    along_axis = [owners.solve(1 << layout.shift(axis) + bit) or 0 for bit in range(log2(layout.shape[axis]))]
    lines = cx.indices(
        ThreadLayout(wanted.shape, wanted.register, wanted.lane, ()),
        lambda element: owners.solve(wanted.in_shape(element, layout.shape, axis)) or 0,
    )
    found = [
        b.xor(line, b.linear(along_axis, b.resize(index, "i32")))
        for line, index in zip(lines, cx[indices], strict=True)
    ]
    cx[op.result] = from_other_lanes(cx, layout, values, found)
