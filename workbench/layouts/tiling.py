"""Builds the LinearLayout of an encoding, one basis at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from workbench.errors import Error
from workbench.layouts.cga import Cga
from workbench.layouts.gf2 import is_power_of_two, log2
from workbench.layouts.linear import LinearLayout, tensor_dims


class Tiling:
    """A tile that starts as one element, and doubles with each new basis until it covers the tensor.

    With several CTAs, it covers one CTA's piece of the tensor. Once the tile is as large as that, further
    bases are zero, so the data is replicated. Here 8 lanes with 2 registers each hold only 8 elements:

    >>> tile = Tiling(["register", "lane"], shape=[8], cga=Cga())
    >>> tile.grow("register", dim=0, factor=2)
    >>> tile.grow("lane", dim=0, factor=8)
    >>> tile.finish().bases
    {'register': ((1,),), 'lane': ((2,), (4,), (0,)), 'block': ()}

    Triton multiplies `identity1D` layouts instead, and fits them to the shape in `combineCtaCgaWithShape`.
    """

    def __init__(self, inputs: Sequence[str], shape: Sequence[int], cga: Cga) -> None:
        self.shape = shape
        self.cga = cga
        self.piece = piece_of(shape, cga)
        self.covered = [1] * len(shape)
        """The tile's size so far."""
        self.masks: dict[str, list[int]] = {name: [] for name in inputs}
        self._shifts = [0]
        for size in shape:
            self._shifts.append(self._shifts[-1] + log2(size))

    def step(self, dim: int, distance: int) -> int:
        """The basis, as a mask, that moves `distance` along `dim`. It wraps round the CTA's piece."""
        return distance % self.piece[dim] << self._shifts[dim]

    def grow(self, input: str, dim: int, factor: int) -> None:
        """Add bases to `input` that make the tile `factor` times as long along `dim`."""
        if not is_power_of_two(factor):
            raise Error(f"the tile repeats {factor} times along dimension {dim}, which is not a power of two")
        masks, piece, shift = self.masks[input], self.piece[dim], self._shifts[dim]
        distance = self.covered[dim]
        end = self.covered[dim] = distance * factor
        while distance < end:
            masks.append(distance % piece << shift)
            distance *= 2

    def grow_to(self, input: str, dim: int, size: int) -> None:
        if self.covered[dim] < size:
            self.grow(input, dim, size // self.covered[dim])

    def copy(self, input: str, factor: int) -> None:
        """Add zero bases to `input`, which replicate the tile `factor` times."""
        self.masks[input] += [0] * log2(factor)

    def spread(
        self, input: str, factors: Sequence[int], order: Iterable[int], copied: int | None = None
    ) -> None:
        """Grow by `factors[dim]` along each dimension in `order`. Along `copied`, replicate instead."""
        for dim in order:
            if dim == copied:
                self.copy(input, factors[dim])
            elif factors[dim] != 1:
                self.grow(input, dim, factors[dim])

    def fill(self, input: str, order: Iterable[int]) -> None:
        """Grow along each dimension in `order` until the tile covers the CTA's piece there."""
        for dim in order:
            self.grow_to(input, dim, self.piece[dim])

    def finish(self) -> LinearLayout:
        """The layout, with the input dimension `block` added to select each CTA's piece."""
        masks = {name: tuple(each) for name, each in self.masks.items()}
        masks["block"] = tuple(
            sum(
                count * piece % size << shift
                for count, piece, size, shift in zip(
                    basis, self.piece, self.shape, self._shifts, strict=False
                )
            )
            for basis in self.cga.bases
        )
        return LinearLayout(masks, tensor_dims(self.shape))


def piece_of(shape: Sequence[int], cga: Cga) -> tuple[int, ...]:
    """The shape that one CTA holds (`getShapePerCTA`). Leading dimensions that `cga` lacks stay whole."""
    if not cga:
        return tuple(shape)
    if cga.written:
        cga.written.check_pieces()
    splits = ((1,) * len(shape) + cga.splits(len(shape)))[-len(shape) :]
    return tuple(max(1, size // split) for size, split in zip(shape, splits, strict=False))
