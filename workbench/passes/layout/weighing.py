"""A choice by cost, and the steps that say which alternatives lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.ir.graph import Op, Value
from workbench.layouts import Encoding
from workbench.passes.layout.costs import Cost
from workbench.passes.step import Step

#: Costs are estimates, so the usual option stays unless another saves this share.
_MARGIN = 0.02
_CLOSE = " Where costs are that close, the more usual layout stays."


class Option(NamedTuple):
    """`text` is the subject of a sentence, such as "Converting %x"."""

    text: str
    encoding: Encoding
    cost: Cost


class Choice(NamedTuple):
    """`kind` says what is chosen. The first option is the usual one."""

    kind: str
    ops: Sequence[Op]
    values: Sequence[Value]
    options: Sequence[Option]

    @property
    def winner(self) -> int:
        cycles = [option.cost.cycles for option in self.options]
        return cycles.index(least) if (least := min(cycles)) < cycles[0] * (1 - _MARGIN) else 0

    def steps(self) -> Iterator[Step]:
        """One for each option: the winner, and then the others from the cheapest on."""
        others = list(self.options)
        best = others.pop(self.winner)
        others.sort(key=lambda option: option.cost.cycles)
        for option in (best, *others):
            rival = others[0] if option is best else best
            against = f"{rival.cost.cycles:,.0f} for {rival.text[0].lower()}{rival.text[1:].rstrip(',')}"
            is_close = (rival if option is best else option).cost.cycles <= best.cost.cycles
            yield Step(
                "weigh",
                f"{option.text} takes {option.cost}, against {against}.{_CLOSE * is_close}",
                self.ops,
                self.values,
                "chosen" if option is best else "lost",
                choice=self.kind,
                encoding=str(option.encoding),
                cycles=round(option.cost.cycles),
            )
