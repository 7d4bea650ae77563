"""What one core knows while it runs a program. A site is the number of an op, in the `Plan`."""

from __future__ import annotations

from enum import IntEnum

from workbench.emulator.native import Array, Bytes, Ints, Record, Words, out_of_line
from workbench.hardware.tensor_memory import CELL_BYTES, COLUMNS, LANES

#: The top byte of a global address is the number of the array that it was computed from; 0 is "any".
TAG_SHIFT = 56
TAGS = 256
#: The last two tags are those of generic addresses in local and in shared memory.
LOCAL_TAG, SHARED_TAG = TAGS - 2, TAGS - 1
UNTAGGED = (1 << TAG_SHIFT) - 1
#: Tensor memory is kept column by column: a word for each of 128 rows.
TENSOR_COLUMNS, TENSOR_COLUMN_BYTES = COLUMNS, LANES * CELL_BYTES
MOST_MBARRIERS = 256
MOST_FLIGHTS = 4096
EVENTS_KEPT = 128
#: A request holds what the thread waits for, above that the site, and above that an operand.
WAIT_BITS, OPERAND_SHIFT = 4, 32
WAIT_MASK = (1 << WAIT_BITS) - 1
#: The kernel's named barriers come first, then a meeting for each of those, then one for each warp group.
NAMED_BARRIERS, BARRIER_BITS = 16, 8
GROUP_WARPS = 4


class Wait(IntEnum):
    """Where the lanes of a warp differ, those with the lowest of these go on first."""

    FINISHED = 0
    NOTHING = 1
    #: For the lanes that are on their way here, so that a warp's accesses keep a GPU's order.
    LANES = 2
    #: The end of a round of a loop in which the warp may be waiting for another program.
    AGAIN = 3
    #: The operand is the mbarrier's address, and below it the parity.
    MBARRIER = 4
    #: For all the lanes, to exchange values; and also to order their accesses.
    WARP = 5
    WARP_BARRIER = 6
    #: The operand of these is a count of warps, or 0 for all that have not ended, and below it a number.
    BARRIER = 7
    ARRIVAL = 8
    #: Like a barrier, but it orders none of the kernel's accesses.
    MEETING = 9


class Use(IntEnum):
    """What an access does. An async copy is a write that may overtake another one."""

    READ = 0
    WRITE = 1
    ADD = 2
    COPY = 3


class Engine(IntEnum):
    """Who acts for a warp: its own threads, or a unit that works on while they do."""

    THREADS = 0
    TENSOR_CORE = 1
    STORE_UNIT = 2
    #: It makes no access. Its entry in a clock says how far the warp's stores have passed a proxy fence.
    FENCED = 3


ENGINES = len(Engine)


class Fault(IntEnum):
    NONE = 0
    OUTSIDE_ARRAY = 1
    READ_ONLY = 2
    MISALIGNED = 3
    OUTSIDE_SHARED = 4
    NOT_LANDED = 5
    RACE = 6
    DEADLOCK = 7
    DIVERGED = 8
    NO_MBARRIER = 9
    TOO_MANY_MBARRIERS = 10
    TOO_MANY_ARRIVALS = 11
    OVERWRITTEN = 12
    STATED = 13
    GLOBAL_RACE = 14
    UNFENCED = 15
    STORE_IN_FLIGHT = 16
    OUT_OF_MEMORY = 17
    UNDEFINED = 18
    #: No fault yet: only the kernel's careful build can tell.
    UNDECIDED = 19
    MISUSE = 20


class Misuse(IntEnum):
    """A rule of the PTX manual that an instruction's operands break."""

    OUTSIDE_LOCAL = 0
    NO_TENSOR_MAP = 1
    OTHER_RANK = 2
    UNUSUAL_MAP = 3
    NO_SUCH_REDUCTION = 4
    BAD_SWIZZLE = 5
    BAD_INSTRUCTION_DESCRIPTOR = 6
    NO_FREE_COLUMNS = 7
    NOT_ALLOCATED = 8
    OTHER_WARPS_LANES = 9
    NOT_FREED = 10
    UNEQUAL_SCALES = 11
    BAD_BARRIER = 12


class Taint(IntEnum):
    """Why a value is followed, from the mildest reason to the gravest."""

    #: It is only blamed for an access that is out of bounds.
    OVERFLOW = 0
    #: These two may not reach an output.
    FALSE_RUN = 1
    UNDEFINED = 2
    #: Nor may this be an address.
    FALSE_MULTIPLE = 3


