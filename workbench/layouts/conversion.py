"""What a `ttg.convert_layout` has to do: reorder registers, shuffle within a warp, or use shared memory.

Triton decides this in `cvtReordersRegisters`, `cvtNeedsWarpShuffle` and `cvtNeedsSharedMemory`, and so do we,
by comparing bases. If both layouts have the same warp bases, for example, no element changes its warp.

Here one warp holds 64 elements. Before, lane 0 holds elements 0 and 1. After, it holds 0 and 32:

>>> pairs, strided = (Blocked((size,), (32,), (1,), (0,)) for size in (2, 1))
>>> change = conversion(pairs, strided, shape=[64], bits=32, allocator=Allocator("3.9", "cuda:90"))
>>> change.kind, change.scratch_bytes()
('warp', 0)
>>> change.moves[0]
Move(dim=0, step=1, source=('register', 0), destination=('lane', 0))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from workbench.display import Shown
from workbench.errors import Error
from workbench.layouts.allocator import Allocator
from workbench.layouts.encodings import AmdMfma, Blocked, Distributed, DotOperand, Encoding, NvidiaMma
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.linear import LinearLayout
from workbench.layouts.meaning import linear_layout, root_of
from workbench.layouts.scratch import PaddedScratch, padded_scratch
from workbench.layouts.swizzling import SwizzledScratch, swizzled_scratch

Kind = Literal["same", "registers", "warp", "shared"]


class Move(NamedTuple):
    """A bit of the elements' coordinates that one input bit selects before, and another after.

    It is the bit worth `step` along `dim`. `source` and `destination` are an input dimension and a bit of it.
    """

    dim: int
    step: int
    source: tuple[str, int]
    destination: tuple[str, int]


@dataclass(frozen=True, eq=False, repr=False)
class Conversion(Shown):
    """A conversion between two distributed layouts, as the release and target of `allocator` would do it.

    `bits` is the width of an element in shared memory. `must_shuffle` takes shuffles even where shared memory
    would be cheaper.
    """

    source: LinearLayout
    destination: LinearLayout
    bits: int
    encodings: tuple[Encoding, Encoding]
    allocator: Allocator
    must_shuffle: bool = False

    @property
    def kind(self) -> Kind:
        """How far the data goes: nowhere, between a thread's registers, within a warp, or through memory."""
        return self._verdict[0]

    @property
    def why(self) -> str:
        return self._verdict[1]

    @property
    def needs_shared_memory(self) -> bool:
        return self.kind == "shared"

    @cached_property
    def swizzled(self) -> SwizzledScratch:
        """The swizzled scratch buffer, whether or not the conversion needs one."""
        return swizzled_scratch(self.source, self.destination, self.bits, self.allocator)

    @cached_property
    def padded(self) -> PaddedScratch:
        before, after = self.encodings
        from_mma = self.scheme == "padded" and isinstance(before, NvidiaMma) and isinstance(after, Blocked)
        return padded_scratch(self.source, self.destination, self.bits, self.crosses_ctas, from_mma)

    @property
    def crosses_ctas(self) -> bool:
        """Whether the CTA layouts differ. Two spellings of the same layout count as different."""
        before, after = (getattr(root_of(encoding), "cga", None) for encoding in self.encodings)
        is_respelt = before is not None and after is not None and before != after
        return is_respelt or self.source.masks["block"] != self.destination.masks["block"]

    @property
    def scheme(self) -> str:
        """How the allocator lays out the scratch buffer by default."""
        return "padded" if self.allocator.release == "3.4" else "swizzled"

    def scratch_bytes(self, padded: bool = False) -> int:
        """The shared memory that it needs: under the default scheme, or the padded one if `padded`."""
        if not self.needs_shared_memory:
            return 0
        return self.padded.bytes if padded or self.scheme == "padded" else self.swizzled.bytes

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """The bits that change place. For replicated elements, only the first owner counts."""
        moves = []
        before, after = self.source.pseudo_invert(), self.destination.pseudo_invert()
        for dim, name in enumerate(self.source.outputs):
            for bit, (old, new) in enumerate(zip(before.masks[name], after.masks[name], strict=True)):
                move = Move(dim, 1 << bit, _input_bit(self.source, old), _input_bit(self.destination, new))
                if move.source != move.destination:
                    moves.append(move)
        return tuple(moves)

    @cached_property
    def _verdict(self) -> tuple[Kind, str]:
        old, new = self.source.masks, self.destination.masks
        if old == new:
            return "same", "Both layouts put every element in the same register."
        for level in ("block", "warp"):
            if old[level] != new[level] and not self._picks_among_lanes(level):
                return "shared", f"The {level} bases differ, so elements pass from one {level} to another."
        same_threads = all(old[level] == new[level] for level in ("lane", "warp", "block"))
        if same_threads and _covers(old["register"], new["register"]):
            return "registers", "The lane, warp and block bases agree, so each thread keeps its own elements."
        if not _covers(old["register"] + old["lane"], new["register"] + new["lane"]):
            return "shared", "A warp needs elements that only another warp holds."
        to_lanes = len(set(old["register"]) & set(new["lane"]) - {0})
        to_registers = len(set(old["lane"]) & set(new["register"]) - {0})
        counts = (
            f"Elements stay in their warp. Bits going from registers to lanes: {to_lanes}; back: "
            f"{to_registers}."
        )
        if self.must_shuffle:
            return "warp", f"{counts} The op asks for shuffles."
        if max(to_lanes, to_registers) >= 2:
            return "shared", f"{counts} From 2 on, shuffles cost more than a trip through shared memory."
        if self.allocator.release == "3.4" and (limit := self._limit_of_old_shuffles()):
            return "shared", f"{counts} Triton 3.4 does not shuffle {limit}."
        return "warp", f"{counts} Below 2, shuffles do the work."

    def _picks_among_lanes(self, level: str) -> bool:
        """Whether shuffles are enough though the warp or block bases differ, which Triton sees from 3.9.

        Warps that hold copies of the same elements can each take their new part from their own lanes.
        """
        old, new = self.source.masks, self.destination.masks
        return self.allocator.release >= "3.9" and all(
            before == after or (not before and after in old["lane"])
            for before, after in zip(old[level], new[level], strict=False)
        )

    def _limit_of_old_shuffles(self) -> str | None:
        result, operand = self.encodings
        if isinstance(result, NvidiaMma | AmdMfma) and isinstance(operand, DotOperand) and self.bits == 8:
            return None  # It has special code to feed one product of bytes into the next.
        if 0 in self.source.masks["lane"] + self.destination.masks["lane"]:
            return "where lanes hold copies"
        if self.bits < 32 and min(self.padded.in_vector, self.padded.out_vector) > 4:
            return "narrow elements that it can store and load in long vectors"
        return None

    def __repr__(self) -> str:
        cost = f" Scratch in {self.allocator}: {self.scratch_bytes():,} bytes ({self.padded.bytes:,} padded)."
        return f"<Conversion ({self.kind}): {self.why}{cost if self.needs_shared_memory else ''}>"


