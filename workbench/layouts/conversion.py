"""What `ttg.convert_layout` has to do: which bits of an element's number change hands, and at what cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from workbench.display import Shown
from workbench.errors import Error
from workbench.layouts.encodings import Distributed, Encoding
from workbench.layouts.gf2 import Span, log2
from workbench.layouts.linear import LinearLayout
from workbench.layouts.meaning import linear_layout, root_of
from workbench.layouts.scratch import PaddedScratch, SwizzledScratch, padded_scratch, swizzled_scratch

Kind = Literal["same", "registers", "warp", "shared"]


class Move(NamedTuple):
    """One bit of the element's number, and the (input, bit) that selects it before and after."""

    dim: int
    step: int
    source: tuple[str, int]
    destination: tuple[str, int]


@dataclass(frozen=True, eq=False, repr=False)
class Conversion(Shown):
    """From one register layout to another. `bits` is the width of an element in shared memory."""

    source: LinearLayout
    destination: LinearLayout
    bits: int
    encodings: tuple[Encoding, Encoding]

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
        """The buffer under the default scheme, whether or not the conversion needs one."""
        return swizzled_scratch(self.source, self.destination, self.bits)

    @cached_property
    def padded(self) -> PaddedScratch:
        return padded_scratch(self.source, self.destination, self.bits, self.crosses_ctas)

    @property
    def crosses_ctas(self) -> bool:
        """Whether the two encodings divide the tensor among CTAs differently, if only in spelling."""
        before, after = (getattr(root_of(encoding), "cga", None) for encoding in self.encodings)
        is_respelt = before is not None and after is not None and before != after
        return is_respelt or self.source.masks["block"] != self.destination.masks["block"]

    def scratch_bytes(self, padded: bool = False) -> int:
        if not self.needs_shared_memory:
            return 0
        return self.padded.bytes if padded else self.swizzled.bytes

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """The bits whose first holder changes."""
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
            if old[level] != new[level]:
                return "shared", f"The {level} bases differ, so elements pass from one {level} to another."
        if old["lane"] == new["lane"] and _covers(old["register"], new["register"]):
            return "registers", "The lane, warp and block bases agree, so each thread keeps its own elements."
        if not _covers(old["register"] + old["lane"], new["register"] + new["lane"]):
            return "shared", "A warp needs elements that only another warp holds."
        to_lanes = len(set(old["register"]) & set(new["lane"]) - {0})
        to_registers = len(set(old["lane"]) & set(new["register"]) - {0})
        counts = (
            f"Elements stay in their warp. Bits going from registers to lanes: {to_lanes}; back: "
            f"{to_registers}."
        )
        if max(to_lanes, to_registers) >= 2:
            return "shared", f"{counts} From 2 on, shuffles cost more than a trip through shared memory."
        return "warp", f"{counts} Below 2, shuffles do the work."

    def __repr__(self) -> str:
        cost = f" Scratch: {self.swizzled.bytes:,} bytes swizzled, {self.padded.bytes:,} padded."
        return f"<Conversion ({self.kind}): {self.why}{cost if self.needs_shared_memory else ''}>"


def conversion(source: Encoding, destination: Encoding, shape: Sequence[int], bits: int) -> Conversion:
    """The conversion of a tensor whose elements have `bits` bits (64 for pointers). Cached."""
    return _conversion(source, destination, tuple(shape), max(8, 1 << (bits - 1).bit_length()))


@lru_cache(maxsize=4096)
def _conversion(source: Encoding, destination: Encoding, shape: tuple[int, ...], bits: int) -> Conversion:
    before, after = linear_layout(source, shape), linear_layout(destination, shape)
    if not (isinstance(source, Distributed) and isinstance(destination, Distributed)):
        raise Error("a conversion goes from one register layout to another, not to or from memory")
    return Conversion(before, after, bits, (source, destination))


def _covers(held: Sequence[int], wanted: Sequence[int]) -> bool:
    span = Span(held)
    return all(mask in span for mask in wanted)


def _input_bit(layout: LinearLayout, index: int) -> tuple[str, int]:
    """The highest input bit that is set in a holder's index."""
    return next((name, log2(value)) for name, value in reversed(layout.split_index(index).items()) if value)
