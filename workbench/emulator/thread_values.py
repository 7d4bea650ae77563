"""A register's value in each thread, where the thread's number alone decides it."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

import numpy as np

from workbench.passes.lowering.code import ONES, Reg

_INSTRUCTION = re.compile(r'llvm\.(?:icmp "[us]?)?(\w+)')
_OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "xor", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{"and": operator.and_, "or": operator.or_, "shl": operator.lshift, "lshr": operator.rshift},
    **{"zext": np.asarray, "trunc": np.asarray, "select": np.where},
}
#: Masks and warp numbers are a few steps from the thread's number.
_DEEPEST = 40


def _name(reg: Reg) -> str:
    match = _INSTRUCTION.match(reg.template)
    return match[1] if match else ""


class ThreadValues:
    def __init__(self, number: Reg, threads: int, warp_size: int) -> None:
        self._known: dict[Reg, np.ndarray | None] = {number: np.arange(threads, dtype=np.uint64)}
        self._possible: dict[tuple[Reg, bool], np.ndarray] = {}
        self._everywhere, self._warp_size = np.ones(threads, bool), warp_size

    def of(self, reg: Reg, depth: int = _DEEPEST) -> np.ndarray | None:
        if reg not in self._known:
            self._known[reg] = self._compute(reg, depth) if depth and reg.type in ONES else None
        return self._known[reg]

    def _compute(self, reg: Reg, depth: int) -> np.ndarray | None:
        if reg.type[0] != "i" or reg.type == "i128":
            return None
        if reg.const is not None:
            return self._everywhere * np.uint64(reg.const)
        if (operation := _OPERATIONS.get(_name(reg))) is None:
            return None
        args = []
        for arg in reg.args:
            known = self.of(arg, depth - 1)
            if known is None or ('"s' in reg.template and known.max() > ONES[arg.type] >> 1):
                return None
            args.append(known)
        return operation(*args).astype(np.uint64) & np.uint64(ONES[reg.type])

    def is_uniform(self, reg: Reg) -> bool:
        """Whether the lanes of each warp are known to agree on it."""
        known = self.of(reg)
        return known is not None and not np.ptp(known.reshape(-1, self._warp_size), axis=1).any()

    def warps_where(self, condition: Reg, outcome: bool = True) -> int:
        """A bit for each warp in which some lane may find this outcome."""
        warps = self._threads_where(condition, outcome, _DEEPEST).reshape(-1, self._warp_size).any(axis=1)
        return int.from_bytes(np.packbits(warps, bitorder="little").tobytes(), "little")

    def _threads_where(self, condition: Reg, outcome: bool, depth: int) -> np.ndarray:
        if (condition, outcome) not in self._possible:
            name, known, found = _name(condition), self.of(condition), self._everywhere
            if known is not None:
                found = known == outcome
            elif depth and name in ("and", "or"):
                one, other = (self._threads_where(arg, outcome, depth - 1) for arg in condition.args)
                found = one & other if (name == "and") == outcome else one | other
            elif depth and name == "xor" and condition.args[1].const:
                found = self._threads_where(condition.args[0], not outcome, depth - 1)
            self._possible[condition, outcome] = found
        return self._possible[condition, outcome]
