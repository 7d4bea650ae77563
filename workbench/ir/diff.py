"""The difference between two printings of IR. Names of values and aliases, and locations, do not count."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from workbench.aliases import substitute
from workbench.ir.matching import Matching
from workbench.ir.outline import Outline


class DiffLine(NamedTuple):
    """A line of the diff, with its index on each side. A moved line has two rows, each with one index."""

    kind: Literal["same", "changed", "added", "removed", "moved"]
    before: int | None
    after: int | None


class Diff:
    """Compares two texts, lists of lines or outlines. An op goes by the index of its first line."""

    def __init__(self, before: str | Sequence[str] | Outline, after: str | Sequence[str] | Outline) -> None:
        self.before, self.after = _outline(before), _outline(after)
        self.matching = Matching(self.before, self.after)

    @cached_property
    def pairs(self) -> dict[int, int]:
        """For each op that was there before, where it was."""
        old, new = self.before.ops, self.after.ops
        return {new[op].lines[0]: old[was].lines[0] for op, was in sorted(self.matching.pairs.items())}

    @cached_property
    def rewritten(self) -> set[int]:
        """The paired ops whose types, attributes or operands changed."""
        return {self.after.ops[op].lines[0] for op in self.matching.pairs if self.matching.rewritten(op)}

    @cached_property
    def moved(self) -> set[int]:
        """The paired ops that changed their region or their order."""
        return {line for line in self.pairs if line not in self._steady}

    @cached_property
    def uncertain(self) -> dict[int, list[int | None]]:
        """For each op whose pairing is a guess, the earlier ops that it may be; None stands for a new op."""
        old, new = self.before.ops, self.after.ops
        return {
            new[op].lines[0]: [None if rival is None else old[rival].lines[0] for rival in rivals]
            for op, rivals in self.matching.rivals.items()
        }

    @cached_property
    def added(self) -> list[int]:
        return [op.lines[0] for op in self.after.ops if op.lines[0] not in self.pairs]

    @cached_property
    def removed(self) -> list[int]:
        """These are indices on the earlier side."""
        kept = set(self.pairs.values())
        return [op.lines[0] for op in self.before.ops if op.lines[0] not in kept]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.rewritten or self.moved)

    @cached_property
    def _line_pairs(self) -> dict[int, int]:
        """Every line of the paired ops: the first and the last go together, and so do those between."""
        pairs = {}
        for op, was in self.matching.pairs.items():
            new, old = self.after.ops[op].lines, self.before.ops[was].lines
            pairs[new[0]] = old[0]
            pairs.update(zip(new[1:-1], old[1:-1], strict=False))
            if len(new) > 1 and len(old) > 1:
                pairs[new[-1]] = old[-1]
        return pairs

    @cached_property
    def _steady(self) -> set[int]:
        """The most paired lines that keep their order, among those that keep their region."""
        left = {self.after.ops[op].lines[0] for op in self.matching.pairs if self.matching.reparented(op)}
        lines = sorted(self._line_pairs.keys() - left)
        return {lines[place] for place in _longest_rise([self._line_pairs[line] for line in lines])}

    @cached_property
    def rows(self) -> list[DiffLine]:
        """Both sides merged in order, without alias definitions and blank lines."""
        pairs, kept = self._line_pairs, set(self._line_pairs.values())
        old_lines = iter(sorted(line for op in self.before.ops for line in op.lines))
        rows: list[DiffLine] = []
        fresh: list[DiffLine] = []

        def catch_up(to: int | None) -> None:
            for line in old_lines:
                if line == to:
                    break
                rows.append(DiffLine("moved" if line in kept else "removed", line, None))
            rows.extend(fresh)
            fresh.clear()

        for line in sorted(line for op in self.after.ops for line in op.lines):
            if line in self._steady:
                catch_up(pairs[line])
                rows.append(DiffLine("changed" if line in self.rewritten else "same", pairs[line], line))
            else:
                fresh.append(DiffLine("moved" if line in pairs else "added", None, line))
        catch_up(None)
        return rows

    def summary(self) -> str:
        counts = {
            "added": self.added,
            "removed": self.removed,
            "rewritten": self.rewritten,
            "moved": self.moved,
        }
        return ", ".join(f"{len(ops)} {kind}" for kind, ops in counts.items() if ops) or "no change"

    def __str__(self) -> str:
        """The lines that differ: `-` and `+`, or `<` and `>` if moved. An alias has one meaning in both."""
        names, gone = _common_aliases(self.before, self.after)
        lines = [f"- {name} = {meaning}" for name, meaning in gone.items()]
        kept = set(names.values())
        lines += [f"+ {name} = {meaning}" for name, meaning in self.after.aliases.items() if name not in kept]
        return "\n".join([self.summary(), *lines, *self._differing_lines(names)])

    def _differing_lines(self, names: dict[str, str]) -> Iterator[str]:
        for kind, old, new in self.rows:
            if kind != "same" and old is not None:
                yield f"{'<' if kind == 'moved' else '-'} {substitute(self.before.lines[old], names)}"
            if kind != "same" and new is not None:
                yield f"{'>' if kind == 'moved' else '+'} {self.after.lines[new]}"

    __repr__ = __str__


def _outline(side: str | Sequence[str] | Outline) -> Outline:
    if isinstance(side, Outline):
        return side
    return Outline(side.split("\n") if isinstance(side, str) else side)


def _longest_rise(numbers: Sequence[int]) -> Iterator[int]:
    """The positions of a longest increasing subsequence, by patience sorting."""
    tops: list[int] = []
    below: list[int | None] = []
    for place, number in enumerate(numbers):
        pile = bisect_left(tops, number, key=numbers.__getitem__)
        below.append(tops[pile - 1] if pile else None)
        tops[pile : pile + 1] = [place]
    link = tops[-1] if tops else None
    while link is not None:
        yield link
        link = below[link]


def _common_aliases(before: Outline, after: Outline) -> tuple[dict[str, str], dict[str, str]]:
    """The later name for each earlier alias, and the definitions of those that need a name of their own."""
    later = {meaning: name for name, meaning in after.aliases.items()}
    names: dict[str, str] = {}
    gone = {}
    for name, meaning in before.aliases.items():
        meaning = substitute(meaning, names)
        names[name] = later.get(meaning, f"{name}_old")
        if meaning not in later:
            gone[names[name]] = meaning
    return names, gone
