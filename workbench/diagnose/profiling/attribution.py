"""Credits what the meters read to Python lines and ops.

Lowered IR names its ops. PTX names only a position in the source, so an instruction goes to the ops at that
position that could have made it.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from workbench.emulator import meters
from workbench.emulator.counting import READINGS, Counted
from workbench.emulator.machine.counters import Kind
from workbench.emulator.plan import MeterSetting, Site
from workbench.errors import Place
from workbench.hardware import WIDEST_ACCESS
from workbench.ir.graph import Graph, Op
from workbench.ir.ops import row_of
from workbench.ir.types import TensorType
from workbench.passes.control_flow import trip_count
from workbench.passes.plans.registers import thread_layout_of

_GLOBAL = {
    Kind.GLOBAL_LOAD: "global_load",
    Kind.ASYNC_COPY: "global_load",
    Kind.GLOBAL_STORE: "global_store",
    Kind.GLOBAL_ATOMIC: "global_atomic",
}
#: These have an ideal, whose name starts with `ideal_`.
WITH_IDEAL = (
    *(f"global_{way}_{unit}" for way in ("load", "store", "atomic") for unit in ("requests", "sectors")),
    "shared_wavefronts",
)
COUNTERS = (
    *(each for name in WITH_IDEAL for each in (name, f"ideal_{name}")),
    *("tma_bytes", "barriers", "shuffles", "matrix_instructions", "instructions", "repeated_instructions"),
)


def _is_exchange(op: Op) -> bool:
    return row_of(op).exchange or op.name == "tt.histogram"


def _writes_shared(op: Op) -> bool:
    row = row_of(op)
    return _is_exchange(op) or (row.store and not row.writes_global and bool(op.operands)) or row.atomic


#: Which ops could have made a meter of each kind, or a mark.
_MAKERS: dict[Kind | str, Callable[[Op], bool]] = {
    Kind.GLOBAL_LOAD: lambda op: row_of(op).load and row_of(op).reads_global,
    Kind.GLOBAL_STORE: lambda op: row_of(op).store and row_of(op).writes_global and not row_of(op).atomic,
    Kind.GLOBAL_ATOMIC: lambda op: row_of(op).atomic,
    Kind.ASYNC_COPY: lambda op: row_of(op).is_async and row_of(op).through_pointers,
    Kind.BULK_COPY: lambda op: row_of(op).is_async and row_of(op).takes_descriptor,
    Kind.SHARED_LOAD: lambda op: _is_exchange(op) or (row_of(op).load and row_of(op).reads_on_chip),
    Kind.SHARED_STORE: _writes_shared,
    Kind.SHARED_ATOMIC: _is_exchange,
    meters.SHUFFLES: _is_exchange,
    meters.BARRIERS: lambda op: row_of(op).barrier or _is_exchange(op),
    meters.MATRIX_INSTRUCTIONS: lambda op: row_of(op).dot,
    meters.INSTRUCTIONS: lambda op: row_of(op).elementwise,
}


@dataclass
class Row:
    """What the `ops` at one position cost. Where none is known, `name` is the PTX instruction's."""

    source: Place | None
    name: str
    ops: tuple[Op, ...]
    counts: Counter[str] = field(default_factory=Counter)
    #: The bytes that a lane moves in its narrowest access to global memory.
    narrowest: int | None = None
    #: How often a warp ran the most frequent of its instructions, summed over the warps.
    passes: float = 0
    #: The numbers of its meters.
    meters: list[int] = field(default_factory=list)


def copies_of(op: Op) -> int:
    """How many threads compute each element of its result."""
    type_ = op.results[0].type if op.results else None
    if not isinstance(type_, TensorType) or type_.encoding is None:
        return 1
    return 1 << thread_layout_of(type_).copy_bits.bit_count()


def per_thread(op: Op) -> int:
    type_ = op.results[0].type if op.results else None
    return len(thread_layout_of(type_).distinct) if isinstance(type_, TensorType) and type_.encoding else 1


