"""Choose how histograms are counted, and reserve the scratch that the chosen lowerings need.

It runs before `allocate-shared-memory`, which gives an op at least its `workbench.scratch_bytes`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from workbench.errors import Error
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.syntax import row_of
from workbench.ir.types import TensorType, bit_width
from workbench.passes.allocation import RESERVED, scratch_of, shared_memory_limit
from workbench.passes.lowering import scan
from workbench.passes.lowering.histogram import COPIES, COUNTER_BYTES
from workbench.passes.registry import compiler_pass
from workbench.passes.step import Step

ALGORITHMS = ("auto", "ballots", "atomics")
#: Shared memory has this many banks, so more copies of the bins would not spare a conflict.
BANKS = 32
#: Larger copies would leave room for too few programs on one multiprocessor to hide the latency of loads.
MOST_BYTES_OF_COPIES = 32 * 1024
#: This much costs no programs at all. Values of 32 bits arrive too slowly for conflicts to be worth more.
FREE_BYTES_PER_WARP = 3 * 1024
#: Clearing and summing a counter costs about as much as the conflicts of this many values.
VALUES_TO_PAY_FOR_A_COUNTER = 4


class Choice(NamedTuple):
    """`copies` of the bins for atomics to add to, or 0 for ballots."""

    copies: int
    why: str


def choose(histogram: Op, algorithm: str, target: str, runs: float = 1) -> Choice:
    """For bins that are cleared once, and then count what the op is given `runs` times."""
    if algorithm not in ALGORITHMS:
        raise Error(
            f"option 'histogram' is one of {', '.join(ALGORITHMS)}, not '{algorithm}'", histogram.place
        )
    source, result = histogram.operands[0].type, histogram.result.type
    assert isinstance(source, TensorType) and isinstance(result, TensorType)
    bins, target = result.size, target or histogram.graph.target or ""
    if algorithm == "ballots":
        return Choice(0, "Ballots were asked for.")
    if algorithm == "auto" and target.startswith("hip") and bins <= histogram.graph.warp_size:
        return Choice(
            0, f"Each lane has at most one of the {bins} bins, and on AMD a ballot is just a comparison."
        )
    why = (
        "Atomics were asked for."
        if algorithm == "atomics"
        else f"An atomic is one instruction a value, while the work of ballots grows with the {bins} bins."
    )
    room = (
        MOST_BYTES_OF_COPIES
        if _is_narrow(histogram.operands[0])
        else FREE_BYTES_PER_WARP * histogram.graph.num_warps
    )
    room = min(room, MOST_BYTES_OF_COPIES, (shared_memory_limit(target) or MOST_BYTES_OF_COPIES * 2) // 2)
    if bins * BANKS * COUNTER_BYTES > room:
        return Choice(
            1,
            f"{why} A copy of the bins for each lane would take over {room:,} bytes, so all share one.",
        )
    if source.size * runs < VALUES_TO_PAY_FOR_A_COUNTER * bins * BANKS:
        return Choice(
            1, f"{why} There are too few values to pay for clearing and summing a copy for each lane."
        )
    return Choice(
        BANKS, f"{why} A copy of the bins for each lane fits, and then no two lanes meet in a bank."
    )


def _is_narrow(values: Value) -> bool:
    """Whether the values are made from elements of under 32 bits, of which memory delivers many more."""
    while bit_width(values.type) >= 32:
        op = values.defining_op
        if op is None or not (row_of(op).pure and op.operands):
            return False
        values = op.operands[0]
    return bit_width(values.type) > 1


@compiler_pass
def choose_lowerings(graph: Graph, histogram: str = "auto", target: str = "") -> Iterator[Step]:
    """`histogram` is auto, ballots or atomics; `target` defaults to the module's."""
    for op in graph.ops("tt.histogram", "tt.scan"):
        if op.name == "tt.histogram":
            copies, why = choose(op, histogram, target)
            op.set_attr(COPIES, copies or None)
            yield Step("histogram", why, [op], decision=f"atomics, {copies} copies" if copies else "ballots")
            needed = cast(TensorType, op.result.type).size * copies * COUNTER_BYTES
        else:
            needed = scan.scratch_needed(op)
        if needed > (usual := scratch_of(op).bytes):
            op.set_attr(RESERVED, needed)
            yield Step(
                "reserve",
                f"This lowering needs more than the usual {usual:,} bytes.",
                [op],
                decision=f"{needed:,} bytes",
            )
