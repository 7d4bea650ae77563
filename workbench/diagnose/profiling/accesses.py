"""A profile's accesses to memory, each with one warp's addresses from the run that was counted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench.diagnose.profiling.attribution import Row
from workbench.emulator import arrays
from workbench.emulator.counting import READINGS, Counted
from workbench.emulator.machine.counters import Kind
from workbench.emulator.worst_requests import WarpRequest
from workbench.errors import Place
from workbench.hardware.gpus import LINE_BYTES
from workbench.runtime.descriptor import array_of

_NAMES = {
    Kind.GLOBAL_LOAD: "global load",
    Kind.GLOBAL_STORE: "global store",
    Kind.GLOBAL_ATOMIC: "global atomic",
    Kind.SHARED_LOAD: "shared load",
    Kind.SHARED_STORE: "shared store",
    Kind.SHARED_ATOMIC: "shared atomic",
    Kind.MATRIX_ROWS: "matrix rows",
}
COPY_FROM, COPY_TO, ELSEWHERE = "copy from global", "copy to shared", "other memory"


class NamedArray(NamedTuple):
    """Where an argument lay: its first element, and the span of all of them."""

    name: str
    address: int
    start: int
    end: int


class Address(NamedTuple):
    """So many bytes after an array's first element. In shared memory, the array has no name."""

    array: str
    offset: int
    #: In global memory: a number for the 128-byte line that holds it, and the byte in that line.
    line: int = 0
    byte: int = 0


class Access(NamedTuple):
    """The instructions of one op that move `size` bytes a lane in one way. An async copy is two accesses."""

    place: Place | None
    op: str
    kind: str
    #: The argument that it reads or writes, if it touches global memory.
    array: str
    size: int
    #: "sectors" or "wavefronts"
    unit: str
    #: Over the whole grid.
    total: int
    ideal_total: int
    #: The request that wasted most: whose it was, what it cost, and the address of each lane that took part.
    program: tuple[int, int, int]
    warp: int
    cost: int
    ideal: int
    addresses: dict[int, Address]
    #: In shared memory: the groups of lanes that the banks serve together, and how many banks there are.
    phases: list[list[int]]
    banks: int


def named_array(name: str, argument: Any) -> NamedArray | None:
    if not hasattr(given := array_of(argument), "__dlpack__"):
        return None
    array = arrays.describe(given)
    start, _, _, extent = arrays.footprint(array)
    return NamedArray(name, array.address, start, start + extent)


def accesses_of(row: Row, counted: Counted, named: Sequence[NamedArray]) -> Iterator[Access]:
    settings, alike = counted.plan.meters, defaultdict[tuple[Kind, int, str], list[WarpRequest]](list)
    for request in filter(None, map(counted.worst.of, row.meters)):
        meter = settings[request.meter]
        # The loads of an inlined function all have the place of its call, and differ only in their arrays.
        is_global = meter.kind <= Kind.ASYNC_COPY and request.addresses
        array = _holder(min(request.addresses.values()), named)[0] if is_global else ""
        alike[Kind(meter.kind), meter.size, array].append(request)
    for (kind, size, array), requests in alike.items():
        request, meters = (
            max(requests, key=lambda each: each.facts["rank"]),
            [each.meter for each in requests],
        )
        facts, (width, height, _) = request.facts, counted.grid
        totals = dict(zip(READINGS, counted.readings[meters].sum(0).tolist(), strict=True))
        sides = []
        if kind <= Kind.ASYNC_COPY and request.addresses:
            found = _in_arrays(request.addresses, named, counted.storages)
            sides.append((_NAMES.get(kind, COPY_FROM), "sectors", found, list[list[int]]()))
        if kind >= Kind.ASYNC_COPY:
            offsets = request.targets if kind == Kind.ASYNC_COPY else request.addresses
            found = {lane: Address("", offset) for lane, offset in offsets.items()}
            sides.append((_NAMES.get(kind, COPY_TO), "wavefronts", found, _phases(facts["phase"], [*found])))
        rest, x = divmod(facts["program"], width)
        for name, unit, addresses, phases in sides:
            yield Access(
                row.source and row.source._replace(column=0),
                row.name,
                name,
                array,
                size,
                unit,
                round(totals[unit]),
                round(totals[f"ideal_{unit}"]),
                (x, rest % height, rest // height),
                facts["warp"],
                facts[unit],
                facts[f"ideal_{unit}"],
                addresses,
                phases,
                settings[request.meter].banks,
            )


def _phases(with_lane_0: int, lanes: Sequence[int]) -> list[list[int]]:
    groups = ([other for other in lanes if with_lane_0 >> (lane ^ other) & 1] for lane in lanes)
    return list({group[0]: group for group in groups}.values())


def _in_arrays(
    addresses: dict[int, int], named: Sequence[NamedArray], storages: Sequence[tuple[int, int]]
) -> dict[int, Address]:
    skews = {
        lane: next((start for start, end in storages if start <= address < end), 0)
        for lane, address in addresses.items()
    }
    starts = {lane: address - (address - skews[lane]) % LINE_BYTES for lane, address in addresses.items()}
    lines, found = sorted(set(starts.values())), {}
    for lane, address in addresses.items():
        name, first = _holder(address, named)
        offset = address - (lines[0] if first is None else first)
        found[lane] = Address(name, offset, lines.index(starts[lane]), address - starts[lane])
    return found


def _holder(address: int, named: Sequence[NamedArray]) -> tuple[str, int | None]:
    """Its array's name and first element. Arguments that begin at the same byte cannot be told apart."""
    holders = [each for each in named if each.start <= address < each.end]
    first = max((each.address for each in holders), default=None)
    return " or ".join(each.name for each in holders if each.address == first) or ELSEWHERE, first
