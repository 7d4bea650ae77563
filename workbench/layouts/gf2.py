"""Arithmetic with XOR, which is all the mathematics that a LinearLayout needs.

GF(2) is the name for the numbers 0 and 1 when adding them is XOR. A vector is a row of such bits, kept here
in an int, so the sum of two vectors is `a ^ b`. A choice among a list of vectors is an int too: bit i is set
if vector i is chosen.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def log2(power: int) -> int:
    return power.bit_length() - 1


def combine(vectors: Sequence[int], choice: int) -> int:
    """The XOR of the chosen vectors.

    >>> bin(combine([0b001, 0b011, 0b110], choice=0b110))  # the second and the third
    '0b101'
    """
    total = 0
    while choice:
        lowest = choice & -choice
        total ^= vectors[lowest.bit_length() - 1]
        choice ^= lowest
    return total


def all_sums(vectors: Iterable[int]) -> list[int]:
    """`combine(vectors, choice)` for every choice, in order.

    >>> all_sums([1, 3])
    [0, 1, 3, 2]
    """
    sums = [0]
    for vector in vectors:
        sums += [total ^ vector for total in sums]
    return sums


class Span:
    """Every value that XOR can make from some vectors. It finds which of them make a given value.

    >>> span = Span([0b001, 0b011, 0b010])
    >>> bin(span.solve(0b010))  # the first XOR the second
    '0b11'
    >>> 0b100 in span
    False

    The third vector is the XOR of the other two. It adds nothing new, so it is never part of an answer and
    does not count towards the rank. `kernel` records that all three together make zero.

    >>> span.rank, [bin(choice) for choice in span.kernel]
    (2, ['0b111'])
    """

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        self._rows: dict[int, tuple[int, int]] = {}  # by highest bit: a vector and the choice that sums to it
        self._added = 0
        self.kernel: list[int] = []
        """For each vector that added nothing new, a choice that includes it and whose XOR is zero."""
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
        """A choice of vectors whose XOR is `vector`, or None if there is none."""
        rest, choice = self._reduce(vector)
        return None if rest else choice

    def __contains__(self, vector: int) -> bool:
        return self._reduce(vector)[0] == 0

    @property
    def rank(self) -> int:
        """How many of the vectors added something new. The span has `2**rank` values."""
        return len(self._rows)

    def _reduce(self, vector: int) -> tuple[int, int]:
        """Gaussian elimination: cancel the highest bit while a row can. Gives the rest and the choice."""
        choice = 0
        while row := self._rows.get(vector.bit_length()):
            vector ^= row[0]
            choice ^= row[1]
        return vector, choice
