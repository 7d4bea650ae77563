"""Decides which op of one printing became which op of the next. Printed IR gives an op no identity.

Ops are paired on the strongest evidence first. Each round forms a key from some of what is known of an op,
and pairs ops whose keys are equal. Pairs found early make the operands and users of other ops comparable.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache

from workbench.ir.outline import Outline, Source

CONVERSION = "ttg.convert_layout"
_SHAPED_TYPE = re.compile(r"tensor<[\dx]*|@[\w$.]+")
_ATTRIBUTES = re.compile(r" \{[^{}]*\}")
#: Past this many look-alikes, a pair is marked as doubtful without naming them all.
MOST_RIVALS = 16


class Side:
    """One of the two printings. `known[i]` is the earlier op that op i stands for, or None so far."""

    def __init__(self, outline: Outline, located: bool) -> None:
        self.ops = outline.ops
        self.located = located
        # Each list ends in a spare entry, at -1, for values that no op defines.
        self.known: list[int | None] = [*[None] * len(self.ops), -1]
        self.users: list[list[int]] = [[] for _ in self.known]
        self.unconverted: list[Source | None] = [None] * len(self.known)
        for index, op in enumerate(self.ops):
            for owner, _ in op.operands:
                self.users[owner].append(index)
            if op.name == CONVERSION and op.operands:
                self.unconverted[index] = self.unconverted[op.operands[0][0]] or op.operands[0]

    def text(self, index: int) -> Hashable:
        return self.ops[index].detail

    def kind(self, index: int) -> Hashable:
        """What stays when an op is retyped. A conversion is its two types, and a constant its value."""
        op = self.ops[index]
        if op.name == CONVERSION:
            return op.detail.rpartition(" : ")[2]
        if op.name.endswith(".constant"):
            return _ATTRIBUTES.sub("", op.detail).partition(" : ")[0], _shapes(op.detail)
        return op.name, _shapes(op.detail) if len(op.lines) == 1 or op.name.endswith(".func") else ()

    def name(self, index: int) -> Hashable:
        op = self.ops[index]
        return self.kind(index) if op.name.endswith((CONVERSION, ".constant")) else op.name

    def location(self, index: int) -> Hashable:
        return self.ops[index].location if self.located else 0

    def parent(self, index: int) -> Hashable:
        parent = self.ops[index].parent
        return -1 if parent is None else self.known[parent]

    def operands(self, index: int) -> Hashable:
        return tuple([(self.known[owner], place) for owner, place in self.ops[index].operands])

    def sources(self, index: int) -> Hashable:
        """The operands, looking through layout conversions."""
        sources = [self.unconverted[source[0]] or source for source in self.ops[index].operands]
        return tuple([(self.known[owner], place) for owner, place in sources])

    def first_user(self, index: int) -> Hashable:
        return self.known[self.users[index][0]] if self.users[index] else -1


@lru_cache(maxsize=4096)
def _shapes(detail: str) -> tuple[str, ...]:
    return tuple(_SHAPED_TYPE.findall(detail))


Evidence = tuple[Callable[[Side, int], Hashable], ...]
S = Side
#: Strongest first. The first feature of each tells ops apart by what they are; the rest, by where they are.
ROUNDS: list[Evidence] = [
    (S.text, S.location, S.parent, S.operands),
    (S.text, S.location, S.sources),
    (S.kind, S.location, S.sources),
    (S.text, S.location, S.first_user),
    (S.text, S.location, S.parent),
    (S.text, S.location),
    (S.kind, S.location, S.first_user),
    (S.kind, S.location),
    (S.text, S.sources),
    (S.name, S.location, S.sources),
    (S.name, S.location),
    (S.text, S.first_user),
]


class Matching:
    """`pairs` maps a later op to the earlier one, by their positions in the outlines.

    `rivals` lists, for a pair in doubt, what else the later op may have been; None stands for a new op.
    """

    def __init__(self, before: Outline, after: Outline) -> None:
        located = all(any(op.location for op in outline.ops) for outline in (before, after))
        self._before, self._after = Side(before, located), Side(after, located)
        self._before.known[:-1] = range(len(before.ops))
        self._old, self._new = list(range(len(before.ops))), list(range(len(after.ops)))
        self.pairs: dict[int, int] = {}
        self.rivals: dict[int, set[int | None]] = {}
        for guess in (False, True):
            for evidence in ROUNDS:
                # A new pair may let the strongest rounds settle ops that a weak one would have to guess at.
                if self._pair(evidence, guess) and evidence is not ROUNDS[0]:
                    self._pair(ROUNDS[0], guess)

    def _pair(self, evidence: Evidence, guess: bool) -> bool:
        """One round. Without `guess`, weak evidence pairs ops only where there is no choice."""
        before, after = self._before.ops, self._after.ops
        names = {before[index].name for index in self._old} & {after[index].name for index in self._new}
        self._old = [index for index in self._old if before[index].name in names]
        self._new = [index for index in self._new if after[index].name in names]
        earlier: dict[Hashable, deque[int]] = defaultdict(deque)
        for index in self._old:
            earlier[_key(evidence, self._before, index)].append(index)
        exact = evidence is ROUNDS[0]
        claims = Counter() if exact else Counter(_key(evidence, self._after, index) for index in self._new)
        sizes = {key: len(group) for key, group in earlier.items()}
        taken = set()
        for index in reversed(self._new) if S.first_user in evidence else self._new:
            key = _key(evidence, self._after, index)
            if not (group := earlier.get(key)):
                continue
            choice = sizes[key] > 1 or claims[key] > 1
            if choice and not guess and not exact:
                continue
            if choice and not exact:
                self.rivals[index] = {*group} if len(group) <= MOST_RIVALS else {None}
                if claims[key] > sizes[key]:
                    self.rivals[index].add(None)
            old = group.pop() if S.first_user in evidence else group.popleft()
            self.pairs[index] = self._after.known[index] = old
            taken.add(old)
        self._old = [index for index in self._old if index not in taken]
        self._new = [index for index in self._new if index not in self.pairs]
        return bool(taken)

    def rewritten(self, index: int) -> bool:
        """Whether a paired later op has other types, attributes or operands than it had."""
        old, new, known = self._before.ops[self.pairs[index]], self._after.ops[index], self._after.known
        operands = [self._shifted.get(source) or (known[source[0]], source[1]) for source in new.operands]
        return old.detail != new.detail or old.operands != operands

    @cached_property
    def _shifted(self) -> dict[Source, Source]:
        """When a loop gains or loses a carried value, the others shift. Their first users say how."""
        before, after = self._before.ops, self._after.ops
        earlier: dict[Source, Source] = {}
        later: dict[Source, Source] = {}
        for index, was in sorted(self.pairs.items()):
            for new, old in zip(after[index].operands, before[was].operands, strict=False):
                resized = self.pairs.get(new[0]) == old[0] and after[new[0]].defined != before[old[0]].defined
                if resized and new not in earlier and old not in later:
                    earlier[new], later[old] = old, new
        return earlier

    def reparented(self, index: int) -> bool:
        return self._before.parent(self.pairs[index]) != self._after.parent(index)


def _key(evidence: Evidence, side: Side, index: int) -> Hashable:
    return tuple([feature(side, index) for feature in evidence])
