"""Tables of work already done. The snapshots of a dump, and kernels at large, repeat the same lines."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeVar

Known = TypeVar("Known")

_LIMIT = 20_000


class Memo(dict[Hashable, Known]):
    """A dict that starts afresh when it is full, since a notebook's kernel lives for hours."""

    def __setitem__(self, key: Hashable, value: Known) -> None:
        if len(self) >= _LIMIT:
            self.clear()
        super().__setitem__(key, value)