#: A tainted byte's twin holds its `Taint`, shifted by this, plus the number of its `Source`, counted from 1.
SOURCE_BITS = 6
SOURCES = 1 << SOURCE_BITS


class Act(IntEnum):
    """What an event is, with what its `subject` and `phase` then are."""

    #: A named barrier, and how often it had opened. The warp waits there, or only signals it.
    BARRIER = 0
    SIGNAL = 1
    #: An mbarrier's offset, and the phase that the warp arrives in, or has waited out.
    ARRIVE = 2
    PASS = 3
    #: An engine or an mbarrier as an actor, and its time.
    START = 4


class Event(Record):
    """See `events`. `time` and `turn` are its warp's, and `order` counts the events of all warps."""

    act: int
    site: int
    subject: int
    phase: int
    time: int
    order: int
    turn: int


class Region(Record):
    """An array's bytes. `steps` has a (stride, count) pair for each level of gaps, outermost first."""

    start: int
    #: How many bytes from `start` may be read, and written, with no closer look.
    readable: int
    writable: int
    read_only: int
    levels: int
    steps: Words
    run: int
    #: Whether it may be written in this launch, so that its accesses have to be remembered.
    watched: int


class Source(Record):
    """An op that gave a tainted value, and the number of the message that says why."""

    site: int
    message: int
    is_used: int


class Cell(Record):
    """What is known of some bytes of shared or tensor memory. See `races`."""

    write: int
    readers: int
    buffers: int
    #: In the first cell of a line: the bytes of each of the line's cells.
    size: int


class Clocks(Record):
    """Vector clocks of programs, as a trie on the bits of their numbers. Only a leaf has `times`."""

    zero: Clocks
    one: Clocks
    program: int
    times: Words


class Knowledge(Record):
    """All that `left` and `right` know of other programs. `clocks` is that, once it is worked out."""

    left: Knowledge
    right: Knowledge
    clocks: Clocks
    asker: Knowledge


class Page(Record):
    """What is known of some bytes of global memory, in cells of `1 << shift` bytes. Its lock comes first."""

    lock: int
    start: int
    shift: int
    writes: Words
    reads: Words
    atomics: Words
    #: A bit for each byte that has been written, and what all held before.
    written: Words
    original: Bytes
    next: Page


class Launch(Record):
    """What the cores share. They take its first word as a counter."""

    next_program: int
    end: int
    lock: int
    pages: Words
    #: If only some programs are to run: their numbers, of which the counter is then a position.
    chosen: Words


class Storage(Record):
    """Memory whose lines are counted from `start`. Each sector has a byte for reads, and one for writes."""

    start: int
    end: int
    touched: Bytes


class Copy(Record):
    """A thread's async copy, and the number of its commit group."""

    shared: int
    size: int
    site: int
    group: int
    #: How many events came before its start.
    order: int


class Barrier(Record):
    """It counts warps. Only one that orders accesses has a clock."""

    arrived: int
    expected: int
    gathered: Words
    #: Whether it has opened, and no thread has yet acted for those that met there.
    is_unserved: int
    openings: int


class Mbarrier(Record):
    shared: int
    expected: int
    missing: int
    awaited_bytes: int
    phase: int
    #: Vector clocks: of the arrivals so far, and of those up to the last completed phase.
    gathered: Words
    released: Words


class Flight(Record):
    """Work that an mbarrier will report: `size` bytes being filled, or else a thread's first `copies`."""

    mbarrier: Mbarrier
    site: int
    shared: int
    size: int
    #: What the bytes count for, which leaves out padding.
    counted: int
    thread: Thread
    copies: int
    order: int


class Thread(Record):
    machine: Machine
    warp: Warp
    number: int
    frame: int
    #: The number of the wait from which it goes on, or 0 to start.
    place: int
    request: int
    #: A ring of the copies numbered from `landed` up to `issued`.
    copies: Array[Copy]
    issued: int
    landed: int
    groups: int
    #: The same for its bulk stores, and whether it has started any.
    store_groups: int
    has_stored: int


