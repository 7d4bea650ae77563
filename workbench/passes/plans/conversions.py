"""How a conversion goes through shared memory: in which rounds, and with which swizzle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.errors import Error
from workbench.hardware import WIDEST_ACCESS, Gpu
from workbench.hardware.banks import BANK_BYTES
from workbench.ir.graph import Op
from workbench.layouts.banks import wavefronts
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.shared_access import Placement
from workbench.layouts.thread_layout import ThreadLayout
from workbench.passes.plans.registers import bytes_of, thread_layout_of

ROW_BYTES = 32 * BANK_BYTES


class ConversionPlan(NamedTuple):
    """Each round fixes the register bits `rounds`. The `writers` store the rest, and `readers` load it."""

    rounds: list[int]
    writers: ThreadLayout
    readers: ThreadLayout
    #: Of its placement in the scratch.
    columns: Sequence[int]
    #: Of one warp's stores and loads in a round.
    wavefronts: int


@lru_cache(maxsize=1024)
def plan_conversion(
    old: ThreadLayout, new: ThreadLayout, size: int, scratch: int, gpu: Gpu
) -> ConversionPlan:
    """For elements of `size` bytes, in as few rounds as `scratch` bytes allow, with the cheapest swizzle."""
    elements = math.prod(old.shape)
    rounds, writers, readers = plan_rounds(old, new, size, elements, scratch)
    placement, cycles = plan_scratch(writers, readers, size, elements, rounds, gpu)
    return ConversionPlan(rounds, writers, readers, placement.columns, cycles)


def plan_scratch(
    writers: ThreadLayout,
    readers: ThreadLayout,
    size: int,
    elements: int,
    rounds: Sequence[int],
    gpu: Gpu,
    *usual: Placement,
) -> tuple[Placement, int]:
    """Where one round's elements lie, and its wavefronts. A `usual` placement stays unless it takes more."""
    bits = [1 << bit for bit in range(log2(elements))]
    in_round = [bit for bit in bits if bit not in rounds]

    def swizzled(vector: list[int]) -> Placement:
        order = Span(_swizzle(writers, readers, in_round, size, vector, gpu))
        return Placement(size, [size * (order.solve(bit) or 0) for bit in bits])

    def priced(buffer: Placement) -> tuple[Placement, int]:
        storing = wavefronts(buffer, writers, gpu, is_load=False)
        return buffer, storing + wavefronts(buffer, readers, gpu, is_load=True)

    vectors = [_plain_vector(writers, readers, in_round, size)]
    vectors += [row for row in _matrix_rows(writers, readers, size, gpu) if set(row) <= set(in_round)]
    return min(map(priced, (*usual, *map(swizzled, vectors))), key=lambda each: each[1])


def plan_rounds(
    old: ThreadLayout, new: ThreadLayout, size: int, elements: int, scratch: int
) -> tuple[list[int], ThreadLayout, ThreadLayout]:
    """The first three fields of a `ConversionPlan`."""
    choices = _round_choices(old, new, size)
    if scratch < elements * size >> len(choices):
        raise Error("it has too little scratch for its layouts")
    rounds = choices[: (-(-elements * size // scratch) - 1).bit_length()]
    return rounds, _in_one_round(old, rounds), _in_one_round(new, rounds)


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


def _in_one_round(layout: ThreadLayout, rounds: Sequence[int]) -> ThreadLayout:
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


def _plain_vector(writers: ThreadLayout, readers: ThreadLayout, bits: Sequence[int], size: int) -> list[int]:
    """The steps between the elements of one access."""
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
    return list(dict.fromkeys([*vector, *filling]))[: max(len(vector), log2(max(1, BANK_BYTES // size)))]


def _matrix_rows(writers: ThreadLayout, readers: ThreadLayout, size: int, gpu: Gpu) -> Iterator[list[int]]:
    """The rows of a transposing `stmatrix` or `ldmatrix`, if the other side has them in its registers."""
    for turning, plain, exists in (
        (writers, readers, gpu.has_stmatrix),
        (readers, writers, gpu.has_ldmatrix),
    ):
        if exists and size == 2 and set(row := turning.lane[2:]) <= set(plain.register):
            yield list(row)


def _swizzle(
    writers: ThreadLayout, readers: ThreadLayout, bits: Sequence[int], size: int, vector: list[int], gpu: Gpu
) -> list[int]:
    """For each bit of an offset, the step between elements that it stands for.

    The lowest bits make up one access, the next choose a bank, and the rest choose a row of banks. Lanes that
    are served together conflict only if they differ in the row alone, so a row step is either a bit in which
    no such lanes differ, or a writers' lane bit together with a readers'.
    """

    def served_together(layout: ThreadLayout) -> list[int]:
        if size == 2 and list(layout.lane[2:]) == vector and gpu.has_ldmatrix:
            return [bit for bit in (*layout.register[:1], *layout.lane[:2]) if bit in bits]
        own = next((at for at, bit in enumerate(vector) if bit not in layout.register), len(vector))
        lanes = layout.lane[: log2(ROW_BYTES // max(BANK_BYTES, size << own))]
        return [bit for bit in lanes if bit in bits and bit not in vector]

    writing, reading = served_together(writers), served_together(readers)
    rest = [bit for bit in bits if bit not in vector]
    only_writing = [bit for bit in writing if bit not in reading]
    only_reading = [bit for bit in reading if bit not in writing]
    rows = [bit for bit in reversed(rest) if bit not in writing + reading]
    rows += [one ^ other for one, other in zip(only_writing, only_reading, strict=False)]
    del rows[max(0, len(rest) - log2(ROW_BYTES // (size << len(vector)))) :]
    taken = Span(rows)
    return [*vector, *(bit for bit in (*writing, *reading, *rest) if taken.add(bit)), *rows]
