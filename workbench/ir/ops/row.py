"""One row of the op table: an op's operands, results, attributes, traits and printed form.

A signature names the operands and results: `ptr:pointers, mask?=bools(ptr) -> result=loaded(ptr)`.

    name?  name*        optional; any number
    name:kind           a kind of type (`kinds.TYPE_KINDS`)
    name=i32            a fixed type
    name=other          the type of another operand or result
    name=rule(other)    a type derived from it (`kinds.TYPE_RULES`)

Attributes are `name:kind`, optional with `name?:kind`, or with a default as in `name:kind=value`. Any of them
can end in the releases that have it: `@3.6+` or `@3.4-3.7`. See `syntax.formats` for the printed form.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from workbench.ir import attributes
from workbench.ir.ops.kinds import (
    ATTRIBUTE_KINDS,
    FIXED_TYPES,
    TYPE_KINDS,
    TYPE_RULES,
    AttributeKind,
    TypeKind,
)
from workbench.ir.releases import span
from workbench.ir.types import Type

Item = TypeVar("Item")
SEGMENTS = "operandSegmentSizes"
RESULT_SEGMENTS = "resultSegmentSizes"


class Structured:
    """The form of an op that spans several lines: a class in `syntax.structured` reads and prints it."""


STRUCTURED = Structured()

_ON_CHIP = {TYPE_KINDS[name] for name in ("memdesc", "shaped")}
_POINTERS = {TYPE_KINDS[name] for name in ("pointer", "pointers", "pointer_tensor")}
_SLOT = re.compile(r"(\w+)([?*]?)(?::(\w+)|=(?:(\w+)\()?(\w+)\)?)?(?:@(.*))?")
_ATTRIBUTE = re.compile(r"([\w.]+)(\??):(\w+)(?:=([^@]+))?(?:@(.*))?")


class View(Enum):
    PART = "some of the elements"
    SAME_ELEMENTS = "all of the elements, in another shape"
    SAME_BYTES = "the bytes, as another type"


class Queue(Enum):
    """The async ops of one queue end in the order in which they start."""

    COPIES = "async copies"
    DOTS = "wgmma"
    TMA_STORES = "TMA stores"
    TDM = "AMD's tensor data mover"


class Wait(NamedTuple):
    queue: Queue
    #: The attribute that says how much may stay in flight.
    count_attribute: str


class Slot(NamedTuple):
    """A named operand or result, or a run of them."""

    name: str
    #: Nothing, `?` or `*`.
    arity: str
    kind: TypeKind
    rule: str
    source: str
    releases: frozenset[str]

    def derive(self, known: Mapping[str, Sequence[Type]]) -> Sequence[Type] | None:
        """Its types, if they follow from those of other slots."""
        if self.source in FIXED_TYPES:
            return [FIXED_TYPES[self.source]]
        if self.source not in known:
            return None
        return [TYPE_RULES[self.rule](type_) for type_ in known[self.source]]


class AttributeSlot(NamedTuple):
    kind: AttributeKind
    required: bool
    default: str | None
    releases: frozenset[str]


@dataclass(eq=False)
class OpRow:
    name: str
    signature: str = ""
    #: The printed form; one for each span of releases if it changed; None if the op is always generic.
    form: str | Mapping[str, str] | Structured | None = "attrs"
    attrs: str = ""

    #: It has no effect on memory, so it can go when its results are unused.
    pure: bool = False
    #: Each element of its results depends only on the same element of its operands.
    elementwise: bool = False
    commutative: bool = False
    #: It moves or repeats the elements of one tensor, each within its thread, and computes nothing.
    rearranges: bool = False
    #: It multiplies matrices.
    dot: bool = False

    #: The operands whose memory it reads, and writes.
    reads: str = ""
    writes: str = ""
    #: Among those, the mbarriers at which it arrives, and the one for which it waits.
    signals: str = ""
    awaits: str = ""
    #: Its result is a new buffer, which holds its operand if it has one.
    allocates: bool = False
    #: Its result is a view of the memory of its first operand.
    view: View | None = None
    #: All threads of the block wait for each other.
    barrier: bool = False
    #: Where warps need each other's data, it writes shared memory, passes a barrier of its own, and reads.
    exchange: bool = False
    #: Of the threads that hold copies of an element, only the first takes part.
    by_one_owner: bool = False
    #: It reaches shared memory through the async proxy, which sees plain stores only after a fence.
    async_proxy: bool = False
    #: It only starts its work, which joins this queue; or it waits for a queue.
    queue: Queue | None = None
    waits: Wait | None = None

    terminator: bool = False
    #: It hands operands on unchanged, as results or as a block's arguments (`control_flow` says where to).
    forwards: bool = False
    #: Its regions may run many times.
    loop: bool = False
    #: Its region runs for each element, so that each thread takes its own way through it.
    combiner: bool = False
    #: Its regions cannot use values from outside.
    isolated: bool = False
    #: It has just the effects of the ops inside it.
    recursive: bool = False
    #: The ops that it may stand in.
    parents: str = ""
    #: How many regions it has, and how many blocks it branches to; None for any number.
    regions: int | None = 0
    successors: int | None = 0
    #: The op that ends each of its regions; the custom form leaves that out when it carries nothing.
    ends_with: str = ""
    #: Runs of operands that have no segment sizes, since they are equally long.
    equal_runs: bool = False
    #: The releases that have the op, and those in which its generic form gives segment sizes.
    since: str = ""
    segments_since: str = ""
    #: Whether the row gives the op's operands. If not, the op may do anything.
    known: bool = True

    @classmethod
    def foreign(cls, name: str, **traits: Any) -> OpRow:
        return cls(name, "operands* -> results*", None, regions=None, known=False, **traits)

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @cached_property
    def reads_global(self) -> bool:
        return bool(self._kinds(self.reads) - _ON_CHIP)

    @cached_property
    def writes_global(self) -> bool:
        return bool(self._kinds(self.writes) - _ON_CHIP)

    @cached_property
    def reads_on_chip(self) -> bool:
        """Shared or tensor memory."""
        return bool(self._kinds(self.reads) & _ON_CHIP)

    @cached_property
    def through_pointers(self) -> bool:
        """Whether it accesses global memory by an address for each element, and not by a descriptor."""
        return bool(self._kinds(f"{self.reads} {self.writes}") & _POINTERS) and not self.takes_descriptor

    @cached_property
    def takes_descriptor(self) -> bool:
        return TYPE_KINDS["desc"] in self._kinds(f"{self.reads} {self.writes}")

    @cached_property
    def atomic(self) -> bool:
        """Whether it accesses global memory with an ordering and a scope."""
        return "sem" in self.attributes

    @cached_property
    def is_async(self) -> bool:
        """Whether its work may go on after the op."""
        return bool(self.queue or self.signals or self.async_proxy)

    @cached_property
    def load(self) -> bool:
        """Whether all that it does is to read memory into registers."""
        return bool(self.reads and self.results) and not (self.writes or self.is_async or self.atomic)

    @cached_property
    def store(self) -> bool:
        """Whether its threads themselves write memory, and have done so when it ends."""
        return bool(self.writes or self.allocates) and not (self.is_async or self.awaits)

    def _kinds(self, names: str) -> set[TypeKind]:
        return {slot.kind for slot in self.operands if slot.name in names.split()}

    @cached_property
    def releases(self) -> frozenset[str]:
        return span(self.since)

    @cached_property
    def operands(self) -> tuple[Slot, ...]:
        return _slots(self.signature.partition("->")[0])

    @cached_property
    def results(self) -> tuple[Slot, ...]:
        return _slots(self.signature.partition("->")[2])

    @cached_property
    def attributes(self) -> dict[str, AttributeSlot]:
        found = {}
        for declared in self.attrs.split():
            name, optional, kind_name, default, releases = _match(_ATTRIBUTE, declared)
            kind = ATTRIBUTE_KINDS[kind_name]
            required = not (optional or default or kind_name == "unit")
            found[name] = AttributeSlot(
                kind, required, kind.default(default) if default else None, span(releases)
            )
        return found

    @cached_property
    def defaults(self) -> dict[str, str]:
        return {name: slot.default for name, slot in self.attributes.items() if slot.default is not None}

    @cached_property
    def segmented(self) -> bool:
        """Whether it takes `operandSegmentSizes` to tell which operand is which."""
        return not self.equal_runs and sum(bool(slot.arity) for slot in self.operands) > 1

    def operand_sizes(self, total: int, attrs: Mapping[str, str]) -> Sequence[int] | None:
        """How many operands each slot has; None if they do not fit."""
        if self.segmented and SEGMENTS in attrs:
            sizes = attributes.decode(attrs[SEGMENTS])
            return sizes if isinstance(sizes, tuple) and _fits(self.operands, sizes, total) else None
        return fill(self.operands, total, self.equal_runs)

    def group_operands(
        self, items: Sequence[Item], attrs: Mapping[str, str]
    ) -> dict[str, Sequence[Item]] | None:
        return _grouped(self.operands, items, self.operand_sizes(len(items), attrs))

    def group_results(
        self, items: Sequence[Item], attrs: Mapping[str, str]
    ) -> dict[str, Sequence[Item]] | None:
        sizes = fill(self.results, len(items))
        if "redOp" in attrs and sizes == [
            1,
            1,
            0,
        ]:  # A load from tensor memory that reduces but has no token.
            sizes = [1, 0, 1]
        return _grouped(self.results, items, sizes)


def fill(slots: Sequence[Slot], total: int, equal_runs: bool = False) -> list[int] | None:
    """Share out `total` items: what the plain slots leave goes to the others, from the left."""
    spare = total - sum(not slot.arity for slot in slots)
    share = spare // sum(slot.arity == "*" for slot in slots) if equal_runs else spare
    sizes = []
    for slot in slots:
        size = max(0, min(spare, share if slot.arity == "*" else 1)) if slot.arity else 1
        spare -= size if slot.arity else 0
        sizes.append(size)
    return None if spare else sizes


def _fits(slots: Sequence[Slot], sizes: Sequence[int], total: int) -> bool:
    allowed = {"": range(1, 2), "?": range(2), "*": range(total + 1)}
    return (
        len(sizes) == len(slots)
        and sum(sizes) == total
        and all(size in allowed[slot.arity] for slot, size in zip(slots, sizes, strict=True))
    )


def _grouped(
    slots: Sequence[Slot], items: Sequence[Item], sizes: Sequence[int] | None
) -> dict[str, Sequence[Item]] | None:
    if sizes is None:
        return None
    groups = {}
    start = 0
    for slot, size in zip(slots, sizes, strict=True):
        groups[slot.name] = items[start : start + size]
        start += size
    return groups


def _slots(declared: str) -> tuple[Slot, ...]:
    matches = (_match(_SLOT, each) for each in declared.replace(",", " ").split())
    return tuple(
        Slot(name, arity, TYPE_KINDS[kind or "any"], rule or "same", source, span(releases))
        for name, arity, kind, rule, source, releases in matches
    )


def _match(pattern: re.Pattern[str], declared: str) -> tuple[str, ...]:
    match = pattern.fullmatch(declared)
    assert match, f"malformed entry in the op table: {declared}"
    return match.groups("")
