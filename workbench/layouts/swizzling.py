"""How Triton swizzles the scratch of a conversion, and so how large it is.

The bits of an element's number are shared out. Some make up one access, some choose a bank, and the rest
choose a row of banks. A row bit that both layouts keep in registers needs no room, since its halves can go
through one after the other. Which bits those are depends on the instructions that store and load.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product, zip_longest
from typing import NamedTuple

from workbench.hardware.banks import BANK_BYTES
from workbench.layouts.allocator import Allocator
from workbench.layouts.gf2 import combine, log2
from workbench.layouts.linear import LinearLayout, Masks
from workbench.layouts.scratch import VECTOR_BITS

_WORD_BITS = 8 * BANK_BYTES


class SwizzledScratch(NamedTuple):
    """Each list holds bits of the element's number, as masks of the two layouts."""

    instructions: tuple[str, str]
    """The store and the load that Triton plans for."""
    common: Masks
    """Bits that both layouts keep in registers, in the source's order."""
    vector: Masks
    """Up to 128 bits of data that lie side by side."""
    lanes: Masks
    """Bits in which the accesses that are served together differ, in either layout."""
    free: Masks
    """Bits in neither `vector` nor `lanes` that select a row of banks."""
    repetitions: Masks
    """The free bits in `common` that each halve the buffer and double the round trips."""
    elements: int
    bytes: int


class _Instruction(NamedTuple):
    """It moves rows of 128 bits, eight at a time. Registers supply the bits that these lane bits do not."""

    store: str
    load: str
    along_row: tuple[int, ...]
    across_rows: tuple[int, ...]


_PLAIN = _Instruction("a plain store", "a plain load", (), (0, 1, 2))
_MATRIX = _Instruction("stmatrix", "ldmatrix", (0, 1), (2, 3, 4))
_TRANSPOSED = _Instruction("stmatrix.trans", "ldmatrix.trans", (2, 3, 4), (0, 1))
#: From 3.8, the lanes that Triton takes to span one phase of a 128-bit load on AMD, if not the first few.
_AMD_WIDE_LOADS = {
    "3.8": {"gfx942": (1, 2, 16), "gfx11": (1, 2, 16), "gfx950": (1, 2, 8, 16), "gfx1250": (1, 2, 8, 16)},
    "3.9": {"gfx942": (1, 2, 20), "gfx11": (1, 2, 20), "gfx950": (1, 2, 12, 20)},
}


class _Plan(NamedTuple):
    """`storing` and `loading` are the steps between the accesses that are served together."""

    store: _Instruction
    load: _Instruction
    vector: Masks
    storing: Masks
    loading: Masks


def swizzled_scratch(
    source: LinearLayout, destination: LinearLayout, bits: int, allocator: Allocator, matrices: bool = True
) -> SwizzledScratch:
    """Without `matrices`, only plain stores and loads are considered, as in a reduction."""
    planner = _Planner(source.without_copies(), destination.without_copies(), bits, allocator)
    plans = list(planner.full_width_plans()) if matrices and not allocator.gpu.is_amd else []
    _, scratch = min(
        map(planner.outcome, plans or [planner.plain_plan()]), key=lambda each: (each[0], each[1].bytes)
    )
    return scratch


