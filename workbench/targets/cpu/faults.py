"""Says what went wrong, from the state in which a machine stopped."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.errors import Error, Note
from workbench.targets.cpu.arrays import footprint
from workbench.targets.cpu.core import SCRATCH_TAG, Core, tensor_memory_start
from workbench.targets.cpu.machine import races, state
from workbench.targets.cpu.machine.state import (
    UNTAGGED,
    WAIT_BITS,
    WAIT_MASK,
    Fault,
    Machine,
    Use,
    Wait,
    Warp,
)
from workbench.targets.cpu.native import WORD, as_array
from workbench.targets.cpu.plan import Plan

_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ADD: "adds to", Use.COPY: "starts a copy to"}


def explain(core: Core, plan: Plan) -> Error:
    machine = core.machine
    cause, notes = _cause(core, plan)
    program = ", ".join(map(str, as_array(machine.program_ids.address, 3, np.int64)))
    where = f"in program ({program}), {_thread(machine, machine.fault_thread)}"
    return plan.sites[machine.fault_site].error(f"{cause}, {where}", notes)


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
        case Fault.OUTSIDE_SHARED if detail:
            return f"{access} out of bounds, outside the program's tensor memory", []
        case Fault.OUTSIDE_SHARED:
            limit = f"outside the program's {machine.shared_bytes:,} bytes of shared memory"
            return f"{access} out of bounds at offset {address:,}, {limit}", []
        case Fault.NOT_LANDED:
            cause = f"{verb} {_on_chip(machine, address)}, where an async copy has not landed"
            sites = dict.fromkeys(_copies_to(machine, address, address + size))
            notes = [note for site in sites for note in plan.sites[site].notes("is still in flight")]
            return cause, [*notes, Note("no wait has covered that copy in the warp that started it")]
        case Fault.RACE | Fault.OVERWRITTEN:
            return _race(machine, plan, verb)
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
    return plan.messages[detail], []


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
    name, array = core.arrays[tag - SCRATCH_TAG]
    element, held = ((address & UNTAGGED) - array.address) // array.itemsize, footprint(array)
    shape = "x".join(map(str, array.shape)) or "1"
    gaps = held.steps or held.start != array.address
    strides = f", with strides {tuple(stride // array.itemsize for stride in array.strides)}" if gaps else ""
    return (
        f"{access} out of bounds at element {element:,}, outside {name} ({shape} of {array.dtype}{strides})",
        [],
    )


def _copies_to(machine: Machine, start: int, end: int) -> Iterator[int]:
    """The sites of the copies in flight to any of these bytes."""
    for number in range(machine.warp_count * machine.warp_size):
        thread = machine.threads[number]
        for at in range(thread.landed, thread.issued):
            copy = thread.copies[at % machine.copy_capacity]
            if copy.shared < end and start < copy.shared + copy.size:
                yield copy.site
    for flight in map(machine.flights.__getitem__, range(machine.flight_count)):
        if (tile := flight.tile).address:
            runs = flight.base + (
                (as_array(tile.runs.address, tile.run_count, np.int32) ^ flight.twist) & -tile.run
            )
            if np.any((runs < end) & (start < runs + tile.run)):
                yield flight.site


def _race(machine: Machine, plan: Plan, verb: str) -> tuple[str, list[Note]]:
    slot, width = machine.fault_detail, races.stamps_per_byte(machine)
    stamps = as_array(machine.history.address + machine.fault_address * width * WORD, width, np.int64)
    stamp = int(stamps[slot])
    other = plan.sites[stamp >> races.SITE_SHIFT & races.SITE_MASK]
    access = f"{verb} {_on_chip(machine, machine.fault_address)}"
    if machine.fault == Fault.OVERWRITTEN:
        cause = f"{access}, which '{other.name}' has overwritten: two live buffers overlap"
        return cause, other.notes("wrote there, for a buffer of its own")
    engine, warp = divmod(stamp >> races.LANE_BITS & races.ACTOR_MASK, machine.warp_count)
    lane = stamp & races.LANE_MASK
    if engine:
        who = "asynchronously, and no wait has ordered its end before this"
    elif lane == races.SEVERAL_LANES:
        who = f"in warp {warp}, with no barrier in between"
    else:
        who = f"in {_thread(machine, warp * machine.warp_size + lane)}, with no barrier in between"
    did = "writes" if not slot else "reads" if slot < width - machine.warp_count else "adds to"
    return f"{access} in a race with '{other.name}'", other.notes(f"{did} it {who}")


def _waiting(machine: Machine, plan: Plan) -> Iterator[Note]:
    stuck: dict[tuple[int, str], list[int]] = {}
    for warp in map(machine.warps.__getitem__, range(machine.warp_count)):
        if warp.request:
            stuck.setdefault((warp.request >> WAIT_BITS, _awaited(warp)), []).append(warp.number)
    for (site, awaited), warps in stuck.items():
        who = f"warp{'s' * (len(warps) > 1)} {', '.join(map(str, warps))}"
        yield from plan.sites[site].notes(f"holds {who}, waiting for {awaited}")


def _awaited(warp: Warp) -> str:
    wait = warp.request & WAIT_MASK
    if wait != Wait.MBARRIER:
        return "the other warps" if wait == Wait.BARRIER else "the partitions to end"
    mbarrier = warp.mbarrier
    return (
        f"phase {mbarrier.phase} of the mbarrier at offset {mbarrier.shared:,}, which lacks "
        f"{mbarrier.missing} of {mbarrier.expected} arrival(s) and {mbarrier.awaited_bytes:,} bytes"
    )
