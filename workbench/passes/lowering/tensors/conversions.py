"""`convert_layout`: by renaming registers, by shuffles, or through shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import xor

from workbench.ir.graph import Op
from workbench.layouts.gf2 import Span, all_sums, log2
from workbench.passes.lowering.code import Reg
from workbench.passes.lowering.context import Lowering, lowers
from workbench.passes.lowering.memory.buffer import Buffer
from workbench.passes.lowering.memory.global_memory import WIDEST_ACCESS
from workbench.passes.memory.allocation import conversion_of, scratch_of
from workbench.passes.plans.registers import ThreadLayout, bytes_of, positions, thread_layout_of

_BANK_BYTES = 4
_ROW_BYTES = 128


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
    rounds = round_bits(op, old, new, size, elements)
    cx.explain(
        "rounds",
        f"The scratch holds {elements >> len(rounds):,} of {elements:,} elements, "
        "swizzled to avoid bank conflicts.",
        f"{1 << len(rounds)} round{'s' * bool(rounds)}",
    )
    writers, readers = in_one_round(old, rounds), in_one_round(new, rounds)
    inside = [1 << bit for bit in range(log2(elements)) if 1 << bit not in rounds]
    order = Span(swizzle(writers, readers, inside, size))
    buffer = Buffer(
        cx, cx.allocation(op), size, [size * (order.solve(1 << bit) or 0) for bit in range(log2(elements))]
    )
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


def round_bits(op: Op, old: ThreadLayout, new: ThreadLayout, size: int, elements: int) -> list[int]:
    """The register bits to fix in each round, so that `elements` of `size` bytes fit the op's scratch."""
    given, choices = scratch_of(op).bytes, _round_choices(old, new, size)
    if given < elements * size >> len(choices):
        raise op.error("has too little scratch for its layouts")
    return choices[: (-(-elements * size // given) - 1).bit_length()]


def least_scratch(op: Op) -> int:
    """The bytes with which a conversion can still be done."""
    old, new, size = (
        thread_layout_of(op.operands[0].type),
        thread_layout_of(op.result.type),
        bytes_of(op.result.type),
    )
    return math.prod(old.shape) * size >> len(_round_choices(old, new, size))


def _round_choices(old: ThreadLayout, new: ThreadLayout, size: int) -> list[int]:
    """Cheapest first: bits in both layouts' registers (last those that widen an access), then the rest."""
    own = _unshared_bits(old)
    common = [bit for bit in own if bit in _unshared_bits(new)]
    kept = log2(max(1, WIDEST_ACCESS // size))
    written = [bit for bit in reversed(own) if not any(basis & bit for basis in new.register)]
    return [*sorted(common[kept:], reverse=True), *reversed(common[:kept]), *written]


def in_one_round(layout: ThreadLayout, rounds: Sequence[int]) -> ThreadLayout:
    registers = [basis for basis in layout.register if basis and basis not in rounds]
    return ThreadLayout(layout.shape, registers, layout.lane, layout.warp)


def _unshared_bits(layout: ThreadLayout) -> list[int]:
    """The register bases that are one bit of the element's number, which no other basis touches."""
    bases = layout.register + layout.thread
    return [
        bit
        for bit in layout.register
        if bit.bit_count() == 1 and sum(bool(basis & bit) for basis in bases) == 1
    ]


def swizzle(writers: ThreadLayout, readers: ThreadLayout, bits: Sequence[int], size: int) -> list[int]:
    """For each bit of an offset, the step between elements that it stands for.

    The lowest bits make up one access, the next choose a bank, and the rest choose a row of banks. Lanes that
    are served together conflict only if they differ in the row alone, so a row step is either a bit in which
    no such lanes differ, or a writers' lane bit together with a readers'.
    """
    most = log2(WIDEST_ACCESS // size)
    vector = [bit for bit in writers.register if bit in readers.register and bit in bits][:most]
    # One side can go wider, over bits that the other side has in neighbouring lanes.
    wider = max(
        (
            [bit for bit in narrow.lane[:3] if bit in wide.register and bit in bits]
            for wide, narrow in ((readers, writers), (writers, readers))
        ),
        key=len,
    )
    vector = list(dict.fromkeys([*vector, *wider]))[:most]
    # Lanes that share a word do not conflict, so it does not matter which bits fill it.
    filling = [bit for bit in (*writers.register, *readers.register, *bits) if bit in bits]
    vector = list(dict.fromkeys([*vector, *filling]))[: max(len(vector), log2(max(1, _BANK_BYTES // size)))]

    def served_together(layout: ThreadLayout) -> list[int]:
        own = next((at for at, bit in enumerate(vector) if bit not in layout.register), len(vector))
        lanes = layout.lane[: log2(_ROW_BYTES // max(_BANK_BYTES, size << own))]
        return [bit for bit in lanes if bit in bits and bit not in vector]

    writing, reading = served_together(writers), served_together(readers)
    rest = [bit for bit in bits if bit not in vector]
    only_writing = [bit for bit in writing if bit not in reading]
    only_reading = [bit for bit in reading if bit not in writing]
    rows = [bit for bit in reversed(rest) if bit not in writing + reading]
    rows += [one ^ other for one, other in zip(only_writing, only_reading, strict=False)]
    del rows[max(0, len(rest) - log2(_ROW_BYTES // (size << len(vector)))) :]
    taken = Span(rows)
    return [*vector, *(bit for bit in (*writing, *reading, *rest) if taken.add(bit)), *rows]
