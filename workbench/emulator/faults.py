"""Says what went wrong, from the state in which a machine stopped."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.emulator.arrays import footprint
from workbench.emulator.core import SCRATCH_TAG, Core, tensor_memory_start
from workbench.emulator.machine import global_races, races, state
from workbench.emulator.machine.state import (
    UNTAGGED,
    WAIT_MASK,
    Engine,
    Fault,
    Machine,
    Misuse,
    Taint,
    Use,
    Wait,
    Warp,
    site_of,
)
from workbench.emulator.native import as_array
from workbench.emulator.plan import Plan, Site
from workbench.errors import Error, Note
from workbench.ir.graph import Graph
from workbench.ir.syntax import Syntax
from workbench.ir.syntax.translation import CDNA
from workbench.passes.memory.triton_progress import has_tritons_barriers

_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ADD: "adds to", Use.COPY: "starts a copy to"}
_BARRIER = "a barrier between the two would order them (tl.debug_barrier)"
_RELEASE = (
    "programs run in any order: make both accesses atomic, or follow the first with an atomic that releases, "
    "and precede the second with one that acquires it"
)
_MISUSES = {
    Misuse.OUTSIDE_LOCAL: "goes out of bounds at offset {0:,}, outside {1:,} bytes of local memory",
    Misuse.NO_TENSOR_MAP: "finds no valid tensor map at address {0:#x}",
    Misuse.OTHER_RANK: "has {0} coordinate(s), but its tensor map has {1} dimension(s)",
    Misuse.UNUSUAL_MAP: "has a tensor map with element strides, interleaving or rows narrower than its "
    "swizzle, which the CPU cannot run",
    Misuse.NO_SUCH_REDUCTION: "cannot combine values of its tensor map's element type, number {0}",
    Misuse.BAD_SWIZZLE: "has a matrix descriptor whose swizzle mode, {1}, does not exist",
    Misuse.BAD_INSTRUCTION_DESCRIPTOR: "has the instruction descriptor {0:#x}, which is invalid or sparse",
    Misuse.NO_FREE_COLUMNS: "cannot have {0} columns of tensor memory: it takes a power of two from 32 to "
    "512 that are free",
    Misuse.NOT_ALLOCATED: "goes out of bounds: columns {0} to {1} of tensor memory are not all allocated",
    Misuse.OTHER_WARPS_LANES: "goes out of bounds at lane {0} of tensor memory: it has the 32 from {1} on",
    Misuse.NOT_FREED: "allocates tensor memory that the program never frees",
    Misuse.UNEQUAL_SCALES: "finds different scales for B's column {0} in tensor memory's lanes 0 and {1}",
    Misuse.BAD_BARRIER: "asks for barrier {0} with {1} threads: a program has 16, each for its own threads",
}


class BrokenPromise(Error):
    """A fault that only the IR can show: see `targets.cpu.promises`."""


def explain(core: Core, plan: Plan) -> Error:
    machine = core.machine
    if machine.fault == Fault.OUT_OF_MEMORY:
        return Error("there is not enough memory to check this launch: launch it with races=False")
    if machine.fault == Fault.UNDEFINED:
        return _undefined(machine, plan)
    cause, notes = _stray(machine, plan) or _cause(core, plan)
    error = plan.sites[machine.fault_site].error(f"{cause}, {_where(machine, machine.fault_thread)}", notes)
    # A check that a launch may leave out is stated with a use.
    is_promise = machine.fault_use if machine.fault == Fault.STATED else _stray(machine, plan)
    return _as_promise(error) if is_promise else error


def _as_promise(error: Error) -> Error:
    return BrokenPromise(error.cause, error.place, error.notes)


def doubts_about(graph: Graph) -> dict[Fault, Note]:
    """A text with two readings gets the stricter, and a fault that follows says how to get the other."""
    syntax, doubts = graph.syntax or Syntax(), {}
    fits = f"the text fits Triton {min(syntax.candidates)} to {max(syntax.candidates)}"
    if min(syntax.candidates) < "3.6" <= max(syntax.candidates) and graph.target in CDNA:
        doubts[Fault.NOT_LANDED] = f"{fits}, and up to 3.5 a wait may count loads, not groups: give release="
    if min(syntax.candidates) < "3.7" <= max(syntax.candidates):
        doubts[Fault.UNFENCED] = f"{fits}, and from 3.7 Triton adds this fence itself: give release="
    if syntax.passes_run is None and has_tritons_barriers(graph):
        doubts[Fault.RACE] = doubts[Fault.UNFENCED] = (
            "Triton has allocated this module, so it is taken to have Triton's barriers and fences: if it is "
            "from before those, give release=, or compile it with "
            'passes=["insert-proxy-fences", "insert-barriers"]'
        )
    return {fault: Note(text) for fault, text in doubts.items()}


def after_false_hint(core: Core, plan: Plan) -> Error | None:
    """The fault that a core met once a hint had proved false, which may be the hint's doing."""
    machine = core.machine
    if not machine.doubted or machine.fault == Fault.UNDECIDED:
        return None
    error, (site, what) = explain(core, plan), _source(machine, plan, machine.doubted)
    error.notes += site.notes(what)
    return _as_promise(error)


