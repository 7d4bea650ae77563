"""A linear layout of registers, in the form that lowering computes with.

An element is named by its row-major number, so a basis is one integer. Register r of a thread holds
element `combine(thread bases, thread id) ^ elements[r]`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from workbench.layouts.gf2 import Span, all_sums, log2

Item = TypeVar("Item")


class ThreadLayout:
    def __init__(
        self, shape: Sequence[int], register: Sequence[int], lane: Sequence[int], warp: Sequence[int]
    ) -> None:
        self.shape = tuple(shape)
        self.register, self.lane, self.warp = tuple(register), tuple(lane), tuple(warp)
        self.thread = self.lane + self.warp
        self.count = 1 << len(register)

    @cached_property
    def elements(self) -> list[int]:
        """For each register, its part of the element's number."""
        return all_sums(self.register)

    @cached_property
    def register_of(self) -> dict[int, int]:
        """The inverse of `elements`: of copies, the first."""
        return {element: register for register, element in reversed(list(enumerate(self.elements)))}

    @cached_property
    def distinct(self) -> list[int]:
        """The registers that are not copies of an earlier one."""
        return sorted(self.register_of.values())

    @cached_property
    def copy_bits(self) -> int:
        """The bits of the thread id that lead only to copies. Threads with none of them own the data."""
        span = Span(self.register)
        return sum(1 << bit for bit, basis in enumerate(self.thread) if not span.add(basis))

    def shift(self, dim: int) -> int:
        """Where a dimension's coordinate starts in an element's number."""
        return sum(map(log2, self.shape[dim + 1 :]))

    def bits(self, dim: int) -> int:
        return (self.shape[dim] - 1) << self.shift(dim)

    def in_shape(self, element: int, shape: Sequence[int], axis: int) -> int:
        """An element's number in a shape that differs only along `axis`, with that coordinate set to 0."""
        low = self.shift(axis)
        return element & (1 << low) - 1 | element >> low + log2(self.shape[axis]) << low + log2(shape[axis])

    def run(self, dim: int) -> int:
        """The length of the aligned runs along `dim` of which a thread holds every element."""
        length, step = 1, 1 << self.shift(dim)
        while length < self.shape[dim] and length * step in self.register:
            if sum(bool(basis & length * step) for basis in self.register + self.thread) > 1:
                break
            length *= 2
        return length

    def vectors(self, steps: Sequence[int]) -> list[list[int]]:
        """The distinct registers, in groups whose elements differ by the sums of `steps`."""
        within = all_sums(steps)
        rest = Span(steps)
        firsts = all_sums([basis for basis in self.register if rest.add(basis)])
        return [[self.register_of[first ^ step] for step in within] for first in firsts]

    def with_copies(self, by_register: Mapping[int, Item]) -> list[Item]:
        """An item for every register, from one for each distinct register."""
        return [by_register[self.register_of[element]] for element in self.elements]

    def mapped(self, function: Callable[[int], int]) -> ThreadLayout:
        """The same threads and registers, with elements renumbered by a linear function."""
        return ThreadLayout(
            (), *([function(basis) for basis in bases] for bases in (self.register, self.lane, self.warp))
        )


def keep_bits(number: int, bits: int) -> int:
    """The bits of a number that a mask selects, moved together at the low end."""
    return sum((number >> at & 1) << to for to, at in enumerate(positions(bits)))


def positions(bits: int) -> list[int]:
    return [at for at in range(bits.bit_length()) if bits >> at & 1]
