"""Linear algebra over GF(2). A vector is an int: bit i is its i-th coordinate, and adding is XOR."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def log2(power: int) -> int:
    return power.bit_length() - 1


def combine(vectors: Sequence[int], choice: int) -> int:
    """The sum of the vectors whose bit is set in `choice`."""
    total = 0
    while choice:
        lowest = choice & -choice
        total ^= vectors[lowest.bit_length() - 1]
        choice ^= lowest
    return total


def all_sums(vectors: Iterable[int]) -> list[int]:
    """`combine(vectors, i)` for every i, in order."""
    sums = [0]
    for vector in vectors:
        sums += [total ^ vector for total in sums]
    return sums


class Span:
    """All sums of some vectors, kept so that one can ask which of them add up to a given vector.

    The vectors are numbered as they are added. One that is a sum of earlier ones is never part of an answer.
    """

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        self._rows: dict[int, tuple[int, int]] = {}  # by highest bit: a vector and the choice that sums to it
        self._added = 0
        self.kernel: list[int] = []
        """Independent choices that sum to zero: one for each vector that added nothing new."""
        for vector in vectors:
            self.add(vector)

    def add(self, vector: int) -> bool:
        """Take in one more vector. Returns whether the span grew."""
        rest, choice = self._reduce(vector)
        choice |= 1 << self._added
        self._added += 1
        if rest:
            self._rows[rest.bit_length()] = (rest, choice)
        else:
            self.kernel.append(choice)
        return rest != 0

    def solve(self, vector: int) -> int | None:
        """A choice of vectors that sums to `vector`, or None if it lies outside the span."""
        rest, choice = self._reduce(vector)
        return None if rest else choice

    def __contains__(self, vector: int) -> bool:
        return self._reduce(vector)[0] == 0

    @property
    def rank(self) -> int:
        return len(self._rows)

    def _reduce(self, vector: int) -> tuple[int, int]:
        choice = 0
        while row := self._rows.get(vector.bit_length()):
            vector ^= row[0]
            choice ^= row[1]
        return vector, choice
