"""What findings are drawn from, and what one is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from workbench.diagnose.profiling.attribution import Attribution
from workbench.diagnose.profiling.bounds import LeastTime
from workbench.diagnose.profiling.code import Code
from workbench.diagnose.profiling.recompiling import Variant
from workbench.diagnose.profiling.resources import Resources
from workbench.dumps.jobs import Outcome
from workbench.errors import Place
from workbench.hardware.gpus import LINE_BYTES, SECTOR_BYTES
from workbench.ir.graph import Graph, Op, Value
from workbench.ir.paths import file_name
from workbench.ir.types import TensorType
from workbench.passes.control_flow import flows_with_calls, sources_by_target
from workbench.passes.lowering.entry import signature_of

#: Only to rank findings: about how many cycles a GPU has in a second, and the warps that issue in each.
_CLOCK, _SCHEDULERS = 1.7e9, 4
#: A finding whose waste is less than this share of the busiest unit's work is left out.
LEAST_WEIGHT = 0.25


class Trial(NamedTuple):
    """An edit to compile. `judge` says whether that has helped, and what came of it."""

    variant: Variant
    judge: Callable[[Outcome], tuple[bool, str]]


@dataclass
class Finding:
    #: narrow, uncoalesced, unpipelined, conversion, bank conflicts, spills, occupancy or replicated
    kind: str
    place: Place | None
    cost: str
    cause: str
    edit: str
    #: It orders findings, and predicts no time.
    weight: float = field(default=1, repr=False)
    trial: Trial | None = field(default=None, repr=False)
    #: Whether the edit worked when Triton compiled it, or None if that was not tried; and in words.
    confirmed: bool | None = None
    confirmation: str = ""

    @property
    def line(self) -> int | None:
        return self.place.line if self.place else None

    def parts(self) -> list[tuple[str, str]]:
        tried = {True: "confirmed", False: "not confirmed", None: "not tried"}[self.confirmed]
        named = ("cost", self.cost), ("cause", self.cause), ("edit", self.edit), (tried, self.confirmation)
        return [(name, text) for name, text in named if text]

    def __str__(self) -> str:
        where = f"{self.place.file}:{self.place.line}: " if self.place else ""
        return "\n".join([f"{where}{self.kind}", *(f"  {name}: {text}" for name, text in self.parts())])


class Run(NamedTuple):
    """What only a launch tells. `numbers` and `names` are of its arguments, by their positions in the IR."""

    costs: Attribution
    resources: Resources
    least_time: LeastTime
    programs: int
    numbers: Mapping[int, int]
    names: Mapping[int, str]


class Evidence:
    def __init__(self, code: Code, run: Run | None = None) -> None:
        self.code, self.run, self.gpu = code, run, code.gpu
        self.graph = code.module.graph if code.module else Graph()
        self.ops = self.graph.ops() if code.module else []
        self.totals = run.costs.total() if run else Counter[str]()

    @property
    def is_gluon(self) -> bool:
        """Whether the user chose the layouts. Of IR alone, that is not known."""
        return bool(self.code.tritons and not self.code.ttir)

    def name_of(self, argument: Value) -> str:
        """As the source has it."""
        given = self.run.names.get(argument.index) if self.run else None
        return f"`{given or signature_of(self.graph, argument.block.parent).parameters[argument.index].name}`"

    @cached_property
    def sources(self) -> Mapping[Value, list[Value]]:
        """What flows into each loop's argument, branch's result and function's parameter."""
        return sources_by_target(flows_with_calls(self.ops))

    def inputs(self, value: Value) -> list[Value]:
        op = value.defining_op
        if op and not op.regions:
            return [*self.sources[value], *op.operands]
        loop = None if op or value.index else value.block.parent
        counts = [loop.operands[0], loop.operands[2]] if loop and loop.name == "scf.for" else []
        return [*self.sources[value], *counts]

    def counts(self, op: Op) -> Counter[str]:
        return self.run.costs.total(self.run.costs.rows_of(op)) if self.run else Counter()

    def has_run(self, op: Op) -> bool:
        return not self.run or bool(self.run.costs.rows_of(op))

    @cached_property
    def busiest(self) -> float:
        """The cycles of the unit that has most to do, summed over the multiprocessors."""
        totals, seconds = self.totals, self.run.least_time.seconds if self.run else 0
        sectors = totals["global_load_sectors"] + totals["global_store_sectors"]
        in_cache = totals["shared_wavefronts"] + cache_cycles(sectors)
        return max(
            seconds * _CLOCK * (self.gpu.multiprocessors or 0),
            in_cache,
            issue_cycles(totals["instructions"]),
            1,
        )


def cache_cycles(sectors: float) -> float:
    return sectors * SECTOR_BYTES / LINE_BYTES


def issue_cycles(instructions: float) -> float:
    return instructions / _SCHEDULERS


def place_of(op: Op) -> Place | None:
    return op.source or op.place


def mention(op: Op) -> str:
    """Such as "`tt.load` at kernels.py:12"."""
    place = place_of(op)
    return f"`{op.name}`" + (f" at {file_name(place.file)}:{place.line}" if place else "")


def shape_of(type_: TensorType) -> str:
    return f"{'x'.join(map(str, type_.shape))} {type_.element}"


def listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last
