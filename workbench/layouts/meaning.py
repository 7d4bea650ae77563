"""What an encoding means for a given shape."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.cga import ONE_CTA
from workbench.layouts.gf2 import is_power_of_two, log2
from workbench.layouts.linear import LinearLayout
from workbench.layouts.memory import memory_layout, memory_rank
from workbench.layouts.registers import INPUTS, register_layout
from workbench.layouts.tiling import piece_of

_MAX_BITS = 62


def linear_layout(encoding: e.Encoding, shape: Sequence[int]) -> LinearLayout:
    """The layout of `shape` under `encoding`, with the outputs dim0, dim1...

    The inputs are register, lane, warp and block for a tensor; offset and block for shared memory (before any
    padding); row, col and block for tensor memory. A buffer's leading dimensions, beyond the encoding's
    rank, only count copies of it: see `buffer_shape`.
    """
    return _linear_layout(encoding, tuple(shape))


@lru_cache(maxsize=16384)
def _linear_layout(encoding: e.Encoding, shape: e.Sizes) -> LinearLayout:
    if not isinstance(encoding, e.Encoding):
        raise Error(f"a tensor of shape {shape_text(shape)} has no encoding yet: run assign-layouts first")
    if isinstance(encoding, e.Auto):
        raise Error("#gluon.auto_encoding has no layout yet: run resolve-auto-encodings first")
    if isinstance(encoding, e.Opaque):
        raise e.unknown_layout(encoding)
    try:
        rank = rank_of(encoding)
        if rank != len(shape):
            raise Error(f"the encoding has rank {rank} and the shape has rank {len(shape)}")
        for size in shape:
            if not is_power_of_two(size):
                raise Error(f"{size} is not a power of two")
        if sum(map(log2, shape)) > _MAX_BITS:
            raise Error(f"it has more than 2^{_MAX_BITS} elements")
        build = register_layout if isinstance(encoding, e.Distributed) else memory_layout
        layout = build(encoding, shape)
        if sum(map(len, layout.masks.values())) > 2 * _MAX_BITS:
            raise Error(f"it has more than {2 * _MAX_BITS} bases")
        return layout
    except Error as error:
        raise Error(
            f"#{encoding.attribute} cannot lay out the shape {shape_text(shape)}: {error.cause}"
        ) from None


def check_tensor(
    encoding: e.Encoding, shape: Sequence[int], num_warps: int, warp_size: int, num_ctas: int
) -> None:
    """Raise unless a tensor of `shape` can have this encoding in a module with these numbers."""
    if isinstance(root_of(encoding), e.Auto | e.Opaque):
        return
    if not isinstance(encoding, e.Distributed):
        raise Error(f"#{encoding.attribute} lays out memory, so a tensor cannot have it")
    inputs = linear_layout(encoding, shape).inputs
    wanted = (
        ("lane", "threads per warp", warp_size),
        ("warp", "warps", num_warps),
        ("block", "CTAs", num_ctas),
    )
    for input, what, count in wanted:
        if inputs[input] != count:
            raise Error(f"#{encoding.attribute} is for {inputs[input]} {what}, but there are {count} here")


def root_of(encoding: e.Encoding) -> e.Encoding:
    """The encoding that a slice or a dot operand derives from, through any number of parents."""
    while isinstance(encoding, e.Slice | e.DotOperand):
        encoding = encoding.parent
    return encoding


def rank_of(encoding: e.Encoding) -> int | None:
    """The number of dimensions that the encoding describes, or None if that is not known."""
    return encoding.rank if isinstance(encoding, e.Distributed) else memory_rank(encoding)


def buffer_shape(encoding: e.Encoding, shape: Sequence[int]) -> e.Sizes:
    """The shape of one buffer of a memory descriptor: leading dimensions count the stages of a pipeline."""
    rank = rank_of(encoding)
    return tuple(shape[-rank:] if rank else shape)


def shape_per_cta(encoding: e.Encoding | None, shape: Sequence[int]) -> e.Sizes:
    """The part of `shape` that one CTA holds."""
    if isinstance(encoding, e.Distributed):
        return linear_layout(encoding, shape).shape_per_block
    if isinstance(encoding, e.SharedLinear | e.PaddedShared) and encoding.block:
        splits = [1 << sum(map(bool, steps)) for steps in zip(*encoding.block, strict=True)]
        splits = ([1] * len(shape) + splits)[-len(shape) :]
        return tuple(max(1, size // split) for size, split in zip(shape, splits, strict=True))
    return piece_of(shape, getattr(encoding, "cga", ONE_CTA))


def linear_encoding(layout: LinearLayout) -> e.Linear:
    """The `#ttg.linear` encoding of a register layout."""
    return e.Linear(*(layout.bases[name] for name in INPUTS))


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "()"
