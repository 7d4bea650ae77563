"""What lowering leaves for the launcher, besides the code."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from workbench.emulator.machine.races import SITE_BITS
from workbench.emulator.machine.state import Fault, Thread
from workbench.errors import Error, Note, Place
from workbench.ir.graph import Op, Value
from workbench.ir.types import MemDescType
from workbench.passes.memory.allocation import OFFSET, allocations_behind

#: Python that a thread calls, with the address of some data. It may give a line to print.
Service = Callable[[Thread, int], str | None]


class Care(Enum):
    """Which taints a build follows (see `machine/taint`). The usual one only notices them."""

    USUAL = 0
    UNDEFINED = 1
    OVERFLOW = 2


class Site(NamedTuple):
    """An op, as errors name it."""

    name: str
    place: Place | None
    source: Place | None
    #: The number of the buffer in shared memory that it accesses, or 0 if that is not certain.
    buffer: int

    def error(self, cause: str, notes: Iterable[Note] = ()) -> Error:
        origin = [Note("in the kernel's source", self.source)] if self.source else []
        return Error(f"'{self.name}' {cause}", self.place, [*origin, *notes])

    def notes(self, what: str) -> list[Note]:
        origin = [Note("which is here in the kernel's source", self.source)] if self.source else []
        return [Note(f"'{self.name}' {what}", self.place), *origin]


@dataclass
class Plan:
    """Sizes are in bytes. The code refers to the items of each list by their positions."""

    races: bool = True
    care: Care = Care.USUAL
    default_warps: int = 0
    #: The kernel, and then its partitions.
    coroutines: list[str] = field(default_factory=list)
    imports: dict[str, Callable[..., Any]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    #: Each continues a sentence about an op. The first is `taint.UNWRITTEN`.
    messages: list[str] = field(default_factory=lambda: ["reads memory that nothing has written"])
    services: list[Service] = field(default_factory=list)
    constants: list[np.ndarray] = field(default_factory=list)
    #: Arrays that the constants point into.
    tables: list[np.ndarray] = field(default_factory=list)
    #: For a kind of fault, what was guessed of the text that may be its cause.
    doubts: dict[Fault, Note] = field(default_factory=dict)
    instructions: int = 0
    frame_bytes: int = 0
    mailbox: int = 0
    workspace: int = 0
    notes: int = 0
    row: int = 0
    tensor_memory: int = 0
    global_scratch: int = 0
    copies: int = 0
    has_mbarriers: bool = False
    has_atomics: bool = False
    may_overflow: bool = False
    #: Whether it tests what its wide accesses take for granted.
    is_guarded: bool = False
    #: Whether it has pointers that come from no argument.
    makes_pointers: bool = False
    _site_of: dict[tuple[Op, Value | None], int] = field(default_factory=dict)
    _allocations: dict[Value, list[Op]] | None = None
    _buffer_of: dict[Op, int] = field(default_factory=dict)

    @property
    def is_careful(self) -> bool:
        return self.care != Care.USUAL

    @cached_property
    def buffers(self) -> list[int]:
        """Of each site, once the kernel has been lowered."""
        return [site.buffer for site in self.sites]

    def site(self, op: Op, view: Value | None = None) -> int:
        """An op that accesses several views has a site for each."""
        if (op, view) not in self._site_of:
            if len(self.sites) >> SITE_BITS:
                raise Error(f"the CPU can check at most {1 << SITE_BITS:,} ops that access memory or wait")
            site = Site(op.name, op.place, op.source, self._buffer(op, view))
            self._site_of[op, view] = append(self.sites, site)
        return self._site_of[op, view]

    def _buffer(self, op: Op, view: Value | None) -> int:
        """A buffer is an allocation, or an op's own scratch."""
        if self._allocations is None:
            found = map(allocations_behind, op.graph.functions)
            self._allocations = {value: ops for each in found for value, ops in each.items()}
        views = [view] if view else [value for value in op.operands if isinstance(value.type, MemDescType)]
        owners = (
            [op] if OFFSET in op.attrs else self._allocations.get(views[0], []) if len(views) == 1 else []
        )
        return self._buffer_of.setdefault(owners[0], len(self._buffer_of) + 1) if len(owners) == 1 else 0


def append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
