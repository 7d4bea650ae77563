"""The promises of `tl.max_contiguous`, `tl.multiple_of` and `tl.max_constancy`, and of arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.ir.graph import Graph, Value
from workbench.ir.ops import argument_attrs
from workbench.ir.types import Type
from workbench.passes.axis.rules import AxisInfo, power_of_two_in, step_of, uniform

_ATTRIBUTES = ("tt.contiguity", "tt.divisibility", "tt.constancy")


class Hint(NamedTuple):
    """Each field has a figure for each dimension, or none if that is not promised."""

    contiguity: tuple[int, ...]
    divisibility: tuple[int, ...]
    constancy: tuple[int, ...]
    #: The runs whose first elements `divisibility` is about, where they may be longer than ours.
    runs: tuple[int, ...] = ()

    @property
    def needs_runs(self) -> bool:
        return bool(self.divisibility) and not self.contiguity

    def multiples(self, contiguity: tuple[int, ...]) -> list[tuple[int, int, int]]:
        """Each (dimension, run, divisor of the run's first element) that is promised.

        Rows that count up cannot all be multiples down their columns, so [16, 16] speaks of the rows alone.
        """
        runs = self.contiguity or self.runs or contiguity
        return [
            (dim, runs[dim], divisor)
            for dim, divisor in enumerate(self.divisibility)
            if runs[dim] > 1 or max(runs) == 1
        ]

    def applied(self, info: AxisInfo, type_: Type) -> AxisInfo:
        if self.contiguity:
            divisibility = info.divisors(self.contiguity, step_of(type_))
            info = info._replace(contiguity=self.contiguity, divisibility=divisibility)
        known = list(info.divisibility)
        for dim, run, divisor in self.multiples(info.contiguity):
            if info.contiguity[dim] >= run:
                known[dim] = max(known[dim], divisor)
        return info._replace(divisibility=tuple(known), constancy=self.constancy or info.constancy)


def hints_in(graph: Graph) -> dict[Value, Hint]:
    written: dict[Value, Mapping[str, str]] = {}
    for op in graph.ops():
        if op.name == "tt.func" and op.regions[0]:
            written |= {value: argument_attrs(op, value.index) for value in op.body.arguments}
        elif op.attrs and len(op.results) == 1:
            written[op.result] = op.attrs
    return {
        value: _hint(attrs, value.type)
        for value, attrs in written.items()
        if not attrs.keys().isdisjoint(_ATTRIBUTES)
    }


def _hint(attrs: Mapping[str, str], type_: Type) -> Hint:
    sizes = uniform(type_).constancy
    contiguity, divisibility, constancy = (_figures(attrs.get(name, ""), len(sizes)) for name in _ATTRIBUTES)
    return Hint(tuple(map(min, contiguity, sizes)), divisibility, tuple(map(min, constancy, sizes)))


def _figures(text: str, rank: int) -> tuple[int, ...]:
    """A hint gives one number for each dimension, or one for all."""
    numbers = [int(number) for number in re.findall(r"-?\d+", text.partition(":")[0])]
    if len(numbers) not in (1, rank) or min(numbers) < 1:
        return ()
    return tuple(map(power_of_two_in, numbers * (rank // len(numbers))))
