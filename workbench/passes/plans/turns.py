"""Where two groups of warps hand each other the tensor cores, in a loop that is marked for it.

The mark is only a hint about speed. Triton ignores it, and so do we wherever a group could wait for ever.
"""

from __future__ import annotations

from typing import NamedTuple

from workbench.hardware.wgmma import WARP_GROUP
from workbench.ir.graph import Op
from workbench.ir.ops import row_of
from workbench.passes.plans.partitions import SPECIALIZE

TAKES_TURNS = "workbench.takes_turns"


class Turn(NamedTuple):
    """A group has the turn from its `first` dot to its `last`. By `end`, both groups have had theirs."""

    first: Op
    last: Op
    end: Op


def turn_around(op: Op) -> Turn | None:
    """That of the op's loop, if the default warps run it beside one producer."""
    loop = op.block.parent
    if TAKES_TURNS not in loop.attrs or op.graph.num_warps != 2 * WARP_GROUP:
        return None
    holders = [each for each in loop.ancestors() if each.name.startswith(SPECIALIZE)]
    if [len(each.attr("partitionNumWarps", ())) for each in holders] != [1]:
        return None
    ops = loop.body.ops
    dots = [at for at, op in enumerate(ops) if op.name == "ttng.warp_group_dot"]
    waits = [at for at, op in enumerate(ops) if op.name == "ttng.warp_group_dot_wait"]
    if not dots or not waits or waits[-1] < dots[-1]:
        return None
    rows = [(op, row_of(op)) for op in ops[dots[0] : dots[-1]]]
    if any(row.barrier or row.exchange or op.regions or op.name == "tt.call" for op, row in rows):
        return None
    return Turn(ops[dots[0]], ops[dots[-1]], ops[waits[-1]])
