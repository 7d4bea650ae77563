"""The profile of one launch."""

from __future__ import annotations

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.diagnose.profiling.accesses import Access, accesses_of, named_array
from workbench.diagnose.profiling.attribution import COUNTERS, WITH_IDEAL, Attribution
from workbench.diagnose.profiling.bounds import least_time
from workbench.diagnose.profiling.code import Code
from workbench.diagnose.profiling.findings import Findings, findings_from
from workbench.diagnose.profiling.findings.evidence import Evidence, Run
from workbench.diagnose.profiling.resources import Resources, resources_of
from workbench.display import Shown, in_notebook
from workbench.emulator.counting import count
from workbench.emulator.launch import Launcher
from workbench.errors import Place

if TYPE_CHECKING:
    import pandas


class Totals(dict[str, int]):
    """A count can be had by its name, or as an attribute."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(f"there is no total {name!r}: the totals are {', '.join(self)}")
        return self[name]

    def rows(self) -> list[tuple[str, int, int | None]]:
        """Each that is not 0, with its ideal if it has one."""
        named = (name for name, number in self.items() if number and not name.startswith("ideal_"))
        return [(name, self[name], self[f"ideal_{name}"] if name in WITH_IDEAL else None) for name in named]


class Profile(Shown):
    """Counts are per warp, and for the whole grid. `counted` of its `programs` were run to get them."""

    def __init__(
        self, launcher: Launcher, code: Code, grid: Any, arguments: Sequence[Any], **options: Any
    ) -> None:
        counted, self._signature = count(launcher, grid, arguments, **options), launcher.signature
        self.name, self.grid, self._code = self._signature.name, counted.grid, code
        #: Whose code ran, and for which GPU.
        self.code, self.target = code.description, code.gpu.name
        self.programs, self.counted = math.prod(counted.grid), counted.programs
        self.graph = code.module.graph if code.module else None
        self._costs = Attribution(counted, self.graph, self._signature.num_warps)
        self.totals = _rounded(self._costs.total())
        self.least_time = least_time(code.gpu, counted.footprint, self._costs.multiply_add_bits)
        # Only the numbers are kept, so that a profile holds on to no array.
        passed = [at for at, each in enumerate(self._signature.parameters) if each.kind != "derived"]
        self._numbers = {at: int(each) for at, each in zip(passed, arguments, strict=True) if _is_whole(each)}
        self._names, self._counted = dict(zip(passed, code.names, strict=False)), counted
        names = (self._names.get(at) or self._signature.parameters[at].name.lstrip("%") for at in passed)
        self._arrays = [*filter(None, map(named_array, names, arguments))]
        #: The file of the IR, beside which its Python may lie.
        self.path = self.graph.path if self.graph else counted.plan.path

    @property
    def sampled(self) -> bool:
        return self.counted < self.programs

    @cached_property
    def resources(self) -> Resources:
        signature = self._signature
        return resources_of(self._code, signature.num_warps, signature.shared_bytes, signature.place)

    @cached_property
    def findings(self) -> Findings:
        """What makes it slow, worst first. A saved kernel has no IR, so only its resources are judged."""
        run = Run(self._costs, self.resources, self.least_time, self.programs, self._numbers, self._names)
        return findings_from(Evidence(self._code, run))

    def lines(self) -> list[tuple[Place | None, str, Totals]]:
        """The rows of `table`, without pandas."""
        merged = defaultdict[tuple[Place | None, str], Counter[str]](Counter)
        for row in self._costs.rows:
            merged[row.source and row.source._replace(column=0), row.name].update(row.counts)
        found = [(place, name, _rounded(counts)) for (place, name), counts in merged.items()]
        return sorted((row for row in found if any(row[2].values())), key=lambda row: row[0] or Place(""))

    def accesses(self) -> list[Access]:
        """Each access by lanes to global or shared memory, with the addresses of its worst request."""
        return [each for row in self._costs.rows for each in accesses_of(row, self._counted, self._arrays)]

    def table(self) -> pandas.DataFrame:
        """A row for each Python line and op."""
        import pandas

        rows = [
            (*(place or (None, None))[:2], name, *counts.values()) for place, name, counts in self.lines()
        ]
        return pandas.DataFrame(rows, columns=["file", "line", "op", *COUNTERS]).astype({"line": "Int64"})

    @property
    def scope(self) -> str:
        """What was counted, in words."""
        how = f"sampled: {self.counted:,} of " if self.sampled else "all "
        programs = f"{how}{self.programs:,} programs" if self.programs != 1 else "1 program"
        return f"{self.code} for {self.target}, on the grid {self.grid} ({programs})"

    def save_html(self, path: str | os.PathLike[str]) -> None:
        from workbench.widgets.profile_view import save_profiles

        save_profiles([self], path)

    def _ipython_display_(self) -> None:
        """The heat on the source, and under it the findings, which can be read with no kernel."""
        super()._ipython_display_()
        if in_notebook():
            from IPython.display import display

            display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)

    def _repr_html_(self) -> str:
        from workbench.widgets.profile_view import profile_html

        return profile_html(self)

    def __repr__(self) -> str:
        totals = [
            f"  {name:24}{number:>16,}" + ("" if ideal is None else f"   ideal {ideal:,}")
            for name, number, ideal in self.totals.rows()
        ]
        facts = f"Resources: {self.resources}", f"Least time: {self.least_time}"
        return "\n".join([f"Profile of {self.name}: {self.scope}", *totals, *facts, repr(self.findings)])


def _rounded(counts: Counter[str]) -> Totals:
    return Totals({name: round(counts[name]) for name in COUNTERS})


def _is_whole(argument: Any) -> bool:
    return hasattr(argument, "__index__") and not hasattr(argument, "__dlpack__")
