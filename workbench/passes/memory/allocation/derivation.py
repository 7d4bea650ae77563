"""The steps by which a conversion's scratch comes to its size, under both schemes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from workbench.layouts.conversion import Conversion
from workbench.layouts.linear import Masks
from workbench.layouts.meaning import shape_text
from workbench.layouts.scratch import VECTOR_BITS
from workbench.passes.memory.allocation.sizes import counted


class Reason(NamedTuple):
    """A step that is not yet tied to an op: equal conversions share it."""

    rule: str
    why: str
    decision: str
    facts: dict[str, Any]


@lru_cache(maxsize=1024)
def derivation(cost: Conversion) -> tuple[Reason, ...]:
    return (*_swizzled(cost), *_padded(cost))


def _swizzled(cost: Conversion) -> tuple[Reason, ...]:
    scratch = cost.swizzled
    vector, trips = 1 << len(scratch.vector), 1 << len(scratch.repetitions)
    total = scratch.elements * trips

    def named(masks: Masks) -> str:
        return ", ".join(str(list(cost.source.unpack(mask))) for mask in masks) or "none"

    return (
        Reason(
            "swizzled-vector",
            f"Bases that both layouts keep in registers: {named(scratch.common)}. "
            f"For {' and '.join(scratch.instructions)}, these lie side by side: {named(scratch.vector)}. "
            f"That is at most {VECTOR_BITS} bits, at {cost.bits} bits an element.",
            f"{counted(vector, 'element')} an access",
            {"vector": vector},
        ),
        Reason(
            "swizzled-repetitions",
            f"Lanes that are served together differ in: {named(scratch.lanes)}. "
            "Left to choose a row of banks: "
            f"{named(scratch.free)}. "
            f"Of those, in both layouts' registers and in no one instruction: {named(scratch.repetitions)}. "
            "Each of these lets one half go through after the other.",
            counted(trips, "round trip"),
            {"round_trips": trips},
        ),
        Reason(
            "swizzled-size",
            f"{total:,} elements / {counted(trips, 'round trip')} x {cost.bits // 8} bytes.",
            f"{scratch.bytes:,} bytes if swizzled",
            {"swizzled_bytes": scratch.bytes},
        ),
    )


def _padded(cost: Conversion) -> tuple[Reason, ...]:
    scratch = cost.padded
    shape, dim = scratch.repetition_shape, scratch.padded_dim
    if cost.crosses_ctas:
        tiles = "The CTAs hold different parts before and after, so a CTA's whole part goes through at once."
    else:
        tiles = (
            f"The source repeats a tile of {shape_text(scratch.source_tile)} and the destination one of "
            f"{shape_text(scratch.destination_tile)}; one round takes the larger in each dimension."
        )
    if scratch.padding:
        padding = f"The longer vector pads dimension {dim} by {scratch.padding}"
    else:
        padding = "A single row needs no padding"
    return (
        Reason("repetition-shape", tiles, shape_text(shape), {"repetition_shape": shape}),
        Reason(
            "vector-lengths",
            f"The source's registers run along dimension {cost.source.order[0]} and the destination's "
            f"along {dim}. "
            "A load is as long as its thread's run if the destination's is along the last dimension "
            "(or, in 3.4, if it takes an MMA's result), and a store if both are; otherwise 1.",
            f"in {scratch.in_vector}, out {scratch.out_vector}",
            {"in_vector": scratch.in_vector, "out_vector": scratch.out_vector},
        ),
        Reason(
            "vector-clamp",
            f"An access stays within a row of {shape[dim]}, and within {VECTOR_BITS} bits: "
            f"{VECTOR_BITS // cost.bits} elements of {cost.bits} bits.",
            f"in {scratch.clamped[0]}, out {scratch.clamped[1]}",
            {"in_vector": scratch.clamped[0], "out_vector": scratch.clamped[1]},
        ),
        Reason(
            "padded-size",
            f"{padding}: {shape_text(scratch.padded_shape)} x {cost.bits // 8} bytes.",
            f"{scratch.bytes:,} bytes if padded",
            {"padded_bytes": scratch.bytes},
        ),
    )
