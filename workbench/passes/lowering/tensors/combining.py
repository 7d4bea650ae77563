"""What reductions and scans share: the combiner, and ways to bring its operands together."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.ir.graph import Op
from workbench.layouts.gf2 import all_sums, log2
from workbench.layouts.shared_access import Placement
from workbench.layouts.thread_layout import ThreadLayout, keep_bits
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.control import lower_region
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.memory.allocation import scratch_of
from workbench.passes.plans.conversions import ROW_BYTES, plan_rounds, plan_scratch
from workbench.passes.plans.registers import bytes_of

#: One register of each of the op's operands.
Item = tuple[Reg, ...]
#: Items by the register part of their element's number.
Items = dict[int, Item]


def items_of(cx: Lowering, op: Op) -> Items:
    layout, operands = cx.layout(op.operands[0]), [cx[value] for value in op.operands]
    return {
        layout.elements[register]: tuple([each[register] for each in operands])
        for register in layout.distinct
    }


def bind_items(cx: Lowering, op: Op, items: Sequence[Item]) -> None:
    cx.bind(op.results, [list(registers) for registers in zip(*items, strict=True)])


def combine(cx: Lowering, op: Op, earlier: Item, later: Item) -> Item:
    """Emit the op's region for one pair."""
    cx.bind(op.body.arguments, [[register] for register in (*earlier, *later)])
    return tuple([registers[0] for registers in lower_region(cx, op.regions[0])])


def shuffled(cx: Lowering, items: Items, lane: Reg | int) -> Items:
    columns = [cx.shuffle(registers, lane) for registers in zip(*items.values(), strict=True)]
    return dict(zip(items, zip(*columns, strict=True), strict=True))


def exchange(
    cx: Lowering, op: Op, items: Sequence[Item], writers: ThreadLayout, readers: ThreadLayout, elements: int
) -> list[Item]:
    """Through the op's scratch, from one item for each register of `writers` to one for each of `readers`."""
    sizes = [bytes_of(operand.type) for operand in op.operands]
    rounds, writing, reading = plan_rounds(writers, readers, sum(sizes), elements, scratch_of(op).bytes)
    inside = elements - 1 & ~sum(rounds)
    buffers, address = {}, cx.allocation(op)
    # The widest go first, so that each stays aligned.
    for at in sorted(range(len(sizes)), key=lambda at: -sizes[at]):
        size = sizes[at]
        placed = Placement(size, [size * keep_bits(1 << bit, inside) for bit in range(log2(elements))])
        if size * elements > ROW_BYTES:
            placed, _ = plan_scratch(writing, reading, size, elements, rounds, cx.target.gpu, placed)
        buffers[at] = Buffer(cx, address, size, placed.columns)
        address = cx.b.add(address, size * elements >> len(rounds))
    read = Items()
    for fixed in all_sums(rounds):
        if read:
            cx.target.barrier(cx.b)
        written = [items[writers.register_of[fixed ^ element]] for element in writing.elements]
        for at, buffer in buffers.items():
            buffer.store(writing, [item[at] for item in written])
        cx.target.barrier(cx.b)
        loaded = [buffers[at].load(reading, register.type) for at, register in enumerate(items[0])]
        read.update(zip((fixed ^ each for each in reading.elements), zip(*loaded, strict=True), strict=True))
    return [read[element] for element in readers.elements]
