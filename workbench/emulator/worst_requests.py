"""The most wasteful request that each meter saw, gathered from the cores of one or more runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from workbench.emulator.machine.counters import KEPT, KEPT_BYTES, MOST_LANES, Kept, Kind
from workbench.emulator.native import WORD, fields_of
from workbench.emulator.plan import Plan

_FIELDS = list(fields_of(Kept))
_RANK, _PROGRAM = _FIELDS.index("rank"), _FIELDS.index("program")


class WarpRequest(NamedTuple):
    meter: int
    #: The fields of `counters.Kept`.
    facts: dict[str, int]
    #: Of the lanes that are not masked off. A copy has targets too, even for lanes that read nothing.
    addresses: dict[int, int]
    targets: dict[int, int]


class WorstRequests:
    def __init__(self, plan: Plan) -> None:
        accesses = {at: meter for at, meter in enumerate(plan.meters) if meter.kind >= Kind.GLOBAL_LOAD}
        self._rows = {number: row for row, number in enumerate(accesses)}
        self._places = np.array([(meter.offset + KEPT) // WORD for meter in accesses.values()], np.int64)
        self._kept = np.zeros((len(accesses), KEPT_BYTES // WORD), np.int64)

    def take_from(self, notes: np.ndarray) -> None:
        self._take(notes[self._places[:, None] + np.arange(KEPT_BYTES // WORD)].view(np.int64))

    def merge(self, other: WorstRequests) -> None:
        self._take(other._kept)

    def _take(self, theirs: np.ndarray) -> None:
        """By the rule of `counters.offer`, so that it makes no difference which core ran a program."""
        ours = self._kept
        is_first = (theirs[:, _RANK] == ours[:, _RANK]) & (theirs[:, _PROGRAM] < ours[:, _PROGRAM])
        is_worse = (theirs[:, _RANK] > ours[:, _RANK]) | is_first
        ours[is_worse] = theirs[is_worse]

    def of(self, meter: int) -> WarpRequest | None:
        """None if it has no lanes' addresses, or no lane ever took part."""
        if meter not in self._rows:
            return None
        words = self._kept[self._rows[meter]].tolist()
        facts, lanes = dict(zip(_FIELDS, words, strict=False)), words[len(_FIELDS) :]
        addresses = {lane: lanes[lane] for lane in range(MOST_LANES) if facts["active"] >> lane & 1}
        targets = {lane: lanes[MOST_LANES + lane] for lane in range(MOST_LANES) if facts["lanes"] >> lane & 1}
        return WarpRequest(meter, facts, addresses, targets) if facts["rank"] else None