class Attribution:
    def __init__(self, counted: Counted, graph: Graph | None, warps: int) -> None:
        self._counted, self._warps = counted, warps * math.prod(counted.grid)
        self._is_lowered = counted.plan.tags_pointers
        self._at = defaultdict[Place | None, list[Op]](list)
        for op in graph.ops() if graph else ():
            self._at[op.place if self._is_lowered else op.source].append(op)
        self._rows: dict[tuple[Any, ...], Row] = {}
        self._by_site: dict[tuple[Any, ...], Row] = {}
        #: For the sites that do more than arithmetic.
        self._of_instruction: dict[Site, Row] = {}
        self.multiply_add_bits = 0.0
        readings = [dict(zip(READINGS, each, strict=True)) for each in counted.readings.tolist()]
        self._credit_meters(readings)
        self._credit_marks(readings)
        self.rows = [row for row in self._rows.values() if row.passes]
        for row in self.rows:
            self._credit_repeats(row)

    def rows_of(self, op: Op) -> list[Row]:
        return [row for row in self.rows if op in row.ops]

    def total(self, rows: Iterable[Row] | None = None) -> Counter[str]:
        return sum((row.counts for row in (self.rows if rows is None else rows)), Counter[str]())

    def runs(self, op: Op) -> float:
        """How often a program runs it, on average. LLVM may have unrolled a loop whose bounds it knew."""
        trips = [
            trip_count(each) if each.name == "scf.for" else None
            for each in op.ancestors()
            if row_of(each).loop
        ]
        is_certain = all(each.name != "scf.if" for each in op.ancestors()) and None not in trips
        if is_certain and not self._is_lowered:
            return math.prod(filter(None, trips))
        return max((row.passes for row in self.rows_of(op)), default=0) / max(self._warps, 1)

    def _row(self, site: Site, role: Kind | str) -> Row:
        key = site.place if self._is_lowered else site.source, site.name, role
        if key not in self._by_site:
            maker = (lambda op: op.name == site.name) if self._is_lowered else _MAKERS[role]
            ops = tuple(op for op in self._at.get(key[0], ()) if key[0] and maker(op))
            names = [*dict.fromkeys(op.name for op in ops)]
            is_plain = role == meters.INSTRUCTIONS and not self._is_lowered and not 0 < len(names) <= 2
            name = "arithmetic" if is_plain else ", ".join(names) or site.name
            self._by_site[key] = self._rows.setdefault((site.source, name, ops), Row(site.source, name, ops))
        return self._by_site[key]

    def _credit_meters(self, readings: list[dict[str, Any]]) -> None:
        settings, held = self._counted.plan.meters, Counter[tuple[Any, ...]]()

        def access_of(meter: MeterSetting) -> tuple[Any, ...]:
            return meter.group, meter.site.source, meter.kind

        for meter in settings:
            held[access_of(meter)] += meter.size
        for number, (meter, read) in enumerate(zip(settings, readings, strict=True)):
            if meter.kind == Kind.TALLY:
                continue
            row = self._of_instruction[meter.site] = self._row(meter.site, _role_of(meter))
            row.meters.append(number)
            row.passes = max(row.passes, read["requests"], bool(read["wavefronts"]))
            row.counts.update(
                shared_wavefronts=read["wavefronts"], ideal_shared_wavefronts=read["ideal_wavefronts"]
            )
            row.counts["tma_bytes"] += read["amount"]
            if (name := _GLOBAL.get(Kind(meter.kind))) and read["requests"]:
                # At best, a thread moves what it holds in accesses of the widest kind. An atomic cannot.
                best = min(max(WIDEST_ACCESS, meter.size), held[access_of(meter)])
                share = 1 if meter.kind == Kind.GLOBAL_ATOMIC else meter.size / best
                row.counts.update({f"{name}_requests": read["requests"], f"{name}_sectors": read["sectors"]})
                row.counts[f"ideal_{name}_requests"] += read["requests"] * share
                row.counts[f"ideal_{name}_sectors"] += read["ideal_sectors"]
                row.narrowest = min(row.narrowest or meter.size, meter.size)

    def _credit_marks(self, readings: list[dict[str, Any]]) -> None:
        marks = self._counted.plan.marks
        for mark in marks:
            if mark.counter in _MAKERS and mark.counter != meters.INSTRUCTIONS:
                self._of_instruction[mark.site] = self._row(mark.site, mark.counter)
        for site, meter, counter, times in marks:
            amount = readings[meter]["amount"] * times
            if counter == meters.MULTIPLY_ADD_BITS:
                self.multiply_add_bits += amount
                continue
            row = self._of_instruction.get(site) or self._row(site, meters.INSTRUCTIONS)
            row.passes = max(row.passes, readings[meter]["requests"])
            if counter == meters.OPERAND_WAVEFRONTS:
                row.counts.update(shared_wavefronts=amount, ideal_shared_wavefronts=amount)
            elif counter != meters.RUNS:
                row.counts[counter] += amount
            elif row.ops and row_of(row.ops[0]).elementwise:
                # Lowered IR has no PTX to count, so each element of a thread stands for one instruction.
                row.counts[meters.INSTRUCTIONS] += amount * per_thread(row.ops[0])

    @staticmethod
    def _credit_repeats(row: Row) -> None:
        """The ops of a row share its instructions by the elements that a thread has of each."""
        ops = [op for op in row.ops if row_of(op).elementwise]
        if elements := sum(map(per_thread, ops)):
            repeated = sum(per_thread(op) * (1 - 1 / copies_of(op)) for op in ops)
            row.counts["repeated_instructions"] = round(row.counts[meters.INSTRUCTIONS] * repeated / elements)


def _role_of(meter: MeterSetting) -> Kind:
    if meter.kind == Kind.MATRIX_ROWS:
        return Kind.SHARED_STORE if meter.site.name.startswith("st") else Kind.SHARED_LOAD
    return Kind(meter.kind)
