"""What lowering leaves for the launcher, besides the code."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from workbench.emulator.machine.races import SITE_BITS
from workbench.emulator.machine.state import TAG_SHIFT, Fault, Thread
from workbench.errors import Error, Note, Place

#: The symbol of the coroutine.
ENTRY = "kernel"
#: Python that a thread calls, with the address of some data. It may give a line to print.
Service = Callable[[Thread, int], str | None]


class Care(Enum):
    """Which taints a build follows (see `machine/taint`). The usual one only notices them."""

    USUAL = 0
    UNDEFINED = 1
    OVERFLOW = 2
    #: It follows none, and has the profiler's meters.
    COUNTING = 3


class Site(NamedTuple):
    """An op or an instruction, as errors name it."""

    name: str
    place: Place | None
    source: Place | None
    #: The number of the buffer in shared memory that it accesses, or 0 if that is not certain.
    buffer: int = 0

    def error(self, cause: str, notes: Iterable[Note] = ()) -> Error:
        origin = [Note("in the kernel's source", self.source)] if self.source else []
        return Error(f"'{self.name}' {cause}", self.place, [*origin, *notes])

    def notes(self, what: str) -> list[Note]:
        origin = [Note("which is here in the kernel's source", self.source)] if self.source else []
        return [Note(f"'{self.name}' {what}", self.place), *origin]


class MeterSetting(NamedTuple):
    """A meter at `offset` in the machine's notes. The later fields are those of `counters.Meter`."""

    site: Site
    group: Hashable
    offset: int
    kind: int
    size: int
    phase: int
    banks: int
    joins_pairs: bool


class Mark(NamedTuple):
    """A site adds `times` the amount of a meter to one of the profile's counters."""

    site: Site
    meter: int
    counter: str
    times: int


@dataclass
class Plan:
    """Sizes are in bytes. The code refers to the items of each list by their positions."""

    races: bool = True
    care: Care = Care.USUAL
    imports: dict[str, Callable[..., Any]] = field(default_factory=dict)
    sites: list[Site] = field(default_factory=list)
    sites_are_instructions: bool = False
    #: Each continues a sentence about an op. The first is `taint.UNWRITTEN`.
    messages: list[str] = field(default_factory=lambda: ["reads memory that nothing has written"])
    services: list[Service] = field(default_factory=list)
    constants: list[np.ndarray] = field(default_factory=list)
    #: What a PTX module's variables in global and constant memory hold.
    variables: bytes = b""
    #: The CTAs of a cluster along each axis. A launch counts clusters, and the machine CTAs.
    cluster: tuple[int, int, int] = (1, 1, 1)
    #: Whether a pointer carries its array's tag. If not, `tags` has those of the sites whose array is known.
    tags_pointers: bool = True
    tags: dict[int, int] = field(default_factory=dict)
    #: Those of the arrays that it is seen to write, besides the ones that its signature names.
    written_tags: set[int] = field(default_factory=set)
    #: For the sites of some loads, a bit for each warp in which nothing depends on the value.
    idle_warps: dict[int, int] = field(default_factory=dict)
    #: For a kind of fault, what was guessed of the text that may be its cause.
    doubts: dict[Fault, Note] = field(default_factory=dict)
    #: The file of the IR, beside which its Python may lie.
    path: str = ""
    meters: list[MeterSetting] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    instructions: int = 0
    frame_bytes: int = 0
    local_bytes: int = 0
    mailbox: int = 0
    workspace: int = 0
    notes: int = 0
    copies: int = 0
    has_tensor_memory: bool = False
    has_mbarriers: bool = False
    has_atomics: bool = False
    may_overflow: bool = False
    #: Whether it has a loop in which it may wait for another program.
    may_spin: bool = False
    #: Whether it tests what its wide accesses take for granted.
    is_guarded: bool = False
    #: Whether it has pointers that come from no argument.
    makes_pointers: bool = False

    @property
    def is_careful(self) -> bool:
        return self.care in (Care.UNDEFINED, Care.OVERFLOW)

    @cached_property
    def site_table(self) -> np.ndarray:
        """Once the code is complete: the rows are the machine's `buffers`, `tags` and `idle_warps`."""
        table = np.zeros((3, len(self.sites) + 1), np.uint64)
        table[0, :-1] = [site.buffer for site in self.sites]
        table[1, list(self.tags)] = [tag << TAG_SHIFT for tag in self.tags.values()]
        table[2, list(self.idle_warps)] = list(self.idle_warps.values())
        return table

    def add_site(self, site: Site) -> int:
        if len(self.sites) >> SITE_BITS:
            raise Error(f"the CPU can check at most {1 << SITE_BITS:,} places that access memory or wait")
        return append(self.sites, site)


def append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
