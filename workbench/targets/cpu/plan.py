"""What lowering leaves for the launcher, besides the code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import Error, Note, Place
from workbench.ir.graph import Op
from workbench.targets.cpu.machine.races import SITE_BITS
from workbench.targets.cpu.machine.state import Thread

#: Python that a thread calls, with the address of some data. It may give a line to print.
Service = Callable[[Thread, int], str | None]


class Site(NamedTuple):
    """An op, as errors name it."""

    name: str
    place: Place | None
    source: Place | None

    def error(self, cause: str, notes: Iterable[Note] = ()) -> Error:
        origin = [Note("in the kernel's source", self.source)] if self.source else []
        return Error(f"'{self.name}' {cause}", self.place, [*origin, *notes])

    def notes(self, what: str) -> list[Note]:
        origin = [Note("which is here in the kernel's source", self.source)] if self.source else []
        return [Note(f"'{self.name}' {what}", self.place), *origin]


@dataclass
class Plan:
    """Sizes are in bytes. The code refers to the items of each list by their positions."""

    races: bool = False
    default_warps: int = 0
    #: The kernel, and then its partitions.
    coroutines: list[str] = field(default_factory=list)
    imports: dict[str, Callable[..., Any]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)
    constants: list[np.ndarray] = field(default_factory=list)
    #: Arrays that the constants point into.
    tables: list[np.ndarray] = field(default_factory=list)
    instructions: int = 0
    mailbox: int = 0
    workspace: int = 0
    notes: int = 0
    tensor_memory: int = 0
    global_scratch: int = 0
    copies: int = 0
    has_mbarriers: bool = False
    #: Whether one program could be waiting for another.
    may_spin: bool = False
    _site_of: dict[int, int] = field(default_factory=dict)

    def site(self, op: Op) -> int:
        if op.id not in self._site_of:
            if len(self.sites) >> SITE_BITS:
                raise Error(f"the CPU can check at most {1 << SITE_BITS:,} ops that access memory or wait")
            self._site_of[op.id] = append(self.sites, Site(op.name, op.place, op.source))
        return self._site_of[op.id]


def append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
