"""Infers the encoding of an op's result, for ops that change a tensor's shape but move no data.

These match Triton's `inferReduceOpEncoding`, `inferTransOpEncoding` and the like. Each takes the operand's
encoding, and returns None if no encoding of the result would leave every element in its thread.

The same functions infer an operand from a result. Give `trans` the inverse order, and `reshape` the shapes
swapped. `join` and `split` undo each other, and so do `reduce` and `expand_dims`.

The examples use this encoding of an 8x16 tensor:

>>> blocked = e.Blocked(size_per_thread=(1, 4), threads_per_warp=(8, 4), warps_per_cta=(1, 1), order=(1, 0))
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from workbench.errors import Error
from workbench.layouts import encodings as e
from workbench.layouts.cga import Cga
from workbench.layouts.linear import LinearLayout, tensor_dims
from workbench.layouts.meaning import linear_encoding, linear_layout

Group = tuple[list[int], list[int]]


def reduce(encoding: e.Encoding, axis: int) -> e.Encoding | None:
    """The result is a `#ttg.slice` of the operand's encoding.

    >>> reduce(blocked, axis=1) == e.Slice(1, blocked)
    True
    """
    return e.Slice(axis, encoding) if isinstance(encoding, e.Distributed) and encoding.rank > 1 else None


def expand_dims(encoding: e.Encoding, axis: int) -> e.Encoding | None:
    """The operand must be a `#ttg.slice` along `axis`. The result has its parent encoding."""
    return encoding.parent if isinstance(encoding, e.Slice) and encoding.dim == axis else None


def inverse_order(order: Sequence[int]) -> e.Sizes:
    return tuple(order.index(dim) for dim in range(len(order)))


def trans(encoding: e.Encoding, shape: Sequence[int], order: Sequence[int]) -> e.Encoding | None:
    """Dimension i of the result is dimension `order[i]` of the operand.

    >>> print(trans(blocked, (8, 16), order=(1, 0)))
    #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [0, 1]}>
    """
    if list(order) == sorted(order):
        return encoding
    if not isinstance(encoding, e.Distributed):
        return None
    layout = linear_layout(encoding, shape)
    if not isinstance(encoding, e.Blocked):
        return linear_encoding(layout.permute(order))
    sizes, lanes, warps = (tuple(level[dim] for dim in order) for level in _levels(encoding))
    renumbered = tuple(order.index(dim) for dim in encoding.order)
    return e.Blocked(sizes, lanes, warps, renumbered, encoding.cga.permute(order))


def reshape(encoding: e.Encoding, shape: Sequence[int], new_shape: Sequence[int]) -> e.Encoding | None:
    """The result is `#ttg.blocked` if the operand is and that can describe it, and otherwise `#ttg.linear`.

    >>> print(reshape(blocked, (8, 16), (128,)))
    #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
    """
    if not isinstance(encoding, e.Distributed) or math.prod(shape) != math.prod(new_shape):
        return None
    layout = linear_layout(encoding, shape).reshape(new_shape)
    if isinstance(encoding, e.Blocked) and shape and new_shape:
        blocked = _reshape_blocked(encoding, tuple(shape), tuple(new_shape))
        if blocked and _same_owners(linear_layout(blocked, new_shape), layout):
            return blocked
    return linear_encoding(layout)


def join(encoding: e.Encoding, shape: Sequence[int]) -> e.Encoding | None:
    """Two tensors of `shape` become one, with a new last dimension of size 2. One thread holds each pair.

    >>> joined = join(blocked, (8, 16))
    >>> joined.size_per_thread, joined.order
    ((1, 4, 2), (2, 1, 0))
    >>> split(joined, (8, 16, 2)) == blocked
    True
    """
    if not isinstance(encoding, e.Distributed):
        return None
    rank, layout = len(shape), linear_layout(encoding, shape)
    if isinstance(encoding, e.Blocked):
        sizes, lanes, warps = _levels(encoding)
        return e.Blocked(
            (*sizes, 2), (*lanes, 1), (*warps, 1), (rank, *encoding.order), _widen(encoding.cga, rank)
        )
    if isinstance(encoding, e.Slice) and encoding.dim == rank:
        half = split(encoding.parent, (*shape, 2))
        if half and linear_layout(half, shape) == layout:
            return encoding.parent
    return linear_encoding(_doubled(layout.reshape((*shape, 1)), rank))


def split(encoding: e.Encoding, shape: Sequence[int]) -> e.Encoding | None:
    """A tensor of `shape` loses its last dimension, of size 2. One thread must hold both of each pair."""
    if not isinstance(encoding, e.Distributed) or not shape or shape[-1] != 2:
        return None
    last, layout = len(shape) - 1, linear_layout(encoding, shape)
    if isinstance(encoding, e.Blocked) and [level[last] for level in _levels(encoding)] == [2, 1, 1]:
        cga = _narrow(encoding.cga, last)
        if cga is not None:
            sizes, lanes, warps = (level[:last] for level in _levels(encoding))
            return e.Blocked(sizes, lanes, warps, tuple(dim for dim in encoding.order if dim != last), cga)
    half = _halved(layout, last)
    return linear_encoding(half.reshape(shape[:last])) if half else None


def fp4_to_fp(encoding: e.Encoding, shape: Sequence[int], axis: int) -> e.Encoding | None:
    """Each byte of the operand holds two fp4 numbers, which become neighbours along `axis`."""
    if not isinstance(encoding, e.Distributed):
        return None
    return _repacked(encoding, shape, axis, _doubled(linear_layout(encoding, shape), axis))


def fp4_to_fp_backward(encoding: e.Encoding, shape: Sequence[int], axis: int) -> e.Encoding | None:
    """The operand's encoding, from the result's encoding and `shape`."""
    if not isinstance(encoding, e.Distributed):
        return None
    packed = _halved(linear_layout(encoding, shape), axis)
    return _repacked(encoding, shape, axis, packed) if packed else None


def _repacked(encoding: e.Encoding, shape: Sequence[int], axis: int, wanted: LinearLayout) -> e.Encoding:
    """An encoding for `wanted`: `encoding` with another `kWidth` or `sizePerThread`, or a linear one."""

    def scaled(count: int) -> int:
        return count * wanted.shape[axis] // shape[axis]

    similar: e.Encoding | None = None
    if linear_layout(encoding, shape).order[axis] == 0:
        if isinstance(encoding, e.DotOperand) and scaled(encoding.k_width):
            with suppress(Error):  # not every parent takes every kWidth
                similar = replace(encoding, k_width=scaled(encoding.k_width))
        elif isinstance(encoding, e.Blocked) and scaled(encoding.size_per_thread[axis]):
            sizes = list(encoding.size_per_thread)
            sizes[axis] = scaled(sizes[axis])
            similar = replace(encoding, size_per_thread=tuple(sizes))
    if similar and _same_owners(linear_layout(similar, wanted.shape), wanted):
        return similar
    return linear_encoding(wanted)


def _same_owners(first: LinearLayout, second: LinearLayout) -> bool:
    return first.without_copies() == second.without_copies()


def _levels(blocked: e.Blocked) -> tuple[e.Sizes, e.Sizes, e.Sizes]:
    return blocked.size_per_thread, blocked.threads_per_warp, blocked.warps_per_cta


def _doubled(layout: LinearLayout, axis: int) -> LinearLayout:
    """Each element becomes two neighbours along `axis`. A new first register basis tells them apart."""
    pair = LinearLayout.identity(2, "register", f"dim{axis}")
    return pair.with_outputs(dict.fromkeys(layout.outputs, 1) | pair.outputs) * layout


def _halved(layout: LinearLayout, axis: int) -> LinearLayout | None:
    """Neighbours along `axis` become one element, if they are in one thread."""
    pair = layout.dim_mask(axis) & -layout.dim_mask(axis)
    if not pair or pair not in layout.masks["register"]:
        return None
    shape = [size // 2 if dim == axis else size for dim, size in enumerate(layout.shape)]
    masks = {
        name: tuple(
            mask % pair | mask // (2 * pair) * pair for mask in each if (name, mask) != ("register", pair)
        )
        for name, each in layout.masks.items()
    }
    return LinearLayout(masks, tensor_dims(shape))


def _widen(cga: Cga, rank: int) -> Cga:
    """The cluster with a new last dimension, which is not split."""
    if lists := cga.lists(rank):
        return Cga.from_lists((*lists.ctas, 1), (*lists.splits, 1), (rank, *lists.order))
    return Cga(tuple((*basis, 0) for basis in cga.bases))


def _narrow(cga: Cga, last: int) -> Cga | None:
    """The cluster without its last dimension, unless CTAs differ along it."""
    if cga.splits(last + 1)[last] > 1:
        return None
    if cga.written is None:
        return Cga(tuple(basis[:last] for basis in cga.bases))
    ctas, splits, order = cga.written
    if ctas[last] > 1:
        return None
    return Cga.from_lists(ctas[:last], splits[:last], [dim for dim in order if dim != last])


def _reshape_blocked(blocked: e.Blocked, shape: e.Sizes, new_shape: e.Sizes) -> e.Blocked | None:
    if shape == new_shape:
        return blocked
    machine = (
        math.prod(blocked.warps_per_cta),
        math.prod(blocked.threads_per_warp),
        1 << len(blocked.cga.bases),
    )
    if blocked == e.default_blocked(shape, *machine):
        return e.default_blocked(new_shape, *machine)
    groups = _groups(shape, new_shape)
    if blocked.cga or not all(new and _can_merge(blocked, shape, old) for old, new in groups):
        return None

    levels, left = [], list(new_shape)
    for level in _levels(blocked):
        counts = [1] * len(new_shape)
        for old, new in groups:
            spare = math.prod(level[dim] for dim in old)
            for dim in reversed(new):
                counts[dim] = min(spare, left[dim])
                spare //= counts[dim]
                left[dim] //= counts[dim]
            counts[new[0]] *= spare
        levels.append(tuple(counts))
    groups.sort(key=lambda group: blocked.order.index(group[0][0]))
    sizes, lanes, warps = levels
    return e.Blocked(sizes, lanes, warps, tuple(dim for _, new in groups for dim in reversed(new)))


def _groups(shape: e.Sizes, new_shape: e.Sizes) -> list[Group]:
    """Pair up runs of old and new dimensions that hold the same elements.

    From 2x8x4 to 16x2x2, the 2x8 becomes the 16, and the 4 becomes the 2x2:

    >>> _groups((2, 8, 4), (16, 2, 2))
    [([0, 1], [0]), ([2], [1, 2])]
    """
    groups: list[Group] = [([], [])]
    old = new = 0
    old_size = new_size = 1
    while old < len(shape) or new < len(new_shape):
        if old_size < new_size or (old < len(shape) and 1 in (old_size, shape[old])):
            groups[-1][0].append(old)
            old_size *= shape[old]
            old += 1
        elif new_size < old_size or (new < len(new_shape) and new_shape[new] == 1):
            groups[-1][1].append(new)
            new_size *= new_shape[new]
            new += 1
        else:
            groups.append(([], []))
            old_size = new_size = 1
    return groups


def _can_merge(blocked: e.Blocked, shape: e.Sizes, dims: list[int]) -> bool:
    """Whether a blocked encoding can treat these dimensions as one.

    They must follow each other in `order`, the last being the fastest. Registers, then lanes, then warps must
    also cover each dimension wholly before they move along the next slower one.
    """
    innermost = blocked.order.index(dims[-1])
    if list(blocked.order[innermost : innermost + len(dims)]) != dims[::-1]:
        return False
    left = {dim: shape[dim] for dim in dims}
    for level in _levels(blocked):
        for dim in reversed(dims):
            if level[dim] == 1:
                continue
            if any(left[inner] != 1 for inner in dims if inner > dim):
                return False
            left[dim] //= level[dim]
            if left[dim] == 0 and dim != dims[0]:
                return False
    return True
