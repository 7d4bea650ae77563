"""How a tensor is divided among the CTAs (blocks) of a cluster, which Triton calls a CGA."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.errors import Error
from workbench.layouts.gf2 import is_power_of_two, log2
from workbench.layouts.linear import Bases


class CtaLists(NamedTuple):
    """`CTAsPerCGA`, `CTASplitNum` and `CTAOrder`: how releases up to 3.5 describe a cluster."""

    ctas: tuple[int, ...]
    splits: tuple[int, ...]
    order: tuple[int, ...]

    def check_pieces(self) -> None:
        if any(split > count for count, split in zip(self.ctas, self.splits, strict=True)):
            raise Error(
                f"CTASplitNum {list(self.splits)} asks for more pieces than the {list(self.ctas)} CTAs"
            )

    def bases(self) -> Bases:
        rank = len(self.order)
        bases: list[tuple[int, ...]] = []
        for dim in self.order:
            for bit in range(log2(self.ctas[dim])):
                step = 1 << bit if 1 << bit < self.splits[dim] else 0
                bases.append(tuple(step if each == dim else 0 for each in range(rank)))
        return tuple(bases)


@dataclass(frozen=True)
class Cga:
    """An encoding's `CGALayout`: one basis for each bit of the CTA's number. One CTA has no bases.

    The tensor is cut into equal pieces, and a basis counts in pieces rather than elements. A zero basis
    means that CTAs hold the same piece. Here four CTAs share the upper and the lower half of a matrix:

    >>> cga = Cga.from_lists(ctas=[2, 2], splits=[2, 1], order=[1, 0])
    >>> cga.bases
    ((0, 0), (1, 0))
    >>> cga.splits(rank=2)
    (2, 1)

    Different `CtaLists` can give the same bases. So that an encoding prints as it was read, `written` keeps
    the original lists whenever `lists` would work out others.
    """

    bases: Bases = ()
    written: CtaLists | None = None

    def __post_init__(self) -> None:
        if not self.bases:
            return
        if len({len(basis) for basis in self.bases}) > 1:
            raise Error("the bases of CGALayout differ in length")
        if any(sum(map(bool, basis)) > 1 for basis in self.bases):
            raise Error("a basis of CGALayout moves along more than one dimension")
        for steps in zip(*self.bases, strict=True):
            moving = sorted(filter(None, steps))
            if moving != [1 << bit for bit in range(len(moving))]:
                raise Error(
                    f"the steps of CGALayout along a dimension are {moving}, not 1, 2, 4... once each"
                )

    @classmethod
    def from_lists(cls, ctas: Sequence[int], splits: Sequence[int], order: Sequence[int]) -> Cga:
        if not len(ctas) == len(splits) == len(order):
            raise Error("CTAsPerCGA, CTASplitNum and CTAOrder differ in length")
        if all(count == 1 for count in (*ctas, *splits)):
            return ONE_CTA
        if sorted(order) != list(range(len(order))):
            raise Error(f"CTAOrder {list(order)} is not a permutation of the dimensions")
        if not all(map(is_power_of_two, (*ctas, *splits))):
            raise Error("every number in CTAsPerCGA and CTASplitNum must be a power of two")
        lists = CtaLists(tuple(ctas), tuple(splits), tuple(order))
        if max(ctas) == 1:
            lists.check_pieces()
        plain = cls(lists.bases())
        return plain if plain.lists(len(order)) == lists else cls(plain.bases, lists)

    def __bool__(self) -> bool:
        return bool(self.bases)

    def splits(self, rank: int) -> tuple[int, ...]:
        """The number of pieces along each dimension: `CTASplitNum`."""
        if not self.bases:
            return (1,) * rank
        return tuple(1 << max(steps).bit_length() for steps in zip(*self.bases, strict=True))

    def lists(self, rank: int) -> CtaLists | None:
        """The same cluster as three lists, or None if they cannot describe it."""
        if self.written:
            return self.written
        splits = self.splits(rank)
        dim = next((dim for dim in reversed(range(rank)) if splits[dim] == 1), 0)
        ctas, order = [1] * rank, []
        for basis in self.bases:
            if any(basis):
                dim = basis.index(max(basis))
            ctas[dim] *= 2
            order.append(dim)
        lists = CtaLists(tuple(ctas), splits, tuple(dict.fromkeys([*order, *reversed(range(rank))])))
        return lists if lists.bases() == self.bases else None

    def permute(self, order: Sequence[int]) -> Cga:
        """The cluster of the transposed tensor, whose dimension i is dimension `order[i]`."""
        if self and (lists := self.lists(len(order))):
            ctas, splits = ([each[dim] for dim in order] for each in lists[:2])
            return Cga.from_lists(ctas, splits, [order.index(dim) for dim in lists.order])
        return Cga(tuple(tuple(basis[dim] for dim in order) for basis in self.bases))

    def unsplit(self, dim: int) -> Cga:
        """The same CTAs, but each holds the whole of `dim`, as a dot's operand needs for K."""
        return Cga(tuple((*basis[:dim], 0, *basis[dim + 1 :]) for basis in self.bases))


ONE_CTA = Cga()
