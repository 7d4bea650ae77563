"""What scans, histograms, row gathers and reshapes need in order to pass data between threads."""

from __future__ import annotations

import math
from itertools import groupby
from typing import NamedTuple, cast

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.ops import ops_where
from workbench.ir.types import TensorType
from workbench.layouts.thread_layout import ThreadLayout, positions
from workbench.passes.plans.registers import bytes_of, thread_layout_of

#: On a `tt.histogram`, the number of copies of the bins that atomics add to. Without it, ballots count.
COPIES = "workbench.copies"
COUNTER_BYTES = 4
ROW_OPS = ops_where(lambda row: row.takes_descriptor and row.exchange)
ROW_NUMBER_BYTES = 4


def check_axis(layout: ThreadLayout, axis: int) -> None:
    """Each bit of the axis must belong to one register, lane or warp bit, and to nothing else."""
    if not 0 <= axis < len(layout.shape):
        raise Error(f"its tensor has no axis {axis}")
    bits = layout.bits(axis)
    on_axis = sorted(basis for basis in layout.register + layout.thread if basis & bits)
    if on_axis != [1 << at for at in positions(bits)]:
        raise Error("its layout mixes the axis with other bits: convert it to a blocked layout first")


class Run(NamedTuple):
    level: str
    steps: list[int]


def runs_of(layout: ThreadLayout, axis: int) -> list[Run]:
    check_axis(layout, axis)

    def level(step: int) -> str:
        return "register" if step in layout.register else "lane" if step in layout.lane else "warp"

    steps = [1 << at for at in positions(layout.bits(axis))]
    return [Run(name, list(group)) for name, group in groupby(steps, level)]


def scan_scratch(op: Op) -> int:
    """The totals that reach the first run of warps pass through shared memory."""
    layout = thread_layout_of(op.operands[0].type)
    totals = math.prod(layout.shape)
    for run in runs_of(layout, op.attr("axis")):
        if run.level == "warp":
            return totals * sum(bytes_of(value.type) for value in op.operands)
        totals >>= len(run.steps)
    return 0


def row_number_scratch(op: Op) -> int:
    """The bytes in which a gather or a scatter passes its row numbers between threads."""
    return ROW_NUMBER_BYTES * cast(TensorType, op.operand("x_offsets").type).size


def can_reorder_in_threads(op: Op) -> bool:
    """Whether the same threads hold copies before and after, and so each has as many elements as it needs."""
    return thread_layout_of(op.operands[0].type).copy_bits == thread_layout_of(op.result.type).copy_bits
