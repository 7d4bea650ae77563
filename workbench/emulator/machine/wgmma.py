"""Hopper's multiplications. The four warps of a group meet, and the first thread to go on acts for all.

Each warp has its 16 rows of the total in its inbox, and of the left factor if that is in registers. The
product is computed at once. For the race check, the tensor core holds its operands until a wait.
"""

from __future__ import annotations

from workbench.emulator.machine import operands, products
from workbench.emulator.machine.barriers import FIRST_GROUP
from workbench.emulator.machine.clocks import SPARE_CLOCK, actor_of, clock_number
from workbench.emulator.machine.operands import DEPTH_BYTES, LEFT, RAW, RIGHT, taints_of
from workbench.emulator.machine.state import GROUP_WARPS, Engine, Machine, Thread, Warp
from workbench.emulator.machine.taint import taint_line
from workbench.emulator.native import Words, memcpy

ROWS, WARP_ROWS = 64, 16
LEFT_IN_REGISTERS, LEFT_TRANSPOSED, RIGHT_TRANSPOSED, NEGATED, SATURATES = (1 << bit for bit in range(5))


def first_of_group(thread: Thread) -> Warp:
    return thread.machine.warps[thread.warp.number & -GROUP_WARPS]


def must_serve(thread: Thread) -> bool:
    meeting = thread.machine.barriers[FIRST_GROUP + thread.warp.number // GROUP_WARPS]
    is_first, meeting.is_unserved = meeting.is_unserved, False
    return is_first != 0


def common_clock(machine: Machine, first: Warp) -> Words:
    """Any of the warps may be the first to start, so an access must be ordered before all four."""
    common = clock_number(machine, SPARE_CLOCK)
    for actor in range(machine.actors):
        common[actor] = first.clock[actor]
        for number in range(first.number + 1, first.number + GROUP_WARPS):
            common[actor] = min(common[actor], machine.warps[number].clock[actor])
    return common


def collect_left(thread: Thread, offset: int, format_: int) -> None:
    machine, size = thread.machine, WARP_ROWS * DEPTH_BYTES
    for part in range(GROUP_WARPS):
        source = machine.warps[thread.warp.number + part].inbox + offset
        into = machine.workspace + RAW + part * size
        memcpy(into, source, size)
        memcpy(into + machine.twin, source + machine.twin, size if machine.twin else 0)
    operands.make_dense(thread, LEFT, ROWS, format_, False, 0, False)


def taint_total(thread: Thread, twin: int, first_row: int, columns: int) -> None:
    for row in range(WARP_ROWS):
        taint_line(twin + 4 * row * columns, columns, 4, 4, taints_of(thread, LEFT)[first_row + row])
    for column in range(columns):
        taint_line(twin + 4 * column, WARP_ROWS, 4 * columns, 4, taints_of(thread, RIGHT)[column])


def multiply(
    caller: Thread,
    left_site: int,
    left: int,
    left_format: int,
    right_site: int,
    right: int,
    right_format: int,
    total: int,
    columns: int,
    keeps: int,
    flags: int,
) -> None:
    """`left` is a descriptor, or like `total` an offset in the inboxes."""
    machine, first, depth = caller.machine, first_of_group(caller), operands.depth_of(left_format, False)
    thread, own_clock = machine.threads[first.number * machine.warp_size], first.clock
    first.clock = common_clock(machine, first)
    if flags & LEFT_IN_REGISTERS:
        collect_left(thread, left, left_format)
    else:
        operands.read_factor(thread, left_site, LEFT, left, ROWS, left_format, flags & LEFT_TRANSPOSED, False)
    operands.read_factor(
        thread, right_site, RIGHT, right, columns, right_format, flags & RIGHT_TRANSPOSED, False
    )
    first.clock, columns = own_clock, operands.padded(columns)
    if flags & NEGATED:
        operands.negate(thread, LEFT, ROWS * depth)
    for part in range(GROUP_WARPS):
        sums = machine.warps[first.number + part].inbox + total
        rows = machine.workspace + LEFT + 4 * part * WARP_ROWS * depth
        if not keeps:
            operands.clear(thread, sums, 4 * WARP_ROWS * columns)
        if machine.twin:
            taint_total(thread, sums + machine.twin, part * WARP_ROWS, columns)
        right_start = machine.workspace + RIGHT
        products.multiply(rows, right_start, sums, WARP_ROWS, columns, depth, left_format, flags & SATURATES)


def commit(thread: Thread) -> None:
    """Each warp counts its groups. The first one's tensor core stands for all four."""
    thread.machine.times[actor_of(thread.machine, thread.warp, Engine.TENSOR_CORE)] += 1


def wait(thread: Thread, pending: int) -> None:
    machine, clock = thread.machine, thread.warp.clock
    actor = actor_of(machine, first_of_group(thread), Engine.TENSOR_CORE)
    done = machine.times[actor_of(machine, thread.warp, Engine.TENSOR_CORE)] - 1 - pending
    clock[actor] = max(clock[actor], done)


EXPORTED = (must_serve, multiply, commit, wait)
