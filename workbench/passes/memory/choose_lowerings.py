"""Choose how histograms are counted, and give ops the scratch and the layouts that their lowerings need.

It runs before `allocate-shared-memory`, which gives an op its `workbench.scratch_bytes`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from workbench.errors import Error
from workbench.hardware import gpu_for
from workbench.ir.checks import check_runnable
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.ops import row_of
from workbench.ir.types import TensorDescType, TensorType, bit_width
from workbench.layouts import LinearLayout, linear_encoding, linear_layout
from workbench.passes.memory.allocation import OFFSET, scratch_of
from workbench.passes.memory.allocation.allocators import reserve
from workbench.passes.memory.allocation.sizes import ATOMICS, element_bytes
from workbench.passes.memory.stay_within_limit import stay_within_limit
from workbench.passes.plans.exchanges import (
    COPIES,
    COUNTER_BYTES,
    ROW_OPS,
    can_reorder_in_threads,
    row_number_scratch,
    scan_scratch,
)
from workbench.passes.plans.partitions import SPECIALIZE, captures_of, spelt_out_capture_bytes
from workbench.passes.plans.registers import thread_layout_of
from workbench.passes.plans.tensor_maps import uses_tensor_maps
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
    bins, gpu = result.size, gpu_for(target or histogram.graph.target, histogram.graph.warp_size)
    if algorithm == "ballots":
        return Choice(0, "Ballots were asked for.")
    if algorithm == "auto" and not scratch_of(histogram).bytes:
        return Choice(0, "There is one warp and hardly any bins, so ballots need no shared memory.")
    if algorithm == "auto" and gpu.is_amd and bins <= histogram.graph.warp_size:
        return Choice(
            0, f"Each lane has at most one of the {bins} bins, and on AMD a ballot is just a comparison."
        )
    why = (
        "Atomics were asked for."
        if algorithm == "atomics"
        else f"An atomic is one instruction a value, while the work of ballots grows with the {bins} bins."
    )
    if OFFSET in histogram.attrs:
        return Choice(1, f"{why} Its scratch has been placed already, with room for one copy of the bins.")
    room = (
        MOST_BYTES_OF_COPIES
        if _is_narrow(histogram.operands[0])
        else FREE_BYTES_PER_WARP * histogram.graph.num_warps
    )
    room = min(room, MOST_BYTES_OF_COPIES, (gpu.shared_bytes or MOST_BYTES_OF_COPIES * 2) // 2)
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
    check_runnable(graph)
    for op in ops_with_a_choice(graph):
        if op.name == "tt.histogram":
            copies, why = choose(op, histogram, target)
            op.set_attr(COPIES, copies or None)
            yield Step("histogram", why, [op], decision=f"atomics, {copies} copies" if copies else "ballots")
            yield from reserve(op, _bytes_of_bins(op, copies), target)
        elif op.name == "tt.scan":
            yield from reserve(op, scan_scratch(op), target)
        elif op.name in ROW_OPS:
            yield from reserve(op, row_number_scratch(op), target)
        elif op.name in ATOMICS:
            yield from reserve(op, _bytes_between_warps(op), target)
        elif op.name == SPECIALIZE:
            yield from reserve(op, spelt_out_capture_bytes(op), target)
        elif not can_reorder_in_threads(op):
            yield _reorder_then_convert(op)
    yield from stay_within_limit(graph, target)


def ops_with_a_choice(graph: Graph) -> list[Op]:
    ops = graph.ops("tt.histogram", "tt.scan", "tt.cat", "tt.reshape", SPECIALIZE, *ROW_OPS, *ATOMICS)
    return [
        op
        for op in ops
        if (op.name != "tt.reshape" or op.attr("allow_reorder"))
        and (op.name not in ATOMICS or _bytes_between_warps(op))
        and (op.name != SPECIALIZE or _captures_spelt_out_descriptor(op))
    ]


def _captures_spelt_out_descriptor(op: Op) -> bool:
    """Triton's scratch has room only for the address of a tensor map."""
    has_one = any(isinstance(value.type, TensorDescType) for value in captures_of(op))
    return has_one and not uses_tensor_maps(op.graph)


def _bytes_of_bins(histogram: Op, copies: int) -> int:
    return cast(TensorType, histogram.result.type).size * copies * COUNTER_BYTES


def _bytes_between_warps(atomic: Op) -> int:
    """The bytes of a tensor of old values that other warps need. Within a warp, shuffles hand them on."""
    result = atomic.result.type
    if not isinstance(result, TensorType) or not atomic.result.users:
        return 0
    layout = thread_layout_of(result)
    return result.size * element_bytes(result) if layout.copy_bits >> len(layout.lane) else 0


def _reorder_then_convert(op: Op) -> Step:
    source, wanted = cast(TensorType, op.operands[0].type), cast(TensorType, op.result.type)
    assert source.encoding is not None
    layout = linear_layout(source.encoding, source.shape).reshape([source.size])
    if op.name == "tt.cat":
        layout *= LinearLayout.identity(2, "register", "dim0")
    op.result.set_type(wanted.with_encoding(linear_encoding(layout.reshape(wanted.shape))))
    convert = op.graph.create("ttg.convert_layout", [op.result], [wanted], after=op)
    op.result.replace_all_uses_with(convert.result, except_in=convert)
    why = (
        "Its layouts keep copies in different threads, "
        "so elements stay where they are and are then converted."
    )
    return Step("reorder", why, [op, convert], decision="convert_layout")
