"""What one core knows while it runs a program. A site is the number of an op, in the `Plan`."""

from __future__ import annotations

from enum import IntEnum

from workbench.targets.cpu.native import Array, Bytes, Ints, Record, Words, out_of_line

#: The top byte of a global address is the number of the array that it was computed from; 0 is "any".
TAG_SHIFT = 56
TAGS = 256
UNTAGGED = (1 << TAG_SHIFT) - 1
#: Tensor memory is kept column by column: a word for each of 128 rows.
TENSOR_COLUMN_BYTES = 512
MOST_MBARRIERS = 256
MOST_FLIGHTS = 4096
#: A request is a site, shifted by this, plus what the thread waits for.
WAIT_BITS = 3
WAIT_MASK = (1 << WAIT_BITS) - 1


class Wait(IntEnum):
    FINISHED = 0
    NOTHING = 1
    WARP = 2
    BARRIER = 3
    MBARRIER = 4
    PARTITIONS = 5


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


class Copy(Record):
    """A thread's async copy, and the number of its commit group."""

    shared: int
    size: int
    site: int
    group: int


class Tile(Record):
    """Element i lies `offsets[i] ^ twist` bytes into a buffer. The same bytes are `runs` of `run` bytes."""

    count: int
    size: int
    offsets: Ints
    run_count: int
    run: int
    runs: Ints
    in_tensor_memory: int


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
    """Work that an mbarrier will report: a tile being filled, or else a thread's copies up to some number."""

    mbarrier: Mbarrier
    site: int
    tile: Tile
    base: int
    twist: int
    thread: Thread
    copies: int


class Thread(Record):
    machine: Machine
    warp: Warp
    #: Its number in the program, and in its partition.
    number: int
    id: int
    frame: int
    request: int
    #: A ring of the copies numbered from `landed` up to `issued`.
    copies: Array[Copy]
    issued: int
    landed: int
    groups: int


class Warp(Record):
    number: int
    #: The coroutine to start, or 0 once it has started.
    entry: int
    request: int
    #: The warps that its barriers wait for.
    first: int
    count: int
    mbarrier: Mbarrier
    parity: int
    #: For each actor, the latest of its times that is ordered before this warp's present.
    clock: Words


class Machine(Record):
    halted: int
    # The launch
    entry: int
    arguments: Words
    grid: Words
    next_program: Words
    regions: Array[Region]
    region_count: int
    constants: Words
    host: int
    # The program
    program: int
    program_ids: Words
    warp_size: int
    warp_count: int
    default_warps: int
    warps: Array[Warp]
    threads: Array[Thread]
    frames: int
    frame_bytes: int
    #: Where threads leave values for other warps.
    notes: Words
    global_scratch: int
    # Tensor memory follows shared memory, and `in_flight` counts the copies on their way to each byte.
    shared: Bytes
    shared_bytes: int
    chip_bytes: int
    in_flight: Bytes
    copies: Array[Copy]
    copy_capacity: int
    mbarriers: Array[Mbarrier]
    mbarrier_count: int
    flights: Array[Flight]
    flight_count: int
    #: Where a masked or faulty access goes instead.
    zeros: int
    sink: int
    # Lanes write to the outbox, wait for each other, and find what all of them wrote in the inbox.
    outbox: int
    inbox: int
    votes: int
    ballot: int
    workspace: int
    # See `races`. `history` is null unless races are looked for.
    history: Words
    actors: int
    times: Words
    clocks: Words
    #: For each site the number of its buffer, or 0; for each byte a bit for each buffer that has written it.
    buffers: Words
    writers: Words
    # The first fault
    fault: int
    fault_site: int
    fault_thread: int
    fault_address: int
    fault_size: int
    fault_use: int
    fault_detail: int


@out_of_line
def fail(thread: Thread, fault: int, site: int, address: int, size: int, use: int, detail: int) -> None:
    """The thread goes on, harmlessly, until it next waits or repeats a loop."""
    machine = thread.machine
    if not machine.halted:
        machine.halted, machine.fault = 1, fault
        machine.fault_site, machine.fault_thread = site, thread.number
        machine.fault_address, machine.fault_size = address, size
        machine.fault_use, machine.fault_detail = use, detail
