"""Triton's layout attributes as values that do not depend on a release's spelling.

An encoding is checked on its own when it is built. Whether it suits a shape is checked by `linear_layout`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, dataclass_transform

from workbench.errors import Error
from workbench.layouts.cga import ONE_CTA, Cga
from workbench.layouts.gf2 import is_power_of_two, log2
from workbench.layouts.linear import Bases

Sizes = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
class Encoding:
    """Base of all encodings. Subclasses are frozen dataclasses that compare by value and cache their hash."""

    attribute: ClassVar[str]
    """The attribute's name, such as `ttg.blocked`."""
    alias: ClassVar[str | None] = None
    """The stem of the alias under which Triton prints it, or None if it is printed inline."""
    __match_args__: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def spell(self, release: str | None = None, name: Callable[[Encoding], str] | None = None) -> str:
        """The text as a release ("3.4" to "3.9") prints it. `name` gives the text of a nested encoding."""
        from workbench.layouts.spelling import spell

        return spell(self, release, name)

    @cached_property
    def _text(self) -> str:
        return self.spell()

    @property
    def _values(self) -> tuple[Any, ...]:
        return tuple([getattr(self, field) for field in self.__match_args__])

    @cached_property
    def _hash(self) -> int:
        return hash((self.attribute, self._values))

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and self._hash == other._hash and self._values == other._values
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._values  # a cached hash means nothing in another process


class Distributed(Encoding):
    """An encoding of a tensor that is held in registers."""

    @property
    def rank(self) -> int:
        raise NotImplementedError


class Shared(Encoding):
    """An encoding of a buffer in shared memory."""

    alias = "shared"


class Blocked(Distributed):
    """Each thread holds a small tile; lanes, then warps, then more registers repeat it, `order[0]` first."""

    attribute, alias = "ttg.blocked", "blocked"
    size_per_thread: Sizes
    threads_per_warp: Sizes
    warps_per_cta: Sizes
    order: Sizes
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        if (
            not len(self.size_per_thread)
            == len(self.threads_per_warp)
            == len(self.warps_per_cta)
            == self.rank
        ):
            raise Error("sizePerThread, threadsPerWarp, warpsPerCTA and order must all have the same length")
        check_powers("sizePerThread", self.size_per_thread)
        check_powers("threadsPerWarp", self.threads_per_warp)
        check_powers("warpsPerCTA", self.warps_per_cta)
        _check_order(self.order, self.cga)

    @property
    def rank(self) -> int:
        return len(self.order)


class Slice(Distributed):
    """The parent's layout with dimension `dim` taken away, as after a reduction."""

    attribute = "ttg.slice"
    dim: int
    parent: Encoding

    def __post_init__(self) -> None:
        if isinstance(self.parent, Opaque):
            return
        if not isinstance(self.parent, Distributed):
            raise Error(f"the parent of a slice must be a register layout, not #{self.parent.attribute}")
        if self.parent.rank < 2:
            raise Error("the parent of a slice must have at least 2 dimensions")
        if not 0 <= self.dim < self.parent.rank:
            raise Error(f"cannot slice dimension {self.dim} of a parent of rank {self.parent.rank}")

    @property
    def rank(self) -> int:
        return _rank_of(self.parent) - 1


class Linear(Distributed):
    """A layout given by its bases."""

    attribute, alias = "ttg.linear", "linear"
    register: Bases
    lane: Bases
    warp: Bases
    block: Bases = ()

    def __post_init__(self) -> None:
        _check_bases(self.all_bases)
        _check_single_bits(self._unswizzled_bases())

    def _unswizzled_bases(self) -> Bases:
        return self.all_bases

    @property
    def all_bases(self) -> Bases:
        return self.register + self.lane + self.warp + self.block

    @property
    def rank(self) -> int:
        return len(self.all_bases[0])


class GenericLinear(Linear):
    """A linear layout whose warp bases may move along several dimensions (from release 3.8)."""

    attribute, alias = "ttg.generic_linear", "generic_linear"

    def _unswizzled_bases(self) -> Bases:
        return self.register + self.lane + self.block