class _Planner:
    def __init__(self, source: LinearLayout, destination: LinearLayout, bits: int, allocator: Allocator):
        self.old, self.new = source.masks, destination.masks
        self.element_bits, self.bits, self.allocator = source.output_bits, bits, allocator
        self.common = _among(self.old["register"], self.new["register"])
        self.widest = max(0, log2(VECTOR_BITS // bits))
        # Before 3.8 each CTA is given room for the whole tensor, and every GPU is taken to have 32 banks.
        self.is_recent = allocator.release >= "3.8"
        self.blocks = tuple(filter(None, self.old["block"])) if self.is_recent else ()
        self.banks = allocator.gpu.banks.count if self.is_recent else 32

    def full_width_plans(self) -> Iterator[_Plan]:
        """One for each store and load of this GPU that can both move whole rows."""
        fitting = [_MATRIX] * (self.bits <= 32) + [_TRANSPOSED] * (self.bits == 16)
        is_remote = self.is_recent and self.old["block"] != self.new["block"]
        stores = fitting if self.allocator.gpu.has_stmatrix else []
        loads = fitting if self.allocator.gpu.has_ldmatrix and not is_remote else []
        if min(len(self.old["lane"]), len(self.new["lane"])) < 5:
            return
        for store, load in product([_PLAIN, *stores], [_PLAIN, *loads]):
            if (row := self._row(store, load)) is not None:
                storing, loading = _across_rows(self.old, store, row), _across_rows(self.new, load, row)
                if len(storing) == len(loading) == 3:
                    yield _Plan(store, load, row, storing, loading)

    def _row(self, store: _Instruction, load: _Instruction) -> Masks | None:
        """The bits of a row that suits both. Where one has more of it in lanes, the other has registers."""
        sides = [
            (tuple(masks["lane"][bit] for bit in instruction.along_row), masks["register"])
            for masks, instruction in ((self.old, store), (self.new, load))
        ]
        (fewer, registers), (lanes, _) = sorted(sides, key=lambda side: len(side[0]))
        extra, in_registers = len(lanes) - len(fewer), self.widest - len(lanes)
        if len(self.common) < in_registers or not all(lanes) or lanes[extra:] != fewer:
            return None
        return self.common[:in_registers] + lanes if set(lanes[:extra]) <= set(registers) else None

    def plain_plan(self) -> _Plan:
        vector = self.common[: self.widest]
        if self.allocator.release >= "3.6" and self.bits << len(vector) < _WORD_BITS:
            vector = self._filled_word(vector)
        # A wide access is served in several phases, and the last lane bits only choose the phase.
        word_bits = max(0, log2((self.bits << len(vector)) // _WORD_BITS))
        lane_bits = log2(self.banks) if self.is_recent else len(self.old["lane"])
        storing, loading = (masks["lane"][: lane_bits - word_bits] for masks in (self.old, self.new))
        if self.bits << len(vector) == VECTOR_BITS:
            for chip, lanes in _AMD_WIDE_LOADS.get(self.allocator.release, {}).items():
                if self.allocator.target.startswith(f"hip:{chip}") and max(lanes) < 1 << len(
                    self.new["lane"]
                ):
                    loading = tuple(combine(self.new["lane"], lane) for lane in lanes)
        return _Plan(_PLAIN, _PLAIN, vector, storing, loading)

    def _filled_word(self, vector: Masks) -> Masks:
        """A narrow vector is filled up to a word with warp bits, since warps never conflict."""
        old_warps, new_warps = (tuple(filter(None, masks["warp"])) for masks in (self.old, self.new))
        widening = max(
            _among(self.new["register"], old_warps),
            _among(self.old["register"], new_warps),
            key=lambda masks: (len(masks), -min(masks, default=0)),
        )
        in_turn = (mask for pair in zip_longest(old_warps, new_warps) for mask in pair)
        others = (mask for mask in in_turn if mask and mask not in self.blocks)
        filled = dict.fromkeys((*vector, *widening, *_among(old_warps, new_warps), *others))
        return tuple(filled)[: log2(_WORD_BITS // self.bits)]

    def outcome(self, plan: _Plan) -> tuple[int, SwizzledScratch]:
        """The ways of the store's and the load's bank conflicts together, and the buffer."""
        own_bits = self.element_bits - len(self.blocks)
        row_bits = max(0, own_bits - log2(self.banks * _WORD_BITS // self.bits))
        taken = _lowest_bits((*plan.vector, *plan.storing, *plan.loading, *self.blocks))
        free = tuple(1 << bit for bit in range(self.element_bits) if 1 << bit not in taken)[:row_bits]
        # From 3.6 a pair of matrix instructions keeps two bits, to move four matrices at a time.
        kept = 2 if self.allocator.release >= "3.6" and _PLAIN not in (plan.store, plan.load) else 0
        repetitions = _among(free, self.common)[kept:]
        elements = 1 << own_bits - len(repetitions)
        return _ways(plan, row_bits - len(free)), SwizzledScratch(
            (plan.store.store, plan.load.load),
            self.common,
            plan.vector,
            tuple(sorted(set(filter(None, plan.storing + plan.loading)))),
            free,
            repetitions,
            elements,
            elements * self.bits // 8,
        )


def _across_rows(masks: dict[str, Masks], instruction: _Instruction, row: Masks) -> Masks:
    registers = [mask for mask in masks["register"] if mask not in row]
    lanes = [masks["lane"][bit] for bit in instruction.across_rows]
    return (*registers[: 3 - len(lanes)], *lanes)


def _ways(plan: _Plan, missing: int) -> int:
    """Where free bits are too few, a row step is a step of the store's lanes together with one of the load's.

    Once those run out too, each further row step is one side's own, which doubles that side's conflicts.
    """
    storing, loading = set(plan.storing) - {0}, set(plan.loading) - {0}
    pairs = min(len(storing - loading), len(loading - storing))
    return 2 << min(max(0, missing - pairs), pairs)


def _among(masks: Sequence[int], others: Sequence[int]) -> Masks:
    return tuple(mask for mask in masks if mask in others)


def _lowest_bits(masks: Sequence[int]) -> set[int]:
    """The lowest set bit of each sum of the masks. The other bits complete the masks to a basis."""
    by_lowest: dict[int, int] = {}
    for mask in masks:
        while mask & -mask in by_lowest:
            mask ^= by_lowest[mask & -mask]
        if mask:
            by_lowest[mask & -mask] = mask
    return set(by_lowest)
