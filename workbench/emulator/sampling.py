"""Chooses the programs that stand for a large grid."""

from __future__ import annotations

import math

import numpy as np


def sample_of(grid: tuple[int, int, int], count: int) -> list[int]:
    """About `count` programs, by number and in order. The same grid always gives the same.

    Each axis is cut into as many stretches as there are programs to choose, and each stretch gets one. They
    come in pairs that mirror each other, so that work which grows along an axis, as under a causal mask,
    averages out exactly.
    """
    rng, pairs, total = np.random.default_rng(0), -(-count // 2), math.prod(grid)
    numbers, step = np.zeros(pairs, np.int64), 1
    for size in grid:
        spots = (rng.permutation(pairs) + rng.random(pairs)) * size / (2 * pairs)
        coordinates = spots.astype(np.int64)
        numbers += step * np.where(rng.random(pairs) < 0.5, coordinates, size - 1 - coordinates)
        step *= size
    return sorted({*numbers.tolist(), *(total - 1 - numbers).tolist()})