class NvidiaMma(Distributed):
    """The accumulator of NVIDIA's `mma.sync` (version 2) or `wgmma` (version 3)."""

    attribute, alias = "ttg.nvidia_mma", "mma"
    version_major: int
    warps_per_cta: Sizes
    instr_shape: Sizes
    version_minor: int = 0
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        _check_cga(self.cga, self.rank)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)


class AmdMfma(Distributed):
    """The accumulator of AMD's CDNA matrix instructions. `instr_shape` is M, N and, from release 3.6, K."""

    attribute, alias = "ttg.amd_mfma", "mma"
    version: int
    warps_per_cta: Sizes
    instr_shape: Sizes
    is_transposed: bool
    tiles_per_warp: Sizes = ()
    """Neighbouring instruction tiles that one warp takes; left out, one in each dimension."""
    element_type: str = "f32"
    version_minor: int = 0
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        if not self.tiles_per_warp:
            object.__setattr__(self, "tiles_per_warp", (1,) * self.rank)
        if not 0 <= self.version <= 4:
            raise Error(f"the version of amd_mfma is {self.version}; it must be from 0 to 4")
        if len(self.instr_shape) > 3 or self.instr_shape[:2] not in ((32, 32), (16, 16), (64, 4), (4, 64)):
            raise Error(f"no MFMA has the shape {list(self.instr_shape)}: use 32x32, 16x16, 64x4 or 4x64")
        if self.element_type not in ("f32", "f64", "i32"):
            raise Error(f"an MFMA accumulates in f32, f64 or i32, not in {self.element_type}")
        _check_cga(self.cga, self.rank)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)


class AmdWmma(Distributed):
    """The accumulator of AMD's RDNA matrix instructions. The bases count in whole instruction tiles."""

    attribute, alias = "ttg.amd_wmma", "mma"
    version: int
    is_transposed: bool
    warp_bases: Bases
    register_bases: Bases = ()
    instr_shape: Sizes = (16, 16, 16)
    dimensions: int = 2
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        if self.version not in (1, 2, 3):
            raise Error(f"the version of amd_wmma is {self.version}; it must be 1, 2 or 3")
        if len(self.instr_shape) != 3:
            raise Error(f"the instrShape of amd_wmma is M, N and K, not {list(self.instr_shape)}")
        _check_bases((*self.warp_bases, *self.register_bases, (0,) * self.rank))
        _check_cga(self.cga, self.rank)

    @staticmethod
    def grid(warps_per_cta: Sizes, tiles_per_warp: Sizes) -> tuple[Bases, Bases]:
        """The warp and register bases of a plain grid of warps, as releases up to 3.6 describe it."""
        check_powers("warpsPerCTA", warps_per_cta)
        check_powers("tilesPerWarp", tiles_per_warp)
        rank = len(warps_per_cta)
        if len(tiles_per_warp) != rank:
            raise Error("tilesPerWarp and warpsPerCTA differ in length")
        warps: Bases = ()
        registers: Bases = ()
        for dim in reversed(range(rank)):
            tiles = log2(tiles_per_warp[dim])
            steps = steps_along(dim, rank, tiles_per_warp[dim] * warps_per_cta[dim])
            registers += steps[:tiles]
            warps += steps[tiles:]
        return warps, registers

    @property
    def rank(self) -> int:
        return self.dimensions

    @property
    def warps_per_cta(self) -> Sizes:
        return _counts(self.warp_bases, self.rank)

    @property
    def tiles_per_warp(self) -> Sizes:
        return _counts(self.register_bases, self.rank)


