"""Listings made by comparing two texts, for passes that recorded no edits: those of a dump, above all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from workbench.dumps.snapshot import Snapshot
from workbench.ir.diff import Diff
from workbench.ir.graph import Graph, Op
from workbench.ir.module import Module
from workbench.ir.outline import Outline
from workbench.ir.paths import code_without_paths
from workbench.ir.syntax import Printer
from workbench.tokens import LOOSE_STRING
from workbench.widgets.questions import Json
from workbench.widgets.tables import Numbering, Tables

_DEFINITION = re.compile(rf"{LOOSE_STRING}|(%[\w$.-]+)(?::(\d+)(?=,| =)|(?= =|:|(?:, %[\w$.:-]+)+ = ))")


def graph_of(module: Module) -> Graph | None:
    """None for unreadable IR, and at LLVM's level, which has no layouts and is read from its text."""
    if isinstance(module, Snapshot):
        return module.graph if "tt.func" in module.printed and not module.refusal else None
    return module.graph if type(module) is Module else None


class Printing:
    """A module's text, and the id of each op and value in it: the graph's own, if it has a graph."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.graph = graph_of(module)
        self.is_mlir = getattr(module, "language", "MLIR") == "MLIR"
        self._first_line = getattr(module, "first_line", 1)
        if self.graph and not isinstance(module, Snapshot):
            text = Printer(self.graph, locations=True).text()
        else:
            text = str(module) if self.is_mlir else code_without_paths(str(module))
        self.outline = Outline(text.split("\n") if self.is_mlir else [])
        self.lines = self.outline.lines if self.is_mlir else text.split("\n")
        self.entry_at = {
            line: number for number, entry in enumerate(self.outline.ops) for line in entry.lines
        }
        self._first_ids = list(accumulate((1 + entry.defined for entry in self.outline.ops), initial=1))

    @cached_property
    def _ops(self) -> list[Op | None]:
        """The graph's op for each entry of the outline."""
        assert self.graph
        if isinstance(self.module, Snapshot):
            by_line = {op.place.line: op for op in reversed(self.graph.root.walk()) if op.place}
            return [by_line.get(entry.lines[0] + self._first_line) for entry in self.outline.ops]
        return list(dict.fromkeys(op for op, _, _ in Printer(self.graph).walk(self.graph.root)))

    def ids(self, line: int) -> list[int]:
        """The op on this line, then the values that it defines."""
        entry = self.entry_at[line]
        if not self.graph:
            return list(range(self._first_ids[entry], self._first_ids[entry + 1]))
        op = self._ops[entry]
        return [op.id, *(value.id for value in op.defined_values)] if op else [0]

    def is_head(self, line: int) -> bool:
        return self.outline.ops[self.entry_at[line]].lines[0] == line

    def loaded_at(self, line: int) -> int:
        """The line of the loaded file that the op on this line comes from."""
        if not self.graph:
            return line + self._first_line
        op = self._ops[self.entry_at[line]]
        return op.place.line if op and op.place else 0

    def describe(self, line: int, tables: Tables | None, names: Numbering[str]) -> list[Json]:
        number = self.entry_at[line]
        if tables:
            op = self._ops[number]
            return tables.describe(op) if op else []
        entry, first = self.outline.ops[number], self._first_ids
        defined = [[first[number] + 1 + at, name, 0] for at, name in enumerate(self._names(entry.lines))]
        results = (
            sum(1 for _ in _names_in(self.lines[line].partition(" = ")[0] + " = "))
            if self.lines[line].lstrip().startswith("%")
            else 0
        )
        return [
            names[entry.name],
            0 if entry.parent is None else first[entry.parent],
            line + self._first_line,
            -1,
            [first[owner] + 1 + place for owner, place in entry.operands if owner >= 0],
            defined[:results],
            *([defined[results : entry.defined]] if entry.defined > results else []),
        ]

    def _names(self, lines: list[int]) -> Iterator[str]:
        return (name for line in lines for name in _names_in(self.lines[line]))

    def alias_lines(self) -> list[str]:
        return [f"{name} = {text}" for name, text in self.outline.aliases.items()]


def _names_in(text: str) -> Iterator[str]:
    for name, count in _DEFINITION.findall(text):
        if name:
            yield from (
                [f"{name}#{index}" for index in range(min(int(count[:6]), 10_000))] if count else [name]
            )


class Change:
    """The difference between two printings; with no earlier one, just the later."""

    def __init__(self, before: Printing | None, after: Printing) -> None:
        self.after = after
        self.before = before if before and before.is_mlir and after.is_mlir else None
        self.diff = Diff(self.before.outline, after.outline) if self.before else None

    def listing(self, two_sided: bool = False) -> Json:
        """As a listing of one step. Removed rows carry no description: their ids mean nothing afterwards.

        If `two_sided`, it also has the earlier side's aliases, its spelling of each unchanged row, and
        the line on which each of its ops was loaded.
        """
        before, after = self.before, self.after
        tables = Tables(Printer(after.graph)) if after.graph else None
        names: Numbering[str] = Numbering()

        def kept(line: int, born: int) -> Json:
            about = after.describe(line, tables, names) if after.is_head(line) else []
            return [after.lines[line], after.ids(line)[0], born, 0, *about]

        preamble = after.alias_lines() if after.is_mlir else after.lines
        earlier = before.alias_lines() if before and two_sided else preamble
        shared = set(earlier) & set(preamble)
        rows = [[line, 0, 0, 1] for line in earlier if line not in shared]
        rows += [[line, 0, int(line not in shared), 0] for line in preamble]
        respelt, lines_before = {}, {}
        if before and self.diff is not None:
            for kind, old, new in self.diff.rows:
                if two_sided and old is not None and before.is_head(old):
                    lines_before[len(rows)] = before.loaded_at(old)
                if kind != "same" and old is not None:
                    rows.append([before.lines[old], 0 if new is None else after.ids(new)[0], 0, 1])
                elif two_sided and old is not None:
                    respelt[len(rows)] = before.lines[old]
                if new is not None:
                    rows.append(kept(new, int(kind != "same")))
        else:
            rows += [kept(line, 0) for line in sorted(after.entry_at)]
        if tables and before and before.graph:
            types = {value.type for op in before.graph.ops() for value in op.defined_values}
            tables.add_stale_types(types, Printer(before.graph))
        plain = {"names": list(names), "places": [], "types": [["", "", -1, 0]], "encodings": []}
        return {
            "rows": rows,
            "renumbered": True,
            "respelt": respelt,
            "linesBefore": lines_before,
            **(tables.as_json() if tables else plain),
        }

    def matches(self) -> list[list[int]]:
        """Which ids became which, as runs of [first id before, first id after, length]."""
        if not self.before or self.diff is None:
            return []
        runs: list[list[int]] = []
        sides = ((self.before.ids(old), self.after.ids(new)) for new, old in self.diff.pairs.items())
        for old, new in sorted(pair for ids in sides for pair in zip(*ids, strict=False)):
            if runs and (old, new) == (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]):
                runs[-1][2] += 1
            else:
                runs.append([old, new, 1])
        return runs