def blame_address(error: Error, machine: Machine, plan: Plan) -> None:
    """Add to the error of an access the op that tainted its address, if one did."""
    if machine.address_taint:
        site, what = _source(machine, plan, machine.address_taint)
        error.cause += f", because '{site.name}' {what}"
        error.notes += site.notes(f"{what}, and the address is computed from its result")
        if machine.address_taint >> state.SOURCE_BITS == Taint.OVERFLOW:
            error.notes.append(Note("widen an operand first, as with .to(tl.int64)"))


def spinning(core: Core, plan: Plan, resident: int, unstarted: int) -> Error:
    machine = core.machine
    if unstarted:
        cause = f"waits for other programs, but the CPU holds at most {resident:,} of this kernel at once"
        note = f"all of those wait, so {unstarted:,} more cannot start: a GPU has such a limit too"
    else:
        cause, note = (
            "waits for ever: a deadlock",
            "every program that has not ended polls values that never change",
        )
    site = plan.sites[site_of(machine.spinning)]
    return site.error(f"{cause}, in program {program_name(machine, machine.program)}", [Note(note)])


def program_name(machine: Machine, number: int) -> str:
    width, height, _ = map(int, as_array(machine.grid.address, 3, np.int64))
    return f"({number % width}, {number // width % height}, {number // (width * height)})"


def _where(machine: Machine, thread: int) -> str:
    return f"in program {program_name(machine, machine.program)}, {_thread(machine, thread)}"


def _source(machine: Machine, plan: Plan, taint: int) -> tuple[Site, str]:
    return plan.sites[machine.sources[taint].site], plan.messages[machine.sources[taint].message]


def _undefined(machine: Machine, plan: Plan) -> Error:
    """The error is placed at the op that made the value, not at the one that it reached."""
    (site, what), sink = _source(machine, plan, machine.fault_detail), plan.sites[machine.fault_site]
    notes = sink.notes(
        f"{'writes' if machine.fault_use else 'depends on'} it, in {_thread(machine, machine.fault_thread)}"
    )
    error = site.error(
        f"{what}, and the value reaches '{sink.name}', in program {program_name(machine, machine.program)}",
        notes,
    )
    return error if machine.fault_detail >> state.SOURCE_BITS == Taint.UNDEFINED else _as_promise(error)


def _stray(machine: Machine, plan: Plan) -> tuple[str, list[Note]] | None:
    """An access through a stage that lies outside its ring, but inside the chip's memory."""
    is_stray = (
        machine.stray_address and 0 <= machine.fault_address - machine.stray_address < machine.chip_bytes
    )
    is_outside = machine.fault in (Fault.OUTSIDE_SHARED, Fault.NO_MBARRIER)
    if not (is_stray and is_outside):
        return None
    cause = f"uses stage {machine.stray_stage} of a ring of {machine.stray_stages}, which is out of bounds"
    return cause, _stray_notes(machine, plan)


def _stray_notes(machine: Machine, plan: Plan) -> list[Note]:
    if not machine.stray_stages:
        return []
    return plan.sites[machine.stray_site].notes(
        f"takes stage {machine.stray_stage} of {machine.stray_stages}"
    )


def _thread(machine: Machine, number: int) -> str:
    warp, lane = divmod(number, machine.warp_size)
    return f"thread {number} (warp {warp}, lane {lane})"