class DotOperand(Distributed):
    """Operand A (`op_idx` 0) or B (1) of a dot whose result has the parent's layout."""

    attribute = "ttg.dot_op"
    op_idx: int
    parent: Encoding
    k_width: int = 0
    """The consecutive elements along K that a thread holds; 0 under a blocked parent."""

    def __post_init__(self) -> None:
        if self.op_idx not in (0, 1):
            raise Error(f"opIdx is {self.op_idx}; it must be 0 or 1")
        parent = self.parent
        if isinstance(parent, Blocked):
            if self.k_width:
                raise Error("a dot operand with a blocked parent takes no kWidth")
        elif isinstance(parent, NvidiaMma | AmdMfma | AmdWmma):
            if not self.k_width:
                raise Error(f"a dot operand with a #{parent.attribute} parent needs a kWidth")
            if isinstance(parent, NvidiaMma) and parent.version_major not in (2, 3):
                raise Error(
                    f"dot operands exist for versions 2 and 3 of nvidia_mma, not {parent.version_major}"
                )
            if isinstance(parent, AmdWmma) and parent.version < 3:
                widths = (8, 16) if parent.version == 1 else (4, 8, 16)
                if self.k_width not in widths:
                    raise Error(f"kWidth is {self.k_width}; version {parent.version} of WMMA takes {widths}")
            if isinstance(parent, NvidiaMma) and parent.version_major == 3 and self.op_idx == 1:
                raise Error("operand B of a version 3 MMA is read from shared memory, so opIdx must be 0")
        elif not isinstance(parent, Opaque):
            raise Error(f"the parent of a dot operand cannot be #{parent.attribute}")

    @property
    def rank(self) -> int:
        return _rank_of(self.parent)


class SwizzledShared(Shared):
    """Rows in `order`, with each row's groups of `vec` elements permuted by XOR with the row's phase."""

    attribute = "ttg.swizzled_shared"
    vec: int
    per_phase: int
    max_phase: int
    order: Sizes
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        _check_order(self.order, self.cga)


class RotatingShared(Shared):
    """Like `SwizzledShared`, but the pattern changes from one block of rows to the next."""

    attribute = "ttg.amd_rotating_shared"
    vec: int
    per_phase: int
    max_phase: int
    order: Sizes
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        _check_order(self.order, self.cga)


class NvmmaShared(Shared):
    """The swizzled tiles that NVIDIA's tensor cores and TMA read."""

    attribute = "ttg.nvmma_shared"
    swizzling_byte_width: int
    transposed: bool
    element_bit_width: int
    fp4_padded: bool = False
    rank: int = 2
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        _check_cga(self.cga, self.rank)


