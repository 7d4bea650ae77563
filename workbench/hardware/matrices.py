"""A matrix instruction as data: which lane and register holds which element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Fragment(NamedTuple):
    """Which element of an instruction's operand each register and lane holds, as bases.

    A basis is written as its dimension and step, such as "m8" or "k1"; "0" means a copy.
    """

    register: tuple[str, ...]
    lane: tuple[str, ...]

    @classmethod
    def of(cls, register: str, lane: str) -> Fragment:
        return cls(tuple(register.split()), tuple(lane.split()))


class MatrixInstruction(NamedTuple):
    """total[m, n] += left[m, k] x right[k, n]. `types` are the IR's element types of the three."""

    name: str
    types: tuple[str, str, str]
    left: Fragment
    right: Fragment
    total: Fragment
    #: Whether it cuts f32 factors to tf32, which a dot must allow.
    is_tf32: bool = False
    #: Whether it is one plain product. Others, such as 16 small ones side by side, have layouts of their own.
    is_plain: bool = True

    def size(self, dim: str) -> int:
        """Along m, n or k."""
        fragment = self.left if dim == "k" else self.total
        return 1 << sum(basis[0] == dim for basis in fragment.register + fragment.lane)


def widened(types: Sequence[str]) -> tuple[str, str, str]:
    """A dot's types with fp8 factors as f16 and 16-bit sums as f32, which loses nothing."""
    left, right = ("f16" if element.startswith("f8") else element for element in types[:2])
    return left, right, "f32" if types[2] in ("f16", "bf16") else types[2]