def _cause(core: Core, plan: Plan) -> tuple[str, list[Note]]:
    machine = core.machine
    address, size, detail = machine.fault_address, machine.fault_size, machine.fault_detail
    verb = _VERBS[Use(machine.fault_use)]
    access = f"{verb} {size} byte{'s' * (size != 1)}"
    match Fault(machine.fault):
        case Fault.OUTSIDE_ARRAY:
            return _outside_array(core, access)
        case Fault.READ_ONLY:
            return f"{access} of an array that is read-only", []
        case Fault.MISALIGNED:
            hint = Note("the width of an access rests on what the IR promises, as with tl.multiple_of")
            place = _on_chip(machine, address) if detail else f"address {address & UNTAGGED:#x}"
            return f"{access} at {place}, which is misaligned: it is not a multiple of {size}", [hint]
        case Fault.MISUSE:
            return _MISUSES[Misuse(detail)].format(address, size), _stray_notes(machine, plan)
        case Fault.OUTSIDE_SHARED:
            limit = f"outside the program's {machine.shared_bytes:,} bytes of shared memory"
            return f"{access} out of bounds at offset {address:,}, {limit}", _stray_notes(machine, plan)
        case Fault.NOT_LANDED:
            cause = f"{verb} {_on_chip(machine, address)}, where an async copy has not landed"
            sites = dict.fromkeys(copy.site for _, copy in copies_in_the_way(machine))
            notes = [note for site in sites for note in plan.sites[site].notes("is still in flight")]
            return cause, [*notes, Note("no wait has covered that copy in the warp that started it")]
        case Fault.RACE | Fault.OVERWRITTEN | Fault.UNFENCED:
            return _race(machine, plan, verb)
        case Fault.GLOBAL_RACE:
            return _global_race(core, plan)
        case Fault.STORE_IN_FLIGHT:
            hint = Note(
                "wait for it (ttng.async_tma_store_wait) before the next program is given its shared memory"
            )
            return "is still in flight when the program ends", [hint]
        case Fault.DEADLOCK:
            return "waits for ever: a deadlock", list(_waiting(machine, plan))
        case Fault.DIVERGED:
            return "is reached by only some lanes of a warp, which is a deadlock", []
        case Fault.NO_MBARRIER:
            problem = "it was never initialised, or was invalidated or overwritten"
            return f"finds no mbarrier at {_on_chip(machine, address)}: {problem}", []
        case Fault.TOO_MANY_MBARRIERS:
            return f"goes past the {state.MOST_MBARRIERS} mbarriers that the CPU can track", []
        case Fault.TOO_MANY_ARRIVALS:
            return f"arrives {size} time(s) at an mbarrier whose phase lacks only {detail}", []
    return plan.messages[detail].format(size), []


def _on_chip(machine: Machine, address: int) -> str:
    start = tensor_memory_start(machine.shared_bytes)
    if start <= address < machine.chip_bytes:
        column, rest = divmod(address - start, state.TENSOR_COLUMN_BYTES)
        return f"tensor memory at row {rest // 4}, column {column}"
    return f"shared memory at offset {address:,}"


def _outside_array(core: Core, access: str) -> tuple[str, list[Note]]:
    address = core.machine.fault_address
    tag = address >> state.TAG_SHIFT & state.TAGS - 1
    if not SCRATCH_TAG <= tag <= len(core.arrays):
        hint = Note(
            "if the kernel follows pointers into other arrays, launch it with reachable=[those arrays]"
        )
        return f"{access} out of bounds at address {address % 2**64:#x}, outside every argument's array", [
            hint
        ]
    name, array, _ = core.arrays[tag - SCRATCH_TAG]
    element, held = ((address & UNTAGGED) - array.address) // array.itemsize, footprint(array)
    shape = "x".join(map(str, array.shape)) or "1"
    gaps = held.steps or held.start != array.address
    strides = f", with strides {tuple(stride // array.itemsize for stride in array.strides)}" if gaps else ""
    return (
        f"{access} out of bounds at element {element:,}, outside {name} ({shape} of {array.dtype}{strides})",
        [],
    )


