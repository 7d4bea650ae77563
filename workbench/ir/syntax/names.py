"""The names under which values and blocks are printed: their own, unless that would clash."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import count

from workbench.ir.graph import Block, Op, Value
from workbench.tokens import SUFFIX_ID

_VALID = re.compile(SUFFIX_ID)
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9$._-]")


class Names:
    """A name, once given, stays. Values that a pass makes later get names that no value has had."""

    def __init__(self, root: Op) -> None:
        self._given: dict[int, str] = {}
        self._taken: set[str] = set()
        self._suffixes = count(1)
        self._name_all(root)

    def of(self, value: Value) -> str:
        if value._id not in self._given:
            self._given[value._id] = self._fresh(value._name)
        return self._given[value._id]

    def forget(self, value: Value) -> None:
        self._taken.discard(self._given.get(value._id, ""))

    def label(self, block: Block) -> str:
        if block._id not in self._given:
            self._given[block._id] = self._fresh("bb")
        return self._given[block._id]

    def _name_all(self, root: Op) -> None:
        """A name may be used again once the region that defined it has ended, as Triton does."""
        visible: dict[str, None] = {}
        clashing: list[Value] = []
        # An op to name, a block to enter, or the number of names that stay visible after a region.
        pending: list[Op | Block | Sequence[Value] | int] = [root]
        while pending:
            item = pending.pop()
            if isinstance(item, Op):
                if item._next is not None and item is not root:
                    pending.append(item._next)
                if not item._regions:
                    self._claim(item._results, visible, clashing)
                    continue
                pending.append(item._results)
                for region in reversed(item._regions):
                    self._label(region)
                    pending += [len(visible), *reversed(region)]
            elif isinstance(item, Block):
                self._claim(item._arguments, visible, clashing)
                if item._first is not None:
                    pending.append(item._first)
            elif isinstance(item, int):
                while len(visible) > item:
                    visible.popitem()
            else:
                self._claim(item, visible, clashing)
        for value in clashing:
            self.of(value)

    def _claim(self, values: Sequence[Value], visible: dict[str, None], clashing: list[Value]) -> None:
        for at, value in enumerate(values):
            name = value._name
            stem, _, index = name.partition("#")
            if index in ("", "0"):
                fits = stem not in visible and bool(_VALID.fullmatch(stem))
                if index and not (isinstance(value._owner, Op) and len(values) > at + 1):
                    name = stem
            else:
                previous = self._given.get(values[at - 1]._id) if at else None
                fits = index.isdigit() and previous == f"{stem}#{int(index) - 1}"
            if fits:
                self._given[value._id], visible[stem] = name, None
                self._taken.add(stem)
            else:
                clashing.append(value)

    def _label(self, region: Iterable[Block]) -> None:
        used = {block._name for block in region}
        numbered = (f"bb{number}" for number in count() if f"bb{number}" not in used)
        for block in region:
            self._given[block._id] = block._name or next(numbered)

    def _fresh(self, wanted: str) -> str:
        stem = _INVALID_CHARACTER.sub("_", wanted) or "v"
        name = stem = f"v{stem}" if stem[0].isdigit() else stem
        while name in self._taken:
            name = f"{stem}_{next(self._suffixes)}"
        self._taken.add(name)
        return name