class PaddedShared(Shared):
    """Elements with gaps: for each (interval, padding), that many unused slots follow every interval.

    Release 3.5 gives only an `order`. Later ones fix the shape, and so give `offset` and `block` bases.
    """

    attribute = "ttg.padded_shared"
    pads: tuple[tuple[int, int], ...]
    order: Sizes
    offset: Bases | None = None
    block: Bases = ()
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        if not self.pads:
            raise Error("padded_shared needs at least one pair interval:+padding")
        intervals = [interval for interval, _ in self.pads]
        check_powers("the intervals", intervals)
        check_powers("the paddings", [padding for _, padding in self.pads])
        if len(set(intervals)) < len(intervals):
            raise Error(f"the intervals {intervals} must all differ")
        _check_single_bits((self.offset or ()) + self.block)
        _check_order(self.order, self.cga)

    def padded(self, offset: int) -> int:
        """Where the element that would be at `offset` lies once the gaps are in."""
        return offset + sum(offset // interval * padding for interval, padding in self.pads)


class SharedLinear(Shared):
    """A shared layout given by its bases."""

    attribute = "ttg.shared_linear"
    offset: Bases
    block: Bases = ()
    alignment: int = 16

    def __post_init__(self) -> None:
        _check_bases(self.offset + self.block)
        check_powers("the alignment", [self.alignment])


class TensorMemory(Encoding):
    """An accumulator in Blackwell's tensor memory. Up to release 3.5, `unpacked` stands for `col_stride`."""

    attribute, alias = "ttng.tensor_memory_encoding", "tmem"
    block_m: int
    block_n: int
    col_stride: int | None = 1
    unpacked: bool | None = None
    two_ctas: bool = False
    fp4_padded: bool = False
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        _check_cga(self.cga, 2)


class TensorMemoryScales(Encoding):
    """The scales of a block-scaled MMA in tensor memory."""

    attribute, alias = "ttng.tensor_memory_scales_encoding", "tmem_scales"
    block_rep_order: str = "mnThenK"
    cga: Cga = ONE_CTA

    def __post_init__(self) -> None:
        if self.block_rep_order not in ("mnThenK", "kThenMn"):
            raise Error(f"blockRepOrder is mnThenK or kThenMn, not {self.block_rep_order}")
        _check_cga(self.cga, 2)


class Auto(Encoding):
    """Gluon's placeholder for an encoding that is yet to be inferred."""

    attribute = "gluon.auto_encoding"


class Opaque(Encoding):
    """An attribute that we do not know, kept as text."""

    attribute = "unknown"
    text: str


@lru_cache(maxsize=4096)
def _default_blocked(shape: Sizes, num_warps: int, threads_per_warp: int, num_ctas: int) -> Blocked:
    rank = len(shape)
    order = tuple(reversed(range(rank)))
    if not rank:
        return Blocked((), (), (), ())
    ctas, spare = [1] * rank, num_ctas
    for dim in range(rank):
        ctas[dim] = max(1, min(spare, shape[dim]))
        spare //= ctas[dim]
    splits = list(ctas)
    ctas[-1] *= spare

    lanes, warps = [1] * rank, [1] * rank
    lanes_left, warps_left = threads_per_warp, num_warps
    for dim in order[:-1]:
        threads = max(1, min(lanes_left * warps_left, shape[dim] // splits[dim]))
        lanes[dim] = min(threads, lanes_left)
        warps[dim] = max(1, min(threads // lanes[dim], warps_left))
        lanes_left //= lanes[dim]
        warps_left //= warps[dim]
    lanes[0], warps[0] = lanes_left, warps_left
    return Blocked((1,) * rank, tuple(lanes), tuple(warps), order, Cga.from_lists(ctas, splits, order))


def default_blocked(
    shape: Sequence[int], num_warps: int, threads_per_warp: int, num_ctas: int = 1
) -> Blocked:
    """The layout that a tensor gets before any optimisation: one element a thread, last dimension first."""
    return _default_blocked(tuple(shape), num_warps, threads_per_warp, num_ctas)


def steps_along(dim: int, rank: int, size: int) -> Bases:
    """The bases 1, 2, 4... that cover `size` coordinates of one dimension."""
    return tuple((0,) * dim + (1 << bit,) + (0,) * (rank - dim - 1) for bit in range(log2(size)))


def reach(bases: Bases) -> Sizes:
    """The smallest shape that holds every basis."""
    return tuple(1 << max(values).bit_length() for values in zip(*bases, strict=True))


def check_powers(what: str, values: Sequence[int]) -> None:
    for value in values:
        if not is_power_of_two(value):
            raise Error(f"{value} in {what} is not a power of two")


def unknown_layout(encoding: Encoding) -> Error:
    from difflib import get_close_matches

    name = str(encoding).partition("<")[0]
    kinds = (*Encoding.__subclasses__(), *Distributed.__subclasses__(), *Shared.__subclasses__())
    known = [f"#{kind.attribute}" for kind in kinds if hasattr(kind, "attribute")]
    hint = "".join(f": did you mean {close}?" for close in get_close_matches(name, known, n=1, cutoff=0.85))
    return Error(f"{name} is not an encoding whose layout we know{hint}")


def _counts(bases: Bases, rank: int) -> Sizes:
    return tuple(1 << sum(1 for basis in bases if basis[dim]) for dim in range(rank))


def _rank_of(parent: Encoding) -> int:
    if not isinstance(parent, Distributed):
        raise unknown_layout(parent)
    return parent.rank


def _check_order(order: Sizes, cga: Cga) -> None:
    if sorted(order) != list(range(len(order))):
        raise Error(f"order {list(order)} is not a permutation of 0 to {len(order) - 1}")
    _check_cga(cga, len(order))


def _check_cga(cga: Cga, rank: int) -> None:
    if cga.bases and len(cga.bases[0]) != rank:
        raise Error(f"the encoding has rank {rank}, but its CTA layout has rank {len(cga.bases[0])}")


def _check_single_bits(bases: Bases) -> None:
    for basis in bases:
        if sum(value.bit_count() for value in basis) > 1:
            raise Error(f"the basis {list(basis)} must be zero, or a power of two in one dimension")


def _check_bases(bases: Bases) -> None:
    if not bases:
        raise Error("a linear layout needs at least one basis, to give its rank")
    if len({len(basis) for basis in bases}) > 1:
        raise Error("all bases must have the same length: one number for each dimension")