def conversion(
    source: Encoding,
    destination: Encoding,
    shape: Sequence[int],
    bits: int,
    allocator: Allocator,
    must_shuffle: bool = False,
) -> Conversion:
    """The conversion of a tensor whose elements have `bits` bits (64 for pointers). Cached."""
    return _conversion(source, destination, tuple(shape), stored_bits(bits), allocator, must_shuffle)


def stored_bits(bits: int) -> int:
    """The width that an element takes in scratch."""
    return max(8, 1 << (bits - 1).bit_length())


@lru_cache(maxsize=4096)
def _conversion(
    source: Encoding,
    destination: Encoding,
    shape: tuple[int, ...],
    bits: int,
    allocator: Allocator,
    must_shuffle: bool,
) -> Conversion:
    before, after = linear_layout(source, shape), linear_layout(destination, shape)
    if not (isinstance(source, Distributed) and isinstance(destination, Distributed)):
        raise Error("a conversion goes from one register layout to another, not to or from memory")
    return Conversion(before, after, bits, (source, destination), allocator, must_shuffle)


def _covers(held: Sequence[int], wanted: Sequence[int]) -> bool:
    """Whether every basis in `wanted` is an XOR of bases in `held`."""
    span = Span(held)
    return all(mask in span for mask in wanted)


def _input_bit(layout: LinearLayout, index: int) -> tuple[str, int]:
    """The highest input bit that is set in an owner's index."""
    return next((name, log2(value)) for name, value in reversed(layout.split_index(index).items()) if value)
