"""How many instructions an async copy takes. The wait pass counts these, and lowering issues them."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from workbench.errors import Error
from workbench.ir.graph import Op
from workbench.ir.ops import Queue, ops_where
from workbench.ir.types import MemDescType, TensorType
from workbench.layouts import buffer_shape, linear_layout

COPIES = ops_where(lambda row: row.queue is Queue.COPIES and row.reads_global)
#: The narrowest access of `cp.async`.
ASYNC_COPY_BITS = 32


class CopyPlan(NamedTuple):
    """`vector` elements of a thread are adjacent in shared memory; every warp issues `instructions` loads.

    Lowering may use narrower loads, and so more of them. It must not issue fewer, whatever the mask.
    """

    vector: int
    instructions: int
    why: str


def copy_plan(copy: Op) -> CopyPlan:
    """The plan of one of `COPIES`, whose first tensor is its pointers or its offsets."""
    types = [value.type for value in copy.operands]
    source = next((type_ for type_ in types if isinstance(type_, TensorType)), None)
    buffer = next((type_ for type_ in types if isinstance(type_, MemDescType)), None)
    if source is None or buffer is None:
        raise copy.error("must copy from a tensor of addresses to shared memory")
    try:
        return plan_between(source, buffer)
    except Error as error:
        raise copy.error(f"has layouts whose instructions cannot be counted: {error.cause}") from None


@lru_cache(maxsize=1024)
def plan_between(source: TensorType, buffer: MemDescType) -> CopyPlan:
    if source.encoding is None or buffer.encoding is None:
        raise Error("a copy needs an encoding on both sides")
    held = linear_layout(source.encoding, source.shape).without_copies()
    stored = linear_layout(buffer.encoding, buffer_shape(buffer.encoding, buffer.alloc_shape))
    vector, elements = held.invert_and_compose(stored).contiguity(), held.inputs["register"]
    if not all(held.masks["warp"]):
        why = "Some warps hold only replicas and issue no load, and the count must be true of every warp."
        return CopyPlan(vector, 0, why)
    why = f"A thread holds {elements} distinct elements, adjacent in shared memory in runs of {vector}."
    return CopyPlan(vector, elements // vector, why)