def copies_in_the_way(machine: Machine) -> Iterator[tuple[int, state.Copy | state.Flight]]:
    """The copies in flight to any byte of the access that faulted, each with the warp that started it."""
    start, end = machine.fault_address, machine.fault_address + machine.fault_size
    for number in range(machine.warp_count * machine.warp_size):
        thread = machine.threads[number]
        for at in range(thread.landed, thread.issued):
            copy = thread.copies[at % machine.copy_capacity]
            if copy.shared < end and start < copy.shared + copy.size:
                yield thread.warp.number, copy
    for flight in map(machine.flights.__getitem__, range(machine.flight_count)):
        if flight.size and flight.shared < end and start < flight.shared + flight.size:
            yield flight.thread.warp.number, flight


def _race(machine: Machine, plan: Plan, verb: str) -> tuple[str, list[Note]]:
    stamp = machine.fault_stamp
    other = plan.sites[stamp >> races.SITE_SHIFT & races.SITE_MASK]
    access = f"{verb} {_on_chip(machine, machine.fault_address)}"
    if machine.fault == Fault.OVERWRITTEN:
        cause = f"{access}, which '{other.name}' has overwritten: two live buffers overlap"
        return cause, other.notes("wrote there, for a buffer of its own")
    if machine.fault == Fault.UNFENCED:
        hint = Note("put a proxy fence between the two (fence_async_shared)")
        return f"{access}, with no proxy fence since '{other.name}' stored there", [
            *other.notes("wrote it"),
            hint,
        ]
    engine, warp = divmod(stamp >> races.LANE_BITS & races.ACTOR_MASK, machine.warp_count)
    lane = stamp & races.LANE_MASK
    if engine:
        who = "asynchronously, and no wait has ordered its end before this"
    elif lane == races.SEVERAL_LANES:
        who = f"in warp {warp}, with no barrier in between"
    else:
        who = f"in {_thread(machine, warp * machine.warp_size + lane)}, with no barrier in between"
    return f"{access} in a race with '{other.name}'", other.notes(
        f"{_VERBS[Use(machine.fault_detail)]} it {who}"
    )


def _global_race(core: Core, plan: Plan) -> tuple[str, list[Note]]:
    machine, earlier, later = core.machine, core.machine.fault_stamp, core.machine.fault_detail
    other = plan.sites[earlier >> global_races.SITE_SHIFT & races.SITE_MASK]
    engine, warp = divmod(earlier >> global_races.ACTOR_SHIFT & global_races.ACTOR_MASK, machine.warp_count)
    who, remedy = f"warp {warp}", _BARRIER
    if global_races.is_foreign(machine, earlier, later):
        who, remedy = (
            f"program {program_name(machine, global_races.program_of(machine, earlier))}, {who}",
            _RELEASE,
        )
        if earlier & later & global_races.ATOMIC:
            remedy = "an atomic whose scope is cta is atomic only within its program: give both the scope gpu"
    elif engine == Engine.STORE_UNIT:
        remedy = "a wait for the TMA store, and then a barrier, would order them"
    does, did = ("writes" if stamp & global_races.WRITES else "reads" for stamp in (later, earlier))
    cause = f"{does} {_element(core, machine.fault_address)} in global memory, in a race with '{other.name}'"
    return cause, [*other.notes(f"{did} it in {who}"), Note(remedy)]


def _element(core: Core, address: int) -> str:
    """Of the first array whose span has this address."""
    spans = ((name, array, footprint(array)) for name, array, _ in core.arrays)
    name, array = next(
        (name, array) for name, array, span in spans if 0 <= address - span.start < span.extent
    )
    return f"element {(address - array.address) // array.itemsize:,} of {name}"


def _waiting(machine: Machine, plan: Plan) -> Iterator[Note]:
    stuck: dict[tuple[int, str], list[int]] = {}
    for warp in map(machine.warps.__getitem__, range(machine.warp_count)):
        if warp.request:
            stuck.setdefault((site_of(warp.request), awaited_by(warp)), []).append(warp.number)
    for (site, awaited), warps in stuck.items():
        who = f"warp{'s' * (len(warps) > 1)} {', '.join(map(str, warps))}"
        yield from plan.sites[site].notes(f"holds {who}, waiting for {awaited}")


def awaited_by(warp: Warp) -> str:
    if warp.request & WAIT_MASK != Wait.MBARRIER:
        return "the other warps"
    mbarrier = warp.mbarrier
    return (
        f"phase {mbarrier.phase} of the mbarrier at offset {mbarrier.shared:,}, which lacks "
        f"{mbarrier.missing} of {mbarrier.expected} arrival(s) and {mbarrier.awaited_bytes:,} bytes"
    )
