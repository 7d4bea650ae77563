"""`convert_layout`: by renaming registers, by shuffles, or through shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import xor

from workbench.ir.graph import Op
from workbench.layouts.gf2 import Span, all_sums
from workbench.layouts.thread_layout import ThreadLayout, positions
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.memory.allocation import conversion_of, scratch_of
from workbench.passes.plans.conversions import plan_conversion
from workbench.passes.plans.registers import bytes_of


@lowers("ttg.convert_layout")
def convert_layout(cx: Lowering, op: Op) -> None:
    old, new, values = cx.layout(op.operands[0]), cx.layout(op.result), cx[op.operands[0]]
    conversion = conversion_of(op)
    cx.explain("convert-layout", conversion.why, conversion.kind)
    if conversion.kind == "shared":
        cx[op.result] = through_shared_memory(cx, op, old, new, values)
    elif conversion.kind == "warp":
        owners = Span(old.register + old.lane)
        within_warp = ThreadLayout(new.shape, new.register, new.lane, list(map(xor, old.warp, new.warp)))
        cx[op.result] = from_other_lanes(
            cx, old, values, cx.indices(within_warp, lambda e: owners.solve(e) or 0)
        )
    else:
        cx[op.result] = [values[old.register_of[element]] for element in new.elements]


def from_other_lanes(
    cx: Lowering, layout: ThreadLayout, values: Sequence[Reg], owners: Sequence[Reg]
) -> list[Reg]:
    """Fetch values within a warp. An owner is a lane number, followed by the bits of a register number.

    A shuffle cannot choose a register, so every register that an owner may name is fetched, and one selected.
    """
    b = cx.b
    wanted: dict[Reg, dict[int, None]] = {}
    requests = []
    for owner in owners:
        lane, register = b.lshr(owner, len(layout.register)), b.and_(owner, layout.count - 1)
        varying = 0 if register.const is not None else (register.root or register).may
        candidates = [register.offset + bits for bits in all_sums([1 << at for at in positions(varying)])]
        wanted.setdefault(lane, {}).update(dict.fromkeys(candidates))
        requests.append((lane, register, candidates))
    fetched = {
        lane: dict(zip(registers, cx.shuffle([values[at] for at in registers], lane), strict=True))
        for lane, registers in wanted.items()
    }
    results = []
    for lane, register, (first, *others) in requests:
        value = fetched[lane][first]
        for candidate in others:
            value = b.select(b.compare("eq", register, candidate), fetched[lane][candidate], value)
        results.append(value)
    return results


def through_shared_memory(
    cx: Lowering, op: Op, old: ThreadLayout, new: ThreadLayout, values: Sequence[Reg]
) -> list[Reg]:
    """Store and load in as many rounds as the scratch makes necessary. A round fixes some register bits."""
    b, size, elements = cx.b, bytes_of(op.result.type), math.prod(old.shape)
    rounds, writers, readers, columns, _ = plan_conversion(
        old, new, size, scratch_of(op).bytes, cx.target.gpu
    )
    cx.explain(
        "rounds",
        f"The scratch holds {elements >> len(rounds):,} of {elements:,} elements, "
        "swizzled to avoid bank conflicts.",
        f"{1 << len(rounds)} round{'s' * bool(rounds)}",
    )
    buffer = Buffer(cx, cx.allocation(op), size, columns)
    # Where a round fixes a bit of the reader's thread, every thread loads each time and keeps its own turn's.
    by_thread = sum(bit for bit in rounds if bit not in new.register)
    loaded: dict[int, Reg] = {}
    for fixed in all_sums(rounds):
        if loaded:
            cx.target.barrier(b)
        buffer.store(writers, [values[old.register_of[fixed ^ element]] for element in writers.elements])
        cx.target.barrier(b)
        for element, value in zip(readers.elements, buffer.load(readers, values[0].type), strict=True):
            if (key := fixed & ~by_thread ^ element) in loaded:
                turn = b.linear([basis & by_thread for basis in new.thread], cx.thread)
                value = b.select(b.compare("eq", turn, fixed & by_thread), value, loaded[key])
            loaded[key] = value
    return [loaded[element] for element in new.elements]