class Warp(Record):
    number: int
    #: A bit for each lane that goes on next, what those wait for, and how many turns the warp has had.
    lanes: int
    request: int
    turns: int
    barrier: Barrier
    mbarrier: Mbarrier
    # Lanes write to the outbox, wait for each other, and find what all of them wrote in the inbox.
    outbox: int
    inbox: int
    votes: int
    ballot: int
    #: For each actor, the latest of its times that is ordered before this warp's present. See `clocks`.
    clock: Words
    #: What the atomic op in hand releases; what a fence left for relaxed ones to; and what those read.
    released: Knowledge
    fenced: Knowledge
    unacquired: Knowledge
    #: The turn of its last proxy fence.
    fenced_turn: int
    #: Of its last bulk store.
    store_site: int
    store_time: int
    #: A hash of what it has polled in this round of a loop, that of an earlier round, and the rounds since.
    polled: int
    polled_before: int
    rounds: int
    #: The address of its last poll, what that gave, and in which turn.
    seen_at: int
    seen: int
    seen_turn: int
    #: Its count of turns when this program began, and how many events it has had since.
    first_turn: int
    events: int


class Machine(Record):
    halted: int
    # The launch
    entry: int
    arguments: Words
    grid: Words
    launch: Launch
    checks: int
    #: A bit for each `Fault` that is let pass. That of `UNDEFINED` is not for false hints.
    skipped: int
    regions: Array[Region]
    region_count: int
    constants: Words
    #: The 256 values of each `products.Format` of one byte.
    byte_formats: Ints
    host: int
    # For each site: the number of its buffer, or 0; the tag that its addresses lack; and a bit for each warp
    # in which nothing depends on what it loads.
    buffers: Words
    tags: Words
    idle_warps: Words
    sites_are_instructions: int
    #: In a careful build: how far from each byte of the core's own memory its twin lies. See `taint`.
    twin: int
    # The program
    running: int
    program: int
    program_ids: Words
    warp_size: int
    warp_count: int
    live_warps: int
    warps: Array[Warp]
    threads: Array[Thread]
    frames: int
    frame_bytes: int
    locals: int
    local_bytes: int
    mailboxes: int
    mailbox_bytes: int
    #: Where threads leave values for other warps.
    notes: Words
    barriers: Array[Barrier]
    # Tensor memory follows shared memory, and `in_flight` counts the copies on their way to each byte.
    shared: Bytes
    shared_bytes: int
    chip_bytes: int
    in_flight: Bytes
    #: A bit for each 32 columns of tensor memory that are allocated, and the site that last did so.
    allocated: int
    allocation_site: int
    copies: Array[Copy]
    copy_capacity: int
    mbarriers: Array[Mbarrier]
    mbarrier_count: int
    flights: Array[Flight]
    flight_count: int
    #: Where a masked or faulty access goes instead.
    zeros: int
    sink: int
    #: Where a thread leaves what it is about to store; and the place, while that goes to shared memory.
    staged: Words
    staged_for: int
    # See `scheduler`
    spinning: int
    moved: int
    stores: int
    workspace: int
    # See `events`
    events: Array[Event]
    event_count: int
    #: The stamp of the last access by an engine.
    last_started: int
    # See `clocks`
    actors: int
    epoch: int
    times: Words
    clocks: Words
    # See `races`
    lines: int
    cells: Array[Cell]
    reads: Words
    rivals: Words
    # See `global_races`, `pages`, `knowledge` and `heap`
    program_bits: int
    page: Page
    own_pages: Page
    atomic_page: Page
    last_found: Knowledge
    last_released: Knowledge
    last_joined: Knowledge
    knowledge_bytes: int
    chunks: Words
    heap: int
    heap_end: int
    # See `taint`
    sources: Array[Source]
    doubted: int
    address_taint: int
    # The last op that took a stage outside its ring, and the address that it got, if that is not its own
    stray_site: int
    stray_stage: int
    stray_stages: int
    stray_address: int
    # The first fault
    fault: int
    fault_site: int
    fault_thread: int
    fault_address: int
    fault_size: int
    fault_use: int
    fault_detail: int
    #: In a race, the stamp of the earlier access.
    fault_stamp: int


@out_of_line
def fail(thread: Thread, fault: int, site: int, address: int, size: int, use: int, detail: int) -> None:
    """The thread goes on, harmlessly, until it next waits or repeats a loop."""
    machine = thread.machine
    if not machine.halted and (fault == Fault.UNDEFINED or not machine.skipped >> fault & 1):
        machine.halted, machine.fault = 1, fault
        machine.fault_site, machine.fault_thread = site, thread.number
        machine.fault_address, machine.fault_size = address, size
        machine.fault_use, machine.fault_detail = use, detail


def misuse(thread: Thread, site: int, rule: int, first: int, second: int) -> None:
    """The message may name the two numbers."""
    fail(thread, Fault.MISUSE, site, first, second, 0, rule)


def site_of(request: int) -> int:
    return (request & (1 << OPERAND_SHIFT) - 1) >> WAIT_BITS
